#include "interpreter/fix/edits/candidates.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <numeric>
#include <optional>
#include <queue>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "interpreter/fix/edits/proposer.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun::fix {
namespace {

constexpr void (*kKindsOfEdit[])(Proposer&, const Statement&) = {
    replace_literals, change_options,   change_axes,        broadcast_inputs,  remove_collectives,
    use_other_names,  move_collectives, swap_collectives,   add_reductions,    add_transfers,
    scale_by_sizes,   offset_by_ranks,  add_reducing_steps, shift_other_names, change_claims,
};

// In the units of EditKind::cost. An edit after the cause can only make up for it, so such a step counts as further.
constexpr int kStepBefore = 2;
constexpr int kStepAfter = 4;
constexpr int kUnrelated = 1000;
// More than any search has time for. It bounds the memory for a long program.
constexpr size_t kMaxCandidates = 50'000;

// The statements at `span`. For an output's name that is the last to bind it, and for an input's those that read it.
std::vector<const Statement*> statements_at(const Outline& outline, Span span) {
  if (span.source != 0) return {};
  const syntax::Program& tree = outline.draft().tree;
  const auto starts_in = [&](Span other) { return other.begin <= span.begin && span.begin < other.end; };
  std::string output;
  std::string input;
  for (const syntax::Word& name : tree.outputs) output = starts_in(name.span) ? root_name(name.text) : output;
  for (const syntax::Expectation& entry : tree.expect)
    output = starts_in(entry.name.span) ? root_name(entry.name.text) : output;
  for (const syntax::Input& entry : tree.inputs) input = starts_in(entry.name.span) ? entry.name.text : input;
  std::vector<const Statement*> found;
  for (const Statement& statement : outline.statements()) {
    if (starts_in(statement.span)) return {&statement};
    if (statement.function != nullptr) continue;
    if (statement.binds(output)) found = {&statement};
    const auto is_input = [&](const Node* node) { return node->is(syntax::Expr::kName, input); };
    if (std::ranges::any_of(statement.nodes, is_input)) found.push_back(&statement);
  }
  return found;
}

// Dijkstra's algorithm over the statements' reads.
std::vector<int> distances_from(const Outline& outline, const Suspects& suspects) {
  using Entry = std::pair<int, int>;  // a distance and a statement
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue;
  for (const Statement* statement : statements_at(outline, suspects.cause)) queue.emplace(0, statement->index);
  for (const Span span : suspects.trail) {
    for (const Statement* statement : statements_at(outline, span)) queue.emplace(kStepBefore, statement->index);
  }
  // The cause may be in a library function.
  if (queue.empty()) queue.emplace(0, outline.statements().back().index);
  std::vector<int> distances(outline.statements().size(), kUnrelated);
  while (!queue.empty()) {
    const auto [distance, index] = queue.top();
    queue.pop();
    if (distance >= distances[index]) continue;
    distances[index] = distance;
    const Statement& statement = outline.statements()[index];
    for (const Statement* source : outline.sources(statement)) queue.emplace(distance + kStepBefore, source->index);
    for (const Statement* reader : outline.readers(statement)) queue.emplace(distance + kStepAfter, reader->index);
  }
  return distances;
}

int rank_of(const Candidate& candidate, int distance) {
  constexpr int kAheadOfAll = -10 * kUnrelated;
  if (candidate.kind.replaces_literal) return kAheadOfAll + candidate.kind.cost + distance;
  return candidate.kind.cost + (candidate.kind.acts_at_a_distance ? std::min(distance, kStepBefore) : distance);
}

// Drops those that change nothing, or that repeat an earlier one.
void keep_distinct(const Sources& sources, std::vector<Candidate>& candidates) {
  std::set<std::string> seen = {""};
  std::erase_if(candidates, [&](const Candidate& candidate) {
    std::string key;
    for (const Edit& edit : candidate.edits) {
      if (edit.text != sources.text(edit.span))
        key += fmt::format("{}-{}:{};", edit.span.begin, edit.span.end, edit.text);
    }
    return !seen.insert(key).second;
  });
}

// The expressions outside the steps. An alias in YAML may share their text with a step.
std::vector<Span> spans_never_edited(const syntax::Program& tree) {
  std::vector<Span> spans;
  const auto add = [&](std::initializer_list<const std::optional<syntax::Expr>*> expressions) {
    for (const std::optional<syntax::Expr>* expr : expressions) {
      if (*expr) spans.push_back((*expr)->span);
    }
  };
  // A list's span need not hold the text that an entry's alias points to.
  const auto add_tensor = [&](const syntax::TensorSpec& tensor) {
    add({&tensor.shape});
    for (size_t i = 0; tensor.shape && i < tensor.shape->items.size(); ++i)
      spans.push_back(tensor.shape->items[i].span);
  };
  std::vector<const std::vector<syntax::Input>*> records = {&tree.inputs};
  for (size_t i = 0; i < records.size(); ++i) {
    for (const syntax::Input& input : *records[i]) {
      add_tensor(input);
      add({&input.deviation, &input.low, &input.high, &input.count});
      records.push_back(&input.fields);
    }
  }
  for (const syntax::Expectation& expectation : tree.expect) {
    add_tensor(expectation);
    add({&expectation.equals, &expectation.rel_error});
  }
  for (const syntax::Definition& bound : tree.budget) spans.push_back(bound.value.span);
  std::vector<const std::vector<syntax::Step>*> blocks = {&tree.reference};
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (const syntax::Step& step : *blocks[i]) {
      for (const syntax::Expr& value : step.values) spans.push_back(value.span);
      blocks.push_back(&step.body);
      blocks.push_back(&step.otherwise);
    }
  }
  return spans;
}

bool do_overlap(const Candidate& candidate) {
  const auto overlap = [](const Edit& a, const Edit& b) { return a.span.end > b.span.begin; };
  return std::ranges::adjacent_find(candidate.edits, overlap) != candidate.edits.end();
}

}  // namespace

std::vector<Candidate> list_candidates(const Outline& outline, const Suspects& suspects, Timer& timer) {
  if (outline.statements().empty()) return {};
  const std::vector<int> distances = distances_from(outline, suspects);
  std::vector<int> order(distances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return distances[index]; });

  Proposer proposer(outline);
  std::vector<Candidate>& candidates = proposer.candidates;
  for (const int index : order) {
    const size_t first = candidates.size();
    if (first >= kMaxCandidates) break;
    for (const auto propose : kKindsOfEdit) {
      timer.poll();
      propose(proposer, outline.statements()[index]);
    }
    if (distances[index] > kStepBefore) {
      const auto is_too_far = [](const Candidate& candidate) { return candidate.kind.only_beside_the_cause; };
      candidates.erase(std::remove_if(candidates.begin() + static_cast<ptrdiff_t>(first), candidates.end(), is_too_far),
                       candidates.end());
    }
    for (Candidate& candidate : std::span(candidates).subspan(first)) {
      const int other = candidate.other_statement >= 0 ? candidate.other_statement : index;
      candidate.rank = rank_of(candidate, std::min(distances[index], distances[other]));
    }
  }
  // YAML's aliases can make one piece of text part of two steps.
  std::erase_if(candidates, do_overlap);
  std::vector<Span> kept = spans_never_edited(outline.draft().tree);
  // To send all ranks into one branch would hide the other one, and not mend it.
  for (const Statement& statement : outline.statements()) {
    if (statement.step == nullptr || statement.step->kind != syntax::Step::kIf) continue;
    const Node& condition = *statement.nodes[0];
    if (condition.facts.kind == Facts::kNumber && condition.facts.distinct_axes != 0)
      kept.push_back(condition.expr.span);
  }
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return std::ranges::any_of(candidate.edits, [&](const Edit& edit) {
      return std::ranges::any_of(kept, [&](Span span) { return span.contains(edit.span) || edit.span.contains(span); });
    });
  });
  std::ranges::stable_sort(candidates, {}, &Candidate::rank);
  keep_distinct(outline.draft().sources, candidates);
  return std::move(candidates);
}

}  // namespace spmdrun::fix

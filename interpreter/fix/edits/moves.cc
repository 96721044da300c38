// Edits that take a collective away, and perhaps put it somewhere else.
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/fix/edits/proposer.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;

constexpr EditKind kNeedless = {.cost = 0, .fault = "this collective does not belong here", .may_repeat_work = false};
constexpr EditKind kMisplaced = {.cost = 2, .fault = "this collective is in the wrong place", .may_repeat_work = false};

// Whether the step is `a, b: all_reduce(a, b)`.
bool rebinds_its_operands(const Node& call) {
  const syntax::Step* step = call.statement.step;
  const auto is_named = [](const Node* operand, const syntax::Word& name) {
    return operand->is(Expr::kName, name.text);
  };
  return call.parent == nullptr && step != nullptr && step->kind == syntax::Step::kBind && step->values.size() == 1 &&
         std::ranges::equal(call.operands(), step->names, is_named);
}

std::string texts_of(const Rewriter& rewriter, const std::vector<const Node*>& nodes) {
  std::vector<std::string> texts;
  texts.reserve(nodes.size());
  for (const Node* node : nodes) texts.push_back(rewriter.text(node->expr.span));
  return fmt::format("{}", fmt::join(texts, ", "));
}

Edit removal_of(const Rewriter& rewriter, const Node& call) {
  if (rebinds_its_operands(call)) {
    if (const std::optional<Edit> erased = rewriter.erase(call.statement)) return *erased;
  }
  const std::vector<const Node*> operands = call.operands();
  if (operands.size() == 1) return rewriter.replace(call, rewriter.code(*operands[0]));
  const std::string several = texts_of(rewriter, operands);
  return {call.expr.span, call.parent == nullptr ? several : "[" + several + "]"};
}

// The same collective, with its options, of another operand.
Code applied_to(const Rewriter& rewriter, const Node& call, const std::string& operand, const std::string& rule = "",
                std::string_view left_out = "") {
  std::string text = call.expr.text + "(" + operand;
  for (const Node* argument : call.children) {
    const std::string& keyword = argument->expr.keyword.text;
    if (!keyword.empty() && keyword != left_out)
      text += fmt::format(", {}={}", keyword, rewriter.text(argument->expr.span));
  }
  return {text + rule + ")"};
}

// A sharded gradient in the bucket of the replicated ones, say.
void take_out_of_bucket(Proposer& proposer, const Node& call) {
  const Rewriter& rewriter = proposer.rewriter;
  const std::vector<const Node*> operands = call.operands();
  for (size_t i = 0; i < operands.size(); ++i) {
    std::vector<const Node*> others = operands;
    others.erase(others.begin() + static_cast<ptrdiff_t>(i));
    const std::string rest = texts_of(rewriter, others);
    const std::vector<syntax::Word>& names = call.statement.step->names;
    const Code smaller = applied_to(rewriter, call, rest);
    proposer.add(kNeedless, operands[i]->expr.span,
                 {{{0, names.front().span.begin, names.back().span.end}, rest}, rewriter.replace(call, smaller)},
                 fmt::format("leave {} out of this {}: write {}", names[i].text, call.expr.text,
                             as_code(rest + ": " + smaller.text)));
  }
}

void move_to(Proposer& proposer, const Node& call, const Node& target, int cost) {
  const Rewriter& rewriter = proposer.rewriter;
  const Node& operand = *call.children[0];
  proposer.add_with_gradient_rules(true, [&](const std::string& rule) {
    std::vector<Edit> edits;
    const bool is_around = call.is_within(target);
    const std::string inner =
        rewriter.code(target, is_around ? std::vector{removal_of(rewriter, call)} : std::vector<Edit>()).text;
    const Code moved = applied_to(rewriter, call, inner, rule);
    edits.push_back(rewriter.replace(target, moved));
    if (target.is_within(call)) {
      edits = {rewriter.replace(call, rewriter.code(operand, edits))};
    } else if (!is_around) {
      edits.push_back(removal_of(rewriter, call));
    }
    const Sources& sources = proposer.outline.draft().sources;
    const std::string what =
        &target.statement == &call.statement
            ? "this " + call.expr.text
            : fmt::format("the {} from line {} to line {}", call.expr.text, sources.line_number(call.expr.span),
                          sources.line_number(target.expr.span));
    Candidate candidate = proposer.make(costing_more(kMisplaced, cost), call.expr.span, edits,
                                        fmt::format("move {}: write {}", what, as_code(moved.text)));
    candidate.other_statement = target.statement.index;
    return candidate;
  });
}

// The mean of ratios is not the ratio of the sums.
void move_into_ratio(Proposer& proposer, const Node& call, const Node& ratio) {
  const Rewriter& rewriter = proposer.rewriter;
  proposer.add_with_gradient_rules(true, [&](const std::string& rule) {
    const auto summed = [&](const Node* part) {
      return applied_to(rewriter, call, rewriter.text(part->expr.span), rule, "op");
    };
    const Code code = binary(summed(ratio.children[0]), "/", summed(ratio.children[1]));
    return proposer.make(
        kMisplaced, call.expr.span, {rewriter.replace(call, code)},
        "sum the numerator and the denominator over the ranks before dividing: write " + as_code(code.text));
  });
}

void move_out_of_loop(Proposer& proposer, const Node& call, const Statement& loop) {
  const Rewriter& rewriter = proposer.rewriter;
  std::vector<const Statement*> binders = proposer.outline.readers(call.statement);
  binders.push_back(&call.statement);
  std::set<std::string> names;
  for (const Statement* binder : binders) {
    if (!binder->is_inside(loop) || binder->is_repeat()) continue;
    for (const syntax::Word& name : binder->step->names) names.insert(name.text);
  }
  for (const std::string& name : names) {
    const std::string value = applied_to(rewriter, call, name).text;
    proposer.add(kMisplaced, call.expr.span, {removal_of(rewriter, call), rewriter.insert_after(loop, {name, value})},
                 fmt::format("move this {} out of the loop, to a step {} after it", call.expr.text,
                             as_code(name + ": " + value)));
  }
}

// The statement itself, and those that are one or two reads before or after it, each with that number.
std::vector<std::pair<const Statement*, int>> neighbours_of(const Outline& outline, const Statement& statement) {
  std::vector<std::pair<const Statement*, int>> found = {{&statement, 0}};
  const auto add = [&](const Statement* other, int steps) {
    const auto is_it = [&](const auto& known) { return known.first == other; };
    if (other->step != nullptr && std::ranges::none_of(found, is_it)) found.emplace_back(other, steps);
  };
  for (const auto next : {&Outline::sources, &Outline::readers}) {
    for (const Statement* near : (outline.*next)(statement)) add(near, 1);
  }
  for (const auto next : {&Outline::sources, &Outline::readers}) {
    for (const Statement* near : (outline.*next)(statement)) {
      for (const Statement* far : (outline.*next)(*near)) add(far, 2);
    }
  }
  return found;
}

}  // namespace

void remove_collectives(Proposer& proposer, const Statement& statement) {
  for (const Node* call : statement.nodes) {
    if (!proposer.is_collective(*call)) continue;
    // Without the cut of a replicated value, every rank would work on all of it.
    if (cuts(*call) && call->children[0]->facts.distinct_axes == 0) continue;
    const Edit removal = removal_of(proposer.rewriter, *call);
    proposer.add(kNeedless, call->expr.span, {removal},
                 removal.text.empty()
                     ? fmt::format("remove this step, with its `{}`", call->expr.text)
                     : fmt::format("remove this {}: write {}", call->expr.text, as_code(removal.text)));
    if (call->operands().size() > 1 && rebinds_its_operands(*call)) take_out_of_bucket(proposer, *call);
  }
}

void move_collectives(Proposer& proposer, const Statement& statement) {
  for (const Node* call : statement.nodes) {
    if (!proposer.is_collective(*call) || call->operands().size() != 1) continue;
    const Node& operand = *call->children[0];
    if (call->calls("all_reduce") && operand.is_operator("/")) move_into_ratio(proposer, *call, operand);
    for (const Statement* loop = statement.loop; loop != nullptr; loop = loop->loop)
      move_out_of_loop(proposer, *call, *loop);
    for (const auto& [other, steps] : neighbours_of(proposer.outline, statement)) {
      for (const Node* target : other->nodes) {
        if (target == call || target == &operand || !proposer.is_value(*target)) continue;
        if (target->is_within(*call) && !target->is_within(operand)) continue;
        if (call->calls("all_gather") && target->calls("reduce_scatter")) continue;
        // What comes after the collective is replicated now, and will not be then.
        const bool comes_after = call->is_within(*target) || other->index > statement.index;
        // A later cut or an earlier gather leaves each rank with more of the work.
        const bool makes_more_whole = comes_after ? cuts(*call) : call->calls("all_gather") || call->calls("gather");
        if (comes_after || target->facts.distinct_axes != 0 || call->calls("sync_grad"))
          move_to(proposer, *call, *target, steps + (makes_more_whole && steps > 0 ? 4 : 0));
      }
    }
  }
}

}  // namespace spmdrun::fix

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "interpreter/report/html/page_model.h"

namespace spmdrun::page {
namespace {

constexpr int kMaxDrawnRanks = 64;
constexpr size_t kMaxFrames = 600;
constexpr size_t kMaxPieces = 40'000;  // snapshots times drawn ranks
constexpr size_t kMaxOutputs = 24;
constexpr size_t kMaxSuspects = 16;
constexpr int64_t kMaxTemplatesVisited = 2'000'000;
constexpr int kMaxCarries = 64;

// How much of the program gets frames. A repeat shows its first iterations and its last.
struct DetailLevel {
  int64_t outermost;  // iterations
  int64_t inner;
  enum Steps { kAll, kForward, kTopLevel } steps = kAll;  // that are shown, besides all that send
};
// Tried in order until the frames fit. Even a short training run shows few iterations, since they all look alike.
constexpr std::array<DetailLevel, 10> kDetailLevels = {{{16, 64},
                                                        {3, 64},
                                                        {2, 64},
                                                        {2, 8},
                                                        {1, 8},
                                                        {2, 8, DetailLevel::kForward},
                                                        {1, 8, DetailLevel::kForward},
                                                        {1, 2, DetailLevel::kForward},
                                                        {1, 2, DetailLevel::kTopLevel},
                                                        {1, 1, DetailLevel::kTopLevel}}};

// Along each axis, the first indices and the last.
std::vector<int> ranks_to_draw(const Mesh& mesh) {
  std::vector<int> kept;
  for (const MeshAxis& axis : mesh.axes()) kept.push_back(std::min(axis.size, kMaxDrawnRanks));
  while (std::accumulate(kept.begin(), kept.end(), int64_t{1}, std::multiplies<>()) > kMaxDrawnRanks) {
    int& longest = *std::ranges::max_element(kept);
    longest = (longest + 1) / 2;
  }
  std::vector<int> ranks;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    bool is_drawn = true;
    for (int axis = 0; axis < mesh.axis_count(); ++axis) {
      const int index = mesh.index(rank, axis);
      is_drawn &= index < std::max(1, kept[axis] - 1) || (kept[axis] > 1 && index == mesh.size(axis) - 1);
    }
    if (is_drawn) ranks.push_back(rank);
  }
  return ranks;
}

int64_t last_index(const op::For& loop) { return loop.first + loop.count - 1; }

// The last iteration of each repeat, by its parent frame and site. It may be part unrolled and part loop.
using LastIterations = std::map<std::pair<int, int>, int64_t>;

// One attempt, at one level of detail.
class FrameBuilder {
 public:
  FrameBuilder(const CheckedProgram& program, const Report& report, const std::vector<FrameTemplate>& templates,
               const LastIterations& last_iterations, DetailLevel level)
      : program_(program), report_(report), templates_(templates), last_iterations_(last_iterations), level_(level) {
    walk(0, graph_.size());
  }

  bool is_full() const { return is_full_; }

  PageModel finish() {
    add_outputs();
    describe_omissions();
    return std::move(model_);
  }

 private:
  using LoopIndices = std::map<int, int64_t>;  // by region

  // Visits the templates of the instructions in [from, to).
  void walk(int from, int to) {
    while (from < to) {
      const auto body = std::ranges::lower_bound(graph_.regions, from, {}, &Region::begin);
      const int begin = body == graph_.regions.end() ? to : std::min(body->begin, to);
      auto next = std::ranges::lower_bound(templates_, from, {}, &FrameTemplate::at);
      for (; next != templates_.end() && next->at < begin; ++next) visit(*next);
      if (begin == to) return;
      if (body->is_branch) {
        if (body->is_taken(execution_of(begin, indices_).index)) walk(begin + 1, body->end);
        from = body->end + 1;
        continue;
      }
      const op::For& loop = graph_.loop(*body);
      int64_t expected = loop.first;
      for (const int64_t index : indices_to_try(loop)) {
        if (index != std::exchange(expected, index + 1)) in_gap_ = skips_iterations_ = true;
        is_full_ |= ++visited_ > kMaxTemplatesVisited;
        if (is_full_ && !std::ranges::count(cause_.iterations, index)) continue;
        indices_[loop.body] = index;
        walk(begin + 1, body->end);
      }
      indices_.erase(loop.body);
      from = body->end + 1;
    }
  }

  std::set<int64_t> indices_to_try(const op::For& loop) const {
    const int64_t last = last_index(loop);
    std::set<int64_t> indices = {last};
    for (int64_t i = loop.first; i < std::min(last, std::max(level_.outermost, level_.inner)); ++i) indices.insert(i);
    for (const int64_t index : cause_.iterations) {
      if (loop.first <= index && index <= last) indices.insert(index);
    }
    return indices;
  }

  int64_t iteration_of(const CallFrame& repeat) const {
    if (repeat.index == kNoValue) return repeat.iteration;
    const auto open = indices_.find(std::get<op::For>(graph_.definer(repeat.index).op).body);
    return open == indices_.end() ? repeat.iteration : open->second;
  }

  void visit(const FrameTemplate& frame_template) {
    is_full_ |= ++visited_ > kMaxTemplatesVisited;
    std::vector<int64_t> iterations;
    std::vector<int64_t> lasts;
    Span caller;
    for (int at = frame_template.location.frame; at != 0; at = graph_.frames[at].parent) {
      const CallFrame& frame = graph_.frames[at];
      if (!frame.is_repeat && caller.source != 0) caller = frame.span;
      if (!frame.is_repeat) continue;
      iterations.insert(iterations.begin(), iteration_of(frame));
      lasts.insert(lasts.begin(), last_iterations_.at({frame.parent, frame.site}));
    }
    const bool is_suspect = suspects_ < kMaxSuspects && frame_template.gives[0].probe != kNone &&
                            frame_template.location.step.contains(cause_.span) &&
                            (cause_.iterations.empty() ? iterations == lasts : iterations == cause_.iterations);
    if (is_suspect) {
      ++suspects_;
    } else if (is_full_ || frame_template.kind == FrameTemplate::kComparison) {
      in_gap_ |= is_full_;
      return;
    } else if (!shows(iterations, lasts)) {
      in_gap_ = skips_iterations_ = true;
      return;
    } else if (!frame_template.collective && ((frame_template.location.backward && level_.steps != DetailLevel::kAll) ||
                                              (caller.exists() && level_.steps == DetailLevel::kTopLevel))) {
      skips_templates_ = true;
      return;
    }
    add({frame_template, std::move(iterations), caller.source == 0 ? caller : Span(), std::exchange(in_gap_, false),
         is_suspect});
    is_full_ |= model_.frames.size() >= kMaxFrames || model_.snapshots.size() * model_.ranks.size() >= kMaxPieces;
  }

  bool shows(const std::vector<int64_t>& iterations, const std::vector<int64_t>& lasts) const {
    for (size_t depth = 0; depth < iterations.size(); ++depth) {
      int64_t most = depth == 0 ? level_.outermost : level_.inner;
      if (depth == 0 && lasts[0] >= most) most = std::min<int64_t>(most, 3);
      const int64_t iteration = iterations[depth];
      const bool has_cause = depth < cause_.iterations.size() && cause_.iterations[depth] == iteration;
      if (!has_cause && iteration >= std::max<int64_t>(1, most - 1) && (most == 1 || iteration != lasts[depth])) {
        return false;
      }
    }
    return true;
  }

  void add(Frame frame) {
    if (graph_.ragged_bytes.contains(frame.at) && frame.collective) {
      const auto execution = static_cast<int64_t>(execution_of(frame.at, indices_).index);
      frame.bytes = frame.gives[0].bytes = bytes_of_executions(graph_, frame.at, frame.bytes, execution, 1);
    }
    for (NamedValue& named : frame.reads) named.snapshot = snapshot_of(named.value);
    for (NamedValue& named : frame.gives) {
      named.snapshot = snapshot_of(named.value);
      if (named.probe == kNone || graph_.type(named.value).is_number) continue;
      named.check = static_cast<int>(model_.checks.size());
      model_.checks.push_back({execution_of(named.probe, indices_)});
    }
    model_.frames.push_back(std::move(frame));
  }

  // An EndIf runs whether or not its branch does.
  InstructionExecution execution_of(int at, const LoopIndices& indices) {
    const Instruction& instruction = graph_.instructions[at];
    const bool ends_branch = std::holds_alternative<op::EndIf>(instruction.op);
    return {at, passes_before(ends_branch ? graph_.body(instruction).parent : instruction.region, indices)};
  }

  // How often the region has run before its pass at those indices.
  uint64_t passes_before(int region, const LoopIndices& indices) {
    if (region == 0) return 0;
    const Region& body = graph_.regions[region];
    const uint64_t entries = passes_before(body.parent, indices);
    if (!body.is_branch) return entries * graph_.loop(body).count + (indices.at(region) - graph_.loop(body).first);
    const auto [skips, is_new] = skips_.try_emplace({region, entries});
    const auto known = static_cast<ptrdiff_t>(std::min<uint64_t>(entries, body.outcomes.size()));
    if (is_new) skips->second = std::count(body.outcomes.begin(), body.outcomes.begin() + known, false);
    return entries - skips->second;
  }

  // A loop's own instructions cannot be probed, so this follows a carried value back to where it was made.
  int snapshot_of(ValueId value) {
    LoopIndices indices = indices_;
    Snapshot snapshot;
    for (int carries = 0; carries < kMaxCarries && snapshot.made.instruction == kNone; ++carries) {
      const Instruction& definer = graph_.definer(value);
      const size_t result = std::ranges::find(definer.results, value) - definer.results.begin();
      if (std::holds_alternative<op::Yield>(definer.op)) {
        indices[definer.region] = last_index(graph_.loop(graph_.body(definer)));
        value = definer.operands[result];
      } else if (const auto* loop = std::get_if<op::For>(&definer.op)) {
        if (result == 0) break;
        const bool is_first = indices.at(loop->body)-- == loop->first;
        value = (is_first ? definer : graph_.instructions[graph_.body(definer).end]).operands[result - 1];
      } else {
        snapshot.made = execution_of(graph_.values[value].definer, indices);
      }
    }
    snapshot.value = value;
    snapshot.type = graph_.values[value].type;
    const auto [entry, is_new] =
        snapshots_.try_emplace({value, snapshot.made}, static_cast<int>(model_.snapshots.size()));
    if (is_new) model_.snapshots.push_back(std::move(snapshot));
    return entry->second;
  }

  // Outputs that failed are chosen first.
  void add_outputs() {
    std::vector<int> chosen(program_.outputs.size());
    std::iota(chosen.begin(), chosen.end(), 0);
    if (!report_.outputs.empty()) {
      std::stable_partition(chosen.begin(), chosen.end(), [&](int i) { return !report_.outputs[i].ok; });
    }
    chosen.resize(std::min(chosen.size(), kMaxOutputs));
    std::ranges::sort(chosen);
    for (const int i : chosen) {
      const Output& output = program_.outputs[i];
      Frame frame = {{FrameTemplate::kOutput, 0, {output.span, output.span}}};
      frame.gives = {
          {output.name, output.value, kNone, 0, snapshot_of(output.value), static_cast<int>(model_.checks.size())}};
      frame.follows_gap = std::exchange(in_gap_, false);
      frame.is_suspect = cause_.span.exists() && output.span == cause_.span;
      model_.checks.push_back({.output = i});
      model_.frames.push_back(std::move(frame));
    }
  }

  void describe_omissions() {
    std::vector<std::string>& omissions = model_.omissions;
    if (static_cast<int>(model_.ranks.size()) < graph_.mesh.ranks()) {
      omissions.push_back(fmt::format("{} of the {} ranks are drawn.", model_.ranks.size(), graph_.mesh.ranks()));
    }
    if (skips_iterations_) omissions.emplace_back("Some iterations are left out.");
    if (skips_templates_) {
      omissions.push_back(fmt::format("Backward steps {}are shown only if they communicate.",
                                      level_.steps == DetailLevel::kForward ? "" : "and the steps of functions "));
    }
    if (is_full_) omissions.emplace_back("The later steps did not fit on the page.");
    if (program_.outputs.size() > kMaxOutputs) {
      omissions.push_back(fmt::format("{} of the {} outputs are drawn.", kMaxOutputs, program_.outputs.size()));
    }
  }

  const CheckedProgram& program_;
  const Graph& graph_ = program_.graph;
  const Report& report_;
  const Cause cause_ = report_.cause.value_or(Cause());
  const std::vector<FrameTemplate>& templates_;
  const LastIterations& last_iterations_;
  const DetailLevel level_;
  PageModel model_ = {ranks_to_draw(graph_.mesh)};
  LoopIndices indices_;  // of the loops around the walk
  std::map<std::pair<ValueId, InstructionExecution>, int> snapshots_;
  std::map<std::pair<int, uint64_t>, uint64_t> skips_;  // of a branch, in its first so many entries
  int64_t visited_ = 0;
  size_t suspects_ = 0;
  bool is_full_ = false;
  bool skips_iterations_ = false;
  bool skips_templates_ = false;
  bool in_gap_ = false;
};

}  // namespace

PageModel build_frames(const CheckedProgram& program, const Report& report) {
  const Graph& graph = program.graph;
  const std::vector<FrameTemplate> templates = find_frame_templates(program, report);
  LastIterations last_iterations;
  for (const FrameTemplate& frame_template : templates) {
    for (int at = frame_template.location.frame; at != 0; at = graph.frames[at].parent) {
      const CallFrame& frame = graph.frames[at];
      if (!frame.is_repeat) continue;
      int64_t& last = last_iterations[{frame.parent, frame.site}];
      last = std::max(last, frame.index == kNoValue ? frame.iteration
                                                    : last_index(std::get<op::For>(graph.definer(frame.index).op)));
    }
  }
  for (size_t level = 0;; ++level) {
    FrameBuilder builder(program, report, templates, last_iterations, kDetailLevels[level]);
    if (!builder.is_full() || level + 1 == kDetailLevels.size()) return builder.finish();
  }
}

}  // namespace spmdrun::page

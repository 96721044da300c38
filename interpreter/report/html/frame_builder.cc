#include "interpreter/report/html/frame_builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <utility>

namespace spmdrun::page {
namespace {

constexpr int kMaxDrawnRanks = 64;
constexpr size_t kMaxFrames = 600;
constexpr size_t kMaxPieces = 40'000;  // takes times drawn ranks
constexpr size_t kMaxOutputs = 24;
constexpr size_t kMaxSuspects = 16;
constexpr int64_t kMaxTemplatesVisited = 2'000'000;
constexpr int kMaxCarries = 64;

// A repeat shows its first iterations and its last.
struct Thinning {
  int64_t outermost;  // iterations
  int64_t inner;
  bool backward_maths = true;
  bool function_steps = true;
};
// From the fullest. Even a short training run shows few iterations, since they all look alike.
constexpr std::array<Thinning, 10> kThinnings = {{{16, 64},
                                                  {3, 64},
                                                  {2, 64},
                                                  {2, 8},
                                                  {1, 8},
                                                  {2, 8, false},
                                                  {1, 8, false},
                                                  {1, 2, false},
                                                  {1, 2, false, false},
                                                  {1, 1, false, false}}};

// Along each axis, the first indices and the last.
std::vector<int> ranks_to_draw(const Mesh& mesh) {
  std::vector<int> kept;
  for (const MeshAxis& axis : mesh.axes()) kept.push_back(std::min(axis.size, kMaxDrawnRanks));
  while (std::accumulate(kept.begin(), kept.end(), int64_t{1}, std::multiplies<>()) > kMaxDrawnRanks) {
    int& longest = *std::max_element(kept.begin(), kept.end());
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

class FrameBuilder {
 public:
  FrameBuilder(const CheckedProgram& program, const Report& report)
      : program_(program),
        graph_(program.graph),
        report_(report),
        cause_(report.cause ? report.cause->span : Span()),
        cause_iterations_(report.cause ? report.cause->iterations : std::vector<int64_t>()),
        templates_(find_frame_templates(program, report)),
        ranks_(ranks_to_draw(graph_.mesh)) {
    for (int at = 0; at < static_cast<int>(graph_.instructions.size()); ++at) {
      if (std::holds_alternative<op::For>(graph_.instructions[at].op)) loops_.push_back(at);
    }
    for (const FrameTemplate& frame_template : templates_) note_last_iterations(frame_template.location.frame);
  }

  PageModel make() {
    for (const Thinning& thinning : kThinnings) {
      thinning_ = thinning;
      model_ = {ranks_};
      snapshots_.clear();
      visited_ = 0;
      suspects_ = 0;
      is_full_ = skips_iterations_ = skips_templates_ = in_gap_ = false;
      walk(0, static_cast<int>(graph_.instructions.size()));
      if (!is_full_) break;
    }
    add_outputs();
    say_what_is_left_out();
    return std::move(model_);
  }

 private:
  struct OpenLoop {
    int begin;
    int64_t index;
  };
  using Loops = std::vector<OpenLoop>;

  const op::For& loop_at(int begin) const { return std::get<op::For>(graph_.instructions[begin].op); }
  int64_t last_of(int begin) const { return loop_at(begin).first + loop_at(begin).count - 1; }

  void note_last_iterations(int at) {
    for (; at != 0; at = graph_.frames[at].parent) {
      const CallFrame& frame = graph_.frames[at];
      if (!frame.is_repeat) continue;
      int64_t& last = last_iterations_[{frame.parent, frame.site}];
      last = std::max(last, frame.index == kNoValue ? frame.iteration : last_of(graph_.values[frame.index].definer));
    }
  }

  // Visits the scenes of the instructions in [from, to).
  void walk(int from, int to) {
    while (from < to) {
      const auto loop = std::lower_bound(loops_.begin(), loops_.end(), from);
      const int begin = loop == loops_.end() ? to : std::min(*loop, to);
      auto frame_template = std::partition_point(templates_.begin(), templates_.end(),
                                                 [&](const FrameTemplate& s) { return s.at < from; });
      for (; frame_template != templates_.end() && frame_template->at < begin; ++frame_template) visit(*frame_template);
      if (begin == to) return;
      int64_t expected = loop_at(begin).first;
      for (const int64_t index : indices_to_try(begin)) {
        if (index != std::exchange(expected, index + 1)) in_gap_ = skips_iterations_ = true;
        is_full_ |= ++visited_ > kMaxTemplatesVisited;
        if (is_full_ && !std::count(cause_iterations_.begin(), cause_iterations_.end(), index)) continue;
        open_.push_back({begin, index});
        walk(begin + 1, graph_.body(graph_.instructions[begin]).end);
        open_.pop_back();
      }
      from = graph_.body(graph_.instructions[begin]).end + 1;
    }
  }

  std::set<int64_t> indices_to_try(int begin) const {
    std::set<int64_t> indices = {last_of(begin)};
    const int64_t first = loop_at(begin).first;
    for (int64_t i = first; i < std::min(last_of(begin), std::max(thinning_.outermost, thinning_.inner)); ++i) {
      indices.insert(i);
    }
    for (const int64_t index : cause_iterations_) {
      if (first <= index && index <= last_of(begin)) indices.insert(index);
    }
    return indices;
  }

  int64_t iteration_of(const CallFrame& frame) const {
    for (const OpenLoop& loop : open_) {
      if (graph_.instructions[loop.begin].results[0] == frame.index) return loop.index;
    }
    return frame.iteration;
  }

  void visit(const FrameTemplate& frame_template) {
    is_full_ |= ++visited_ > kMaxTemplatesVisited;
    std::vector<int64_t> iterations;
    std::vector<int64_t> lasts;
    std::vector<Span> callers;
    for (int at = frame_template.location.frame; at != 0; at = graph_.frames[at].parent) {
      const CallFrame& frame = graph_.frames[at];
      if (!frame.is_repeat) callers.push_back(frame.span);
      if (!frame.is_repeat) continue;
      iterations.insert(iterations.begin(), iteration_of(frame));
      lasts.insert(lasts.begin(), last_iterations_.at({frame.parent, frame.site}));
    }
    const bool is_suspect = suspects_ < kMaxSuspects && is_at_cause(frame_template) &&
                            (cause_iterations_.empty() ? iterations == lasts : iterations == cause_iterations_);
    if (is_suspect) {
      ++suspects_;
    } else if (is_full_ || frame_template.kind == FrameTemplate::kComparison) {
      in_gap_ |= is_full_;
      return;
    } else if (!shows(iterations, lasts)) {
      in_gap_ = skips_iterations_ = true;
      return;
    } else if (!frame_template.collective && ((frame_template.location.backward && !thinning_.backward_maths) ||
                                              (!callers.empty() && !thinning_.function_steps))) {
      skips_templates_ = true;
      return;
    }
    add({frame_template, std::move(iterations), std::move(callers), std::exchange(in_gap_, false), is_suspect});
    is_full_ |= model_.stops.size() >= kMaxFrames || model_.snapshots.size() * ranks_.size() >= kMaxPieces;
  }

  bool is_at_cause(const FrameTemplate& frame_template) const {
    return frame_template.gives[0].probe != kNone && frame_template.location.step.contains(cause_);
  }

  bool shows(const std::vector<int64_t>& iterations, const std::vector<int64_t>& lasts) const {
    for (size_t depth = 0; depth < iterations.size(); ++depth) {
      int64_t most = depth == 0 ? thinning_.outermost : thinning_.inner;
      if (depth == 0 && lasts[0] >= most) most = std::min<int64_t>(most, 3);
      const int64_t iteration = iterations[depth];
      const bool has_cause = depth < cause_iterations_.size() && cause_iterations_[depth] == iteration;
      if (!has_cause && iteration >= std::max<int64_t>(1, most - 1) && (most == 1 || iteration != lasts[depth])) {
        return false;
      }
    }
    return true;
  }

  void add(Frame stop) {
    for (Role& role : stop.reads) role.take = snapshot_of(role.value);
    for (Role& role : stop.gives) {
      role.take = snapshot_of(role.value);
      if (role.probe == kNone || graph_.type(role.value).is_number) continue;
      role.check = static_cast<int>(model_.checks.size());
      model_.checks.push_back({moment_of(role.probe, open_)});
    }
    model_.stops.push_back(std::move(stop));
  }

  Moment moment_of(int instruction, const Loops& loops) const {
    uint64_t execution = 0;
    for (const OpenLoop& loop : loops) {
      execution = execution * loop_at(loop.begin).count + (loop.index - loop_at(loop.begin).first);
    }
    return {instruction, execution};
  }

  // A loop's own instructions cannot be probed, so this follows a carried value back to where it was made.
  int snapshot_of(ValueId value) {
    Loops loops = open_;
    Snapshot take;
    for (int carries = 0; carries < kMaxCarries && take.made.instruction == kNone; ++carries) {
      const int at = graph_.values[value].definer;
      const Instruction& definer = graph_.instructions[at];
      const size_t place = std::find(definer.results.begin(), definer.results.end(), value) - definer.results.begin();
      while (!loops.empty() && at < loops.back().begin) loops.pop_back();
      if (std::holds_alternative<op::Yield>(definer.op)) {
        loops.push_back({graph_.body(definer).begin, last_of(graph_.body(definer).begin)});
        value = definer.operands[place];
      } else if (const auto* loop = std::get_if<op::For>(&definer.op)) {
        if (place == 0) break;
        const bool is_first = loops.back().index-- == loop->first;
        value = (is_first ? definer : graph_.instructions[graph_.regions[loop->body].end]).operands[place - 1];
        if (is_first) loops.pop_back();
      } else {
        take.made = moment_of(at, loops);
      }
    }
    take.value = value;
    take.type = graph_.values[value].type;
    const auto [entry, is_new] = snapshots_.try_emplace({value, take.made}, static_cast<int>(model_.snapshots.size()));
    if (is_new) model_.snapshots.push_back(std::move(take));
    return entry->second;
  }

  // Those that failed have the first right to the room.
  void add_outputs() {
    std::vector<int> chosen(program_.outputs.size());
    std::iota(chosen.begin(), chosen.end(), 0);
    if (!report_.outputs.empty()) {
      std::stable_partition(chosen.begin(), chosen.end(), [&](int i) { return !report_.outputs[i].ok; });
    }
    chosen.resize(std::min(chosen.size(), kMaxOutputs));
    std::sort(chosen.begin(), chosen.end());
    for (const int i : chosen) {
      const Output& output = program_.outputs[i];
      Frame stop = {{FrameTemplate::kOutput, 0, {output.span, output.span}}};
      stop.gives = {
          {output.name, output.value, kNone, 0, snapshot_of(output.value), static_cast<int>(model_.checks.size())}};
      stop.follows_gap = std::exchange(in_gap_, false);
      stop.is_suspect = cause_.exists() && output.span == cause_;
      model_.checks.push_back({.output = i});
      model_.stops.push_back(std::move(stop));
    }
  }

  void say_what_is_left_out() {
    std::vector<std::string>& omissions = model_.omissions;
    if (static_cast<int>(ranks_.size()) < graph_.mesh.ranks()) {
      omissions.push_back(fmt::format("{} of the {} ranks are drawn.", ranks_.size(), graph_.mesh.ranks()));
    }
    if (skips_iterations_) omissions.emplace_back("Some iterations are left out.");
    if (skips_templates_) {
      omissions.push_back(fmt::format("Backward steps {}are shown only where they send.",
                                      thinning_.function_steps ? "" : "and the steps of functions "));
    }
    if (is_full_) omissions.emplace_back("The later steps did not fit on the page.");
    if (program_.outputs.size() > kMaxOutputs) {
      omissions.push_back(fmt::format("{} of the {} outputs are drawn.", kMaxOutputs, program_.outputs.size()));
    }
  }

  const CheckedProgram& program_;
  const Graph& graph_;
  const Report& report_;
  const Span cause_;
  const std::vector<int64_t> cause_iterations_;
  const std::vector<FrameTemplate> templates_;
  const std::vector<int> ranks_;
  std::vector<int> loops_;                                  // where each begins
  std::map<std::pair<int, int>, int64_t> last_iterations_;  // of each repeat, by its parent frame and site

  // Of one attempt.
  Thinning thinning_ = kThinnings[0];
  PageModel model_;
  Loops open_;
  std::map<std::pair<ValueId, Moment>, int> snapshots_;
  int64_t visited_ = 0;
  size_t suspects_ = 0;
  bool is_full_ = false;
  bool skips_iterations_ = false;
  bool skips_templates_ = false;
  bool in_gap_ = false;
};

}  // namespace

PageModel build_frames(const CheckedProgram& program, const Report& report) {
  return FrameBuilder(program, report).make();
}

}  // namespace spmdrun::page

#include "interpreter/perf/make_timeline.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

namespace spmdrun {
namespace {

constexpr size_t kMaxArrows = 250'000;

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

class TimelineMaker {
 public:
  TimelineMaker(const Graph& graph, const std::vector<RankLog>& logs) : graph_(graph), logs_(logs) {
    for (const RankLog& log : logs) {
      if (!log.events.empty()) start_ = std::min(start_, log.events[0].begin);
      timeline_.is_cut |= log.is_cut;
    }
  }

  Timeline make() {
    for (int rank = 0; rank < static_cast<int>(logs_.size()); ++rank) add_slices(rank);
    for (int rank = 0; rank < static_cast<int>(logs_.size()); ++rank) add_arrows(rank);
    return std::move(timeline_);
  }

 private:
  using Activity = Timeline::Activity;

  int activity_of(const LoggedStep& step) {
    const auto [entry, is_new] =
        activities_.try_emplace({step.instruction, step.kind}, static_cast<int>(timeline_.activities.size()));
    if (!is_new) return entry->second;
    const Instruction& instruction = graph_.instructions[step.instruction];
    const Location& location = graph_.location(instruction);
    Activity activity = {Activity::kCompute, location.span, location.step, location.backward};
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
      activity.collective = name_of(collective->kind);
      activity.kind = Activity::kPack;
      if (step.kind == LoggedStep::kPost) activity.kind = Activity::kPost;
      if (step.kind == LoggedStep::kFinish) activity.kind = Activity::kFinish;
    }
    timeline_.activities.push_back(std::move(activity));
    return entry->second;
  }

  void add_slices(int rank) {
    std::vector<Timeline::Slice>& slices = timeline_.ranks.emplace_back();
    for (const StepEvent& event : logs_[rank].events) {
      const LoggedStep& step = logs_[rank].steps[event.step];
      if (step.kind == LoggedStep::kFinish) {
        finishes_[{rank, step.exchange, event.execution}] = static_cast<int>(slices.size());
      }
      const int64_t begin = std::max(nanoseconds(event.begin - start_), slices.empty() ? 0 : slices.back().end);
      const int64_t end = std::max(nanoseconds(event.end() - start_), begin + 2);
      slices.push_back({activity_of(step), event.execution, begin, end,
                        std::min(nanoseconds(event.time.waiting_seconds), end - begin)});
    }
  }

  void add_arrows(int rank) {
    const RankLog& log = logs_[rank];
    for (int slice = 0; slice < static_cast<int>(log.events.size()); ++slice) {
      const LoggedStep& step = log.steps[log.events[slice].step];
      for (const int reader : step.readers) {
        const auto finish = finishes_.find({reader, step.exchange, log.events[slice].execution});
        if (finish == finishes_.end() || timeline_.arrows.size() == kMaxArrows) continue;
        timeline_.arrows.push_back({rank, slice, reader, finish->second});
      }
    }
  }

  const Graph& graph_;
  const std::vector<RankLog>& logs_;
  double start_ = std::numeric_limits<double>::infinity();
  Timeline timeline_;
  std::map<std::pair<int, LoggedStep::Kind>, int> activities_;
  std::map<std::tuple<int, uint64_t, int64_t>, int> finishes_;  // slices, by rank, exchange and execution
};

}  // namespace

Timeline make_timeline(const Graph& graph, const std::vector<RankLog>& logs) {
  return TimelineMaker(graph, logs).make();
}

}  // namespace spmdrun

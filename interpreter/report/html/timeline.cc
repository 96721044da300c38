#include "interpreter/report/html/timeline.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

namespace spmdrun::page {
namespace {

constexpr size_t kMaxSlices = 30'000;
constexpr size_t kMaxActivities = 1000;  // that name their step
constexpr size_t kMaxIterations = 200;
constexpr double kForever = std::numeric_limits<double>::infinity();

using Events = std::vector<std::vector<StepEvent>>;  // for each rank

// Ranks that share a core take turns, which hides who waits for whom. This plays their steps again with a clock for
// each rank. A step takes the median time of those like it, so that an interrupted one does not hold up all the rest.
class Simulator {
 public:
  Simulator(const Graph& graph, const std::vector<RankLog>& logs) : graph_(graph), logs_(logs), played_(logs.size()) {
    for (int rank = 0; rank < ranks(); ++rank) analysis(rank);
    for (auto& [likeness, samples] : samples_) samples.settle();
  }

  Events play() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (int rank = 0; rank < ranks(); ++rank) {
        while (play_next(rank)) moved = true;
      }
    }
    return std::move(played_);
  }

 private:
  using Likeness = std::tuple<int, uint32_t, uint32_t, bool, size_t, int, int64_t, int64_t>;
  // By reader, exchange and execution.
  using Address = std::tuple<int, uint64_t, int64_t>;
  // One member may move the data for all, so an exchange gives one sample: its members' mean.
  struct Samples {
    std::vector<double> seconds;
    std::map<std::pair<uint64_t, int64_t>, std::pair<double, int>> exchanges;  // seconds and members
    double median = 0;

    void settle() {
      for (const auto& [key, total] : exchanges) seconds.push_back(total.first / total.second);
      std::sort(seconds.begin(), seconds.end());
      median = seconds[(seconds.size() - 1) / 2];
    }
  };
  struct Delivery {
    int awaited = 0;
    double posted = 0;
  };

  int ranks() const { return static_cast<int>(logs_.size()); }

  Likeness likeness_of(int rank, const LoggedStep& step) const {
    const Instruction& instruction = graph_.instructions[step.instruction];
    const Location& location = graph_.location(instruction);
    const auto elements = [&](const std::vector<ValueId>& values) {
      const bool is_held = !values.empty() && graph_.layout(values[0]).is_held_by(graph_.mesh, rank);
      return is_held ? element_count(graph_.layout(values[0]).local_shape(rank)) : 0;
    };
    return {location.span.source,
            location.span.begin,
            location.span.end,
            location.backward,
            instruction.op.index(),
            step.kind,
            elements(instruction.operands),
            elements(instruction.results)};
  }

  // Where every member needs every other's data, the group's first member stands for all as the reader.
  std::optional<int> shared_reader(int rank, const LoggedStep& step) const {
    const auto* collective = std::get_if<op::Collective>(&graph_.instructions[step.instruction].op);
    if (collective == nullptr) return std::nullopt;
    const CollectiveKind kind = collective->kind;
    const bool joins_all = kind == CollectiveKind::kAllReduce || kind == CollectiveKind::kAllGather ||
                           kind == CollectiveKind::kReduceScatter;
    return joins_all ? std::optional(graph_.mesh.member(rank, collective->axes, 0)) : std::nullopt;
  }

  std::vector<int> readers_of(int rank, const LoggedStep& step) const {
    if (step.kind != LoggedStep::kPost) return {};
    const std::optional<int> shared = shared_reader(rank, step);
    return shared ? std::vector{*shared} : step.readers;
  }

  void analysis(int rank) {
    const RankLog& log = logs_[rank];
    std::vector<Samples*>& samples = samples_of_.emplace_back(log.steps.size());
    for (const StepEvent& event : log.events) {
      const LoggedStep& step = log.steps[event.step];
      if (samples[event.step] == nullptr) samples[event.step] = &samples_[likeness_of(rank, step)];
      if (step.kind == LoggedStep::kCompute) {
        samples[event.step]->seconds.push_back(event.time.seconds);
      } else {
        std::pair<double, int>& total = samples[event.step]->exchanges[{step.exchange, event.execution}];
        total = {total.first + event.time.seconds, total.second + 1};
      }
      for (const int reader : readers_of(rank, step)) ++deliveries_[{reader, step.exchange, event.execution}].awaited;
    }
  }

  bool play_next(int rank) {
    std::vector<StepEvent>& played = played_[rank];
    if (played.size() == logs_[rank].events.size()) return false;
    StepEvent event = logs_[rank].events[played.size()];
    const LoggedStep& step = logs_[rank].steps[event.step];
    event.begin = played.empty() ? 0 : played.back().end();
    event.time = {samples_of_[rank][event.step]->median};
    if (step.kind == LoggedStep::kFinish) {
      const Delivery& delivery =
          deliveries_[{shared_reader(rank, step).value_or(rank), step.exchange, event.execution}];
      if (delivery.awaited > 0) return false;
      event.time.waiting_seconds = std::max(0.0, delivery.posted - event.begin);
    }
    for (const int reader : readers_of(rank, step)) {
      Delivery& delivery = deliveries_[{reader, step.exchange, event.execution}];
      delivery = {delivery.awaited - 1, std::max(delivery.posted, event.end())};
    }
    played.push_back(event);
    return true;
  }

  const Graph& graph_;
  const std::vector<RankLog>& logs_;
  std::map<Likeness, Samples> samples_;
  std::vector<std::vector<Samples*>> samples_of_;  // each rank's steps
  std::map<Address, Delivery> deliveries_;
  Events played_;
};

class Slicer {
 public:
  Slicer(PageModel& model, const Graph& graph, const std::vector<RankLog>& logs)
      : model_(model), graph_(graph), logs_(logs) {}

  TimeChart slice(const Events& events) {
    double start = kForever;
    double cut = kForever;
    for (size_t rank = 0; rank < events.size(); ++rank) {
      if (events[rank].empty()) continue;
      start = std::min(start, events[rank].front().begin);
      if (logs_[rank].is_cut) cut = std::min(cut, events[rank].back().end());
    }
    TimeChart timeline;
    std::map<int64_t, TimeChart::Iteration> iterations;
    for (const int rank : model_.ranks) {
      std::vector<TimeChart::Slice>& lane = timeline.lanes.emplace_back();
      for (StepEvent event : events[rank]) {
        event.begin -= start;
        add(lane, logs_[rank].steps[event.step], event);
        note_iteration(iterations, logs_[rank].steps[event.step], event);
      }
    }
    cut = std::min(cut - start, when_room_runs_out(timeline));
    timeline.is_cut = cut < kForever;
    for (std::vector<TimeChart::Slice>& lane : timeline.lanes) {
      std::erase_if(lane, [&](const TimeChart::Slice& slice) { return slice.begin >= cut; });
      if (!lane.empty()) lane.back().end = std::min(lane.back().end, cut);
    }
    for (const auto& [number, iteration] : iterations) {
      if (iteration.end <= cut) timeline.iterations.push_back(iteration);
    }
    return timeline;
  }

 private:
  static double when_room_runs_out(const TimeChart& timeline) {
    std::vector<double> begins;
    for (const std::vector<TimeChart::Slice>& lane : timeline.lanes) {
      for (const TimeChart::Slice& slice : lane) begins.push_back(slice.begin);
    }
    if (begins.size() <= kMaxSlices) return kForever;
    std::nth_element(begins.begin(), begins.begin() + kMaxSlices, begins.end());
    return begins[kMaxSlices];
  }

  int index_of(Activity activity) {
    const auto key = [&] {
      return std::tuple(activity.kind, activity.span.source, activity.span.begin, activity.span.end, activity.backward);
    };
    if (activities_.size() >= kMaxActivities && !activities_.contains(key())) activity.span = {};
    const auto [entry, is_new] = activities_.try_emplace(key(), static_cast<int>(model_.activities.size()));
    if (is_new) model_.activities.push_back(activity);
    return entry->second;
  }

  void add(std::vector<TimeChart::Slice>& lane, const LoggedStep& step, const StepEvent& event) {
    const Instruction& instruction = graph_.instructions[step.instruction];
    const Location& location = graph_.location(instruction);
    const auto extend = [&](Activity::Kind kind, Span span, double begin, double end) {
      const int activity = index_of({kind, span, location.backward});
      const bool follows_at_once = !lane.empty() && begin - lane.back().end < (end - begin) / 4;
      if (follows_at_once && lane.back().activity == activity) {
        lane.back().end = end;
      } else {
        lane.push_back({begin, end, activity});
      }
    };
    const double ready = event.begin + event.time.waiting_seconds;
    if (ready > event.begin) extend(Activity::kWaiting, location.span, event.begin, ready);
    if (std::holds_alternative<op::Collective>(instruction.op)) {
      extend(Activity::kCommunication, location.span, ready, event.end());
    } else {
      extend(location.backward ? Activity::kBackward : Activity::kForward, step_of(location), ready, event.end());
    }
  }

  // The program's own step, which for a backward instruction is the forward one.
  Span step_of(const Location& location) {
    const std::tuple key = {location.span.source, location.span.begin, location.span.end};
    if (location.backward) return steps_.try_emplace(key, location.span).first->second;
    Span step = location.step;
    for (int at = location.frame; at != 0 && step.source != 0; at = graph_.frames[at].parent)
      step = graph_.frames[at].span;
    return steps_[key] = step;
  }

  // Only the first outermost repeat counts, and only its computing: a rank may post or wait far ahead.
  void note_iteration(std::map<int64_t, TimeChart::Iteration>& all, const LoggedStep& step, const StepEvent& event) {
    const CallFrame* outermost = nullptr;
    int64_t executions = 1;  // in one iteration
    for (int at = graph_.location(graph_.instructions[step.instruction]).frame; at != 0;
         at = graph_.frames[at].parent) {
      if (!graph_.frames[at].is_repeat) continue;
      if (outermost != nullptr && outermost->index != kNoValue) executions *= loop_of(*outermost).count;
      outermost = &graph_.frames[at];
    }
    if (outermost == nullptr || step.kind != LoggedStep::kCompute) return;
    if (!repeat_) repeat_ = outermost->site;
    const int64_t number =
        outermost->index == kNoValue ? outermost->iteration : loop_of(*outermost).first + event.execution / executions;
    if (outermost->site != repeat_ || number >= static_cast<int64_t>(kMaxIterations)) return;
    TimeChart::Iteration& iteration = all.try_emplace(number, TimeChart::Iteration{number, event.begin}).first->second;
    iteration = {number, std::min(iteration.begin, event.begin), std::max(iteration.end, event.end())};
  }

  const op::For& loop_of(const CallFrame& frame) const { return std::get<op::For>(graph_.definer(frame.index).op); }

  PageModel& model_;
  const Graph& graph_;
  const std::vector<RankLog>& logs_;
  std::map<std::tuple<Activity::Kind, int, uint32_t, uint32_t, bool>, int> activities_;
  std::map<std::tuple<int, uint32_t, uint32_t>, Span> steps_;  // of each forward call or operator
  std::optional<int> repeat_;                                  // its site
};

}  // namespace

void add_timelines(PageModel& model, const Graph& graph, const std::vector<RankLog>& logs) {
  Events measured;
  for (const RankLog& log : logs) measured.push_back(log.events);
  Slicer slicer(model, graph, logs);
  model.measured = slicer.slice(measured);
  model.unshared = slicer.slice(Simulator(graph, logs).play());
}

}  // namespace spmdrun::page

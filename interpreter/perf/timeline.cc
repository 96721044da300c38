#include "interpreter/perf/timeline.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "interpreter/perf/pipeline_passes.h"
#include "interpreter/perf/simulator.h"

namespace spmdrun {
namespace {

// Tasks that all get the median of their measured durations. One member may move the data for all, so an exchange
// counts once, as its members' mean.
class SimilarTasks {
 public:
  void add(Task& task, const LoggedStep& step, const StepEvent& event) {
    tasks_.push_back(&task);
    if (step.kind == LoggedStep::kCompute) return seconds_.push_back(event.time.seconds);
    auto& [total, members] = exchanges_[{step.exchange, event.execution}];
    total += event.time.seconds;
    ++members;
  }

  // Call it once, when all have been added.
  void assign_median() {
    for (const auto& [key, sum] : exchanges_) seconds_.push_back(sum.first / sum.second);
    std::ranges::sort(seconds_);
    for (Task* task : tasks_) task->cost.seconds = seconds_[(seconds_.size() - 1) / 2];
  }

 private:
  std::vector<Task*> tasks_;
  std::vector<double> seconds_;
  std::map<std::pair<uint64_t, int64_t>, std::pair<double, int>> exchanges_;
};

// Steps are similar if they agree in their place in the source, their primitive and their sizes.
using SimilarityKey = std::tuple<Span, bool, size_t, LoggedStep::Kind, int64_t, int64_t>;

SimilarityKey similarity_key(const Graph& graph, int rank, const LoggedStep& step) {
  const Instruction& instruction = graph.instructions[step.instruction];
  const Location& location = graph.location(instruction);
  const auto elements = [&](const std::vector<ValueId>& values) {
    const bool is_held = !values.empty() && graph.layout(values[0]).is_held_by(graph.mesh, rank);
    return is_held ? element_count(graph.layout(values[0]).local_shape(rank)) : 0;
  };
  return {location.span,
          location.backward,
          instruction.op.index(),
          step.kind,
          elements(instruction.operands),
          elements(instruction.results)};
}

// Makes a task of each event. Where every member needs every other's data, a group has one rendezvous. Otherwise each
// rank has its own, and so waits only for the data that it receives.
Schedule schedule_events(const Graph& graph, const std::vector<RankLog>& logs) {
  Schedule schedule;
  std::map<std::tuple<int, uint64_t, int64_t>, int> ids;  // by rank, exchange and execution
  for (int rank = 0; rank < std::ssize(logs); ++rank) {
    Stream& stream = schedule.streams.emplace_back();
    for (const StepEvent& event : logs[rank].events) {
      const LoggedStep& step = logs[rank].steps[event.step];
      Task& task = stream.tasks.emplace_back();
      if (step.kind == LoggedStep::kCompute) continue;
      const auto& collective = std::get<op::Collective>(graph.instructions[step.instruction].op);
      const bool joins_all = joins_all_members(collective.kind);
      const bool posts = step.kind == LoggedStep::kPost;
      const std::vector<int> own = {joins_all ? graph.mesh.member(rank, collective.axes, 0) : rank};
      task = {.kind = posts ? Task::kPost : Task::kFinish, .begin = static_cast<int>(stream.rendezvous.size())};
      for (const int reader : posts && !joins_all ? step.readers : own) {
        const auto [id, is_new] = ids.try_emplace({reader, step.exchange, event.execution}, schedule.rendezvous.size());
        if (is_new) schedule.rendezvous.push_back({.receiver = joins_all ? -1 : reader});
        if (posts) ++schedule.rendezvous[id->second].posts;
        stream.rendezvous.push_back(id->second);
      }
      task.end = static_cast<int>(stream.rendezvous.size());
    }
    stream.tasks.push_back({Task::kEnd});
  }
  return schedule;
}

}  // namespace

const CallFrame* outermost_repeat(const Graph& graph, const Instruction& instruction) {
  const CallFrame* repeat = nullptr;
  for (int at = graph.location(instruction).frame; at != 0; at = graph.frames[at].parent) {
    if (graph.frames[at].is_repeat) repeat = &graph.frames[at];
  }
  return repeat;
}

std::vector<Timeline::Label> label_instructions(const Graph& graph) {
  std::vector<Timeline::Label> labels;
  std::map<Span, Span> steps;  // of each forward call or operator
  for (const Instruction& instruction : graph.instructions) {
    const Location& location = graph.location(instruction);
    Span& step = steps.try_emplace(location.span, location.span).first->second;
    if (!location.backward) {
      step = location.step;
      for (int at = location.frame; at != 0 && !graph.is_user_code(step); at = graph.frames[at].parent)
        step = graph.frames[at].span;
    }
    Timeline::Label& label = labels.emplace_back(Timeline::Label{location.span, step, location.backward});
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op))
      label.collective = name_of(collective->kind);
    const CallFrame* repeat = outermost_repeat(graph, instruction);
    // A branch does not run equally often in each iteration.
    if (repeat == nullptr || graph.branch_around(instruction.region) != nullptr) continue;
    const op::For loop = repeat->index == kNoValue ? op::For{.first = repeat->iteration, .count = 1}
                                                   : std::get<op::For>(graph.definer(repeat->index).op);
    label.repeat = repeat->site;
    label.first_iteration = loop.first;
    label.executions_per_iteration = std::max<int64_t>(1, graph.executions(instruction) / loop.count);
  }
  return labels;
}

Timeline make_timeline(const Graph& graph, std::vector<RankLog> logs) {
  Timeline timeline = {std::move(logs), label_instructions(graph)};
  double start = std::numeric_limits<double>::infinity();
  for (const RankLog& log : timeline.ranks) {
    if (!log.events.empty()) start = std::min(start, log.events[0].begin);
    timeline.is_cut |= log.is_cut;
  }
  for (RankLog& log : timeline.ranks) {
    for (StepEvent& event : log.events) event.begin -= start;
  }
  return timeline;
}

Timeline simulate_timeline(const Graph& graph, const Timeline& measured) {
  Schedule schedule = schedule_events(graph, measured.ranks);
  std::map<SimilarityKey, SimilarTasks> similar;
  for (int rank = 0; rank < std::ssize(measured.ranks); ++rank) {
    const RankLog& log = measured.ranks[rank];
    std::vector<SimilarTasks*> of_step(log.steps.size());
    Task* task = schedule.streams[rank].tasks.data();
    for (const StepEvent& event : log.events) {
      SimilarTasks*& own = of_step[event.step];
      if (own == nullptr) own = &similar[similarity_key(graph, rank, log.steps[event.step])];
      own->add(*task++, log.steps[event.step], event);
    }
  }
  for (auto& [key, tasks] : similar) tasks.assign_median();
  simulate(graph, schedule);

  Timeline simulated = measured;
  for (size_t rank = 0; rank < simulated.ranks.size(); ++rank) {
    std::vector<StepEvent>& events = simulated.ranks[rank].events;
    for (size_t i = 0; i < events.size(); ++i) {
      events[i].begin = i == 0 ? 0 : events[i - 1].end();
      events[i].time = schedule.streams[rank].times[i];
    }
  }
  return simulated;
}

}  // namespace spmdrun

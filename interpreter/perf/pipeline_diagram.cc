#include "interpreter/perf/pipeline_diagram.h"

#include <limits>
#include <utility>

#include "interpreter/perf/pipeline_passes.h"
#include "interpreter/perf/simulator.h"

namespace spmdrun {
namespace {

// A backward pass has two matrix products for each of the forward pass.
constexpr double kForwardTime = 1;
constexpr double kBackwardTime = 2;
constexpr int64_t kMaxPassesDrawn = 20'000;
constexpr int kMaxStagesDrawn = 64;

bool fits(const PipelineDiagram& diagram) {
  const int64_t stages = std::ssize(diagram.ranks);
  return stages <= kMaxStagesDrawn && diagram.micro_batches <= kMaxPassesDrawn / (2 * stages * diagram.chunks);
}

std::optional<PassOrder> passes_of_schedule_key(const Mesh& mesh, const Pipeline& pipeline) {
  PassOrder order = {
      {.chunks = pipeline.chunks, .micro_batches = pipeline.micro_batches, .follows_schedule_key = true}};
  for (int stage = 0; stage < pipeline.stages; ++stage)
    order.diagram.ranks.push_back(mesh.with_index(0, pipeline.axis, stage));
  if (!fits(order.diagram)) return std::nullopt;
  for (int stage = 0; stage < pipeline.stages; ++stage) {
    for (const auto& [pass, micro_batch] : order_of_passes(pipeline, stage, pipeline.micro_batches)) {
      const bool backward = pass >= pipeline.chunks;
      const int chunk = backward ? pipeline.passes() - 1 - pass : pass;
      order.entries.push_back({{stage}, PipelineDiagram::Pass{backward, micro_batch, chunk}});
    }
  }
  return order;
}

// Each stage is a stream. The input of each pass is a rendezvous, and so is each collective that joins stages.
PipelineDiagram time_passes(PassOrder order) {
  PipelineDiagram& diagram = order.diagram;
  const auto stages = static_cast<int>(diagram.ranks.size());
  const int segments = 2 * stages * diagram.chunks;
  Schedule schedule = {std::vector<Stream>(stages), std::vector<Rendezvous>(segments * diagram.micro_batches, {1})};
  const auto add = [&](int stage, Task::Kind kind, int64_t rendezvous) {
    Stream& stream = schedule.streams[stage];
    const auto index = static_cast<int>(stream.rendezvous.size());
    stream.tasks.push_back({.kind = kind, .begin = index, .end = index + 1});
    stream.rendezvous.push_back(static_cast<int>(rendezvous));
  };
  diagram.passes.resize(stages);
  for (const auto& [members, pass] : order.entries) {
    if (!pass) {
      for (const int stage : members) {
        add(stage, Task::kPost, std::ssize(schedule.rendezvous));
        add(stage, Task::kFinish, std::ssize(schedule.rendezvous));
      }
      schedule.rendezvous.push_back({.posts = static_cast<int>(members.size())});
      continue;
    }
    const int stage = members[0];
    const int place = pass->chunk * stages + stage;
    const int segment = pass->backward ? segments - 1 - place : place;
    const int64_t input = pass->micro_batch * segments + segment;
    schedule.rendezvous[input].receiver = stage;
    if (segment > 0) add(stage, Task::kFinish, input);
    schedule.streams[stage].tasks.push_back({.cost = {pass->backward ? kBackwardTime : kForwardTime}});
    if (segment + 1 < segments) add(stage, Task::kPost, input + 1);
    diagram.passes[stage].push_back(*pass);
  }
  for (Stream& stream : schedule.streams) {
    stream.tasks.push_back({Task::kEnd});
    stream.most_intervals = std::numeric_limits<size_t>::max();
  }
  simulate({}, schedule);
  for (int stage = 0; stage < stages; ++stage) {
    auto pass = diagram.passes[stage].begin();
    for (const Interval& interval : schedule.streams[stage].intervals) {
      if (interval.kind != Interval::kCompute) continue;
      pass->begin = interval.begin;
      (pass++)->end = interval.end;
    }
  }
  return std::move(diagram);
}

}  // namespace

std::optional<PipelineDiagram> draw_pipeline(const Graph& graph) {
  const std::vector<Pipeline> scheduled = find_pipelines(graph);
  std::optional<PassOrder> order = !scheduled.empty() && scheduled[0].stages > 1
                                       ? passes_of_schedule_key(graph.mesh, scheduled[0])
                                       : find_passes(graph);
  if (!order || !fits(order->diagram)) return std::nullopt;
  return time_passes(std::move(*order));
}

}  // namespace spmdrun

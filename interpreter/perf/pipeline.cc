#include "interpreter/perf/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "interpreter/perf/gradient_flow.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// For each frame, the iteration of a scheduled repeat that it is or is in, or 0.
std::vector<int> scheduled_iterations(const Graph& graph) {
  std::vector<int> iterations(graph.frames.size());
  for (int at = 1; at < std::ssize(iterations); ++at) {
    const CallFrame& frame = graph.frames[at];
    iterations[at] = iterations[frame.parent];
    if (frame.schedule == PipelineSchedule::kNone) continue;
    if (iterations[at] != 0) {
      refuse(ErrorCode::kBadSchedule, frame.span, "this repeat has a `schedule`, and so has one around it",
             "keep it only on the repeat over the micro-batches");
    }
    iterations[at] = at;
  }
  return iterations;
}

// Follows each micro-batch from stage to stage.
class PipelineReader {
 public:
  PipelineReader(const Graph& graph, const std::vector<int>& iterations, Pipeline& pipeline)
      : graph_(graph),
        iterations_(iterations),
        pipeline_(pipeline),
        has_gradient_(values_from_gradients(graph, pipeline.begin, pipeline.end)) {}

  void read() {
    find_axis();
    int iteration = 0;
    for (int at = pipeline_.begin; at < pipeline_.end; ++at) {
      const Instruction& instruction = graph_.instructions[at];
      const int own = iterations_[graph_.location(instruction).frame];
      if (own > iteration) begin_iteration(at, iteration = own);
      visit(instruction);
      pipeline_.segments.push_back(segment_);
    }
    require_backward_pass();
    if (pipeline_.chunks > 1 && pipeline_.micro_batches % pipeline_.stages != 0) {
      refuse_at(pipeline_.span,
                fmt::format("an interleaved pipeline takes micro-batches in groups of one for each of its {} stages, "
                            "but there are {}",
                            pipeline_.stages, pipeline_.micro_batches),
                fmt::format("make their number a multiple of {}, or give each stage one chunk", pipeline_.stages));
    }
  }

 private:
  using Hop = std::pair<int, int>;  // from one stage to another

  [[noreturn]] void refuse_at(Span span, std::string message, std::string help) const {
    Diagnostic error = {ErrorCode::kBadSchedule, std::move(message), span, std::move(help)};
    if (span != pipeline_.span) error.causes.push_back({pipeline_.span, "this repeat has a `schedule`"});
    throw Refusal(std::move(error));
  }

  std::optional<Hop> hop_of(const Instruction& send, size_t operand, int axis) const {
    const Placement& from = graph_.layout(send.operands[operand]).placements[axis];
    const Placement& to = graph_.layout(send.results[operand]).placements[axis];
    if (from.kind != Placement::kOn || to.kind != Placement::kOn || from.index == to.index) return std::nullopt;
    return Hop(from.index, to.index);
  }

  void find_axis() {
    for (int at = pipeline_.begin; at < pipeline_.end; ++at) {
      const auto* send = std::get_if<op::Collective>(&graph_.instructions[at].op);
      if (send == nullptr || send->kind != CollectiveKind::kSend) continue;
      for (const int axis : axes_in(send->axes)) {
        if (!hop_of(graph_.instructions[at], 0, axis)) continue;
        pipeline_.axis = axis;
        pipeline_.stages = graph_.mesh.size(axis);
        return;
      }
    }
  }

  void begin_iteration(int at, int frame) {
    if (pipeline_.micro_batches > 0) require_backward_pass();
    const ValueId index = graph_.frames[frame].index;
    pipeline_.micro_batches += index == kNoValue ? 1 : std::get<op::For>(graph_.definer(index).op).count;
    pipeline_.iterations.push_back(at);
    segment_ = 0;
    is_backward_ = false;
    last_hop_.reset();
  }

  void require_backward_pass() const {
    if (is_backward_) return;
    refuse_at(pipeline_.span, "a repeat with a `schedule` has each micro-batch's backward pass, but this has no `grad`",
              "take the gradient inside the repeat, and add it to a total; or remove `schedule`");
  }

  void visit(const Instruction& instruction) {
    const Location& location = graph_.location(instruction);
    if (location.backward && !is_backward_) begin_backward_pass(location.grad);
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) visit(*collective, instruction);
  }

  void begin_backward_pass(Span grad) {
    const int stages = pipeline_.stages;
    const int chunks = (segment_ + 1) / stages;
    if ((segment_ + 1) % stages != 0 || (pipeline_.micro_batches > 1 && chunks != pipeline_.chunks)) {
      refuse_at(grad,
                fmt::format("this gradient is taken when the micro-batch is on stage {} of {}, and has not been "
                            "through the whole pipeline",
                            segment_ % stages, stages),
                "send every micro-batch through all the stages before the first `grad`");
    }
    pipeline_.chunks = chunks;
    is_backward_ = true;
    ++segment_;
    last_hop_.reset();
  }

  void visit(const op::Collective& collective, const Instruction& instruction) {
    const Span span = graph_.location(instruction).span;
    if (collective.is_message) {
      refuse_at(span, "ranks that send their own messages already follow a schedule of their own",
                "remove `schedule`, or move the micro-batch with `send(x, to=stage)`");
    }
    if (!pipeline_.crosses_stages(collective)) return;
    if (collective.kind != CollectiveKind::kSend) {
      refuse_at(span,
                fmt::format("this {} joins the stages along {}, which work on different micro-batches at any time",
                            name_of(collective.kind), graph_.mesh.name(pipeline_.axis)),
                "move it before or after the repeat, or leave that axis out with `axis=`");
    }
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const std::optional<Hop> hop = hop_of(instruction, i, pipeline_.axis);
      if (!hop) continue;
      if (!is_backward_ && has_gradient_[instruction.operands[i]]) {
        refuse_at(span, "this depends on the gradient of an earlier micro-batch, so no stage could start on it early",
                  "add the gradients up in the repeat, and update the weights after it");
      }
      if (hop != last_hop_) take_hop(*hop, graph_.location(instruction));
    }
  }

  std::string help_for_stray_send(const Location& location) const {
    if (location.recomputed) return "move the `send` out of the `recompute`";
    if (location.backward) {
      return "take one `grad` for each micro-batch. For a copy of a weight, such as a tied embedding, send "
             "`detach(w)`, ask for the copy's own gradient, and send its total back after the repeat";
    }
    return is_backward_ ? "keep it on its stage, and send it after the repeat"
                        : "send from stage 0 to each next stage in turn. Send what else a stage needs, such as labels, "
                          "before the repeat, and results such as the loss after it";
  }

  void take_hop(Hop hop, const Location& location) {
    const int stages = pipeline_.stages;
    const int position = is_backward_ ? 2 * stages * pipeline_.chunks - 1 - segment_ : segment_;
    if (hop != Hop(position % stages, (is_backward_ ? position - 1 : position + 1) % stages)) {
      const bool is_gradient = location.backward && !location.recomputed;
      refuse_at(location.span,
                fmt::format("{} goes from stage {} to stage {}, while the micro-batch is on stage {} in its {} pass",
                            is_gradient ? "the gradient of this" : "this", hop.first, hop.second, position % stages,
                            is_backward_ ? "backward" : "forward"),
                help_for_stray_send(location));
    }
    last_hop_ = hop;
    ++segment_;
  }

  const Graph& graph_;
  const std::vector<int>& iterations_;
  Pipeline& pipeline_;
  std::vector<bool> has_gradient_;
  // Of the present iteration.
  int segment_ = 0;
  bool is_backward_ = false;
  std::optional<Hop> last_hop_;
};

}  // namespace

int Pipeline::segment_of(int stage, int pass) const {
  return pass * stages + (pass < chunks ? stage : stages - 1 - stage);
}

int Pipeline::pass_at(int stage, int instruction) const {
  const int segment = segments[instruction - begin];
  const int pass = segment / stages;
  return segment_of(stage, pass) <= segment ? pass : std::max(0, pass - 1);
}

std::vector<Pipeline> find_pipelines(const Graph& graph) {
  const std::vector<int> iterations = scheduled_iterations(graph);
  std::vector<Pipeline> pipelines;
  const CallFrame* previous = nullptr;
  for (int at = 0; at < graph.size(); ++at) {
    const int iteration = iterations[graph.location(graph.instructions[at]).frame];
    if (iteration == 0) continue;
    const CallFrame& frame = graph.frames[iteration];
    if (previous == nullptr || previous->parent != frame.parent || previous->site != frame.site)
      pipelines.push_back({frame.schedule, frame.span, at});
    previous = &frame;
    pipelines.back().end = frame.index == kNoValue ? at + 1 : graph.body(graph.definer(frame.index)).end + 1;
  }
  for (Pipeline& pipeline : pipelines) PipelineReader(graph, iterations, pipeline).read();
  return pipelines;
}

// The schedules of Narayanan et al. 2021 (arXiv 2104.04473): some forward passes to warm up, then a forward and a
// backward pass in turn, and then the backward passes that are left.
std::vector<ScheduledPass> order_of_passes(const Pipeline& pipeline, int stage, int64_t micro_batches) {
  const int64_t stages = pipeline.stages;
  const int64_t chunks = pipeline.chunks;
  const int64_t total = micro_batches * chunks;
  const int64_t later_stages = stages - 1 - stage;
  int64_t warm_up = chunks == 1 ? later_stages : 2 * later_stages + (chunks - 1) * stages;
  if (pipeline.schedule == PipelineSchedule::kGPipe || warm_up > total) warm_up = total;
  // A stage takes one micro-batch for each stage through a chunk, and then turns to its next chunk.
  const auto nth = [&](int64_t n, int first_pass) {
    return ScheduledPass{first_pass + static_cast<int>(n / stages % chunks),
                         n / (stages * chunks) * stages + n % stages};
  };
  std::vector<ScheduledPass> order;
  for (int64_t n = 0; n < total + warm_up; ++n) {
    if (n < total) order.push_back(nth(n, 0));
    if (n >= warm_up) order.push_back(nth(n - warm_up, pipeline.chunks));
  }
  return order;
}

}  // namespace spmdrun

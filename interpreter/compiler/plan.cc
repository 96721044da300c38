#include "interpreter/compiler/plan.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

void add_probe(Planner& planner, const std::vector<ValueId>& values) {
  planner.wait_for_all();
  step::Probe probe;
  std::vector<Place> places;
  for (const ValueId value : values) {
    std::optional<HostView>& view = probe.values.emplace_back();
    const Type& type = planner.graph().type(value);
    if (type.is_number) {
      view = {type.dtype, {}, {}, planner.number(value)};
    } else if (planner.holds(value)) {
      const Tensor tensor = planner.row_major(value);
      view = {tensor.dtype, tensor.shape, tensor.place};
      places.push_back(tensor.place);
    }
  }
  planner.add(std::move(probe), places);
}

// Returns the step's planned Fusion, or null if it has no kernel, and the Fusion that the fuser gives it now.
std::pair<Fusion*, Fusion> add_to_fuser(Fuser& fuser, const RankPlan& plan, const Action& action) {
  if (auto* launch = boxed_step<step::Launch>(action)) {
    ArenaOffsets offsets{.out = plan.offset_of(launch->out)};
    for (size_t i = 0; i < launch->in.size(); ++i) offsets.in[i] = plan.offset_of(launch->in[i]);
    return {&launch->fusion, fuser.add(launch->kernel, offsets)};
  }
  auto* slice = boxed_step<step::DynamicSlice>(action);
  if (slice == nullptr || std::count(slice->copy.shape, slice->copy.shape + slice->copy.ndim, 0) > 0) return {};
  ElementwiseKernel copy = slice->copy;
  const int64_t last_start = std::max<int64_t>(0, slice->available - copy.shape[slice->dim]);
  ArenaOffsets offsets{.out = plan.offset_of(slice->out)};
  offsets.in[0] = plan.offset_of(slice->in);
  offsets.slack = last_start * copy.operands[0].strides[slice->dim] * byte_size(copy.out_dtype);
  merge_dimensions(copy);
  return {&slice->fusion, fuser.add(copy, offsets)};
}

bool ends_groups(const Action& action) {
  return boxed_step<step::Post>(action) != nullptr || std::holds_alternative<step::Wait>(action) ||
         std::holds_alternative<step::Probe>(action) || std::holds_alternative<step::LoopBegin>(action) ||
         std::holds_alternative<step::LoopBackEdge>(action);
}

// The tile group that begins a loop's body joins the one that ends it, if all its kernels can. In the first iteration
// there is nothing to join, since a LoopBegin flushes the device.
void fuse_across_iterations(Fuser& fuser, const RankPlan& plan, int body) {
  Fusion* first = nullptr;
  Fusion joined{.tile = Fusion::kJoins};
  for (int at = body; !ends_groups(plan.steps[at].action); ++at) {
    const auto [planned, again] = add_to_fuser(fuser, plan, plan.steps[at].action);
    if (planned == nullptr) continue;
    if (first == nullptr ? planned->tile == Fusion::kAlone : planned->tile <= Fusion::kStarts) break;
    if (first == nullptr) first = planned;
    joined = {first->loop, std::min(joined.tile, again.tile), again.tiles};
  }
  if (first != nullptr && joined.tile > Fusion::kStarts) *first = joined;
}

void fuse(RankPlan& plan) {
  Fuser fuser;
  for (const Step& step : plan.steps) {
    if (const auto [planned, fusion] = add_to_fuser(fuser, plan, step.action); planned != nullptr) *planned = fusion;
    const auto* edge = std::get_if<step::LoopBackEdge>(&step.action);
    if (edge != nullptr) fuse_across_iterations(fuser, plan, edge->body);
    if (ends_groups(step.action)) fuser = {};
  }
}

RankPlan plan_rank(GraphAnalysis& analysis, int rank, Planner::Goal goal, const Plan* aligned_like) try {
  Planner planner(analysis, rank, goal, aligned_like != nullptr ? &aligned_like->of(rank) : nullptr);
  for (int i = 0; i < analysis.graph.size(); ++i) {
    if (!planner.has_part_in(i) && !analysis.is_probed(i)) continue;
    const Instruction& instruction = analysis.graph.instructions[i];
    planner.begin(i);
    if (planner.has_part_in(i)) lower(planner, instruction);
    if (!analysis.is_probed(i)) continue;
    add_probe(planner, std::holds_alternative<op::Probe>(instruction.op) ? instruction.operands : instruction.results);
  }
  planner.begin(kNoInstruction);
  add_probe(planner, analysis.outputs);
  RankPlan plan = planner.finish();
  // No machine runs a larger plan, whose offsets might overflow.
  if (plan.arena_bytes < kSaturated / 4) fuse(plan);
  return plan;
} catch (const TooLarge&) {
  return {.arena_bytes = kSaturated};
}

Plan plan_classes(const Graph& graph, const std::vector<ValueId>& outputs, const std::vector<bool>& probed,
                  Planner::Goal goal, const Plan* aligned_like = nullptr) {
  if (graph.schedule.classes.empty()) throw std::logic_error("a plan needs schedule_collectives() first");
  GraphAnalysis analysis(graph, outputs, probed);
  Plan plan{classify_ranks(analysis), {}, analysis.length};
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
    const bool is_first_of_class = plan.class_of_rank[rank] == std::ssize(plan.classes);
    if (is_first_of_class) plan.classes.push_back(plan_rank(analysis, rank, goal, aligned_like));
  }
  return plan;
}

}  // namespace

Plan make_plan(const Graph& graph, const std::vector<ValueId>& outputs, const std::vector<bool>& probed,
               const Plan* aligned_like) {
  return plan_classes(graph, outputs, probed, Planner::kSteps, aligned_like);
}

std::vector<int64_t> planned_peak_bytes(const Graph& graph, const std::vector<ValueId>& outputs) {
  const Plan plan = plan_classes(graph, outputs, {}, Planner::kMemoryOnly);
  std::vector<int64_t> bytes(graph.mesh.ranks());
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) bytes[rank] = plan.of(rank).arena_bytes;
  return bytes;
}

}  // namespace spmdrun

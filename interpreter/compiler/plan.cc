#include "interpreter/compiler/plan.h"

#include <stdexcept>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "ops/ir/elision.h"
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

bool is_elided(const Graph& graph, const Instruction& instruction) {
  return traits_of(instruction.op).kind != OpTraits::kControl && graph.values[instruction.results[0]].is_elided;
}

RankPlan plan_rank(GraphAnalysis& analysis, int rank, Planner::Goal goal, const Plan* aligned_like) try {
  Planner planner(analysis, rank, goal, aligned_like != nullptr ? &aligned_like->of(rank) : nullptr);
  for (int i = 0; i < analysis.graph.size(); ++i) {
    const Instruction& instruction = analysis.graph.instructions[i];
    if ((!planner.has_part_in(i) && !analysis.is_probed(i)) || is_skipped(instruction, analysis.skipped)) continue;
    planner.begin(i);
    // The schedule knows nothing of an elided step that a probe asks for.
    if (is_elided(analysis.graph, instruction)) planner.wait_for_all();
    // A probe after an If would be skipped with the branch.
    const bool shows_operand =
        std::holds_alternative<op::Probe>(instruction.op) || std::holds_alternative<op::If>(instruction.op);
    if (analysis.is_probed(i) && shows_operand) add_probe(planner, instruction.operands);
    if (planner.has_part_in(i)) lower(planner, instruction);
    if (analysis.is_probed(i) && !shows_operand) add_probe(planner, instruction.results);
  }
  planner.begin(kNoInstruction);
  add_probe(planner, analysis.outputs);
  return planner.finish();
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

#include "interpreter/verify/conditions.h"

#include <algorithm>
#include <set>

#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {

RoundedConditions find_rounded_conditions(Context& context, const std::vector<bool>& in_the_run) {
  const Graph& graph = context.graph();
  RoundedConditions found;
  eval::Evaluator ranks = context.on_ranks_keeping_nothing(nullptr);
  for (size_t next = 0; next < in_the_run.size();) {
    const Instruction& instruction = context.step(ranks, "following the run's branches");
    if (!decides_branch(ranks, instruction)) continue;
    const bool holds = in_the_run[next++];
    if (holds == eval::truth_of(ranks.value(instruction.results[0]))) continue;
    if (found.outcomes.empty()) {
      found.first = span_in_program(graph, graph.location(instruction));
      found.iterations = ranks.cursor().iterations(instruction);
    }
    found.outcomes[ranks.cursor().position(instruction)] = holds;
    ranks.replace(instruction.results[0], eval::on_all_ranks(graph.mesh, holds));
  }
  return found;
}

}  // namespace spmdrun::verification

namespace spmdrun {

std::vector<Diagnostic> warnings_of_branches_not_run(const Graph& graph) {
  // The placement rules check the others, whether or not they run.
  const auto is_unchecked = [&](const Instruction& instruction) {
    const auto varies = [&](ValueId value) { return graph.layout(value).axes_where(Placement::kVarying) != 0; };
    const Location& location = graph.location(instruction);
    return location.per_rank && !location.backward && traits_of(instruction.op).kind != OpTraits::kControl &&
           (std::holds_alternative<op::Collective>(instruction.op) || std::ranges::any_of(instruction.results, varies));
  };
  const auto step_of = [&](const Instruction& instruction) {
    return verification::span_in_program(graph, graph.location(instruction));
  };
  std::vector<Span> not_run;
  for (const Instruction& instruction : graph.instructions) {
    if (graph.executions(instruction) == 0 && is_unchecked(instruction)) not_run.push_back(step_of(instruction));
  }
  if (not_run.empty()) return {};
  // A loop that is written out has a copy of the step for each iteration.
  std::set<Span> run;
  for (const Instruction& instruction : graph.instructions) {
    if (graph.executions(instruction) > 0) run.insert(step_of(instruction));
  }
  const auto first = std::ranges::find_if(not_run, [&](Span span) { return !run.contains(span); });
  if (first == not_run.end()) return {};
  return {{.code = ErrorCode::kBranchNotRun,
           .message = "the run never took the branch that contains this step, so its steps were not verified",
           .span = *first,
           .help = "choose params or inputs for which the branch runs, such as more iterations",
           .severity = Diagnostic::kWarning}};
}

}  // namespace spmdrun

#include "interpreter/verify/empty_comparison.h"

#include <fmt/core.h>

#include <algorithm>

namespace spmdrun::verification {
namespace {

ValueSet made_by_per_rank_code(const Graph& graph) {
  std::vector<ValueId> values;
  for (const Instruction& instruction : graph.instructions) {
    if (graph.location(instruction).per_rank)
      values.insert(values.end(), instruction.results.begin(), instruction.results.end());
  }
  return descendants(graph, std::move(values));
}

Fault empty_output(const Graph& graph, const Output& output, bool has_elements) {
  return {{ErrorCode::kEmptyComparison,
           fmt::format("{} is {} on the ranks and on one device, so comparing the two says nothing about the per_rank "
                       "code that made it",
                       output.name, has_elements ? "exactly zero" : "empty"),
           step_that_binds(graph, output.value, output.span),
           has_elements ? "use inputs for which it is not zero, such as random ones in place of `init: zeros`; if zero "
                          "is what it should be, say so with `data` or `equals` under `expect`"
                        : "use shapes for which it has elements; if it should be empty, say so with `data: []` under "
                          "`expect`"}};
}

Fault zero_gradient(const Graph& graph, const Instruction& probe) {
  return {{ErrorCode::kEmptyComparison,
           "this gradient is exactly zero on every rank each time that it is computed, so the outputs would be the "
           "same however it was reduced",
           graph.location(probe).span,
           "start from inputs for which it is not zero, such as random ones in place of `init: zeros`, or run one more "
           "iteration of training"}};
}

}  // namespace

EmptyComparisons find_empty_comparisons(const CheckedProgram& program, const Agreement& agreement,
                                        const std::vector<Side>& got) {
  const Graph& graph = program.graph;
  EmptyComparisons found{.outputs = std::vector<Blame>(got.size())};
  std::vector<ValueId> telling;
  ValueSet is_per_rank;
  for (size_t i = 0; i < got.size(); ++i) {
    const Output& output = program.outputs[i];
    const bool is_all_zero = is_zero(got[i]) && is_zero(agreement.outputs[i].ranks);
    if (!is_all_zero || !has_expectation(output)) telling.push_back(output.value);
    if (!is_all_zero || has_expectation(output)) continue;
    const bool has_elements = count_elements(got[i]) > 0;
    if (!has_elements && output.has_expected_shape) continue;
    if (is_per_rank.empty()) is_per_rank = made_by_per_rank_code(graph);
    if (is_per_rank[output.value])
      found.outputs[i] = std::make_shared<Fault>(empty_output(graph, output, has_elements));
  }
  if (agreement.zero_gradients.empty()) return found;
  const ValueSet reaches_output = ancestors(graph, std::move(telling));
  for (const std::vector<const Instruction*>& probes : agreement.zero_gradients) {
    const auto reaches = [&](const Instruction* probe) { return reaches_output[probe->operands[0]]; };
    if (std::any_of(probes.begin(), probes.end(), reaches)) found.gradients.push_back(zero_gradient(graph, *probes[0]));
  }
  return found;
}

}  // namespace spmdrun::verification

#include "interpreter/perf/gradient_flow.h"

#include <algorithm>
#include <tuple>

namespace spmdrun {

std::vector<bool> values_from_gradients(const Graph& graph, int first_instruction, int end) {
  std::vector<bool> found(graph.values.size());
  const auto is_found = [&](ValueId value) { return found[value]; };
  for (int at = first_instruction; at < end; ++at) {
    const Instruction& instruction = graph.instructions[at];
    const auto& [operands, results] = std::tie(instruction.operands, instruction.results);
    // A loop's first result is its index.
    const size_t first = std::holds_alternative<op::For>(instruction.op) ? 1 : 0;
    const bool pairs_up = first == 1 || traits_of(instruction.op).has(OpTraits::kPairsUp);
    const bool from_any =
        graph.location(instruction).backward || (!pairs_up && std::ranges::any_of(operands, is_found));
    for (size_t i = first; i < results.size(); ++i) {
      if (from_any || (i - first < operands.size() && found[operands[i - first]])) found[results[i]] = true;
    }
    if (!std::holds_alternative<op::Yield>(instruction.op)) continue;
    const int begin = graph.body(instruction).begin;
    for (size_t i = 0; i < operands.size(); ++i) {
      const ValueId carried = graph.instructions[begin].results[i + 1];
      if (!found[operands[i]] || found[carried]) continue;
      found[carried] = true;
      at = begin;
    }
  }
  return found;
}

}  // namespace spmdrun

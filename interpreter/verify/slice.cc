#include "interpreter/verify/slice.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interpreter/verify/cost.h"
#include "interpreter/verify/dataflow.h"

namespace spmdrun::verification {
namespace {

// Each slice of a training step repeats the forward pass, so this bounds the time.
constexpr double kMaxSlices = 8;
// Of the whole program's memory, the most that a slice may need.
constexpr double kMaxShareOfMemory = 0.75;

// Whether it is a gradient that is compared with one device's. The placement rules make a plain `grad` right.
bool probes_checked_gradient(const Graph& graph, const Instruction& instruction) {
  const auto* probe = std::get_if<op::Probe>(&instruction.op);
  return probe != nullptr && probe->purpose == op::Probe::kGradient &&
         (!probe->is_source || graph.location(instruction).per_rank);
}

void elide_all_but(Graph& graph, const std::vector<ValueId>& outputs, bool keeps_gradients) {
  ValueSet is_needed(graph.values.size());
  for (const ValueId value : outputs) is_needed[value] = true;
  const auto is_root = [&](const Instruction& instruction) {
    if (const auto* probe = std::get_if<op::Probe>(&instruction.op))
      return probe->purpose == op::Probe::kClaim || (keeps_gradients && probe->purpose == op::Probe::kGradient);
    const bool decides = traits_of(instruction.op).kind == OpTraits::kControl && !instruction.operands.empty();
    return instruction.region != 0 || decides || std::holds_alternative<op::For>(instruction.op);
  };
  for (int at = graph.size(); at-- > 0;) {
    const Instruction& instruction = graph.instructions[at];
    if (is_root(instruction) || std::ranges::any_of(instruction.results, [&](ValueId id) { return is_needed[id]; })) {
      for (const ValueId operand : instruction.operands) is_needed[operand] = true;
    } else {
      for (const ValueId result : instruction.results) graph.values[result].is_elided = true;
    }
  }
}

}  // namespace

std::vector<OutputRange> plan_slices(const CheckedProgram& program, double slice_bytes) {
  std::vector<double> sizes;
  sizes.reserve(program.outputs.size());
  for (const Output& output : program.outputs) sizes.push_back(bytes_in_f64(program.graph, output.value));
  const double total = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  if (total <= slice_bytes) return {};

  // An output goes to the share of the total in which its middle lies.
  const double share = total / std::min(kMaxSlices, std::ceil(total / slice_bytes));
  std::vector<OutputRange> ranges;
  double before = 0;
  double end = -1;
  for (size_t i = 0; i < sizes.size(); before += sizes[i++]) {
    if (const double middle = before + sizes[i] / 2; middle > end) {
      ranges.push_back({.first = i});
      end = (std::floor(middle / share) + 1) * share;
    }
    ++ranges.back().count;
  }
  const double most = kMaxShareOfMemory * bytes_to_compare(program, 0, {}).alone;
  const auto saves_memory = [&](OutputRange range) {
    return bytes_to_compare(slice_of(program, range), 0, {}).alone <= most;
  };
  return std::ranges::all_of(ranges, saves_memory) ? ranges : std::vector<OutputRange>();
}

CheckedProgram slice_of(const CheckedProgram& program, OutputRange range) {
  CheckedProgram slice = program;
  const auto first = program.outputs.begin() + static_cast<ptrdiff_t>(range.first);
  slice.outputs.assign(first, first + static_cast<ptrdiff_t>(range.count));
  const bool keeps_gradients = std::ranges::any_of(program.graph.instructions, [&](const Instruction& instruction) {
    return probes_checked_gradient(program.graph, instruction);
  });
  for (Graph* graph : {&slice.graph, &slice.reference})
    elide_all_but(*graph, outputs_in(slice, *graph), keeps_gradients);
  return slice;
}

}  // namespace spmdrun::verification

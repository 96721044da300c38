#include <algorithm>

#include "interpreter/verify/context.h"
#include "ops/ir/cursor.h"

namespace spmdrun {
namespace verification {
namespace {

// Costs are rough estimates, in units of one element of an elementwise step.
constexpr double kCostly = 5e6;
constexpr double kCostOfAPiece = 100;
constexpr double kProductsPerUnit = 16;

constexpr double kBytesPerElement = 8;
// An evaluation with more live bytes than this gets only one pair of noisy copies.
constexpr double kAmpleBytes = 64 << 20;

// Over all ranks, with replicas counted once.
double distinct_elements(const Graph& graph, ValueId value) {
  const Layout& layout = graph.layout(value);
  double count = 1;
  for (const Dim& dim : layout.dims) count *= static_cast<double>(std::ranges::max(dim.whole.entries()));
  return count * graph.mesh.group_size(layout.axes_where(Placement::kPartial) | layout.axes_where(Placement::kVarying));
}

double cost_of(const Graph& graph, const Instruction& instruction) {
  double cost = kCostOfAPiece * graph.mesh.ranks();
  if (std::holds_alternative<op::View>(instruction.op)) return cost;
  for (const ValueId result : instruction.results) cost += distinct_elements(graph, result);
  if (const auto* contract = std::get_if<op::DotGeneral>(&instruction.op)) {
    const Shape shape = graph.layout(instruction.operands[0]).local_shape(0);
    double terms = 1;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (contract->out.find(contract->a[d]) == std::string::npos) terms *= static_cast<double>(shape[d]);
    }
    cost += distinct_elements(graph, instruction.results[0]) * terms / kProductsPerUnit;
  }
  return cost;
}

struct Footprint {
  double inputs = 0;
  double peak = 0;  // of the other values
  // The most that one instruction's operands and results take, every replica counted.
  double widest = 0;
};

Footprint footprint(const Graph& graph, const std::vector<ValueId>& kept) {
  const std::vector<std::vector<ValueId>> dying = last_uses(graph, kept);
  Footprint bytes;
  double live = 0;
  const auto is_input = [&](ValueId value) { return std::holds_alternative<op::Input>(graph.definer(value).op); };
  for (size_t at = 0; at < graph.instructions.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    double touched = 0;
    for (const ValueId value : instruction.operands) touched += kBytesPerElement * distinct_elements(graph, value);
    for (const ValueId value : instruction.results) {
      const double elements = distinct_elements(graph, value);
      (is_input(value) ? bytes.inputs : live) += kBytesPerElement * elements;
      const int replicas = graph.mesh.group_size(graph.layout(value).axes_where(Placement::kReplicated));
      touched += elements * (2 * kBytesPerElement + replicas * byte_size(graph.type(value).dtype));
    }
    bytes.peak = std::max(bytes.peak, live);
    bytes.widest = std::max(bytes.widest, touched);
    for (const ValueId value : dying[at])
      live -= is_input(value) ? 0 : kBytesPerElement * distinct_elements(graph, value);
  }
  return bytes;
}

std::vector<ValueId> outputs_in(const CheckedProgram& program, ValueId Output::*member) {
  std::vector<ValueId> values;
  for (const Output& output : program.outputs) {
    if (output.*member != kNoValue) values.push_back(output.*member);
  }
  return values;
}

}  // namespace

bool is_costly(const Graph& graph) {
  double cost = 0;
  for (const Instruction& instruction : graph.instructions) {
    cost += static_cast<double>(graph.executions(instruction)) * cost_of(graph, instruction);
    if (cost >= kCostly) return true;
  }
  return false;
}

bool can_be_wrong(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const auto is_unchecked = [&](const Instruction& instruction) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (const auto* input = std::get_if<op::Input>(&instruction.op)) {
      const InputSource& source = program.inputs[input->index];
      return source.layout.axes_where(Placement::kVarying) != 0 ||
             std::holds_alternative<std::shared_ptr<const WrittenPieces>>(source.values);
    }
    return graph.location(instruction).per_rank || (probe != nullptr && probe->purpose == op::Probe::kClaim);
  };
  return program.has_own_reference || program.uses_mesh_size || std::ranges::any_of(graph.instructions, is_unchecked) ||
         std::ranges::any_of(program.outputs, [](const Output& output) { return output.equals != kNoValue; });
}

int noisy_pairs(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const double peak = footprint(graph, outputs_in(program, &Output::value)).peak;
  if (peak > kAmpleBytes) return 1;
  // A pair shows both sides of a near-tie of two. Where more are sorted, it shows two of their many orders.
  constexpr int kPairsForOrders = 10;
  const bool sorts = std::ranges::any_of(graph.instructions, [](const Instruction& one) { return is_sort(one.op); });
  return sorts && peak * kPairsForOrders <= kAmpleBytes && !is_costly(graph) ? kPairsForOrders : 2;
}

}  // namespace verification

int64_t verification_bytes(const CheckedProgram& program) {
  using namespace verification;  // NOLINT(google-build-using-namespace)
  const Footprint ranks = footprint(program.graph, outputs_in(program, &Output::value));
  const Footprint one = footprint(program.reference, outputs_in(program, &Output::reference));
  // The noisy copies are needed only by a program that looks wrong.
  const int evaluations = can_be_wrong(program) ? 1 + 2 * noisy_pairs(program) : 1;
  const double bytes =
      ranks.inputs + one.inputs + (evaluations + 1) * ranks.peak + evaluations * one.peak + ranks.widest;
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

}  // namespace spmdrun

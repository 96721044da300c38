#include "interpreter/verify/cost.h"

#include <algorithm>
#include <memory>

#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/slice.h"
#include "ops/ir/elision.h"

namespace spmdrun {
namespace verification {
namespace {

// Costs are rough estimates, in units of one element of an elementwise step.
constexpr double kCostly = 5e6;
constexpr double kCostOfAPiece = 100;
constexpr double kProductsPerUnit = 16;
constexpr double kCostOfAScore = 4;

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
  } else if (is_attention(instruction.op)) {
    const Shape k = graph.layout(instruction.operands[1]).local_shape(0);
    const auto depth = static_cast<double>(std::max<int64_t>(k.back(), 1));
    const double scores =
        distinct_elements(graph, instruction.operands[0]) / depth * static_cast<double>(k[k.size() - 2]);
    cost += scores * (kCostOfAScore + 2 * depth / kProductsPerUnit) * static_cast<double>(instruction.results.size());
  }
  return cost;
}

// Bytes of one evaluation of a graph.
struct Footprint {
  double peak = 0;
  double perturbed_peak = 0;  // with noise
  double audited_peak = 0;
  double kept = 0;     // at the end
  double largest = 0;  // of the values that a step binds, if it looks at those, and of the outputs
  double cached = 0;   // the small inputs, which all evaluations share
};

// What an instruction needs for a while, besides its operands and results.
struct Scratch {
  double plain = 0;
  double perturbed = 0;
  double audited = 0;
};

Scratch scratch_of(const Graph& graph, const Instruction& instruction) {
  if (std::holds_alternative<op::View>(instruction.op) || instruction.results.empty()) return {};
  double operands = 0;
  double results = 0;
  double replayed = 0;  // in their own types, every replica counted
  for (const ValueId value : instruction.operands) operands += bytes_in_f64(graph, value);
  for (const ValueId value : instruction.results) {
    const int replicas = graph.mesh.group_size(graph.layout(value).axes_where(Placement::kReplicated));
    results += bytes_in_f64(graph, value);
    replayed += distinct_elements(graph, value) * replicas * byte_size(graph.type(value).dtype);
  }
  const OpTraits::Kind kind = traits_of(instruction.op).kind;
  if (kind == OpTraits::kControl)
    return {.audited = std::holds_alternative<op::Input>(instruction.op) ? results + replayed : 0};
  if (kind == OpTraits::kElementwise) return {.audited = replayed};
  if (kind == OpTraits::kAttention) {
    // Up to 16 tasks have each a block of scores, and sums like a head's k and v.
    constexpr double kTasks = 16;
    constexpr double kRowsOfScores = 2 * 64;
    const Shape k = graph.layout(instruction.operands[1]).local_shape(0);
    const Shape v = graph.layout(instruction.operands[2]).local_shape(0);
    const double of_tasks = kTasks * kBytesPerElement * static_cast<double>(k[k.size() - 2]) *
                            (kRowsOfScores + static_cast<double>(k.back() + v.back()));
    const double to_bound = 4 * operands + 2 * (results + of_tasks);
    return {of_tasks, to_bound, std::max(replayed, to_bound)};
  }
  // A product may have to reorder one rank's tensors.
  const int parts =
      graph.mesh.group_size(~graph.layout(instruction.results[0]).axes_where(Placement::kReplicated) &
                            ~graph.layout(instruction.results[0]).axes_where(Placement::kOn) & graph.mesh.all_axes());
  const auto* product = std::get_if<op::DotGeneral>(&instruction.op);
  const double plain = product != nullptr ? operands + results / parts : 0;
  const double of_magnitudes = is_sum(instruction.op) ? operands + results : 0;
  // The audit takes such an instruction one rank at a time.
  const double to_audit = (of_magnitudes + results) / (eval::is_computed_by_piece(instruction) ? parts : 1);
  return {plain, plain + of_magnitudes, std::max(replayed, plain + to_audit)};
}

// Follows the evaluator's steps, with a size in place of each tensor.
Footprint footprint(const CheckedProgram& program, const Graph& graph, const eval::Observed& observed,
                    bool keeps_outputs = true) {
  const std::vector<ValueId> outputs = outputs_in(program, graph);
  const eval::Lifetimes lifetimes(graph, keeps_outputs ? outputs : std::vector<ValueId>(), observed);
  const std::vector<bool> is_large_input = eval::large_inputs(graph);
  Footprint bytes;
  double live = 0;
  double narrowed = 0;  // what the audit saves, by holding the values that wait in f32
  ValueSet is_narrowed(graph.values.size());
  std::vector<std::shared_ptr<double>> held(graph.values.size());
  const auto hold = [&](ValueId value) {
    held[value] = std::make_shared<double>(bytes_in_f64(graph, value));
    live += *held[value];
  };
  const auto drop = [&](ValueId value) {
    if (held[value].use_count() == 1) live -= *held[value];
    held[value] = nullptr;
  };
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (lifetimes.skips(instruction)) continue;
    double reloading = 0;
    for (const ValueId value : instruction.operands) {
      if (is_narrowed[value]) narrowed -= *held[value] / 2;
      is_narrowed[value] = false;
      if (held[value] || !lifetimes.is_reloaded(value)) continue;
      hold(value);
      reloading = std::max(reloading, *held[value]);
    }
    // On one rank a collective hands its operands on.
    const bool shares = closes_region(instruction.op) || std::holds_alternative<op::View>(instruction.op) ||
                        (std::holds_alternative<op::Collective>(instruction.op) && graph.mesh.ranks() == 1);
    for (size_t k = 0; k < instruction.results.size(); ++k) {
      const ValueId value = instruction.results[k];
      if (std::holds_alternative<op::Input>(instruction.op) && !is_large_input[value]) {
        bytes.cached += bytes_in_f64(graph, value);
      } else if (shares) {
        held[value] = held[instruction.operands[k]];
      } else {
        hold(value);
      }
    }
    if (std::holds_alternative<op::Probe>(instruction.op))
      bytes.largest = std::max(bytes.largest, bytes_in_f64(graph, instruction.operands[0]));
    const Scratch scratch = shares ? Scratch() : scratch_of(graph, instruction);
    bytes.peak = std::max(bytes.peak, live + std::max(reloading, scratch.plain));
    bytes.perturbed_peak = std::max({bytes.perturbed_peak, bytes.peak, live + scratch.perturbed});
    bytes.audited_peak =
        std::max(bytes.audited_peak, live - narrowed + std::max({reloading, scratch.plain, scratch.audited}));
    for (const ValueId value : lifetimes.dying(at)) drop(value);
    for (const ValueId value : lifetimes.idle(at)) drop(value);
    for (const ValueId value : lifetimes.waiting(at)) {
      is_narrowed[value] = held[value].use_count() == 1;
      if (is_narrowed[value]) narrowed += *held[value] / 2;
    }
  }
  for (const ValueId value : outputs) {
    bytes.kept += bytes_in_f64(graph, value);
    bytes.largest = std::max(bytes.largest, bytes_in_f64(graph, value));
  }
  return bytes;
}

// Comparing a value takes its pieces in f64 and the whole made of them, and an expectation as much again.
double bytes_to_compare_one(const CheckedProgram& program, const Footprint& bytes) {
  return (std::ranges::any_of(program.outputs, has_expected_values) ? 4 : 2) * bytes.largest;
}

const eval::Observed kOnlyOutputs = {.bindings = false};

// To compare the ranks with one device, and then to measure the run's error.
double bytes_to_check_outputs(const CheckedProgram& program) {
  const Footprint ranks = footprint(program, program.graph, kOnlyOutputs);
  const double to_measure = 2 * ranks.cached + ranks.kept + bytes_to_compare_one(program, ranks) + ranks.peak;
  return std::max(bytes_to_compare(program, 0, {}).alone, to_measure);
}

}  // namespace

double bytes_in_f64(const Graph& graph, ValueId value) { return kBytesPerElement * distinct_elements(graph, value); }

std::vector<ValueId> outputs_in(const CheckedProgram& program, const Graph& graph) {
  std::vector<ValueId> values;
  for (const Output& output : program.outputs) {
    const bool is_reference = &graph == &program.reference;
    for (const ValueId value :
         {is_reference ? output.reference : output.value, is_reference ? output.equals : kNoValue}) {
      if (value != kNoValue) values.push_back(value);
    }
  }
  return values;
}

double evaluation_cost(const Graph& graph) {
  const std::vector<bool> skipped = skipped_values(graph);
  double cost = 0;
  for (const Instruction& instruction : graph.instructions) {
    if (is_skipped(instruction, skipped)) continue;
    cost += static_cast<double>(graph.executions(instruction)) * cost_of(graph, instruction);
  }
  return cost;
}

bool is_costly(const Graph& graph) { return evaluation_cost(graph) >= kCostly; }

bool can_be_wrong(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const auto is_unchecked = [&](const Instruction& instruction) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (const auto* input = std::get_if<op::Input>(&instruction.op)) {
      const InputSource& source = program.inputs[input->index];
      return source.layout.axes_where(Placement::kVarying) != 0 || source.is_given_in_pieces();
    }
    return graph.location(instruction).per_rank || (probe != nullptr && probe->purpose == op::Probe::kClaim);
  };
  return program.has_own_reference || program.uses_mesh_size || std::ranges::any_of(graph.instructions, is_unchecked) ||
         std::ranges::any_of(program.outputs, [](const Output& output) { return output.equals != kNoValue; });
}

bool may_take_shortcut(const CheckedProgram& program) {
  const auto needs_full_check = [&](const Output& output) {
    return has_expected_pieces(output) ||
           (is_narrow_float(program.graph.type(output.value).dtype) && !output.rel_error);
  };
  return is_costly(program.graph) && !can_be_wrong(program) && std::ranges::none_of(program.outputs, needs_full_check);
}

int noisy_pairs(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const double peak = footprint(program, graph, {}).peak;
  if (peak > kAmpleBytes) return 1;
  // A pair shows both sides of a near-tie of two. Where more are sorted, it shows two of their many orders.
  constexpr int kPairsForOrders = 10;
  const bool sorts = std::ranges::any_of(graph.instructions, [](const Instruction& one) { return is_sort(one.op); });
  return sorts && peak * kPairsForOrders <= kAmpleBytes && !is_costly(graph) ? kPairsForOrders : 2;
}

std::vector<ValueId> elided_bindings(const Graph& graph, const std::function<bool(const std::string&)>& is_wanted) {
  std::vector<ValueId> values;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe != nullptr && graph.values[instruction.operands[0]].is_elided && (!is_wanted || is_wanted(probe->name)))
      values.push_back(instruction.operands[0]);
  }
  return values;
}

BothObserved all_bindings(const CheckedProgram& program, bool with_elided) {
  if (!with_elided) return {{.bindings = true}, {.bindings = true}};
  return {{.elided = elided_bindings(program.graph)}, {.elided = elided_bindings(program.reference)}};
}

VerificationBytes bytes_to_audit(const CheckedProgram& program, bool audits_integers) {
  const Footprint ranks = footprint(program, program.graph, kOnlyOutputs, /*keeps_outputs=*/false);
  return {.beside_replay = ranks.cached + ranks.audited_peak + ranks.largest + (audits_integers ? ranks.peak : 0)};
}

VerificationBytes bytes_to_compare(const CheckedProgram& program, int copies, const BothObserved& observed) {
  const Footprint ranks = footprint(program, program.graph, observed.on_ranks);
  const Footprint one = footprint(program, program.reference, observed.on_one_device);
  // One device starts only when the ranks have finished, unless there is something to compare on the way.
  double peak = std::max(ranks.peak, ranks.kept + one.peak);
  if (can_be_wrong(program) || observed.on_ranks.bindings) peak = ranks.peak + one.peak;
  const double for_noise = copies == 0 ? 0 : std::max(ranks.perturbed_peak - ranks.peak, one.perturbed_peak - one.peak);
  const double for_wholes = (1 + copies) * ranks.largest + (copies == 0 ? 0 : 2 * ranks.largest);
  return {.alone = ranks.cached + one.cached + (1 + copies) * peak + std::max(for_noise, for_wholes)};
}

VerificationBytes bytes_to_perturb(const CheckedProgram& program, int evaluations, const eval::Observed& observed) {
  const Footprint ranks = footprint(program, program.graph, observed);
  return {.alone = (evaluations - 1) * ranks.peak + std::max(ranks.perturbed_peak, ranks.kept + ranks.largest)};
}

VerificationBytes bytes_to_inspect(const CheckedProgram& program, const BothObserved& observed, bool compares) {
  const Footprint ranks = footprint(program, program.graph, observed.on_ranks);
  // The ranks hold the elided values in types that are no wider.
  double bytes = std::max(0.0, ranks.peak - footprint(program, program.graph, {}).peak) + ranks.largest;
  if (compares) {
    const Footprint one = footprint(program, program.reference, observed.on_one_device);
    bytes += one.cached + one.peak + 3 * ranks.largest;
  }
  return {.beside_replay = bytes};
}

}  // namespace verification

VerificationBytes verification_bytes(const CheckedProgram& program) {
  using namespace verification;  // NOLINT(google-build-using-namespace)
  if (may_take_shortcut(program)) {
    const Footprint one = footprint(program, program.reference, kOnlyOutputs, /*keeps_outputs=*/false);
    return {.alone = one.cached + one.peak + bytes_to_compare_one(program, one)};
  }
  const std::vector<OutputRange> slices = plan_slices(program, kSliceBytes);
  double alone = slices.empty() ? bytes_to_check_outputs(program) : 0;
  for (const OutputRange range : slices) alone = std::max(alone, bytes_to_check_outputs(slice_of(program, range)));
  return {.beside_replay = bytes_to_audit(program, /*audits_integers=*/false).beside_replay, .alone = alone};
}

}  // namespace spmdrun

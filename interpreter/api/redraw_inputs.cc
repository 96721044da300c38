#include "interpreter/api/redraw_inputs.h"

#include <algorithm>
#include <memory>
#include <set>

#include "interpreter/io/inputs.h"
#include "support/hash.h"

namespace spmdrun {
namespace {

// In rising order of how surely new values of it change what depends on it.
enum class InputKind : uint8_t { kConstant, kFixedIntegers, kFixedFloats, kRandom };

InputKind kind_of_input(const InputSource& input) {
  if (const auto* recipe = std::get_if<GeneratedTensor>(&input.values)) {
    if (recipe->kind == GeneratedTensor::kZeros || recipe->kind == GeneratedTensor::kOnes) return InputKind::kConstant;
    if (recipe->kind != GeneratedTensor::kArange) return InputKind::kRandom;
  }
  return is_float(input.dtype) ? InputKind::kFixedFloats : InputKind::kFixedIntegers;
}

// For each value of the reference, the highest kind among the inputs that it depends on. Every result of an instruction
// counts as depending on every operand, which covers what a loop carries.
std::vector<InputKind> kinds_of_values(const CheckedProgram& program) {
  std::vector<InputKind> kinds(program.reference.values.size(), InputKind::kConstant);
  for (const Instruction& instruction : program.reference.instructions) {
    const auto* input = std::get_if<op::Input>(&instruction.op);
    InputKind kind = input != nullptr ? kind_of_input(program.inputs[input->index]) : InputKind::kConstant;
    for (const ValueId operand : instruction.operands) kind = std::max(kind, kinds[operand]);
    for (const ValueId result : instruction.results) kinds[result] = kind;
  }
  return kinds;
}

// The inputs of that kind on which the `needed` values depend.
void add_inputs_behind(const CheckedProgram& program, std::vector<bool> needed, InputKind kind,
                       std::vector<int>& inputs) {
  for (int at = program.reference.size(); at-- > 0;) {
    const Instruction& instruction = program.reference.instructions[at];
    if (std::ranges::none_of(instruction.results, [&](ValueId result) { return needed[result]; })) continue;
    for (const ValueId operand : instruction.operands) needed[operand] = true;
    const auto* input = std::get_if<op::Input>(&instruction.op);
    if (input != nullptr && kind_of_input(program.inputs[input->index]) == kind) inputs.push_back(input->index);
  }
}

std::vector<Scalar> scalars_of(const HostTensor& tensor) {
  std::vector<Scalar> values(element_count(tensor.shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = is_float(tensor.dtype) ? Scalar::real(load_element<double>(tensor.dtype, tensor.bytes.data(), i))
                                       : Scalar::integer(load_element<int64_t>(tensor.dtype, tensor.bytes.data(), i));
  }
  return values;
}

// The new values stay within the range of the old, so that they are finite, and valid if they are indices.
std::vector<Scalar> redrawn(const std::vector<Scalar>& old, Redraw::Kind kind, uint64_t state) {
  const auto draw = [&] { return splitmix64(state += kSplitMix64Gamma); };
  std::vector<Scalar> values = old;
  for (size_t i = 0; i < values.size(); ++i) {
    if (kind == Redraw::kResample) values[i] = old[draw() % old.size()];
    if (values[i].is_real()) {
      values[i] = Scalar::real(values[i].as_real() * (0.5 + static_cast<double>(draw()) * 0x1p-65));
    } else if (kind == Redraw::kPerturb) {
      std::swap(values[i], values[draw() % (i + 1)]);  // Fisher and Yates's shuffle
    }
  }
  return values;
}

void redraw_input(InputSource& input, const Mesh& mesh, Redraw::Kind kind, uint64_t seed) {
  const auto first_replica = [&](int rank) {
    return mesh.member(rank, input.layout.axes_where(Placement::kReplicated), 0);
  };
  std::vector<Scalar> values;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (input.layout.is_held_by(mesh, rank) && first_replica(rank) == rank)
      std::ranges::copy(scalars_of(input_piece(input, mesh, rank)), std::back_inserter(values));
  }
  values = redrawn(values, kind, seed);
  auto pieces = std::make_shared<WrittenPieces>(mesh.ranks());
  auto next = values.begin();
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!input.layout.is_held_by(mesh, rank)) continue;
    const Shape shape = input.layout.local_shape(rank);
    if (first_replica(rank) != rank) {
      (*pieces)[rank] = (*pieces)[first_replica(rank)];
    } else {
      (*pieces)[rank] = {shape, {next, next + element_count(shape)}, input.span};
      next += element_count(shape);
    }
  }
  input.values = std::shared_ptr<const WrittenPieces>(std::move(pieces));
}

}  // namespace

std::vector<bool> depend_on_random_inputs(const CheckedProgram& program) {
  const std::vector<InputKind> kinds = kinds_of_values(program);
  std::vector<bool> is_random(program.outputs.size());
  std::transform(program.outputs.begin(), program.outputs.end(), is_random.begin(), [&](const Output& output) {
    return value_in_reference(output) != kNoValue && kinds[value_in_reference(output)] == InputKind::kRandom;
  });
  return is_random;
}

bool redraw_inputs(CheckedProgram& program, const Redraw& redraw, uint64_t seed) {
  if (redraw.kind == Redraw::kNone) return false;
  program.budget = {};
  const std::set<std::string> dropped(redraw.dropped_outputs.begin(), redraw.dropped_outputs.end());
  std::erase_if(program.outputs, [&](const Output& output) {
    return dropped.contains(output.name) || value_in_reference(output) == kNoValue;
  });
  for (Output& output : program.outputs) output.expected = std::monostate();

  const std::vector<InputKind> kinds = kinds_of_values(program);
  std::vector<int> inputs;
  for (const InputKind kind : {InputKind::kFixedFloats, InputKind::kFixedIntegers}) {
    std::vector<bool> needed(kinds.size());
    for (const Output& output : program.outputs)
      needed[value_in_reference(output)] = kinds[value_in_reference(output)] == kind;
    add_inputs_behind(program, std::move(needed), kind, inputs);
  }
  for (const int index : inputs)
    redraw_input(program.inputs[index], program.graph.mesh, redraw.kind,
                 splitmix64(splitmix64(seed) + static_cast<uint64_t>(index)));
  return !inputs.empty();
}

}  // namespace spmdrun

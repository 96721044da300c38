#include "interpreter/api/redraw_inputs.h"

#include <algorithm>
#include <memory>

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
  const std::vector<Instruction>& instructions = program.reference.instructions;
  for (auto instruction = instructions.rbegin(); instruction != instructions.rend(); ++instruction) {
    if (std::ranges::none_of(instruction->results, [&](ValueId result) { return needed[result]; })) continue;
    for (const ValueId operand : instruction->operands) needed[operand] = true;
    const auto* input = std::get_if<op::Input>(&instruction->op);
    if (input != nullptr && kind_of_input(program.inputs[input->index]) == kind) inputs.push_back(input->index);
  }
}

// A float is scaled by a factor from 0.5 to 1, so it keeps its sign and stays finite. An integer becomes one of the
// input's other entries, so it stays a valid index.
void redraw_input(InputSource& input, const Mesh& mesh, uint64_t seed) {
  auto pieces = std::make_shared<WrittenPieces>(mesh.ranks());
  std::vector<int64_t> integers;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!input.layout.is_held_by(mesh, rank)) continue;
    const HostTensor old = input_piece(input, mesh, rank);
    WrittenTensor& piece = (*pieces)[rank].emplace(WrittenTensor{old.shape, {}, input.span});
    for (int64_t i = 0, count = element_count(old.shape); i < count; ++i) {
      if (is_float(old.dtype)) {
        piece.values.push_back(Scalar::real(load_element<double>(old.dtype, old.bytes.data(), i)));
      } else {
        piece.values.push_back(
            Scalar::integer(integers.emplace_back(load_element<int64_t>(old.dtype, old.bytes.data(), i))));
      }
    }
  }
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    std::optional<WrittenTensor>& piece = (*pieces)[rank];
    if (!piece) continue;
    // Replicas draw alike.
    const int first_replica = mesh.member(rank, input.layout.axes_where(Placement::kReplicated), 0);
    uint64_t state = splitmix64(seed + static_cast<uint64_t>(first_replica));
    for (Scalar& value : piece->values) {
      const uint64_t bits = splitmix64(state += kSplitMix64Gamma);
      value = value.is_real() ? Scalar::real(value.as_real() * (0.5 + static_cast<double>(bits) * 0x1p-65))
                              : Scalar::integer(integers[bits % integers.size()]);
    }
  }
  input.values = std::shared_ptr<const WrittenPieces>(std::move(pieces));
}

}  // namespace

FixedOutputs find_fixed_outputs(const CheckedProgram& program) {
  const std::vector<InputKind> kinds = kinds_of_values(program);
  const auto value_of = [](const Output& output) {
    return output.reference != kNoValue ? output.reference : output.equals;
  };
  FixedOutputs fixed;
  for (const InputKind kind : {InputKind::kFixedFloats, InputKind::kFixedIntegers}) {
    std::vector<bool> needed(kinds.size());
    for (const Output& output : program.outputs) {
      if (const ValueId value = value_of(output); value != kNoValue && kinds[value] == kind) needed[value] = true;
    }
    add_inputs_behind(program, std::move(needed), kind, fixed.inputs);
  }
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    const ValueId value = value_of(program.outputs[i]);
    if (value == kNoValue || kinds[value] == InputKind::kConstant) fixed.unchanged.push_back(i);
  }
  return fixed;
}

void redraw_inputs(CheckedProgram& program, uint64_t seed) {
  for (const int index : find_fixed_outputs(program).inputs)
    redraw_input(program.inputs[index], program.graph.mesh,
                 splitmix64(splitmix64(seed) + static_cast<uint64_t>(index)));
  program.budget = {};
  std::erase_if(program.outputs, [&](const Output& output) {
    if (output.reference == kNoValue) return output.equals == kNoValue;
    // A varying output with values for each rank is meant to differ from the reference, unless it is listed too.
    const bool is_by_rank = std::holds_alternative<std::shared_ptr<const WrittenPieces>>(output.expected) ||
                            std::holds_alternative<std::shared_ptr<const StoredPieces>>(output.expected);
    return is_by_rank && !output.is_listed && program.graph.layout(output.value).axes_where(Placement::kVarying) != 0;
  });
  for (Output& output : program.outputs) output.expected = std::monostate();
}

}  // namespace spmdrun

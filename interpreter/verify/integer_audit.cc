#include "interpreter/verify/integer_audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "interpreter/verify/audit.h"
#include "interpreter/verify/compare/pattern.h"
#include "ops/ir/element.h"

namespace spmdrun::verification {
namespace {

// Larger floats are whole numbers only because they have no bits left for a fraction.
constexpr double kMaxWholeNumber = 0x1p53;

// Whether it turns floats into the whole numbers near them.
bool quantizes(const Graph& graph, const Instruction& instruction) {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map == nullptr || graph.type(instruction.results[0]).is_number) return false;
  if (map->formula == ElementwiseOp::kCopy) {
    return is_float(graph.type(instruction.operands[0]).dtype) && is_integer(graph.type(instruction.results[0]).dtype);
  }
  // A sign is a step too, but it decides like a comparison.
  return is_float(map->arithmetic) && info_of(map->formula).kind == ElementwiseInfo::kStep &&
         map->formula != ElementwiseOp::kSign;
}

// Whether its outcome jumps when a float operand moves a little.
bool is_discrete(const Graph& graph, const Instruction& instruction) {
  if (is_sort(instruction.op)) return is_float(graph.type(instruction.operands[0]).dtype);
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map == nullptr) return false;
  const bool decides = is_comparison(map->formula) || map->formula == ElementwiseOp::kSign ||
                       !is_float(graph.type(instruction.results[0]).dtype);
  return quantizes(graph, instruction) || (is_float(map->arithmetic) && decides);
}

bool is_whole_number(double value) {
  return std::isinf(value) || (value == std::rint(value) && std::fabs(value) < kMaxWholeNumber);
}

// An overflow is not for this audit to report.
bool is_another_whole_number(double got, double exact) { return std::isfinite(got) && std::fabs(got - exact) >= 0.5; }

}  // namespace

bool rounding_can_change_integers(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const auto moves_integers = [&](const Instruction& instruction) {
    if (!std::holds_alternative<op::Elementwise>(instruction.op)) return false;
    const DType result = graph.type(instruction.results[0]).dtype;
    return std::ranges::any_of(instruction.operands, [&](ValueId operand) {
      const Type& type = graph.type(operand);
      if (type.is_number) return false;
      return is_float(type.dtype) ? is_integer(result) : is_integer(type.dtype) && is_narrow_float(result);
    });
  };
  return std::ranges::any_of(graph.instructions, moves_integers) ||
         std::ranges::any_of(program.outputs,
                             [&](const Output& output) { return !is_float(graph.type(output.value).dtype); });
}

IntegerAudit::IntegerAudit(Context& context, const eval::Evaluator& run)
    : context_(context),
      run_(run),
      exact_(context.on_ranks_keeping_nothing(std::bind_front(&IntegerAudit::adopt, this))) {}

void IntegerAudit::step() {
  const Instruction& next = graph_.instructions[exact_.cursor().at()];
  changed_.flow(next);
  too_coarse_.flow(next);
  context_.step(exact_, kAuditing, &run_);
}

std::vector<PerRankTensor> IntegerAudit::adopt(int at, const Operands& operands) {
  const Instruction& instruction = graph_.instructions[at];
  std::vector<PerRankTensor> results = eval::compute(graph_, instruction, operands);
  if (!is_discrete(graph_, instruction)) return results;
  const ValueId result = instruction.results[0];
  if (!changed_.of(result)) find_changed(instruction, operands, results[0]);
  if (!changed_.of(result) && !too_coarse_.of(result) && quantizes(graph_, instruction))
    find_too_coarse(instruction, results[0]);
  return {run_.value(result)};
}

void IntegerAudit::find_changed(const Instruction& instruction, const Operands& operands, const PerRankTensor& exact) {
  const ValueId result = instruction.results[0];
  const bool is_real = is_float(graph_.type(result).dtype);
  const std::vector<int64_t> iterations = exact_.cursor().iterations(instruction);
  Operands run_operands;
  for (const ValueId operand : instruction.operands) run_operands.push_back(&run_.value(operand));

  for (size_t k = 0; k < operands.size(); ++k) {
    const DType dtype = graph_.type(instruction.operands[k]).dtype;
    if (!is_float(dtype) || !all_elements(pieces_of(*operands[k], graph_, instruction.operands[k]), is_whole_number))
      continue;
    for (int rank = 0; rank < std::ssize(exact); ++rank) {
      if (!exact[rank]) continue;
      const Cells& outcome = *run_.value(result)[rank];
      const auto differs = [&](int64_t i) { return gap_between(outcome[i], is_real, (*exact[rank])[i], is_real) > 0; };
      const auto report = [&](double got, double wanted) {
        changed_.start(result,
                       {{ErrorCode::kChangedInteger,
                         fmt::format("rounding has changed a whole number that this step depends on{}: on rank {}, the "
                                     "step gets {:.12g} in {} where it should get {:.12g}",
                                     iteration_text(iterations), rank, got, name_of(dtype), wanted),
                         span_in_program(graph_, graph_.location(instruction)),
                         "keep ids, positions and counts in an integer type: bf16 holds whole numbers only up to 256, "
                         "f16 up to 2,048 and f32 up to 16,777,216"},
                        iterations});
      };
      if (is_sort(instruction.op)) {
        bool has_other_order = false;
        for (int64_t i = 0; i < std::ssize(outcome); ++i) has_other_order |= differs(i);
        const Cells& got = *(*run_operands[k])[rank];
        const Cells& wanted = *(*operands[k])[rank];
        for (size_t i = 0; i < got.size() && has_other_order; ++i) {
          if (is_another_whole_number(got[i].real, wanted[i].real)) return report(got[i].real, wanted[i].real);
        }
        continue;
      }
      const eval::ElementwiseOperand got({graph_, instruction, run_operands, rank}, k);
      const eval::ElementwiseOperand wanted({graph_, instruction, operands, rank}, k);
      for (int64_t i = 0; i < std::ssize(outcome); ++i) {
        if (differs(i) && is_another_whole_number(got[i].real, wanted[i].real))
          return report(got[i].real, wanted[i].real);
      }
    }
  }
}

void IntegerAudit::find_too_coarse(const Instruction& instruction, const PerRankTensor& exact) {
  const ValueId result = instruction.results[0];
  const bool is_real = is_float(graph_.type(result).dtype);
  const std::vector<int64_t> iterations = exact_.cursor().iterations(instruction);
  for (int rank = 0; rank < std::ssize(exact); ++rank) {
    for (int64_t i = 0; exact[rank] && i < std::ssize(*exact[rank]); ++i) {
      const Cell got = (*run_.value(result)[rank])[i];
      const Cell wanted = (*exact[rank])[i];
      if (!(gap_between(got, is_real, wanted, is_real) > 1)) continue;
      return too_coarse_.start(
          result, {{ErrorCode::kLostPrecision,
                    fmt::format("{} is too coarse to determine the whole numbers that this step computes{}: on rank "
                                "{}, the step gives {:.12g} where exact arithmetic gives {:.12g}",
                                name_of(graph_.type(instruction.operands[0]).dtype), iteration_text(iterations), rank,
                                eval::real_of(got, is_real), eval::real_of(wanted, is_real)),
                    span_in_program(graph_, graph_.location(instruction)),
                    "compute the value in a wider type before it is rounded, or state a `rel_error` under `expect`"},
                   iterations});
    }
  }
}

}  // namespace spmdrun::verification

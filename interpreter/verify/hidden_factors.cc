#include "interpreter/verify/hidden_factors.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/gradient_ledger.h"

namespace spmdrun::verification {
namespace {

// The root mean square of the finite elements that are not zero. Shards, replicas and padding all leave it the same.
double magnitude_of(const plain::PerRankTensor& spread) {
  double squares = 0;
  double count = 0;
  for (const plain::Piece& piece : spread) {
    if (!piece) continue;
    for (const plain::Cell cell : *piece) {
      if (cell.real == 0 || !std::isfinite(cell.real)) continue;
      squares += cell.real * cell.real;
      ++count;
    }
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

bool is_one(double ratio) { return std::fabs(ratio - 1) < 1e-5; }

bool is_literal_zero(const Graph& graph, ValueId value) {
  const auto* literal = std::get_if<op::Literal>(&graph.definer(value).op);
  return literal != nullptr && literal->value.at(0).as_real() == 0;
}

bool cancels(const Graph& graph, const Instruction& instruction, const std::array<double, 2>& ratios) {
  const ElementwiseOp formula = std::get<op::Elementwise>(instruction.op).formula;
  if (formula == ElementwiseOp::kMul) return is_one(ratios[0] * ratios[1]);
  if (formula == ElementwiseOp::kDiv) return is_one(ratios[0] / ratios[1]);
  const bool orders = is_comparison(formula) && formula != ElementwiseOp::kEqual && formula != ElementwiseOp::kNotEqual;
  return formula == ElementwiseOp::kSign || (orders && is_literal_zero(graph, instruction.operands[1]));
}

}  // namespace

OperandMagnitudes::OperandMagnitudes(const Graph& graph) : graph_(graph), is_pending_(graph.instructions.size()) {
  std::vector<ValueId> gradients;
  for (const Instruction& instruction : graph.instructions) {
    if (as_gradient_source(instruction) != nullptr) gradients.push_back(instruction.operands[0]);
  }
  if (gradients.empty()) return;
  is_from_gradient_ = descendants(graph, std::move(gradients));
  for (size_t at = 0; at < is_pending_.size(); ++at) is_pending_[at] = can_hide_a_scale(graph.instructions[at]);
}

bool OperandMagnitudes::can_hide_a_scale(const Instruction& instruction) const {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map == nullptr || !is_float(map->arithmetic) || graph_.location(instruction).backward) return false;
  const bool first = is_from_gradient_[instruction.operands[0]];
  const bool last = is_from_gradient_[instruction.operands.back()];
  switch (map->formula) {
    case ElementwiseOp::kMul:
      return first && last;
    case ElementwiseOp::kDiv:
      return last;
    case ElementwiseOp::kSign:
    case ElementwiseOp::kTanh:
    case ElementwiseOp::kMaximum:
    case ElementwiseOp::kMinimum:
      return first || last;
    default:
      return is_comparison(map->formula) && (first || last);
  }
}

void OperandMagnitudes::follow(const plain::Evaluator& evaluator, const Instruction& instruction,
                               const Taint* differs) {
  const size_t at = &instruction - graph_.instructions.data();
  if (!is_pending_[at]) return;
  Sample sample{&instruction, evaluator.cursor().iterations(instruction), {}, {}, samples_.size()};
  std::vector<int64_t> site = evaluator.cursor().position(instruction);
  site.erase(site.begin(), site.begin() + std::ssize(sample.iterations));
  site.push_back(static_cast<int64_t>(std::get<op::Elementwise>(instruction.op).formula));
  if (!samples_.contains(site)) {
    for (size_t k = 0; k < instruction.operands.size(); ++k) {
      const ValueId operand = instruction.operands[k];
      if (!is_from_gradient_[operand] || !is_float(graph_.type(operand).dtype)) continue;
      sample.magnitudes.at(k) = magnitude_of(evaluator.value(operand));
      if (differs != nullptr) sample.causes.at(k) = differs->of(operand);
      if (sample.magnitudes.at(k) == 0) return;
    }
    samples_.emplace(std::move(site), std::move(sample));
  }
  is_pending_[at] = false;
}

std::vector<HiddenFactor> OperandMagnitudes::factors_against(const OperandMagnitudes& one_device) const {
  std::vector<HiddenFactor> factors;
  for (const auto& [site, sample] : samples_) {
    const auto other = one_device.samples_.find(site);
    if (other == one_device.samples_.end() || other->second.iterations != sample.iterations) continue;
    std::array<double, 2> ratios = {1, 1};
    for (size_t k = 0; k < ratios.size(); ++k) {
      if (sample.magnitudes[k] > 0) ratios[k] = sample.magnitudes[k] / other->second.magnitudes[k];
    }
    const size_t k = is_mesh_factor(ratios[0], graph_.mesh) ? 0 : 1;
    if (!is_mesh_factor(ratios[k], graph_.mesh)) continue;
    const Instruction& instruction = *sample.instruction;
    const Description factor = describe_factor(ratios[k], graph_.mesh);
    Fault fault{{ErrorCode::kHiddenFault,
                 fmt::format("what this step gets from a gradient differs from one device's{}; {}",
                             iteration_text(sample.iterations), factor.text),
                 graph_.location(instruction).span,
                 factor.help + ", and check the grad= of each collective that the gradient crosses"},
                sample.iterations};
    if (const Blame& cause = sample.causes[k]) {
      fault = *cause;
      fault.diagnostic.code = ErrorCode::kHiddenFault;
    }
    fault.time = static_cast<int64_t>(sample.time);
    factors.push_back({instruction.operands[k], instruction.results[0], cancels(graph_, instruction, ratios), fault});
  }
  std::sort(factors.begin(), factors.end(), [](const auto& a, const auto& b) { return a.fault.time < b.fault.time; });
  return factors;
}

}  // namespace spmdrun::verification

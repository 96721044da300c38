#include "interpreter/verify/gradients.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/verify/compare/pattern.h"

namespace spmdrun::verification {
namespace {

ValueSet source_values(const Graph& graph) {
  ValueSet sources(graph.values.size());
  for (const Instruction& instruction : graph.instructions) {
    if (as_gradient_source(instruction) != nullptr) sources[instruction.operands[0]] = true;
  }
  return sources;
}

// The root mean square of the finite nonzero elements, which sharding, replication and padding do not change.
double magnitude_of(const eval::PerRankTensor& tensor) {
  double squares = 0;
  double count = 0;
  for (const eval::Piece& piece : tensor) {
    if (!piece) continue;
    for (const eval::Cell cell : *piece) {
      if (cell.real == 0 || !std::isfinite(cell.real)) continue;
      squares += cell.real * cell.real;
      ++count;
    }
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

bool is_one(double ratio) { return std::fabs(ratio - 1) < kPatternTolerance; }

bool is_literal_zero(const Graph& graph, ValueId value) {
  const auto* literal = std::get_if<op::Literal>(&graph.definer(value).op);
  return literal != nullptr && literal->value.at(0).as_real() == 0;
}

// Whether the result is unchanged when the operands are scaled by `ratios`.
bool cancels(const Graph& graph, const Instruction& instruction, const std::array<double, 2>& ratios) {
  const ElementwiseOp formula = std::get<op::Elementwise>(instruction.op).formula;
  if (formula == ElementwiseOp::kMul) return is_one(ratios[0] * ratios[1]);
  if (formula == ElementwiseOp::kDiv) return is_one(ratios[0] / ratios[1]);
  const bool orders = is_comparison(formula) && formula != ElementwiseOp::kEqual && formula != ElementwiseOp::kNotEqual;
  return formula == ElementwiseOp::kSign || (orders && is_literal_zero(graph, instruction.operands[1]));
}

}  // namespace

const op::Probe* as_gradient_source(const Instruction& instruction) {
  const auto* probe = std::get_if<op::Probe>(&instruction.op);
  return probe != nullptr && probe->purpose == op::Probe::kGradient && probe->is_source ? probe : nullptr;
}

GradientSources sources_of(const Graph& graph, const std::vector<ValueId>& values) {
  if (values.empty()) return {};
  const ValueSet between = ancestors(graph, values, source_values(graph));
  ValueSet is_reached(graph.values.size());
  for (const ValueId value : values) is_reached[value] = true;
  for (ValueId value = 0; value < std::ssize(between); ++value) {
    if (!between[value]) continue;
    for (const ValueId operand : operands_of(graph, value)) is_reached[operand] = true;
  }
  GradientSources found;
  for (const Instruction& instruction : graph.instructions) {
    const op::Probe* probe = as_gradient_source(instruction);
    if (probe != nullptr && is_reached[instruction.operands[0]]) found.emplace(probe->site, probe->part);
  }
  return found;
}

GradientTracker::GradientTracker(const Graph& graph) : graph_(graph), is_source_(source_values(graph)) {}

void GradientTracker::record_different(ValueId gradient, const std::function<GradientDifference()>& describe) {
  Entry& entry = entries_[gradient];
  entry.was_last_equal = false;
  if (!entry.difference) entry.difference.emplace(describe()).fault.time = ++differences_;
}

std::vector<ValueId> GradientTracker::linear_ancestors(std::vector<ValueId> gradients) const {
  std::vector<ValueId> found;
  std::set<ValueId> seen(gradients.begin(), gradients.end());
  while (!gradients.empty()) {
    const ValueId value = gradients.back();
    gradients.pop_back();
    if (is_source_[value] || !passes_factors(graph_.definer(value).op)) continue;
    for (const ValueId operand : operands_of(graph_, value)) {
      if (seen.insert(operand).second) (entries_.contains(operand) ? found : gradients).push_back(operand);
    }
  }
  return found;
}

std::vector<GradientDifference> GradientTracker::suspects(const std::vector<ValueId>& outputs) const {
  if (differences_ == 0) return {};
  ValueSet always_agrees(graph_.values.size());
  std::vector<ValueId> pending;
  for (const auto& [value, entry] : entries_) {
    always_agrees[value] = !entry.difference;
    if (entry.was_last_equal) pending.push_back(value);
  }
  // A gradient is corrected if a linear function of it is equal to one device's.
  std::set<ValueId> corrected(pending.begin(), pending.end());
  while (!pending.empty()) {
    pending = linear_ancestors(std::move(pending));
    std::erase_if(pending, [&](ValueId source) { return !corrected.insert(source).second; });
  }
  // These reach an output without passing through a gradient that was always equal.
  const ValueSet escapes = ancestors(graph_, outputs, always_agrees);

  std::vector<GradientDifference> suspects;
  for (const auto& [value, entry] : entries_) {
    if (!entry.difference || (corrected.contains(value) && !escapes[value])) continue;
    const std::vector<ValueId> sources = linear_ancestors({value});
    const auto differed_before = [&, time = entry.difference->fault.time](ValueId source) {
      const std::optional<GradientDifference>& earlier = entries_.at(source).difference;
      return earlier && earlier->fault.time < time;
    };
    if (std::ranges::any_of(sources, differed_before)) continue;
    suspects.emplace_back(*entry.difference).is_corrected = corrected.contains(value);
  }
  std::ranges::sort(suspects, [](const auto& a, const auto& b) { return a.fault.time < b.fault.time; });
  return suspects;
}

OperandMagnitudes::OperandMagnitudes(const Graph& graph) : graph_(graph), is_pending_(graph.instructions.size()) {
  if (std::ranges::none_of(graph.instructions, as_gradient_source)) return;
  const ValueSet is_source = source_values(graph);
  is_from_gradient_ = descendants(graph, [&](ValueId value) { return is_source[value]; });
  for (size_t at = 0; at < is_pending_.size(); ++at) is_pending_[at] = can_hide_a_scale(graph.instructions[at]);
}

bool OperandMagnitudes::can_hide_a_scale(const Instruction& instruction) const {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map == nullptr || !is_float(map->arithmetic) || graph_.location(instruction).backward) return false;
  const bool first = is_from_gradient_[instruction.operands[0]];
  const bool last = is_from_gradient_[instruction.operands.back()];
  // A product or a quotient can cancel a factor, as g / norm does.
  if (map->formula == ElementwiseOp::kMul) return first && last;
  if (map->formula == ElementwiseOp::kDiv) return last;
  return info_of(map->formula).has(ElementwiseInfo::kSaturates) && (first || last);
}

void OperandMagnitudes::follow(const eval::Evaluator& evaluator, const Instruction& instruction,
                               const FaultTracker* differs) {
  const size_t at = &instruction - graph_.instructions.data();
  if (!is_pending_[at] || evaluator.skips(instruction)) return;
  Sample sample{&instruction, evaluator.cursor().iterations(instruction), {}, {}, samples_.size()};
  std::vector<int64_t> site = evaluator.cursor().position(instruction);
  site.erase(site.begin(), site.begin() + std::ssize(sample.iterations));
  site.push_back(static_cast<int64_t>(std::get<op::Elementwise>(instruction.op).formula));
  if (!samples_.contains(site)) {
    for (size_t k = 0; k < std::min(instruction.operands.size(), sample.magnitudes.size()); ++k) {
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
    Fault fault{
        {ErrorCode::kHiddenFault,
         fmt::format("the value that this step computes from a gradient differs from the single-device result{}; {}",
                     iteration_text(sample.iterations), factor.text),
         graph_.location(instruction).span,
         factor.help + ", and check the grad= rule of each collective that the gradient passes back through"},
        sample.iterations};
    if (const FaultPtr& cause = sample.causes[k]) {
      fault = *cause;
      fault.diagnostic.code = ErrorCode::kHiddenFault;
    }
    fault.time = static_cast<int64_t>(sample.time);
    factors.push_back({instruction.operands[k], instruction.results[0], cancels(graph_, instruction, ratios), fault});
  }
  std::ranges::sort(factors, [](const auto& a, const auto& b) { return a.fault.time < b.fault.time; });
  return factors;
}

}  // namespace spmdrun::verification

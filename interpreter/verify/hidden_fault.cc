#include <algorithm>
#include <array>
#include <map>

#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {
namespace {

// A program that corrects a factor is the same function of its gradients as one device is, at any scale. Clipping and
// Adam stop hiding the factor once the gradients are small enough, but the update must stay well above the tight bound
// of 2^-40. Powers of two scale without rounding.
constexpr std::array<double, 3> kScales = {0x1p-8, 0x1p-16, 0x1p-24};

// The literals that multiply or divide a tensor, by the operator's span.
using Factors = std::map<Span, double>;

template <class Visit>
void for_each_factor(const Graph& graph, const Visit& visit) {
  for (const Instruction& instruction : graph.instructions) {
    if (!is_formula(instruction.op, ElementwiseOp::kMul) && !is_formula(instruction.op, ElementwiseOp::kDiv)) continue;
    for (size_t k = 0; k < 2; ++k) {
      if (const auto* literal = std::get_if<op::Literal>(&graph.definer(instruction.operands[k]).op))
        visit(graph.location(instruction).span, literal->value.at(0).as_real(), instruction.operands[1 - k]);
    }
  }
}

// The values that are later scaled by a literal that differs on one device, such as size(). The path may not cross
// `stops`, nor a matrix product, which would lead into the next iteration's forward pass.
ValueSet scaled_by_mesh_size(const CheckedProgram& program, ValueSet stops) {
  Factors on_one_device;
  for_each_factor(program.reference,
                  [&](Span place, double factor, ValueId /*tensor*/) { on_one_device.emplace(place, factor); });
  std::vector<ValueId> scaled;
  Factors on_ranks;
  for_each_factor(program.graph, [&](Span place, double factor, ValueId tensor) {
    const auto other = on_one_device.find(place);
    // The first iteration is the one that both have.
    const double first = on_ranks.emplace(place, factor).first->second;
    if (first != (other == on_one_device.end() ? 1 : other->second)) scaled.push_back(tensor);
  });
  for (const Instruction& instruction : program.graph.instructions) {
    if (!std::holds_alternative<op::DotGeneral>(instruction.op) && !is_attention(instruction.op)) continue;
    for (const ValueId result : instruction.results) stops[result] = true;
  }
  return ancestors(program.graph, std::move(scaled), stops);
}

// What the outputs do when the suspect gradients are scaled down.
struct Response {
  std::vector<ValueId> differing;  // from one device's
  std::vector<ValueId> changed;
  std::vector<ValueId> unchanged;  // without scalars if others change: a logged cosine is rightly the same at any scale
};

Response response_to_scaling(Context& context, const F64Result& f64, const std::vector<size_t>& outputs) {
  std::vector<ValueId> gradients;
  for (const GradientDifference& suspect : f64.suspect_gradients) gradients.push_back(suspect.value);
  for (const HiddenFactor& factor : f64.hidden_factors) gradients.push_back(factor.operand);
  const GradientSources sources = sources_of(context.graph(), gradients);
  Response response;
  std::vector<bool> moves(f64.outputs.size());
  for (const double factor : kScales) {
    const GradientScaling scaling{sources, factor};
    F64Result scaled;
    const auto differs = [&](size_t i) { return scaled.outputs[i].with_one_device.outcome == Match::kDifferent; };
    try {
      scaled = compare_with_one_device(context, Pass::kQuick, scaling);
      if (std::ranges::any_of(outputs, differs)) scaled = compare_with_one_device(context, Pass::kFull, scaling);
    } catch (const Refusal&) {
      // An index that is made from a gradient has gone out of range.
      continue;
    }
    for (const size_t i : outputs) {
      if (differs(i)) response.differing.push_back(context.output(i).value);
      if (disagreement(scaled.outputs[i].ranks, f64.outputs[i].ranks, tight_in_f64())) moves[i] = true;
    }
    if (!response.differing.empty()) break;
  }
  const bool any_moves = std::ranges::find(moves, true) != moves.end();
  for (const size_t i : outputs) {
    const ValueId value = context.output(i).value;
    if (moves[i]) {
      response.changed.push_back(value);
    } else if (!any_moves || count_elements(f64.outputs[i].ranks) > 1) {
      response.unchanged.push_back(value);
    }
  }
  return response;
}

Fault explained(Fault fault) {
  fault.diagnostic.why =
      "the outputs do not show this difference, since a later step such as clipping can cancel a wrong scale";
  if (fault.diagnostic.help.empty())
    fault.diagnostic.help =
        "check how the gradient is reduced, and the grad= rule of each collective that it passes back through";
  return fault;
}

}  // namespace

std::optional<Fault> find_hidden_fault(Context& context, const F64Result& f64,
                                       const std::vector<Requirement>& requirements) {
  const std::vector<GradientDifference>& suspects = f64.suspect_gradients;
  const std::vector<HiddenFactor>& factors = f64.hidden_factors;
  if (suspects.empty() && factors.empty()) return std::nullopt;
  const CheckedProgram& program = context.program();
  std::map<Requirement, std::vector<ValueId>> output_values;
  std::vector<size_t> equal_outputs;
  for (size_t i = 0; i < requirements.size(); ++i) {
    output_values[requirements[i]].push_back(program.outputs[i].value);
    if (requirements[i] == Requirement::kEqual) equal_outputs.push_back(i);
  }
  const ValueSet reaches_equal = ancestors(program.graph, output_values[Requirement::kEqual]);
  const ValueSet reaches_bounded = ancestors(program.graph, output_values[Requirement::kWithinRelError]);
  const ValueSet reaches_free = ancestors(program.graph, output_values[Requirement::kNone]);
  const bool can_test =
      std::ranges::any_of(suspects, [&](const auto& suspect) { return reaches_equal[suspect.value]; }) ||
      std::ranges::any_of(factors, [&](const auto& factor) { return reaches_equal[factor.result]; });
  const Response response = can_test ? response_to_scaling(context, f64, equal_outputs) : Response();
  const ValueSet reaches_differing = ancestors(program.graph, response.differing);
  const ValueSet reaches_changed = ancestors(program.graph, response.changed);
  const ValueSet reaches_unchanged = ancestors(program.graph, response.unchanged);
  const ValueSet is_divided = scaled_by_mesh_size(program, f64.always_equal);

  const auto is_fault = [&](const GradientDifference& suspect) {
    const ValueId value = suspect.value;
    if (reaches_differing[value]) return !suspect.is_corrected;
    if (reaches_changed[value] || suspect.is_corrected || is_divided[value]) return false;
    // No output depends on the gradient's scale, as after sign(g), and nothing divides it.
    if (reaches_equal[value] || equal_outputs.size() == requirements.size()) return true;
    // After an approximation every gradient differs a little, so only a mesh factor counts.
    return suspect.is_mesh_factor && (reaches_bounded[value] || !reaches_free[value]);
  };
  for (const GradientDifference& suspect : suspects) {
    if (is_fault(suspect)) return explained(suspect.fault);
  }
  for (const HiddenFactor& factor : factors) {
    if (reaches_differing[factor.result] || (factor.is_cancelled && reaches_unchanged[factor.result]))
      return explained(factor.fault);
  }
  for (const GradientDifference& suspect : suspects) {
    if (reaches_differing[suspect.value]) return explained(suspect.fault);
  }
  return std::nullopt;
}

}  // namespace spmdrun::verification

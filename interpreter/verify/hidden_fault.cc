#include "interpreter/verify/hidden_fault.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

namespace spmdrun::verification {
namespace {

// A program that makes up for a factor is the same function of its gradients as one device is, at any scale of them.
// Clipping stops hiding the factor once they are small enough, and the update must still be well above f64's rounding.
// Powers of two scale exactly.
constexpr std::array<double, 3> kScales = {0x1p-8, 0x1p-16, 0x1p-24};

// The plain numbers that multiply or divide a tensor, by the place of the operator.
using Factors = std::map<std::tuple<int, uint32_t, uint32_t>, double>;

template <class Visit>
void for_each_factor(const Graph& graph, const Visit& visit) {
  for (const Instruction& instruction : graph.instructions) {
    const auto* map = std::get_if<op::Elementwise>(&instruction.op);
    if (map == nullptr || (map->formula != ElementwiseOp::kMul && map->formula != ElementwiseOp::kDiv)) continue;
    const Span span = graph.location(instruction).span;
    for (size_t k = 0; k < 2; ++k) {
      if (const auto* literal = std::get_if<op::Literal>(&graph.definer(instruction.operands[k]).op))
        visit(Factors::key_type{span.source, span.begin, span.end}, literal->value.at(0).as_real(),
              instruction.operands[1 - k]);
    }
  }
}

// The values that go on to be scaled by a number that is another on one device. The way there may not pass `stops`, nor
// a product, as that of the next iteration's forward pass.
ValueSet scaled_by_mesh_size(const CheckedProgram& program, ValueSet stops) {
  Factors on_one_device;
  for_each_factor(program.reference, [&](const Factors::key_type& place, double factor, ValueId /*tensor*/) {
    on_one_device.emplace(place, factor);
  });
  std::vector<ValueId> scaled;
  Factors on_ranks;
  for_each_factor(program.graph, [&](const Factors::key_type& place, double factor, ValueId tensor) {
    const auto other = on_one_device.find(place);
    // The first iteration is the one that both have.
    const double first = on_ranks.emplace(place, factor).first->second;
    if (first != (other == on_one_device.end() ? 1 : other->second)) scaled.push_back(tensor);
  });
  for (const Instruction& instruction : program.graph.instructions) {
    if (std::holds_alternative<op::DotGeneral>(instruction.op)) stops[instruction.results[0]] = true;
  }
  return ancestors(program.graph, std::move(scaled), stops);
}

// What the outputs do when the suspect gradients are scaled down.
struct Response {
  std::vector<ValueId> differing;  // from one device's
  std::vector<ValueId> moving;
  std::vector<ValueId> still;  // without scalars if others move: a logged cosine is rightly the same at any scale
};

Response response_to_scaling(Subject& subject, const Agreement& agreement, const std::vector<size_t>& outputs) {
  std::vector<ValueId> gradients;
  for (const GradientDifference& suspect : agreement.suspect_gradients) gradients.push_back(suspect.value);
  for (const HiddenFactor& factor : agreement.hidden_factors) gradients.push_back(factor.operand);
  const GradientSources sources = sources_of(subject.graph(), gradients);
  Response response;
  std::vector<bool> moves(agreement.outputs.size());
  for (const double factor : kScales) {
    const GradientScaling scaling{sources, factor};
    Agreement scaled;
    const auto differs = [&](size_t i) { return scaled.outputs[i].with_one_device.outcome == Match::kDifferent; };
    try {
      scaled = compare_with_one_device(subject, Look::kQuick, scaling);
      if (std::any_of(outputs.begin(), outputs.end(), differs))
        scaled = compare_with_one_device(subject, Look::kClose, scaling);
    } catch (const Refusal&) {
      // An index that is made from a gradient has gone out of range.
      continue;
    }
    for (const size_t i : outputs) {
      if (differs(i)) response.differing.push_back(subject.program().outputs[i].value);
      if (disagreement(scaled.outputs[i].ranks, agreement.outputs[i].ranks, tight_in_f64())) moves[i] = true;
    }
    if (!response.differing.empty()) break;
  }
  const bool any_moves = std::find(moves.begin(), moves.end(), true) != moves.end();
  for (const size_t i : outputs) {
    const ValueId value = subject.program().outputs[i].value;
    if (moves[i]) {
      response.moving.push_back(value);
    } else if (!any_moves || count_elements(agreement.outputs[i].ranks) > 1) {
      response.still.push_back(value);
    }
  }
  return response;
}

Fault explained(Fault fault) {
  fault.diagnostic.why =
      "the outputs do not show it, because a later step, such as a clip, undoes the gradient's scale";
  if (fault.diagnostic.help.empty())
    fault.diagnostic.help = "check how the gradient is reduced, and the grad= of each collective that it crosses";
  return fault;
}

}  // namespace

std::optional<Fault> find_hidden_fault(Subject& subject, const Agreement& agreement,
                                       const std::vector<Standard>& standards) {
  const std::vector<GradientDifference>& suspects = agreement.suspect_gradients;
  const std::vector<HiddenFactor>& factors = agreement.hidden_factors;
  if (suspects.empty() && factors.empty()) return std::nullopt;
  const CheckedProgram& program = subject.program();
  const auto reaching = [&](Standard standard) {
    std::vector<ValueId> values;
    for (size_t i = 0; i < standards.size(); ++i) {
      if (standards[i] == standard) values.push_back(program.outputs[i].value);
    }
    return ancestors(program.graph, std::move(values));
  };
  const ValueSet reaches_equal = reaching(Standard::kEqual);
  const ValueSet reaches_bounded = reaching(Standard::kWithinRelError);
  const ValueSet reaches_free = reaching(Standard::kNone);
  std::vector<size_t> equal_outputs;
  for (size_t i = 0; i < standards.size(); ++i) {
    if (standards[i] == Standard::kEqual) equal_outputs.push_back(i);
  }
  const bool is_seen =
      std::any_of(suspects.begin(), suspects.end(),
                  [&](const auto& suspect) { return reaches_equal[suspect.value]; }) ||
      std::any_of(factors.begin(), factors.end(), [&](const auto& factor) { return reaches_equal[factor.result]; });
  const Response response = is_seen ? response_to_scaling(subject, agreement, equal_outputs) : Response();
  const ValueSet shows = ancestors(program.graph, response.differing);
  const ValueSet matters = ancestors(program.graph, response.moving);
  const ValueSet is_hidden = ancestors(program.graph, response.still);
  const ValueSet is_divided = scaled_by_mesh_size(program, agreement.always_equal);

  const auto is_fault = [&](const GradientDifference& suspect) {
    const ValueId value = suspect.value;
    if (shows[value]) return !suspect.is_mended;
    if (matters[value] || suspect.is_mended || is_divided[value]) return false;
    // No output tells how large the gradient is, as after sign(g), and nothing divides it.
    if (reaches_equal[value] || equal_outputs.size() == standards.size()) return true;
    // After an approximation every gradient differs a little, so only a plain factor is telling.
    return suspect.is_mesh_factor && (reaches_bounded[value] || !reaches_free[value]);
  };
  for (const GradientDifference& suspect : suspects) {
    if (is_fault(suspect)) return explained(suspect.fault);
  }
  for (const HiddenFactor& factor : factors) {
    if (shows[factor.result] || (factor.is_cancelled && is_hidden[factor.result])) return explained(factor.fault);
  }
  for (const GradientDifference& suspect : suspects) {
    if (shows[suspect.value]) return explained(suspect.fault);
  }
  return std::nullopt;
}

}  // namespace spmdrun::verification

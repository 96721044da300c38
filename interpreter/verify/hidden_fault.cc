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
    const auto* map = std::get_if<form::Map>(&instruction.form);
    if (map == nullptr || (map->formula != Formula::kMul && map->formula != Formula::kDiv)) continue;
    const Span span = graph.origin(instruction).span;
    for (size_t k = 0; k < 2; ++k) {
      if (const auto* literal = std::get_if<form::Literal>(&graph.definer(instruction.operands[k]).form))
        visit(Factors::key_type{span.source, span.begin, span.end}, literal->value.at(0).as_real(),
              instruction.operands[1 - k]);
    }
  }
}

// The values that go on, before they are one device's again, to be scaled by a number that is another on one device.
ValueSet scaled_by_mesh_size(const CheckedProgram& program, const ValueSet& always_equal) {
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
  return ancestors(program.graph, std::move(scaled), always_equal);
}

// What the outputs do when the suspect gradients are scaled down.
struct Response {
  std::vector<ValueId> differing;  // from one device's
  std::vector<ValueId> moving;
};

Response response_to_scaling(Subject& subject, const Agreement& agreement, const std::vector<size_t>& outputs) {
  Response response;
  for (const double factor : kScales) {
    const GradientScaling scaling{agreement.their_sources, factor};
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
      const ValueId value = subject.program().outputs[i].value;
      if (differs(i)) response.differing.push_back(value);
      if (disagreement(scaled.outputs[i].ranks, agreement.outputs[i].ranks, tight_in_f64()))
        response.moving.push_back(value);
    }
    if (!response.differing.empty()) break;
  }
  return response;
}

}  // namespace

std::optional<Fault> find_hidden_fault(Subject& subject, const Agreement& agreement,
                                       const std::vector<Standard>& standards) {
  const std::vector<GradientDifference>& suspects = agreement.suspect_gradients;
  if (suspects.empty()) return std::nullopt;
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
  const bool is_seen = std::any_of(suspects.begin(), suspects.end(),
                                   [&](const GradientDifference& suspect) { return reaches_equal[suspect.value]; });
  const Response response = is_seen ? response_to_scaling(subject, agreement, equal_outputs) : Response();
  const ValueSet shows = ancestors(program.graph, response.differing);
  const ValueSet matters = ancestors(program.graph, response.moving);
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
  auto found = std::find_if(suspects.begin(), suspects.end(), is_fault);
  if (found == suspects.end()) {
    found = std::find_if(suspects.begin(), suspects.end(),
                         [&](const GradientDifference& suspect) { return shows[suspect.value]; });
  }
  if (found == suspects.end()) return std::nullopt;
  Fault fault = found->fault;
  fault.diagnostic.why = "the outputs do not show it, as happens with clipping or Adam";
  if (fault.diagnostic.help.empty())
    fault.diagnostic.help = "check how the gradient is reduced, and the grad= of each collective that it crosses";
  return fault;
}

}  // namespace spmdrun::verification

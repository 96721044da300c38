#include "interpreter/frontend/sema/gradient_probes.h"

#include <algorithm>
#include <string>

namespace spmdrun {
namespace {

// A number, or a scalar that was not computed from the gradient.
bool is_plain_factor(const ValueRef& factor, const ValueRef& gradient) {
  if (factor.is_number()) return true;
  const std::vector<Ancestry>& ancestry = factor.builder().ancestry;
  const std::vector<Dim>& dims = factor.layout().dims;
  return std::ranges::all_of(dims, [](const Dim& dim) { return dim.is_unit(); }) &&
         ancestry[factor.id()].latest_gradient < ancestry[gradient.id()].latest_gradient;
}

}  // namespace

bool GradientProbes::stays_a_gradient(std::string_view operation, const std::vector<ValueRef>& operands) const {
  if (operation == "*" && is_gradient(operands[1])) return is_plain_factor(operands[0], operands[1]);
  if (operation == "*" || operation == "/")
    return is_gradient(operands[0]) && is_plain_factor(operands[1], operands[0]);
  if (is_among(operation, {"+", "-", "concat", "stack"})) {
    return std::ranges::all_of(operands, [&](const ValueRef& term) {
      if (term.is_known()) return term.is_known_to_be(0);
      const Builder& builder = term.builder();
      return is_gradient(term) || builder.graph.values[term.id()].is_zero || builder.zero_inputs.contains(term.id());
    });
  }
  return is_gradient(operands[0]) &&
         is_among(operation, {"negate", "sum", "mean", "cast", "detach", "reshape", "transpose", "permute", "squeeze",
                              "unsqueeze", "narrow", "select", "[]", "pad", "split", "chunk", "flip", "roll"});
}

void GradientProbes::merge(const std::vector<ValueRef>& sides, const ValueRef& merged) {
  const bool has_gradient = std::ranges::any_of(sides, [&](const ValueRef& side) { return is_gradient(side); });
  if (has_gradient && stays_a_gradient("+", sides)) gradients_.insert(merged.id());
}

void GradientProbes::follow(Builder& builder, const Operation& operation, const std::vector<ValueRef>& operands,
                            const Object& result, int site) {
  const bool starts = operation.name == "grad";
  if (!starts && std::ranges::none_of(operands, [&](const ValueRef& term) { return is_gradient(term); })) return;
  const std::vector<ValueRef> results = result.terms();
  // The entries of a flat list may be several results, which the program never writes with an index.
  std::vector<std::string> paths;
  result.for_each_leaf("", [&](const std::string& path, const Object& leaf) {
    if (leaf.kind() == Object::kTerm)
      paths.push_back(result.kind() == Object::kList && result.depth() == 1 ? "" : path);
  });
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_number() || !is_float(results[i].dtype())) continue;
    // Communication gives one result for each operand.
    if (!starts && !(operation.is_maths ? stays_a_gradient(operation.name, operands) : is_gradient(operands[i])))
      continue;
    // What `grad` itself gives always has a probe, so that the verifier can see whether it is zero, and can scale it.
    if (starts || results[i].varying_axes() == 0) {
      constexpr size_t kLongestName = 200;
      const std::string name(builder.sources.text(builder.location().span).substr(0, kLongestName));
      builder.probe({op::Probe::kGradient, name + paths[i], site, static_cast<int>(i), starts}, results[i]);
    }
    if (!starts || builder.location().per_rank) gradients_.insert(results[i].id());
  }
}

}  // namespace spmdrun

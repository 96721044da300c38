#include <algorithm>
#include <string>
#include <unordered_map>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

void read_signature(Operation& operation) {
  for (std::string_view rest = operation.signature; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(", "));
    rest.remove_prefix(std::min(rest.size(), entry.size() + 2));
    const bool is_optional = entry.find('=') != std::string_view::npos;
    if (is_optional && entry.ends_with("...")) {
      operation.takes_any_keyword = true;
    } else {
      operation.parameters.push_back({entry.substr(0, entry.find_first_of("=.")), is_optional, entry.ends_with("...")});
    }
  }
}

std::vector<Family> make_families() {
  std::vector<Family> all;
  for (const auto make : {elementwise_family, logic_family, product_family, reduction_family, shape_family,
                          subscript_family, rearranging_family, network_family, selection_family, maker_family,
                          random_family, communication_family, gradient_family, per_rank_family}) {
    all.push_back(make());
    for (Operation& operation : all.back().operations) {
      read_signature(operation);
      operation.is_maths = all.back().kind == Family::kMaths;
      operation.is_random = all.back().kind == Family::kRandom;
    }
  }
  return all;
}

}  // namespace

const Parameter* Operation::parameter_for(size_t position, std::string_view keyword) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (keyword.empty() ? i == position || parameter.is_variadic : parameter.name == keyword && !parameter.is_variadic)
      return &parameter;
  }
  return nullptr;
}

bool Operation::takes_word(size_t position, std::string_view keyword) const {
  const Parameter* parameter = parameter_for(position, keyword);
  // An unknown keyword is refused by name, which says more than an error about its value would.
  if (parameter == nullptr) return !keyword.empty();
  return is_among(parameter->name, {"axis", "op", "dtype", "approximate", "grad", "codec", "placement", "reduction"});
}

const std::vector<ExampleInput>& example_inputs() {
  static const std::vector<ExampleInput> inputs = {
      {"x", "shape: [5, 7]"},
      {"y", "shape: [5, 7]"},
      {"p", "shape: [5, 7], init: uniform, low: 0.5, high: 2"},
      {"v", "shape: [7]"},
      {"w", "shape: [7, 3]"},
      {"t", "shape: [2, 5, 7]"},
      {"u", "shape: [2, 7, 3]"},
      {"k", "shape: [5, 7], init: randint, low: -9, high: 10"},
      {"ids", "shape: [5], init: randint, high: 7"},
      {"cols", "shape: [5, 2], init: randint, high: 7"},
      {"images", "shape: [3, 4, 5, 4]"},
      {"filters", "shape: [7, 4, 2, 3]"},
  };
  return inputs;
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = make_families();
  return all;
}

const Operation* find_operation(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Operation*> index;
    for (const Family& family : families()) {
      for (const Operation& operation : family.operations) index[operation.name] = &operation;
    }
    return index;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

}  // namespace spmdrun

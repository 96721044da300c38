// The registry's examples, as parts of programs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/library/operation.h"

namespace spmdrun::testing {

struct Example {
  const Family* family;
  const Operation* operation;
  std::string expression;
  std::vector<ExampleInput> inputs;  // those that it uses
};

std::vector<Example> all_examples();
bool has_word(std::string_view text, std::string_view word);
bool is_float_input(const ExampleInput& input);
int ndim_of(const ExampleInput& input);

// The `inputs` section. Without placements, all are on rank 0.
std::string inputs_section(const Example& example, const std::vector<std::string>& placements);

}  // namespace spmdrun::testing

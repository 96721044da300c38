#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

struct Explanation {
  std::string code;
  std::string text;
  // Whole programs. Both are empty if the fault is not in a program.
  std::string wrong;
  std::string right;
};

// The entries of docs/errors.md, which the build copies in.
const std::vector<Explanation>& explanations();
std::string_view errors_page();

}  // namespace spmdrun

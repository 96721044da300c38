// What each code of the registry means. The texts are the entries of docs/errors.md, which the build copies in.
#pragma once

#include <string>
#include <string_view>

#include "support/error_code.h"

namespace spmdrun {

struct Explanation {
  std::string text;
  // Whole programs. Both are empty if the fault is not in a program.
  std::string wrong;
  std::string right;
};

std::string_view errors_page();
Explanation explanation_of(ErrorCode code);

// What `spmdrun explain NAME` prints. Throws a Refusal if no code has that name.
std::string explanation_text(std::string_view name);
// Every code, with the first sentence of its explanation.
std::string list_of_codes();

}  // namespace spmdrun

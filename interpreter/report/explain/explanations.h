// `spmdrun explain`. The texts for error codes are the entries of docs/errors.md, which the build copies in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "support/error_code.h"

namespace spmdrun {

struct Explanation {
  std::string text;  // Markdown
  // Whole programs. Both are empty if the fault is not in a program.
  std::string wrong;
  std::string right;
};

std::string_view errors_page();
Explanation explanation_of(ErrorCode code);

// What `spmdrun explain WORDS...` prints: every error code, term and operation that the words name together, or an
// index if there are none. Throws a Refusal if nothing has that name.
std::string explain_text(const std::vector<std::string>& words, const TextStyle& style);

}  // namespace spmdrun

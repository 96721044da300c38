// The part of a refused program that comes before its first error, as a program of its own. The page draws it.
#pragma once

#include <optional>

#include "interpreter/api/stages.h"
#include "interpreter/report/html/page_model.h"

namespace spmdrun {

struct AcceptedSteps {
  Compiled compiled;  // its sources are those of the refused program, and perhaps more of the library
  page::RefusalPoint refusal;
};

// Nothing if not even the inputs are accepted. The result has no output of the user's, so it must never be verified.
std::optional<AcceptedSteps> compile_accepted_steps(const Compiled& refused);

}  // namespace spmdrun

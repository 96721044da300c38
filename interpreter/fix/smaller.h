// Smaller params with which a large program still shows its fault.
#pragma once

#include <optional>
#include <string>

#include "interpreter/fix/subject.h"
#include "interpreter/fix/timer.h"

namespace spmdrun::fix {

struct Smaller {
  Overrides overrides;
  std::string params;  // those that were changed: "B=8 and D=16"
  double cost = 0;
};

// Nothing if the program is small already, has no params to halve, or is no longer a mismatch with the code `code`.
std::optional<Smaller> make_smaller(const Subject& subject, const Diagnostic& error, Timer& timer);

// Whether a program of that evaluation_cost() leaves a search no chance in that time.
bool is_too_large(double cost, double seconds);

// Whether it is quick to verify a fix with the params that the run had.
bool can_run_real_shapes(const Subject& subject);

}  // namespace spmdrun::fix

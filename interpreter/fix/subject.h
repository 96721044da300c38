// The program whose mismatch is to be mended, and what the search needs from its caller.
#pragma once

#include <functional>
#include <string>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/sema/overrides.h"
#include "interpreter/report/report.h"

namespace spmdrun::fix {

struct Subject {
  const Sources& sources;         // the program is source 0
  const CheckedProgram& program;  // as it ran
  Overrides overrides;
  double seconds = 0;
  int max_edits = 1;

  // Gives a program the inputs that the run had in place of its own. It is called from several threads.
  std::function<void(CheckedProgram& program)> bind_inputs;
  // These two take another text, and do not search. The first runs it on CPU ranks, and calls `poll` often.
  std::function<Report(const std::string& text, const Overrides& overrides, const std::function<void()>& poll)> verify;
  std::function<Report(const std::string& text, const Overrides& overrides)> check;
  // Called often, by one thread at a time, with the share of the time that has passed. What it throws ends the search.
  std::function<void(double done)> progress;
};

}  // namespace spmdrun::fix

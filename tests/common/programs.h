// Runs programs that a test writes out, in the test's own process, on CPU ranks unless the options say otherwise.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"
#include "interpreter/runtime/backend.h"

namespace spmdrun::testing {

// What a test may choose, from compiling to running. See `Options` for those of the same name.
struct RunOptions {
  Overrides overrides;
  std::function<std::unique_ptr<Backend>(const Mesh&)> open_backend;  // the CPU's if empty
  bool verify = true;
  int repeat = 0;
  double timeout_seconds = Options().timeout_seconds;
  FixSearch fix_search = {.seconds = 0};
  std::vector<std::string> watch;
  bool list_ir = false;
  bool itemize = false;
  bool timeline = false;
  bool page = false;
  std::shared_ptr<const Hardware> hardware;  // makes a check a prediction
  std::function<void(const char* phase, double done)> progress;
};

// These run the IR verifier after each compiler pass.
Report run_program(const ProgramFile& file, const RunOptions& options = {});
Report check_only(const ProgramFile& file, const RunOptions& options = {});

// The program is named "test.yaml". Its first line is the first of `yaml`, even if that is empty.
Report run_text(const std::string& yaml, const RunOptions& options = {});
Report check_text(const std::string& yaml, const RunOptions& options = {});

RunOptions on_ranks(int ranks);

// "verified", "refused" and so on.
std::string verdict_of(const Report& report);
// Of errors and warnings, in order.
std::vector<std::string> codes_of(const Report& report);
// As the command prints it, for INFO().
std::string text_of(const Report& report);

// The elements of one rank's piece of an output. Throws if there is no such piece.
std::vector<double> piece_of(const Report& report, const std::string& output, int rank);

// The program, with the diagnostic's mechanical remedy carried out.
std::string with_fix(const Report& report, const Diagnostic& diagnostic);

}  // namespace spmdrun::testing

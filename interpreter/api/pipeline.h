// From a program to its report. Nothing here prints, writes a file or throws.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/check.h"
#include "interpreter/report/report.h"
#include "interpreter/runtime/backend.h"

namespace spmdrun {

struct Hardware;
namespace cluster {
class ProcessGroup;
}

constexpr double kDefaultTimeoutSeconds = 3600;

struct ProgramFile {
  std::string path;                 // "-" is standard input
  std::optional<std::string> text;  // UTF-8 with "\n" line ends; read from `path` if it is not given
};

struct RunOptions {
  Overrides overrides;  // its folder, if left at ".", becomes that of the program
  std::function<std::unique_ptr<Backend>(const Mesh&)> open_backend;  // the CPU's if empty
  cluster::ProcessGroup* group = nullptr;  // of a run with a process for each rank, which only rank 0's report is about
  bool verify = true;
  int repeat = 0;
  // For the run, and then as long again for all that looks at its values: verification, `watch` and the page.
  double timeout_seconds = kDefaultTimeoutSeconds;
  std::vector<std::string> watch;
  std::string save_path;  // if given, the report's values are also put together whole
  bool list_ir = false;
  bool itemize = false;  // the accounts also have rows for iterations and calls
  bool print_accounts = false;
  bool timeline = false;                     // a run's report has one
  bool page = false;                         // the report has a story
  std::shared_ptr<const Hardware> hardware;  // for a plan
  // For a run that is stuck in a library after its deadline. Another thread calls it with the report that run_program()
  // will now never return, and it must not return either.
  std::function<void(Report)> give_up;
  // Called by one thread at a time, with a phase that outlives the call.
  std::function<void(const char* phase, double done)> progress;
};

Report run_program(const ProgramFile& file, const RunOptions& options);
// Runs nothing, and allocates no tensor. With hardware, the report is a plan's.
Report check_only(const ProgramFile& file, const RunOptions& options);

// Does `work`, and turns whatever it throws into the report's verdict. False if it threw.
bool attempt(Report& report, const std::function<void()>& work);

}  // namespace spmdrun

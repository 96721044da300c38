#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "tests/common/programs.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun::testing {

struct CountedRun {
  Report report;
  int64_t bytes_posted = 0;              // as the transport saw them
  std::vector<int64_t> bytes_allocated;  // as each rank's device did
};

// Runs the program once, without verifying it.
inline CountedRun run_counted(const ProgramFile& file, RunOptions options = {}) {
  struct Counting : WatchedBackend {
    Counting(Backend& inner, const Mesh& mesh, CountedRun& run) : WatchedBackend(inner, mesh), run(run) {}
    ~Counting() override {
      run.bytes_posted = bytes_posted();
      run.bytes_allocated = bytes_allocated();
    }
    CountedRun& run;
  };
  CountedRun run;
  std::unique_ptr<Backend> inner;
  options.verify = false;
  options.open_backend = [&](const Mesh& mesh) {
    inner = open_cpu_backend(mesh);
    return std::make_unique<Counting>(*inner, mesh, run);
  };
  run.report = run_program(file, options);
  return run;
}

}  // namespace spmdrun::testing

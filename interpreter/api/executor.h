#pragma once

#include <memory>
#include <string>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/report/report.h"
#include "interpreter/runtime/run.h"
#include "ops/ir/input.h"

namespace spmdrun {

// What the ranks run on.
struct Machine {
  std::string backend;
  std::string description;
  std::vector<Process> processes;  // by rank, if each has its own
};

// Where a program's ranks run. The defaults put them all in this process, on the CPU.
class Executor {
 public:
  virtual ~Executor() = default;

  // "cpu" or "cuda". The first call may have to try a GPU.
  virtual std::string backend_name() { return "cpu"; }
  // Why "auto" has left GPUs unused, or "".
  virtual std::string note() const { return ""; }

  // A run calls these in order. If one throws, it skips to conclude(). `sources` is null if the program could not
  // be read.
  virtual void begin(const Sources* /*sources*/) {}
  virtual void validate(const Mesh& /*mesh*/) {}
  virtual std::unique_ptr<Backend> open(const Mesh& mesh) { return open_cpu_backend(mesh); }
  virtual Machine describe(const Backend& backend) { return {backend.name(), backend.description()}; }
  virtual void agree_on_inputs(const std::vector<InputSource>& /*inputs*/, const Mesh& /*mesh*/, const Sources&) {}
  virtual RunResult run(const Job& job, Backend& backend) { return run_job(job, backend); }
  // Returns only in the process that verifies. The others take part in its replays until it concludes.
  virtual void serve_replays(const Job& /*job*/, Backend& /*backend*/) {}
  virtual std::unique_ptr<Replay> replay(const Job& job, Backend& backend, const std::vector<bool>& probed) {
    return replay_job(job, backend, probed);
  }
  // Called often during verification. Throws if another process has failed.
  virtual void poll() {}
  // May replace the report's error by its cause in another process.
  virtual void conclude(Report& /*report*/) {}
};

}  // namespace spmdrun

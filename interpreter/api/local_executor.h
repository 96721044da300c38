#pragma once

#include <optional>

#include "interpreter/api/executor.h"
#include "interpreter/backends/cuda/cuda_backend.h"

namespace spmdrun {

struct BackendChoice {
  std::string name;  // "cpu" or "cuda"
  std::string note;  // why `auto` leaves GPUs unused, if it does
};

// For "cpu", "cuda" or "auto", by the GPUs and libraries that are here.
BackendChoice choose_backend(const std::string& asked, bool needs_nccl);
// Why the ranks must share one of the GPUs, or "" if they can use them all.
std::string note_on_nccl(int gpus);

// Runs every rank in this process. The GPUs stay open between runs.
class LocalExecutor : public Executor {
 public:
  explicit LocalExecutor(std::string backend) : asked_(std::move(backend)) {}

  std::string backend_name() override;
  std::string note() const override { return choice_.note; }
  std::unique_ptr<Backend> open(const Mesh& mesh) override;

  // Once backend_name() has returned "cpu", that many runs may share the cores.
  void set_concurrent_runs(int runs) { concurrent_runs_ = runs; }
  void close() { cuda_.close(); }

 private:
  std::string asked_;
  BackendChoice choice_;  // empty until it is needed
  int concurrent_runs_ = 1;
  std::optional<bool> gpus_are_usable_together_;
  CudaContext cuda_;
};

}  // namespace spmdrun

#pragma once

#include "interpreter/api/local_executor.h"
#include "interpreter/api/stages.h"
#include "interpreter/backends/mpi/library.h"
#include "interpreter/runtime/distributed/agreement.h"
#include "interpreter/runtime/distributed/process_group.h"

namespace spmdrun {

// Runs one rank of a job that mpirun, srun or torchrun started. Every process makes the same calls, and only rank 0's
// reports are complete.
class DistributedExecutor : public Executor {
 public:
  DistributedExecutor(const Launcher& launcher, Seconds timeout, distributed::ProcessGroup::LastResort last_resort)
      : group_(launcher, timeout, std::move(last_resort)) {}

  // Finds the other processes, and checks that they agree on the build, the back end and the caller's `facts`.
  void join(const std::string& backend, const std::string& rendezvous_path, std::string_view version,
            std::vector<distributed::Fact> facts);
  // After a join(), once rank 0 has written everything. Gives the status that all processes exit with.
  distributed::ProcessGroup::Ending finish(int status, const std::optional<Error>& error);
  distributed::ProcessGroup& group() { return group_; }

  std::string backend_name() override { return choice_.name; }
  std::string note() const override { return choice_.note; }
  void begin(const Sources* sources) override;
  void validate(const Mesh& mesh) override { distributed::require_process_for_each_rank(group_.launcher(), mesh); }
  std::unique_ptr<Backend> open(const Mesh& mesh) override;
  Machine describe(const Backend& backend) override;
  void agree_on_inputs(const std::vector<InputSource>& inputs, const Mesh& mesh, const Sources& sources) override;
  RunResult run(const Job& job, Backend& backend) override;
  void serve_replays(const Job& job, Backend& backend) override;
  std::unique_ptr<Replay> replay(const Job& job, Backend& backend, const std::vector<bool>& probed) override;
  void poll() override { group_.check(); }
  void conclude(Report& report) override;

 private:
  std::unique_ptr<Channel> open_mpi_channel();

  BackendChoice choice_;
  std::unique_ptr<mpi::Library> mpi_;
  distributed::ProcessGroup group_;
  CudaContext cuda_{&group_};
};

}  // namespace spmdrun

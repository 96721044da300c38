#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/backends/mpi/library.h"
#include "interpreter/cli/backends.h"
#include "interpreter/cli/invocation.h"
#include "interpreter/runtime/distributed/process_group.h"

namespace spmdrun {

// This process's part in a job that mpirun, srun or torchrun started.
class Launch {
 public:
  Launch(const Launcher& launcher, const Invocation& invocation);

  // Finds the other processes, and checks that they were asked the same. Throws like a run.
  void join(const std::vector<std::string>& arguments, std::string_view version);
  cluster::ProcessGroup& group() { return group_; }
  // Whether another process prints in this one's place.
  bool is_quiet() const { return group_.is_assembled() && !group_.leads(); }

  // Its name is the same in all.
  const BackendChoice& backend() const { return backend_; }
  std::unique_ptr<Backend> open_backend(const Mesh& mesh);
  void agree_on_tests(size_t count);

  // Once everything is printed. Gives the status that all exit with. After a failure it does not return.
  int finish(int status, const Report& problem);

 private:
  std::unique_ptr<Channel> open_channel(cluster::Clock::time_point deadline);
  void print_as_survivor(const Diagnostic& error, const Sources& sources) const;
  [[noreturn]] void give_up(const Diagnostic& why, const Sources& sources) const;
  void close_gpus();

  const Invocation& invocation_;
  BackendChoice backend_;
  std::unique_ptr<mpi::Library> mpi_;
  cluster::ProcessGroup group_;
  CudaContext cuda_{&group_};
};

// The launcher, if there is one and the command runs programs. Every process does the other commands by itself.
std::optional<Launcher> launcher_for(const Invocation& invocation);

// For an error met before the processes have found one another, and so probably by all. True at once in rank 0, or with
// no launcher. The rest wait a little, for the launcher to end them before they repeat it.
bool wait_for_turn_to_complain();

}  // namespace spmdrun

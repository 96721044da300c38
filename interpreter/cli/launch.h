// The command's part in a job that mpirun, srun or torchrun started: what it prints, and when it exits.
#pragma once

#include <memory>
#include <optional>

#include "interpreter/api/distributed_executor.h"
#include "interpreter/cli/invocation.h"

namespace spmdrun {

class Launch : public DistributedExecutor {
 public:
  // Null if there is no launcher, or if the command runs no programs. Every process then does it by itself.
  static std::shared_ptr<Launch> find(const Invocation& invocation);
  Launch(const Launcher& launcher, const Invocation& invocation);

  // Finds the other processes, and checks that they have the same command line.
  void join_others();
  // Once everything is printed. Gives the status that all exit with. After a failure it does not return.
  int leave(int status, const std::optional<Error>& error);

 private:
  [[noreturn]] void exit_while_stuck(const Diagnostic& why, const Sources& sources);
  void print_as_survivor(const Diagnostic& error, const Sources& sources);

  const Invocation& invocation_;
};

// Whether a launcher started this process as a rank other than 0.
bool is_launched_follower();

}  // namespace spmdrun

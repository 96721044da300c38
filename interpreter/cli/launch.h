// The command's part in a launch by mpirun, srun or torchrun: joining the other processes, and ending with them.
#pragma once

#include <optional>
#include <string>

#include "interpreter/api/stages.h"
#include "interpreter/cli/invocation.h"

namespace spmdrun {

class DistributedExecutor;

// Without a launcher, every method does nothing.
class Launch {
 public:
  // Sets the invocation's executor if a launcher started this process to run programs. Throws if joining fails.
  bool join_if_launched(Invocation& invocation);
  bool is_joined() const { return executor_ != nullptr; }
  // Whether rank 0 prints in this process's place.
  bool is_quiet() const;
  void agree_on_number_of_tests(size_t tests) const;

  // Once everything is printed. Gives the status that all processes exit with. After a failure it does not return.
  int leave(int status, const std::optional<Error>& error) const;

 private:
  void print_as_survivor(const Diagnostic& error, const Sources& sources) const;
  [[noreturn]] void exit_while_stuck(const Invocation& invocation, const Diagnostic& why, const Sources& sources) const;

  DistributedExecutor* executor_ = nullptr;  // not an owner: its watchdog may use this while it is being destroyed
};

// For an error from before the processes have met. A launcher kills rank 0 as soon as another rank exits, so each rank
// replaces a regular file. Only rank 0 writes to a stream.
bool writes_early_json(const std::string& path);

}  // namespace spmdrun

// Work in a child process, so that no loop, allocation or crash of its own can hold up or end the caller.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "support/poll.h"

namespace spmdrun {

struct ProcessLimits {
  Seconds time{0};
  double resident_bytes = 0;
};

struct ProcessResult {
  enum Ending : uint8_t { kFinished, kOutOfTime, kOutOfMemory, kCrashed };
  Ending ending = kFinished;
  std::string output;  // what the work returned, if it finished
  int status = 0;      // as from waitpid()
  Seconds taken{0};
};

class LimitedProcess {
 public:
  // Forks, so the caller must have no other thread. Throws std::system_error. The child ends when the caller does.
  LimitedProcess(const std::function<std::string()>& work, ProcessLimits limits);
  LimitedProcess(const LimitedProcess&) = delete;
  LimitedProcess& operator=(const LimitedProcess&) = delete;
  ~LimitedProcess();

  // Enforces the limits, so call it every few milliseconds. It gives the result once.
  std::optional<ProcessResult> poll();

 private:
  double resident_bytes() const;
  void read_output();

  ProcessLimits limits_;
  Deadline start_ = Deadline::clock::now();
  pid_t child_ = -1;
  int pipe_ = -1;
  ProcessResult result_;
};

}  // namespace spmdrun

// Starts the spmdrun executable, as a shell would.
#pragma once

#include <sys/types.h>

#include <string>

#include "tests/common/scratch.h"

namespace spmdrun::testing {

struct Ended {
  int status = 0;  // as a shell gives it: 128 and the signal, if one ended the process
  std::string out;
  std::string error;
};

// Runs a bash command in the folder, with `spmdrun` on its PATH. A pipeline's status is that of its last failure.
Ended shell(const Scratch& scratch, const std::string& command);

// The same, with a terminal of its own for all three streams.
class OnTerminal {
 public:
  OnTerminal(const Scratch& scratch, const std::string& command);
  OnTerminal(const OnTerminal&) = delete;
  OnTerminal& operator=(const OnTerminal&) = delete;
  ~OnTerminal();

  // False if the process ends first.
  bool wait_for(const std::string& text);
  void press_control_c() const;
  Ended finish();

 private:
  bool read_more();

  int terminal_ = -1;
  pid_t process_ = -1;
  std::string screen_;
};

}  // namespace spmdrun::testing

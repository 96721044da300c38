// The Python process that records a script's runs, and the temporary folder that they write to.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "interpreter/script/recording.h"

namespace spmdrun::script {

// Steps that a script may take after the compared ones, so that a hang or an output at the end of a short one is seen.
constexpr int kFurtherSteps = 8;
constexpr int64_t kMaxRecordedBytes = int64_t{1} << 30;  // by the ranks together, and by one device
constexpr int kMaxRecordedEvents = 500'000;              // by each process

struct Launch {
  std::string python;
  std::vector<std::string> scripts;
  std::string reference;  // runs on one device in place of the script, unless it is empty
  std::vector<std::string> arguments;
  int steps = 0;
};

// The file to show for a script: itself, or the source of a function that spmdrun.torch.check has saved there.
std::string source_of(const std::string& script);

class Session {
 public:
  enum Side : uint8_t { kRanks, kOneDevice };

  // Throws a Failure if Python cannot be started.
  explicit Session(Launch launch);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  // Returns once every process that it started has ended, with their children, and the folder is gone.
  ~Session();

  // Ends the processes of the run before. The run on one device reads what the last run of the ranks left.
  std::vector<ProcessRecording> start(size_t script, Side side, int ranks);
  // Throws a Failure if Python has ended.
  void require_alive();

 private:
  void spawn();
  void clean_up();

  Launch launch_;
  std::filesystem::path folder_;
  int runs_ = 0;
  pid_t supervisor_ = 0;
  int requests_ = -1;
  int log_ = -1;  // stays open, since the supervisor removes the folder
};

// As ~Session(), for the session that is open, if there is one. A signal handler may call it.
void end_open_session();

}  // namespace spmdrun::script

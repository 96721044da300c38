#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/runtime/distributed/control_channel.h"
#include "interpreter/runtime/distributed/launcher.h"
#include "interpreter/runtime/distributed/peers.h"
#include "interpreter/runtime/distributed/watchdog.h"

namespace spmdrun::distributed {

// Why a process could not go on.
struct Status {
  bool is_refusal = false;  // and otherwise a failure
  std::vector<Diagnostic> errors;
};

// The processes of a launch, led by rank 0. All make the same calls in the same order. One that meets an error skips to
// end_program() or finish(), and the others' next call, or check(), throws: on rank 0 that error, and on the rest a
// Failure that is not for printing. No call waits beyond the time allowed.
class ProcessGroup : public Peers {
 public:
  // Called on another thread if the main one is stuck. It should end the process, with final_status() if there is one.
  using LastResort = std::function<void(const Diagnostic& why, const Sources& sources)>;
  using OpenChannel = std::function<std::unique_ptr<Channel>(Deadline deadline)>;

  ProcessGroup(Launcher launcher, Seconds timeout, LastResort last_resort, Clock& clock = Clock::real());
  // Waits for the others. With one process, `open` is not called.
  void connect(const OpenChannel& open);
  bool is_connected() const { return control_ != nullptr; }

  const Launcher& launcher() const { return launcher_; }
  bool is_leader() const { return rank() == 0; }
  int size() const { return launcher_.size; }
  int rank() const override { return launcher_.rank; }
  int local_rank() const override;
  const std::string& host(int rank) const override { return hosts_.at(rank); }
  // "rank 2 (on node7)"
  std::string name(int rank) const;

  // What is being done, as in "during the run", and until when it may take. With no deadline, it may take as long as
  // the timeout, and at least ten seconds.
  void begin_phase(const char* phase, std::optional<Deadline> deadline = std::nullopt);
  // What the steps that are published point into.
  void set_sources(const Sources& sources);
  std::shared_ptr<const Sources> sources() const;
  void publish(uint64_t position, Span step) override;

  // Rank 0 gets what each gave, and the others nothing.
  std::vector<std::string> gather(std::string own);
  // All get what rank 0 gave.
  std::string broadcast(std::string message);
  std::vector<std::string> all_gather(const std::string& own) override;
  void check() override;

  // Ends the work on one program. Returns the errors to report, if they are not the ones given.
  std::optional<Status> end_program(const std::optional<Status>& own);

  struct Ending {
    int status = 0;
    std::optional<Diagnostic> loss;  // for a survivor to print
  };
  // Once rank 0 has printed all that it will. Every process gets its exit status.
  Ending finish(int status, const std::optional<Status>& own);
  // That status, as soon as finish() knows it. Nothing is left to report then.
  std::optional<int> final_status() const {
    return final_status_ < 0 ? std::nullopt : std::optional<int>(final_status_);
  }

 private:
  std::string receive(int from);
  void check_while_waiting(int awaited);
  Status status_of(int peer, const Message& notice) const;
  bool await_program_end(std::optional<Status>& first_failure);
  std::optional<Status> blame_straggler(const Diagnostic& timeout);
  Ending finish_as_leader(int status);
  Ending finish_as_follower(const std::optional<Status>& own);
  Diagnostic describe_loss(const std::vector<ControlChannel::Silence>& silences) const;
  void give_up(const std::optional<Diagnostic>& alarm);
  Progress own_progress() const;
  // No span if the progress is in an earlier program.
  Span step_of(const Progress& progress) const { return progress.program == programs_ ? progress.step : Span(); }

  Launcher launcher_;
  Seconds timeout_;
  LastResort last_resort_;
  Clock& clock_;
  mutable std::mutex mutex_;  // for these three, which the timers' threads read
  std::vector<std::string> hosts_;
  std::shared_ptr<const Sources> sources_ = std::make_shared<const Sources>();
  Progress progress_;
  std::atomic<const char*> phase_ = "";
  std::atomic<int> programs_ = 0;
  Deadline deadline_;
  std::optional<Diagnostic> fatal_error_;  // after which the processes are out of step
  std::atomic<int> final_status_ = -1;
  Watchdog watchdog_;
  std::unique_ptr<ControlChannel> control_;
};

}  // namespace spmdrun::distributed

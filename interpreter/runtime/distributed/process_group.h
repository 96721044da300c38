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

namespace spmdrun::cluster {

// Why a process could not go on.
struct Status {
  bool is_refusal = false;  // and otherwise a failure
  std::vector<Diagnostic> errors;
};

// The processes of a launch, led by rank 0. All go through the same calls in the same order. If one meets trouble it
// skips to conclude() or finish(), and the others' next call, or check(), throws: rank 0 the trouble itself, and the
// rest a Failure that is not for printing. No call waits beyond the time allowed.
class ProcessGroup : public Peers {
 public:
  // Must end the process. It is called on another thread, if the main one is stuck.
  using LastResort = std::function<void(const Diagnostic& why, const Sources& sources)>;
  using OpenChannel = std::function<std::unique_ptr<Channel>(Clock::time_point deadline)>;

  ProcessGroup(Launcher launcher, Seconds timeout, LastResort last_resort);
  // Waits for the others. With one process, `open` is not called.
  void assemble(const OpenChannel& open);
  bool is_assembled() const { return control_ != nullptr; }

  const Launcher& launcher() const { return launcher_; }
  bool leads() const { return rank() == 0; }
  int size() const { return launcher_.size; }
  int rank() const override { return launcher_.rank; }
  int local_rank() const override;
  const std::string& host(int rank) const override { return hosts_.at(rank); }
  // "rank 2 (on node7)"
  std::string name(int rank) const;

  // What is being done, as in "during the run", and until when it may take.
  void begin(const char* phase, Clock::time_point deadline);
  // The same for work that `--timeout` is not about, and that has at least ten seconds.
  void begin(const char* phase);
  // What the steps that are published point into.
  void set_sources(const Sources& sources);
  std::shared_ptr<const Sources> sources() const;
  void publish(uint64_t position, Span step) override { control_->publish({position, step, programs_}); }
  // At no step.
  void publish() { publish(0, {}); }

  // Rank 0 gets what each gave, and the others nothing.
  std::vector<std::string> gather(std::string own);
  // All get what rank 0 gave.
  std::string broadcast(std::string message);
  std::vector<std::string> all_gather(const std::string& own) override;
  void check() override;

  // Ends the work on one program. Returns the trouble to report, if that is not the one given.
  std::optional<Status> conclude(const std::optional<Status>& own);

  struct Ending {
    int status = 0;
    std::optional<Diagnostic> loss;  // for a survivor to print
  };
  // Once rank 0 has printed all that it will. Every process gets its status.
  Ending finish(int status, const std::optional<Status>& own);

 private:
  std::string hear(int from);
  void check_while_waiting(int awaited);
  [[noreturn]] void throw_status_of(int peer, const Message& received) const;
  Status status_of(int peer, const Message& received) const;
  bool hear_out(std::optional<Status>& first_failure);
  std::optional<Status> blame_laggard(const Status& timeout);
  Ending lead_out(int status);
  Ending follow_out(const std::optional<Status>& own);
  Diagnostic explain(const std::vector<ControlChannel::Silence>& silences);
  void give_up(const std::optional<Diagnostic>& alarm);
  Span step_of(const Progress& progress) const;
  Span own_step() const;

  Launcher launcher_;
  Seconds timeout_;
  LastResort last_resort_;
  mutable std::mutex mutex_;  // for these two, which the other threads read
  std::vector<std::string> hosts_;
  std::shared_ptr<const Sources> sources_ = std::make_shared<const Sources>();
  std::atomic<const char*> phase_ = "";
  std::atomic<int> programs_ = 0;
  Clock::time_point deadline_;
  std::optional<Diagnostic> breakdown_;  // after which the processes are out of step
  std::atomic<int> final_status_ = -1;
  std::atomic<ControlChannel*> open_control_ = nullptr;
  Watchdog watchdog_;
  std::unique_ptr<ControlChannel> control_;
};

}  // namespace spmdrun::cluster

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/runtime/distributed/channel.h"
#include "interpreter/runtime/distributed/watchdog.h"
#include "support/source.h"

namespace spmdrun::distributed {

// How far a rank has come in a run. Outside one, it is the default.
struct Progress {
  uint64_t position = 0;
  Span step;
  int program = 0;  // how many came before the one that `step` is in
};

struct Message {
  enum Kind : uint8_t {
    kData,
    // Notices, which interrupt the peer's work:
    kProgramEnded,  // with the sender's Status, if it stopped on an error
    kExit,          // from rank 0, with the exit status
    kExitAck,
    // ControlChannel's own, with the sender's Progress:
    kHeartbeat,
    kPing,  // answered with a heartbeat
  };

  Kind kind = kData;
  std::string body;
};

// Messages of any length between rank 0 and the others, and a heartbeat failure detector. A timer sends heartbeats and
// receives packets, so a process answers however busy it is, and silence means that it is killed, stopped or cut off.
class ControlChannel {
 public:
  struct Silence {
    int rank = 0;
    Seconds length{0};
    Progress last;
  };
  // Both functions are called on the timer's thread.
  struct Heartbeats {
    Seconds max_silence;
    std::function<Progress()> own_progress;
    std::function<Diagnostic(const std::vector<Silence>&)> describe_loss;  // for the watchdog's alarm
  };

  ControlChannel(std::unique_ptr<Channel> channel, int rank, int size, Heartbeats heartbeats, Watchdog& watchdog,
                 Clock& clock);
  ~ControlChannel() { stop_heartbeats(); }

  // All the others for rank 0, and rank 0 for them.
  const std::vector<int>& peers() const { return peers_; }

  // If `while_waiting` is given, it waits for room between the packets of a long message, and calls that, which may
  // throw.
  void send(int to, Message::Kind kind, std::string_view body, const std::function<void()>& while_waiting = {});
  // The next message from there, if it has come and is of the kind asked for. A kExit stays to be taken again.
  std::optional<Message> take(int from, std::optional<Message::Kind> only = std::nullopt);
  // Whether any peer's notice waits. It takes no lock.
  bool has_notice() const { return notices_ > 0; }
  // The first notice from there, which stays.
  std::optional<Message> peek_notice(int from);

  Progress progress_of(int peer);
  // From now, any peer that does not answer within `time` is lost.
  void ping_all(Seconds time);
  // No more heartbeats are sent or expected.
  void stop_heartbeats();
  // After that. Waits up to `time` for what was sent to leave.
  void close(Channel::Closing closing, Seconds time);

 private:
  struct Inbox {
    std::deque<Message> messages;
    std::string partial_body;
    Progress progress;
    Deadline last_heard;
    Deadline due;  // when the peer is lost, unless it is heard from
  };

  bool run_heartbeat_round();
  // These need the mutex.
  void receive_packets(int from);
  void accept_packet(int from, std::string_view packet);
  void send_progress(int to, Message::Kind kind);

  std::unique_ptr<Channel> channel_;
  std::vector<int> peers_;
  Heartbeats heartbeats_;
  Watchdog& watchdog_;
  Clock& clock_;
  std::mutex mutex_;
  std::vector<Inbox> inboxes_;  // by rank
  std::atomic<int> notices_ = 0;
  std::atomic<bool> answers_pings_ = true;
  Deadline next_heartbeat_;
  Deadline last_round_ = clock_.now();
  Clock::Timer timer_;
};

}  // namespace spmdrun::distributed

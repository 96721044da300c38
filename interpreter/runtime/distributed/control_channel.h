#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "interpreter/runtime/distributed/channel.h"
#include "interpreter/runtime/distributed/watchdog.h"
#include "support/source.h"

namespace spmdrun::cluster {

// How far a rank has come in a run. Outside one, it is the default.
struct Progress {
  uint64_t position = 0;
  Span step;
  int program = 0;  // how many came before the one that `step` is in
};

struct Message {
  enum Kind : char {
    kData,
    kOver,     // the sender has finished with this program, well or badly
    kExit,     // from rank 0, with the status
    kGoodbye,  // the answer to that
  };

  Kind kind = kData;
  std::string body;
};

// Letters of any length between rank 0 and the others. A thread of its own sends heartbeats and takes in the post, so
// a process answers however busy it is, and silence means that it is killed, stopped or cut off.
class ControlChannel {
 public:
  struct Silence {
    int rank = 0;
    Seconds length{0};
    Progress last;
  };
  // Words the watchdog's alarm. The mailroom's thread calls it.
  using Explain = std::function<Diagnostic(const std::vector<Silence>&)>;

  ControlChannel(std::unique_ptr<Channel> channel, int rank, int size, Seconds longest_silence, Watchdog& watchdog,
                 Explain explain);
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel() { fall_silent(); }

  // All the others for rank 0, and rank 0 for them.
  const std::vector<int>& peers() const { return peers_; }

  // Between the packets of a long letter it waits for room, and calls `while_waiting`, which may throw.
  void send(int to, Message::Kind kind, std::string_view body, const std::function<void()>& while_waiting = {});
  // The next letter from there, if it has come. A kExit stays to be taken again.
  std::optional<Message> take(int from);
  // The same if it is kData. Another kind stays.
  std::optional<std::string> take_data(int from);
  // Whether a letter other than kData waits. It costs next to nothing.
  bool has_news() const { return news_ > 0; }
  // The first such letter from there, which stays.
  std::optional<Message> news_from(int from);

  void publish(const Progress& own);
  Progress own_progress();
  Progress progress_of(int peer);

  // From now, any peer that does not answer within `time` is lost.
  void ping_all(Seconds time);
  // No more heartbeats are sent or expected.
  void fall_silent();
  // Waits up to `time` for what was sent to leave.
  void close(bool all_are_closing, Seconds time);

 private:
  struct Box {
    std::deque<Message> letters;
    std::string unfinished;
    Progress progress;
    Clock::time_point heard;
    Clock::time_point due;
  };

  void keep_in_touch();
  void make_round(bool beats);
  // These need the mutex.
  void collect(int from);
  void file(int from, const std::string& packet);
  void send_beat(int to, char tag);

  std::unique_ptr<Channel> channel_;
  std::vector<int> peers_;
  Seconds longest_silence_;
  Watchdog& watchdog_;
  Explain explain_;
  std::mutex mutex_;
  std::vector<Box> boxes_;  // by rank
  std::atomic<int> news_ = 0;
  std::mutex own_mutex_;  // apart, since a rank publishes often, and the channel may be slow
  Progress own_;
  std::condition_variable silenced_;
  bool is_silent_ = false;
  std::thread thread_;
};

}  // namespace spmdrun::cluster

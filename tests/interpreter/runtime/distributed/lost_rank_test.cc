// Heartbeats, timeouts and blame, on one thread and a fake clock. One rank is a ProcessGroup, and the test plays the
// rest.
#include <doctest/doctest.h>

#include <deque>
#include <list>
#include <map>

#include "interpreter/runtime/distributed/serialization.h"

namespace spmdrun::distributed {
namespace {

// Time passes only in a wait, which runs the timers that come due.
class FakeClock : public Clock {
 public:
  Deadline now() const override { return now_; }
  double seconds() const { return Seconds(now_ - kStart).count(); }

  bool wait_until(Deadline deadline, const std::function<bool()>& done) override {
    while (!done()) {
      if (now_ >= deadline) return false;
      if (seconds() > 1000) throw std::logic_error("a wait never ends");
      now_ += std::chrono::milliseconds(25);
      for (const std::weak_ptr<Task>& entry : tasks_) {
        const std::shared_ptr<Task> task = entry.lock();
        if (task && now_ >= task->due) task->due = task->run() ? after(task->pause) : Deadline::max();
      }
    }
    return true;
  }

  Timer repeat(Seconds pause, std::function<bool()> run) override {
    auto task = std::make_shared<Task>(Task{pause, after(pause), std::move(run)});
    tasks_.push_back(task);
    return task;
  }

  void advance(double seconds) {
    wait_until(after(Seconds(seconds)), [] { return false; });
  }
  // No timer runs meanwhile.
  void suspend(double seconds) { now_ = after(Seconds(seconds)); }

 private:
  struct Task {
    Seconds pause;
    Deadline due;
    std::function<bool()> run;
  };
  static constexpr Deadline kStart{std::chrono::hours(1)};

  Deadline now_ = kStart;
  std::list<std::weak_ptr<Task>> tasks_;
};

// The packets on their way, by sender and receiver.
using Network = std::map<std::pair<int, int>, std::deque<std::string>>;

class MemoryChannel : public Channel {
 public:
  MemoryChannel(Network& network, int rank) : network_(network), rank_(rank) {}

  void send(int to, const std::string& packet) override { network_[{rank_, to}].push_back(packet); }
  size_t in_flight(int to) override { return network_[{rank_, to}].size(); }
  std::optional<std::string> receive(int from) override {
    std::deque<std::string>& packets = network_[{from, rank_}];
    if (packets.empty()) return std::nullopt;
    std::string packet = std::move(packets.front());
    packets.pop_front();
    return packet;
  }
  void close(Closing /*closing*/) override {}

 private:
  Network& network_;
  int rank_;
};

constexpr int kRanks = 4;
constexpr Seconds kTimeout(8);

Span step(uint32_t number) { return {0, number, number + 1}; }

// It sends heartbeats, and whatever the test tells it to. Destroying it kills it.
struct Peer {
  Peer(Network& network, int rank, Clock& clock)
      : watchdog(clock, Seconds(1), nullptr),
        control(std::make_unique<MemoryChannel>(network, rank), rank, kRanks,
                {kTimeout / 2, [this] { return progress; }, [](const auto& /*silences*/) { return Diagnostic(); }},
                watchdog, clock) {}

  void end_program(const std::optional<Status>& status = std::nullopt) {
    control.send(0, Message::kProgramEnded, encode(status));
  }

  Progress progress;
  Watchdog watchdog;
  ControlChannel control;
};

template <int kOwnRank>
struct Job {
  Job() {
    const std::vector<std::string> hosts = {"a", "b", "c", "d"};
    for (int rank = 0; rank < kRanks; ++rank) {
      if ((rank == 0) == (kOwnRank == 0)) continue;
      ControlChannel& control = peers.try_emplace(rank, network, rank, clock).first->second.control;
      rank == 0 ? control.send(kOwnRank, Message::kData, encode(hosts)) : control.send(0, Message::kData, hosts[rank]);
    }
    group.connect([&](Deadline /*deadline*/) { return std::make_unique<MemoryChannel>(network, kOwnRank); });
    group.begin_phase("during the run", Deadline::max());
  }

  Diagnostic error_of_gather() {
    try {
      group.gather("");
    } catch (const DiagnosedError& error) {
      return error.diagnostics.front();
    }
    return {};
  }

  FakeClock clock;
  Network network;
  std::map<int, Peer> peers;
  std::vector<Diagnostic> last_resorts;
  ProcessGroup group{{"torchrun", "WORLD_SIZE", kOwnRank, kRanks},
                     kTimeout,
                     [this](const Diagnostic& why, const Sources& /*sources*/) { last_resorts.push_back(why); },
                     clock};
};
using Leader = Job<0>;
using Follower = Job<2>;

Status failure(ErrorCode code, const char* message, int rank = -1) {
  Diagnostic error = {code, message};
  return {.errors = {rank < 0 ? error : on_rank(rank, error)}};
}

TEST_CASE_FIXTURE(Leader, "a peer that sends only heartbeats is not lost") {
  clock.advance(3 * kTimeout.count());
  CHECK_NOTHROW(group.check());
  CHECK(last_resorts.empty());
}

TEST_CASE_FIXTURE(Leader, "a killed peer is lost after half the timeout, and both ranks' steps are named") {
  group.publish(9, step(9));
  peers.at(2).progress = {7, step(7)};
  clock.advance(1);
  peers.erase(2);
  const Diagnostic error = error_of_gather();
  CHECK(clock.seconds() == doctest::Approx(4.8).epsilon(0.05));
  CHECK(error.code == ErrorCode::kLostRank);
  CHECK(error.message == "rank 2 (on c) stopped responding during the run, 4.0 s ago");
  CHECK(error.span == step(9));
  CHECK(error.causes.at(0).span == step(7));

  // No survivor waits for it, and they all learn of it.
  for (auto& entry : peers) entry.second.end_program();
  CHECK(group.end_program(Status{.errors = {error}}).value().errors.at(0).message == error.message);
  CHECK_THROWS_AS(group.broadcast(""), Failure);
  CHECK(group.finish(3, std::nullopt).status == 3);
  CHECK(clock.seconds() < 6);
  const auto ending = decode<ProcessGroup::Ending>([&] {
    while (true) {
      if (const Message message = peers.at(1).control.take(0).value(); message.kind == Message::kExit)
        return message.body;
    }
  }());
  CHECK(ending.status == 3);
  CHECK(ending.loss.value().message == error.message);
  CHECK(last_resorts.empty());
}

TEST_CASE_FIXTURE(Leader, "peers that are lost within a few heartbeats of each other are named together") {
  peers.erase(1);
  clock.advance(1);
  peers.erase(3);
  CHECK(error_of_gather().message.starts_with("rank 1 (on b) and rank 3 (on d) stopped responding"));
}

TEST_CASE_FIXTURE(Follower, "a survivor of rank 0 ends by itself") {
  peers.erase(0);
  const ProcessGroup::Ending ending = group.finish(0, std::nullopt);
  CHECK(ending.status == 3);
  CHECK(ending.loss.value().message == "rank 0 (on a) stopped responding at the end, 4.0 s ago");
}

TEST_CASE_FIXTURE(Follower, "a follower exits with rank 0's status, which a last resort can read") {
  CHECK_FALSE(group.final_status());
  peers.at(0).control.send(2, Message::kExit, encode(ProcessGroup::Ending{4}));
  CHECK(group.finish(0, std::nullopt).status == 4);
  CHECK(group.final_status() == 4);
}

TEST_CASE_FIXTURE(Leader, "a job that was suspended has lost nobody, even if rank 0 wakes first") {
  peers.at(1).control.stop_heartbeats();
  clock.advance(0.1);
  clock.suspend(100);
  clock.advance(0.5);
  CHECK_NOTHROW(group.check());
  clock.advance(1);
  CHECK_THROWS_AS(group.check(), Failure);
}

TEST_CASE_FIXTURE(Leader, "a timeout is laid to the rank that is furthest behind") {
  group.begin_phase("during the run", clock.after(kTimeout));
  group.publish(9, step(9));
  peers.at(1).progress = {8, step(8)};
  peers.at(3).progress = {5, step(5)};
  const Diagnostic timeout = error_of_gather();
  CHECK(timeout.message == "time ran out during the run, while waiting for rank 1 (on b)");
  CHECK(clock.seconds() == doctest::Approx(kTimeout.count()).epsilon(0.01));
  for (auto& entry : peers) entry.second.end_program();
  const Diagnostic blame = group.end_program(Status{.errors = {timeout}}).value().errors.at(0);
  CHECK(blame.message == "time ran out with rank 3 (on d) at this step");
  CHECK(blame.span == step(5));
}

TEST_CASE_FIXTURE(Leader, "after a failure, a ping finds a killed peer early") {
  peers.erase(3);
  for (auto& entry : peers) entry.second.end_program();
  const Status better = group.end_program(failure(ErrorCode::kDeviceError, "NCCL failed", 0)).value();
  CHECK(better.errors.at(0).message.starts_with("rank 3 (on d) stopped responding"));
  CHECK(clock.seconds() < 2);
}

TEST_CASE_FIXTURE(Leader, "a peer's error names its rank once, with its host") {
  int rank = -1;
  SUBCASE("if it named none") {}
  SUBCASE("if it named its own") { rank = 2; }
  peers.at(2).end_program(failure(ErrorCode::kDeviceError, "the GPU failed", rank));
  const Diagnostic error = error_of_gather();
  CHECK(error.message == "on rank 2 (on c), the GPU failed");
  CHECK(error.rank == 2);
  for (const int other : {1, 3}) peers.at(other).end_program();
  CHECK_FALSE(group.end_program(Status{.errors = {error}}));
}

TEST_CASE_FIXTURE(Leader, "rank 0's device error is reported with the peer's failure that may have caused it") {
  peers.at(3).end_program(failure(ErrorCode::kOutOfMemory, "no room", 3));
  for (const int other : {1, 2}) peers.at(other).end_program();
  const Status both = group.end_program(failure(ErrorCode::kDeviceError, "NCCL failed", 0)).value();
  CHECK(both.errors.at(0).message == "on rank 0, NCCL failed");
  CHECK(both.errors.at(1).message == "on rank 3 (on d), no room");
}

TEST_CASE_FIXTURE(Leader, "a main thread that is stuck gets the last resort, once, after the grace") {
  ErrorCode code = ErrorCode::kTimeout;
  SUBCASE("past its deadline") { group.begin_phase("during the run", clock.after(Seconds(4))); }
  SUBCASE("after a loss") {
    peers.erase(1);
    code = ErrorCode::kLostRank;
  }
  clock.advance(6);
  CHECK(last_resorts.empty());
  clock.advance(6);
  REQUIRE(last_resorts.size() == 1);
  CHECK(last_resorts[0].code == code);
}

TEST_CASE("a packet that is not spmdrun's is an error") {
  for (const char* packet : {"", "GET / HTTP/1.1", "\4\3cut off"}) {
    Leader job;
    job.network[{1, 0}].emplace_back(packet);
    job.clock.advance(0.1);
    CHECK(job.error_of_gather().message.starts_with("a message from another rank is damaged: "));
  }
}

TEST_CASE("a heartbeat thread that stops feeding the watchdog raises the alarm") {
  FakeClock clock;
  Watchdog watchdog(clock, Seconds(1), nullptr);
  watchdog.feed(Seconds(2));
  clock.suspend(100);
  clock.advance(1.5);
  CHECK_FALSE(watchdog.has_alarm());
  clock.advance(1);
  CHECK(watchdog.alarm().value().code == ErrorCode::kLostRank);
}

}  // namespace
}  // namespace spmdrun::distributed

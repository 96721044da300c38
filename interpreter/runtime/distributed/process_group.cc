#include "interpreter/runtime/distributed/process_group.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interpreter/runtime/distributed/serialization.h"

namespace spmdrun::distributed {
namespace {

constexpr int kFailedStatus = 3;
constexpr Seconds kMinPhaseTimeout(10);
constexpr Seconds kMinSilence(2);
constexpr Seconds kPingTimeout(1.5);
constexpr Seconds kAfterPing(0.25);
constexpr Seconds kExitTimeout(30);
constexpr Seconds kExitTimeoutAfterFailure(0.5);
// Rank 0 gives up first, since a launcher kills it as soon as another process exits.
constexpr Seconds kLeaderGrace(2.5);
constexpr Seconds kFollowerGrace(5);
constexpr size_t kMaxLostRanksNamed = 4;
constexpr const char* kAllowMoreTime = "allow more time with --timeout";

std::string own_host() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

// Rank 0 may have failed only because a peer did, as when that one's exit breaks a collective.
std::optional<Status> with_root_cause(Status own, const Status& peer) {
  const Diagnostic& first = own.errors.front();
  if (first.rank > 0) return std::nullopt;  // it is a peer's already
  if (first.code != ErrorCode::kTimeout && first.code != ErrorCode::kDeviceError) return std::nullopt;
  own.errors.push_back(peer.errors.front());
  return own;
}

}  // namespace

ProcessGroup::ProcessGroup(Launcher launcher, Seconds timeout, LastResort last_resort, Clock& clock)
    : launcher_(std::move(launcher)),
      timeout_(timeout),
      last_resort_(std::move(last_resort)),
      clock_(clock),
      watchdog_(clock, is_leader() ? kLeaderGrace : kFollowerGrace, [this](const auto& alarm) { give_up(alarm); }) {}

void ProcessGroup::connect(const OpenChannel& open) {
  begin_phase("while the processes were finding one another");
  std::unique_ptr<Channel> channel;
  try {
    if (size() > 1) channel = open(deadline_);
  } catch (...) {
    watchdog_.disarm();
    throw;
  }
  const ControlChannel::Heartbeats heartbeats = {std::max(timeout_ / 2, kMinSilence), [this] { return own_progress(); },
                                                 [this](const auto& silences) { return describe_loss(silences); }};
  control_ = std::make_unique<ControlChannel>(std::move(channel), rank(), size(), heartbeats, watchdog_, clock_);
  std::vector<std::string> hosts = all_gather(own_host());
  const std::lock_guard lock(mutex_);
  hosts_ = std::move(hosts);
}

int ProcessGroup::local_rank() const {
  return launcher_.local_rank.value_or(std::count(hosts_.begin(), hosts_.begin() + rank(), host(rank())));
}

std::string ProcessGroup::name(int rank) const {
  const std::lock_guard lock(mutex_);
  return hosts_.empty() ? fmt::format("rank {}", rank) : fmt::format("rank {} (on {})", rank, hosts_.at(rank));
}

void ProcessGroup::begin_phase(const char* phase, std::optional<Deadline> deadline) {
  phase_ = phase;
  deadline_ = deadline.value_or(clock_.after(std::max(timeout_, kMinPhaseTimeout)));
  watchdog_.arm(deadline_);
}

void ProcessGroup::set_sources(const Sources& sources) {
  publish(0, {});
  const std::lock_guard lock(mutex_);
  sources_ = std::make_shared<const Sources>(sources);
}

std::shared_ptr<const Sources> ProcessGroup::sources() const {
  const std::lock_guard lock(mutex_);
  return sources_;
}

void ProcessGroup::publish(uint64_t position, Span step) {
  const std::lock_guard lock(mutex_);
  progress_ = {position, step, programs_};
}

Progress ProcessGroup::own_progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

Diagnostic ProcessGroup::describe_loss(const std::vector<ControlChannel::Silence>& silences) const {
  const size_t named = std::min(silences.size(), kMaxLostRanksNamed);
  std::vector<std::string> names;
  for (size_t i = 0; i < named; ++i) names.push_back(name(silences[i].rank));
  if (silences.size() > named) names.push_back(fmt::format("{} more", silences.size() - named));
  const ControlChannel::Silence& first = silences.front();
  Diagnostic loss = {
      ErrorCode::kLostRank,
      fmt::format("{} stopped responding {}, {:.1f} s ago", join_words(names, "and"), phase_.load(),
                  first.length.count()),
      step_of(own_progress()),
      "a process was killed or stopped, or its host lost its network: check that host, and the launcher's log"};
  if (loss.span.exists()) loss.why = fmt::format("rank {} was at this step", rank());
  if (const Span last = step_of(first.last); last.exists() && last != loss.span) {
    loss.causes = {{last, fmt::format("rank {} was last heard from here", first.rank)}};
  }
  return loss;
}

void ProcessGroup::give_up(const std::optional<Diagnostic>& alarm) {
  Diagnostic why = alarm.value_or(
      Diagnostic{ErrorCode::kTimeout,
                 fmt::format("time ran out {}, with {} in a call that had not returned", phase_.load(), name(rank())),
                 {},
                 "check that every process has started and can reach the others, or allow more time with --timeout"});
  if (!why.span.exists()) why.span = step_of(own_progress());
  last_resort_(why, *sources());
}

// The status in a peer's notice. Each error's message starts with the peer and its host, in place of on_rank()'s
// prefix.
Status ProcessGroup::status_of(int peer, const Message& notice) const {
  Status status = decode<std::optional<Status>>(notice.body).value_or(Status());
  for (Diagnostic& error : status.errors) {
    const size_t old_opening = error.rank == peer ? on_rank(peer, {}).message.size() : 0;
    error.message.replace(0, old_opening, fmt::format("on {}, ", name(peer)));
    error.rank = peer;
  }
  return status;
}

void ProcessGroup::check() {
  if (fatal_error_) throw Failure(*fatal_error_);
  if (watchdog_.has_alarm()) throw Failure(*watchdog_.alarm());
  if (!control_->has_notice()) return;
  for (const int peer : control_->peers()) {
    const std::optional<Message> notice = control_->peek_notice(peer);
    if (!notice) continue;
    if (!is_leader()) fail(ErrorCode::kLostRank, {}, "rank 0 has ended the run");
    Status status = status_of(peer, *notice);
    if (status.errors.empty()) fail(ErrorCode::kInternalError, {}, name(peer) + " stopped early");
    if (status.is_refusal) throw Refusal(std::move(status.errors));
    throw Failure(std::move(status.errors));
  }
}

void ProcessGroup::check_while_waiting(int awaited) {
  check();
  if (clock_.now() < deadline_) return;
  fail(ErrorCode::kTimeout, {}, fmt::format("time ran out {}, while waiting for {}", phase_.load(), name(awaited)),
       kAllowMoreTime);
}

std::string ProcessGroup::receive(int from) {
  std::optional<Message> message;
  clock_.wait_until(Deadline::max(), [&] {
    message = control_->take(from, Message::kData);
    if (!message) check_while_waiting(from);
    return message.has_value();
  });
  return std::move(message->body);
}

std::vector<std::string> ProcessGroup::gather(std::string own) {
  if (fatal_error_) throw Failure(*fatal_error_);
  std::vector<std::string> all;
  if (!is_leader()) {
    control_->send(0, Message::kData, own, [this] { check_while_waiting(0); });
    return all;
  }
  all.push_back(std::move(own));
  for (const int peer : control_->peers()) all.push_back(receive(peer));
  return all;
}

std::string ProcessGroup::broadcast(std::string message) {
  if (fatal_error_) throw Failure(*fatal_error_);
  if (!is_leader()) return receive(0);
  for (const int peer : control_->peers()) {
    control_->send(peer, Message::kData, message, [&] { check_while_waiting(peer); });
  }
  return message;
}

std::vector<std::string> ProcessGroup::all_gather(const std::string& own) {
  return decode<std::vector<std::string>>(broadcast(encode(gather(own))));
}

// Discards each peer's data up to its notice. Returns whether every peer's came in time.
bool ProcessGroup::await_program_end(std::optional<Status>& first_failure) {
  for (const int peer : control_->peers()) {
    std::optional<Message> notice;
    clock_.wait_until(deadline_, [&] {
      do notice = control_->take(peer);
      while (notice && notice->kind == Message::kData);
      return notice || watchdog_.has_alarm();
    });
    if (!notice) return false;
    if (!is_leader() || first_failure) continue;
    const Status its = status_of(peer, *notice);
    if (!its.is_refusal && !its.errors.empty() && its.errors.front().code != ErrorCode::kTimeout) first_failure = its;
  }
  return true;
}

// Names the rank that is furthest behind, since the one that noticed the time may only have been waiting for it.
std::optional<Status> ProcessGroup::blame_straggler(const Diagnostic& timeout) {
  int straggler = 0;
  Progress least = own_progress();
  for (const int peer : control_->peers()) {
    const Progress its = control_->progress_of(peer);
    if (!step_of(its).exists() || (step_of(least).exists() && its.position >= least.position)) continue;
    straggler = peer;
    least = its;
  }
  if (!step_of(least).exists()) return std::nullopt;
  const std::string message = fmt::format("time ran out with {} at this step", name(straggler));
  return Status{.errors = {{timeout.code, message, least.step, timeout.help}}};
}

std::optional<Status> ProcessGroup::end_program(const std::optional<Status>& own) try {
  if (fatal_error_) return std::nullopt;
  const bool was_stopped_by_leader = !is_leader() && control_->peek_notice(0);
  const bool has_failed = own && !own->is_refusal && !was_stopped_by_leader;
  const Deadline after_ping = clock_.after(kPingTimeout + kAfterPing);
  begin_phase(phase_, has_failed && is_leader() ? std::optional(after_ping) : std::nullopt);
  if (has_failed) control_->ping_all(kPingTimeout);  // the real cause may be a lost rank
  for (const int peer : control_->peers()) {
    control_->send(peer, Message::kProgramEnded, encode(was_stopped_by_leader ? std::nullopt : own));
  }
  std::optional<Status> peer_failure;
  const bool is_in_step = await_program_end(peer_failure);
  watchdog_.disarm();

  std::optional<Status> better;
  if (has_failed && is_leader() && own->errors[0].code == ErrorCode::kTimeout) better = blame_straggler(own->errors[0]);
  if (has_failed && peer_failure) better = with_root_cause(*own, *peer_failure);
  ++programs_;
  if (!is_in_step || watchdog_.has_alarm()) {
    const Diagnostic error =
        watchdog_.alarm().value_or(Diagnostic{ErrorCode::kTimeout,
                                              "a process is still busy with a program that the others have finished",
                                              {},
                                              kAllowMoreTime});
    if (watchdog_.has_alarm() || !own) better = Status{.errors = {error}};
    fatal_error_ = {error.code, error.message, {}, error.help};  // later programs have other steps
  }
  return better;
} catch (const Failure& failure) {
  watchdog_.disarm();
  fatal_error_ = failure.diagnostics.front();
  return Status{.errors = failure.diagnostics};
}

ProcessGroup::Ending ProcessGroup::finish_as_leader(int status) {
  final_status_ = status;
  begin_phase(phase_, clock_.after(fatal_error_ || watchdog_.has_alarm() ? kExitTimeoutAfterFailure : kExitTimeout));
  control_->stop_heartbeats();
  const std::string ending = encode(Ending{status, status == kFailedStatus ? watchdog_.alarm() : std::nullopt});
  for (const int peer : control_->peers()) control_->send(peer, Message::kExit, ending);
  bool have_all_answered = true;
  for (const int peer : control_->peers()) {
    have_all_answered &= clock_.wait_until(deadline_, [&] {
      const std::optional<Message> message = control_->take(peer);
      return message && message->kind == Message::kExitAck;
    });
  }
  control_->close(have_all_answered && status != kFailedStatus ? Channel::kWithAllPeers : Channel::kAlone, Seconds(0));
  return {status};
}

ProcessGroup::Ending ProcessGroup::finish_as_follower(const std::optional<Status>& own) {
  begin_phase("at the end", Deadline::max());
  if (own && !control_->peek_notice(0)) control_->send(0, Message::kProgramEnded, encode(own));
  std::optional<Message> message;
  clock_.wait_until(deadline_, [&] {
    message = control_->take(0);
    return message ? message->kind == Message::kExit : watchdog_.has_alarm();
  });
  if (!message) return {kFailedStatus, watchdog_.alarm()};

  auto ending = decode<Ending>(message->body);
  if (ending.loss) ending.loss->span = own_progress().step;
  final_status_ = ending.status;
  const bool has_failed = ending.status == kFailedStatus;
  begin_phase(phase_, clock_.after(has_failed ? kExitTimeoutAfterFailure : kExitTimeout));
  control_->stop_heartbeats();
  try {
    control_->send(0, Message::kExitAck, "");
    control_->close(has_failed ? Channel::kAlone : Channel::kWithAllPeers, kExitTimeoutAfterFailure);
  } catch (const Failure&) {
    // Rank 0 has not waited.
  }
  return ending;
}

ProcessGroup::Ending ProcessGroup::finish(int status, const std::optional<Status>& own) try {
  Ending ending = is_leader() ? finish_as_leader(status) : finish_as_follower(own);
  watchdog_.disarm();
  return ending;
} catch (const Failure& failure) {
  watchdog_.disarm();
  if (is_leader()) return {status};
  return {kFailedStatus, watchdog_.alarm().value_or(failure.diagnostics.front())};
}

}  // namespace spmdrun::distributed

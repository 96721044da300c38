#include "interpreter/runtime/distributed/process_group.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interpreter/runtime/distributed/wire.h"

namespace spmdrun {

template <>
struct wire::Members<cluster::Status> {
  static auto of(auto& problem) { return std::tie(problem.is_refusal, problem.errors); }
};
template <>
struct wire::Members<cluster::ProcessGroup::Ending> {
  static auto of(auto& ending) { return std::tie(ending.status, ending.loss); }
};

namespace cluster {
namespace {

constexpr int kFailedStatus = 3;
constexpr Seconds kLeastPatience(10);
constexpr Seconds kLeastSilence(2);
constexpr Seconds kPingTimeout(1.5);
constexpr Seconds kAfterPing(0.25);
constexpr Seconds kLastWords(0.5);
constexpr Seconds kLongestParting(30);
// Rank 0 gives up first, since a launcher kills it as soon as another process exits.
constexpr Seconds kLeadersGrace(2.5);
constexpr Seconds kFollowersGrace(5);
constexpr size_t kMaxNamed = 4;

std::string own_host() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

[[noreturn]] void be_dismissed() { fail(ErrorCode::kLostRank, {}, "rank 0 has ended the run"); }

// Rank 0 may have failed only because another did, as when that one's end breaks a collective.
std::optional<Status> with_root_cause(const Status& own, const Status& another) {
  const Diagnostic& first = own.errors.front();
  if (first.message.starts_with("on rank") && !first.message.starts_with("on rank 0")) return std::nullopt;
  if (first.code != ErrorCode::kTimeout && first.code != ErrorCode::kDeviceError) return std::nullopt;
  Status both = own;
  both.errors.push_back(another.errors.front());
  return both;
}

}  // namespace

ProcessGroup::ProcessGroup(Launcher launcher, Seconds timeout, LastResort last_resort)
    : launcher_(std::move(launcher)),
      timeout_(timeout),
      last_resort_(std::move(last_resort)),
      watchdog_(leads() ? kLeadersGrace : kFollowersGrace, [this](const auto& alarm) { give_up(alarm); }) {}

void ProcessGroup::assemble(const OpenChannel& open) {
  begin("while the processes were finding one another");
  std::unique_ptr<Channel> channel;
  try {
    if (size() > 1) channel = open(deadline_);
  } catch (...) {
    watchdog_.disarm();
    throw;
  }
  control_ = std::make_unique<ControlChannel>(std::move(channel), rank(), size(), std::max(timeout_ / 2, kLeastSilence),
                                              watchdog_, [this](const auto& silences) { return explain(silences); });
  open_control_ = control_.get();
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

void ProcessGroup::begin(const char* phase, Clock::time_point deadline) {
  phase_ = phase;
  deadline_ = deadline;
  watchdog_.arm(deadline);
}

void ProcessGroup::begin(const char* phase) { begin(phase, after(std::max(timeout_, kLeastPatience))); }

void ProcessGroup::set_sources(const Sources& sources) {
  publish();
  const std::lock_guard lock(mutex_);
  sources_ = std::make_shared<const Sources>(sources);
}

std::shared_ptr<const Sources> ProcessGroup::sources() const {
  const std::lock_guard lock(mutex_);
  return sources_;
}

Span ProcessGroup::step_of(const Progress& progress) const {
  return progress.program == programs_ ? progress.step : Span();
}

Span ProcessGroup::own_step() const {
  ControlChannel* control = open_control_;
  return control == nullptr ? Span() : step_of(control->own_progress());
}

Diagnostic ProcessGroup::explain(const std::vector<ControlChannel::Silence>& silences) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(silences.size(), kMaxNamed); ++i) names.push_back(name(silences[i].rank));
  if (silences.size() > kMaxNamed) names.push_back(fmt::format("{} more", silences.size() - kMaxNamed));
  const ControlChannel::Silence& first = silences.front();
  Diagnostic loss = {
      ErrorCode::kLostRank,
      fmt::format("{} fell silent {}, {:.1f} s ago", join_words(names, "and"), phase_.load(), first.length.count()),
      own_step(), "a process was killed or stopped, or its host was cut off: see that host, and the launcher's log"};
  if (loss.span.exists()) loss.why = fmt::format("rank {} was at this step", rank());
  if (const Span last = step_of(first.last); last.exists() && last != loss.span) {
    loss.causes = {{last, fmt::format("rank {} was last heard from here", first.rank)}};
  }
  return loss;
}

void ProcessGroup::give_up(const std::optional<Diagnostic>& alarm) {
  if (const int status = final_status_; status >= 0) _exit(status);
  Diagnostic why = alarm.value_or(
      Diagnostic{ErrorCode::kTimeout,
                 fmt::format("time ran out {}, with {} in a call that had not returned", phase_.load(), name(rank())),
                 {},
                 "see that every process has started and can reach the others, or allow more with --timeout"});
  if (!why.span.exists()) why.span = own_step();
  last_resort_(why, *sources());
}

Status ProcessGroup::status_of(int peer, const Message& received) const {
  Status problem = wire::decode<std::optional<Status>>(received.body).value_or(Status());
  for (Diagnostic& error : problem.errors) {
    const std::string bare = fmt::format("on rank {}, ", peer);
    if (error.message.starts_with(bare)) error.message.erase(0, bare.size());
    error.message = fmt::format("on {}, {}", name(peer), error.message);
  }
  return problem;
}

void ProcessGroup::throw_status_of(int peer, const Message& received) const {
  if (!leads()) be_dismissed();
  Status problem = status_of(peer, received);
  if (problem.errors.empty()) fail(ErrorCode::kInternalError, {}, name(peer) + " left off early");
  if (problem.is_refusal) throw Refusal(std::move(problem.errors));
  throw Failure(std::move(problem.errors));
}

void ProcessGroup::check() {
  if (breakdown_) throw Failure(*breakdown_);
  if (watchdog_.has_alarm()) throw Failure(*watchdog_.alarm());
  if (!control_->has_news()) return;
  for (const int peer : control_->peers()) {
    if (const std::optional<Message> received = control_->news_from(peer)) throw_status_of(peer, *received);
  }
}

void ProcessGroup::check_while_waiting(int awaited) {
  check();
  if (Clock::now() < deadline_) return;
  fail(ErrorCode::kTimeout, {}, fmt::format("time ran out {}, while waiting for {}", phase_.load(), name(awaited)),
       "allow more with --timeout");
}

std::string ProcessGroup::hear(int from) {
  std::optional<std::string> data;
  wait_until(Clock::time_point::max(), [&] {
    data = control_->take_data(from);
    if (!data) check_while_waiting(from);
    return data.has_value();
  });
  return std::move(*data);
}

std::vector<std::string> ProcessGroup::gather(std::string own) {
  if (breakdown_) throw Failure(*breakdown_);
  std::vector<std::string> all;
  if (!leads()) {
    control_->send(0, Message::kData, own, [this] { check_while_waiting(0); });
    return all;
  }
  all.push_back(std::move(own));
  for (const int peer : control_->peers()) all.push_back(hear(peer));
  return all;
}

std::string ProcessGroup::broadcast(std::string message) {
  if (breakdown_) throw Failure(*breakdown_);
  if (!leads()) return hear(0);
  for (const int peer : control_->peers()) {
    control_->send(peer, Message::kData, message, [&] { check_while_waiting(peer); });
  }
  return message;
}

std::vector<std::string> ProcessGroup::all_gather(const std::string& own) {
  return wire::decode<std::vector<std::string>>(broadcast(wire::encode(gather(own))));
}

// Takes each peer's letters up to the end of this program.
bool ProcessGroup::hear_out(std::optional<Status>& first_failure) {
  for (const int peer : control_->peers()) {
    bool is_over = false;
    wait_until(deadline_, [&] {
      while (!is_over) {
        const std::optional<Message> received = control_->take(peer);
        if (!received) break;
        is_over = received->kind != Message::kData;
        if (!is_over || !leads() || first_failure) continue;
        const Status its = status_of(peer, *received);
        if (!its.is_refusal && !its.errors.empty() && its.errors.front().code != ErrorCode::kTimeout)
          first_failure = its;
      }
      return is_over || watchdog_.has_alarm();
    });
    if (!is_over) return false;
  }
  return true;
}

// The rank that noticed the time may only have been waiting for another.
std::optional<Status> ProcessGroup::blame_laggard(const Status& timeout) {
  int laggard = 0;
  Progress last = {control_->own_progress().position, own_step()};
  for (const int peer : control_->peers()) {
    const Progress its = control_->progress_of(peer);
    if (!step_of(its).exists() || (last.step.exists() && its.position >= last.position)) continue;
    laggard = peer;
    last = its;
  }
  if (!last.step.exists()) return std::nullopt;
  const Diagnostic& first = timeout.errors.front();
  return Status{false,
                {{first.code, fmt::format("time ran out with {} at this step", name(laggard)), last.step, first.help}}};
}

std::optional<Status> ProcessGroup::conclude(const std::optional<Status>& own) try {
  if (breakdown_) return std::nullopt;
  const bool is_dismissed = !leads() && control_->news_from(0);
  const bool has_failed = own && !own->is_refusal && !is_dismissed;
  if (has_failed && leads()) {
    begin(phase_, after(kPingTimeout + kAfterPing));
  } else {
    begin(phase_);
  }
  if (has_failed) control_->ping_all(kPingTimeout);
  for (const int peer : control_->peers())
    control_->send(peer, Message::kOver, wire::encode(is_dismissed ? std::nullopt : own));
  std::optional<Status> another;
  const bool is_in_step = hear_out(another);
  watchdog_.disarm();

  std::optional<Status> better;
  if (has_failed && own->errors.front().code == ErrorCode::kTimeout && leads()) better = blame_laggard(*own);
  if (has_failed && another) better = with_root_cause(*own, *another);
  ++programs_;
  if (!is_in_step || watchdog_.has_alarm()) {
    breakdown_ =
        watchdog_.alarm().value_or(Diagnostic{ErrorCode::kTimeout,
                                              "a process is still busy with a program that the others have left",
                                              {},
                                              "allow more with --timeout"});
    if (watchdog_.has_alarm() || !own) better = Status{false, {*breakdown_}};
    breakdown_ = {breakdown_->code, breakdown_->message, {}, breakdown_->help};  // later programs have other steps
  }
  return better;
} catch (const Failure& failure) {
  watchdog_.disarm();
  breakdown_ = failure.diagnostics.front();
  return Status{false, failure.diagnostics};
}

ProcessGroup::Ending ProcessGroup::lead_out(int status) {
  final_status_ = status;
  const bool is_sound = !breakdown_ && !watchdog_.has_alarm();
  begin(phase_, after(is_sound ? kLongestParting : kLastWords));
  control_->fall_silent();
  const std::string ending = wire::encode(Ending{status, status == kFailedStatus ? watchdog_.alarm() : std::nullopt});
  for (const int peer : control_->peers()) control_->send(peer, Message::kExit, ending);
  bool have_all_left = true;
  for (const int peer : control_->peers()) {
    have_all_left &= wait_until(deadline_, [&] {
      const std::optional<Message> received = control_->take(peer);
      return received && received->kind == Message::kGoodbye;
    });
  }
  control_->close(have_all_left && status != kFailedStatus, Seconds(0));
  return {status};
}

ProcessGroup::Ending ProcessGroup::follow_out(const std::optional<Status>& own) {
  begin("at the end", Clock::time_point::max());
  if (own && !control_->news_from(0)) control_->send(0, Message::kOver, wire::encode(own));
  std::optional<Message> received;
  const auto has_come = [&] { return received && received->kind == Message::kExit; };
  wait_until(deadline_, [&] {
    received = control_->take(0);
    return has_come() || (!received && watchdog_.has_alarm());
  });
  if (!has_come()) return {kFailedStatus, watchdog_.alarm()};

  auto ending = wire::decode<Ending>(received->body);
  if (ending.loss) ending.loss->span = control_->own_progress().step;
  const int status = final_status_ = ending.status;
  begin(phase_, after(status == kFailedStatus ? kLastWords : kLongestParting));
  control_->fall_silent();
  try {
    control_->send(0, Message::kGoodbye, "");
    control_->close(status != kFailedStatus, kLastWords);
  } catch (const Failure&) {
    // Rank 0 has not waited.
  }
  return ending;
}

ProcessGroup::Ending ProcessGroup::finish(int status, const std::optional<Status>& own) try {
  Ending ending = leads() ? lead_out(status) : follow_out(own);
  watchdog_.disarm();
  return ending;
} catch (const Failure& failure) {
  watchdog_.disarm();
  if (leads()) return {status};
  return {kFailedStatus, watchdog_.alarm().value_or(failure.diagnostics.front())};
}

}  // namespace cluster
}  // namespace spmdrun

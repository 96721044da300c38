#include "interpreter/runtime/distributed/process_group.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interpreter/runtime/distributed/wire.h"

namespace spmdrun {

template <>
struct wire::Members<cluster::Trouble> {
  static auto of(auto& trouble) { return std::tie(trouble.is_refusal, trouble.errors); }
};
template <>
struct wire::Members<cluster::Team::Ending> {
  static auto of(auto& ending) { return std::tie(ending.status, ending.loss); }
};

namespace cluster {
namespace {

constexpr int kFailedStatus = 3;
constexpr Seconds kLeastPatience(10);
constexpr Seconds kLeastSilence(2);
constexpr Seconds kPingTimeout(1.5);
constexpr Seconds kAfterRollCall(0.25);
constexpr Seconds kLastWords(0.5);
constexpr Seconds kLongestParting(30);
// Rank 0 gives up first, since a launcher kills it as soon as another process exits.
constexpr Seconds kLeadersGrace(2.5);
constexpr Seconds kFollowersGrace(5);
constexpr size_t kMostNamed = 4;

std::string own_host() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

[[noreturn]] void be_dismissed() { fail("lost-rank", {}, "rank 0 has ended the run"); }

// Rank 0 may have failed only because another did, as when that one's end breaks a collective.
std::optional<Trouble> with_root_cause(const Trouble& own, const Trouble& another) {
  const Diagnostic& first = own.errors.front();
  if (first.message.starts_with("on rank") && !first.message.starts_with("on rank 0")) return std::nullopt;
  if (first.code != "timeout" && first.code != "device-error") return std::nullopt;
  Trouble both = own;
  both.errors.push_back(another.errors.front());
  return both;
}

}  // namespace

Team::Team(Launcher launcher, Seconds timeout, LastResort last_resort)
    : launcher_(std::move(launcher)),
      timeout_(timeout),
      last_resort_(std::move(last_resort)),
      watchdog_(leads() ? kLeadersGrace : kFollowersGrace, [this](const auto& alarm) { give_up(alarm); }) {}

void Team::assemble(const OpenChannel& open) {
  begin("while the processes were finding one another");
  std::unique_ptr<Channel> channel;
  try {
    if (size() > 1) channel = open(deadline_);
  } catch (...) {
    watchdog_.disarm();
    throw;
  }
  mailroom_ = std::make_unique<Mailroom>(std::move(channel), rank(), size(), std::max(timeout_ / 2, kLeastSilence),
                                         watchdog_, [this](const auto& silences) { return explain(silences); });
  open_mailroom_ = mailroom_.get();
  std::vector<std::string> hosts = all_gather(own_host());
  const std::lock_guard lock(mutex_);
  hosts_ = std::move(hosts);
}

int Team::local_rank() const {
  return launcher_.local_rank.value_or(std::count(hosts_.begin(), hosts_.begin() + rank(), host(rank())));
}

std::string Team::name(int rank) const {
  const std::lock_guard lock(mutex_);
  return hosts_.empty() ? fmt::format("rank {}", rank) : fmt::format("rank {} (on {})", rank, hosts_.at(rank));
}

void Team::begin(const char* phase, Clock::time_point deadline) {
  phase_ = phase;
  deadline_ = deadline;
  watchdog_.arm(deadline);
}

void Team::begin(const char* phase) { begin(phase, after(std::max(timeout_, kLeastPatience))); }

void Team::set_sources(const Sources& sources) {
  publish();
  const std::lock_guard lock(mutex_);
  sources_ = std::make_shared<const Sources>(sources);
}

std::shared_ptr<const Sources> Team::sources() const {
  const std::lock_guard lock(mutex_);
  return sources_;
}

Span Team::step_of(const Whereabouts& whereabouts) const {
  return whereabouts.program == programs_ ? whereabouts.step : Span();
}

Span Team::own_step() const {
  Mailroom* mailroom = open_mailroom_;
  return mailroom == nullptr ? Span() : step_of(mailroom->own_whereabouts());
}

Diagnostic Team::explain(const std::vector<Mailroom::Silence>& silences) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(silences.size(), kMostNamed); ++i) names.push_back(name(silences[i].rank));
  if (silences.size() > kMostNamed) names.push_back(fmt::format("{} more", silences.size() - kMostNamed));
  const Mailroom::Silence& first = silences.front();
  Diagnostic loss = {
      "lost-rank",
      fmt::format("{} fell silent {}, {:.1f} s ago", join_words(names, "and"), phase_.load(), first.length.count()),
      own_step(), "a process was killed or stopped, or its host was cut off: see that host, and the launcher's log"};
  if (loss.span.exists()) loss.why = fmt::format("rank {} was at this step", rank());
  if (const Span last = step_of(first.last); last.exists() && last != loss.span) {
    loss.causes = {{last, fmt::format("rank {} was last heard from here", first.rank)}};
  }
  return loss;
}

void Team::give_up(const std::optional<Diagnostic>& alarm) {
  if (const int status = final_status_; status >= 0) _exit(status);
  Diagnostic why = alarm.value_or(
      Diagnostic{"timeout",
                 fmt::format("time ran out {}, with {} in a call that had not returned", phase_.load(), name(rank())),
                 {},
                 "see that every process has started and can reach the others, or allow more with --timeout"});
  if (!why.span.exists()) why.span = own_step();
  last_resort_(why, *sources());
}

Trouble Team::trouble_of(int peer, const Letter& letter) const {
  Trouble trouble = wire::decode<std::optional<Trouble>>(letter.body).value_or(Trouble());
  for (Diagnostic& error : trouble.errors) {
    const std::string bare = fmt::format("on rank {}, ", peer);
    if (error.message.starts_with(bare)) error.message.erase(0, bare.size());
    error.message = fmt::format("on {}, {}", name(peer), error.message);
  }
  return trouble;
}

void Team::throw_trouble_of(int peer, const Letter& letter) const {
  if (!leads()) be_dismissed();
  Trouble trouble = trouble_of(peer, letter);
  if (trouble.errors.empty()) fail("internal-error", {}, name(peer) + " left off early");
  if (trouble.is_refusal) throw Refusal(std::move(trouble.errors));
  throw Failure(std::move(trouble.errors));
}

void Team::check() {
  if (breakdown_) throw Failure(*breakdown_);
  if (watchdog_.has_alarm()) throw Failure(*watchdog_.alarm());
  if (!mailroom_->has_news()) return;
  for (const int peer : mailroom_->peers()) {
    if (const std::optional<Letter> letter = mailroom_->news_from(peer)) throw_trouble_of(peer, *letter);
  }
}

void Team::check_while_waiting(int awaited) {
  check();
  if (Clock::now() < deadline_) return;
  fail("timeout", {}, fmt::format("time ran out {}, while waiting for {}", phase_.load(), name(awaited)),
       "allow more with --timeout");
}

std::string Team::hear(int from) {
  std::optional<std::string> data;
  wait_until(Clock::time_point::max(), [&] {
    data = mailroom_->take_data(from);
    if (!data) check_while_waiting(from);
    return data.has_value();
  });
  return std::move(*data);
}

std::vector<std::string> Team::gather(std::string own) {
  if (breakdown_) throw Failure(*breakdown_);
  std::vector<std::string> all;
  if (!leads()) {
    mailroom_->send(0, Letter::kData, own, [this] { check_while_waiting(0); });
    return all;
  }
  all.push_back(std::move(own));
  for (const int peer : mailroom_->peers()) all.push_back(hear(peer));
  return all;
}

std::string Team::broadcast(std::string message) {
  if (breakdown_) throw Failure(*breakdown_);
  if (!leads()) return hear(0);
  for (const int peer : mailroom_->peers()) {
    mailroom_->send(peer, Letter::kData, message, [&] { check_while_waiting(peer); });
  }
  return message;
}

std::vector<std::string> Team::all_gather(const std::string& own) {
  return wire::decode<std::vector<std::string>>(broadcast(wire::encode(gather(own))));
}

// Takes each peer's letters up to the end of this program.
bool Team::hear_out(std::optional<Trouble>& first_failure) {
  for (const int peer : mailroom_->peers()) {
    bool is_over = false;
    wait_until(deadline_, [&] {
      while (!is_over) {
        const std::optional<Letter> letter = mailroom_->take(peer);
        if (!letter) break;
        is_over = letter->kind != Letter::kData;
        if (!is_over || !leads() || first_failure) continue;
        const Trouble its = trouble_of(peer, *letter);
        if (!its.is_refusal && !its.errors.empty() && its.errors.front().code != "timeout") first_failure = its;
      }
      return is_over || watchdog_.has_alarm();
    });
    if (!is_over) return false;
  }
  return true;
}

// The rank that noticed the time may only have been waiting for another.
std::optional<Trouble> Team::blame_laggard(const Trouble& timeout) {
  int laggard = 0;
  Whereabouts last = {mailroom_->own_whereabouts().position, own_step()};
  for (const int peer : mailroom_->peers()) {
    const Whereabouts its = mailroom_->whereabouts_of(peer);
    if (!step_of(its).exists() || (last.step.exists() && its.position >= last.position)) continue;
    laggard = peer;
    last = its;
  }
  if (!last.step.exists()) return std::nullopt;
  const Diagnostic& first = timeout.errors.front();
  return Trouble{
      false, {{first.code, fmt::format("time ran out with {} at this step", name(laggard)), last.step, first.help}}};
}

std::optional<Trouble> Team::conclude(const std::optional<Trouble>& own) try {
  if (breakdown_) return std::nullopt;
  const bool is_dismissed = !leads() && mailroom_->news_from(0);
  const bool has_failed = own && !own->is_refusal && !is_dismissed;
  if (has_failed && leads()) {
    begin(phase_, after(kPingTimeout + kAfterRollCall));
  } else {
    begin(phase_);
  }
  if (has_failed) mailroom_->call_roll(kPingTimeout);
  for (const int peer : mailroom_->peers())
    mailroom_->send(peer, Letter::kOver, wire::encode(is_dismissed ? std::nullopt : own));
  std::optional<Trouble> another;
  const bool is_in_step = hear_out(another);
  watchdog_.disarm();

  std::optional<Trouble> better;
  if (has_failed && own->errors.front().code == "timeout" && leads()) better = blame_laggard(*own);
  if (has_failed && another) better = with_root_cause(*own, *another);
  ++programs_;
  if (!is_in_step || watchdog_.has_alarm()) {
    breakdown_ =
        watchdog_.alarm().value_or(Diagnostic{"timeout",
                                              "a process is still busy with a program that the others have left",
                                              {},
                                              "allow more with --timeout"});
    if (watchdog_.has_alarm() || !own) better = Trouble{false, {*breakdown_}};
    breakdown_ = {breakdown_->code, breakdown_->message, {}, breakdown_->help};  // later programs have other steps
  }
  return better;
} catch (const Failure& failure) {
  watchdog_.disarm();
  breakdown_ = failure.diagnostics.front();
  return Trouble{false, failure.diagnostics};
}

Team::Ending Team::lead_out(int status) {
  final_status_ = status;
  const bool is_sound = !breakdown_ && !watchdog_.has_alarm();
  begin(phase_, after(is_sound ? kLongestParting : kLastWords));
  mailroom_->fall_silent();
  const std::string ending = wire::encode(Ending{status, status == kFailedStatus ? watchdog_.alarm() : std::nullopt});
  for (const int peer : mailroom_->peers()) mailroom_->send(peer, Letter::kExit, ending);
  bool have_all_left = true;
  for (const int peer : mailroom_->peers()) {
    have_all_left &= wait_until(deadline_, [&] {
      const std::optional<Letter> letter = mailroom_->take(peer);
      return letter && letter->kind == Letter::kGoodbye;
    });
  }
  mailroom_->close(have_all_left && status != kFailedStatus, Seconds(0));
  return {status};
}

Team::Ending Team::follow_out(const std::optional<Trouble>& own) {
  begin("at the end", Clock::time_point::max());
  if (own && !mailroom_->news_from(0)) mailroom_->send(0, Letter::kOver, wire::encode(own));
  std::optional<Letter> letter;
  const auto has_come = [&] { return letter && letter->kind == Letter::kExit; };
  wait_until(deadline_, [&] {
    letter = mailroom_->take(0);
    return has_come() || (!letter && watchdog_.has_alarm());
  });
  if (!has_come()) return {kFailedStatus, watchdog_.alarm()};

  auto ending = wire::decode<Ending>(letter->body);
  if (ending.loss) ending.loss->span = mailroom_->own_whereabouts().step;
  const int status = final_status_ = ending.status;
  begin(phase_, after(status == kFailedStatus ? kLastWords : kLongestParting));
  mailroom_->fall_silent();
  try {
    mailroom_->send(0, Letter::kGoodbye, "");
    mailroom_->close(status != kFailedStatus, kLastWords);
  } catch (const Failure&) {
    // Rank 0 has not waited.
  }
  return ending;
}

Team::Ending Team::finish(int status, const std::optional<Trouble>& own) try {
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

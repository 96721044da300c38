// Steps that the ranks cannot take as one. The ranks are split into classes whose members take the same steps, and each
// class runs as a coroutine, which pauses at a call that has no match yet. The classes converge again after the first
// step at which all have arrived and every call has its match.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/hangs.h"
#include "support/coroutine.h"

namespace spmdrun {

// One try at running the steps from `first` with a given partition. MustDiverge asks for another, with a finer one.
class Elaborator::Divergence {
 public:
  using Pause = PendingCalls::Session::Pause;
  enum Outcome : uint8_t { kConverged, kRefused, kNeedsLaterSteps };

  Divergence(Elaborator& elaborator, const std::vector<syntax::Step>& steps, size_t first, const MustDiverge& partition,
             bool splits_fully)
      : elaborator_(elaborator),
        builder_(elaborator.builder),
        steps_(steps),
        first_(first),
        end_(first + 1),
        splits_fully_(splits_fully),
        session_{Matcher(builder_.mesh(), partition.axes | partition.key.axes()),
                 builder_.open_scope(),
                 builder_.graph.open_region(),
                 {},
                 [this](int handle, Pause pause) { block(handle, pause); }} {
    const Mesh& mesh = builder_.mesh();
    const int64_t count = std::ranges::max(partition.key.entries()) + 1;
    for (int64_t id = 0; id < count; ++id) {
      RankClass& one = classes_.emplace_back();
      one.ranks = RankSet::where(mesh, partition.key.axes(), [&](int rank) { return partition.key.at(rank) == id; });
      one.scope = *elaborator.at_.scope;
      one.next = first;
    }
    elaborator.calls_.session = &session_;
  }
  Divergence(const Divergence&) = delete;
  Divergence& operator=(const Divergence&) = delete;
  ~Divergence() {
    for (RankClass& one : classes_) {
      const Position outside = elaborator_.at_;
      const Builder::Suspension suspension(builder_, session_.scope);
      one.coroutine.reset();
      elaborator_.at_ = outside;
    }
    elaborator_.calls_.session = nullptr;
  }

  size_t end() const { return end_; }

  Outcome run() {
    for (;;) {
      bool has_run = false;
      for (RankClass& one : classes_) {
        if (!can_run(one)) continue;
        if (!resume(one)) return kRefused;
        has_run = true;
      }
      if (has_run) continue;
      const bool some_wait = std::ranges::any_of(classes_, &RankClass::is_blocked);
      if (!some_wait && session_.matcher.all_are_matched()) return kConverged;
      if (release(Pause::kWhileOthersRun)) continue;
      split_partly_matched();
      // Only a class that is not waiting can still make the missing call.
      const bool some_are_done = !std::ranges::all_of(classes_, &RankClass::is_blocked);
      if (some_are_done && end_ == steps_.size() && elaborator_.at_.is_continued) return kNeedsLaterSteps;
      if (some_are_done && end_ < steps_.size() && elaborator_.is_per_rank(steps_[end_])) {
        ++end_;
      } else if (!release(Pause::kUnlessAllAreStuck)) {
        break;
      }
    }
    const ProgramHang hang = describe();
    const PositionGuard guard(elaborator_, hang.diagnostic.span);
    elaborator_.at_.frame = hang.frame;
    elaborator_.attempt([&] { throw Refusal(hang.diagnostic); });
    return kRefused;
  }

  ProgramHang describe() const {
    std::vector<StuckRanks> stuck;
    stuck.reserve(classes_.size());
    for (const RankClass& one : classes_) {
      const int call = one.handle < 0 ? -1 : elaborator_.calls_.issued(one.handle).posted;
      stuck.push_back({one.ranks, call, one.is_blocked() ? one.blocked_at : steps_[end_ - 1].span});
    }
    return explain_hang(builder_.mesh(), elaborator_.calls_, std::move(stuck));
  }

  // Gives the names their values on all ranks. Returns what the steps return, if they do.
  std::optional<Object> converge() {
    elaborator_.set_location(steps_[end_ - 1].span);
    for (const std::string& name : names_bound_by(std::span(steps_).subspan(first_, end_ - first_))) {
      for (const std::string& key : {name, bound_key(name)}) {
        const auto binds = [&](const RankClass& one) { return one.scope.contains(key); };
        elaborator_.at_.scope->erase(key);
        if (std::ranges::none_of(classes_, binds)) continue;
        std::vector<RankObject> alternatives;
        for (const RankClass& one : classes_) {
          if (binds(one)) alternatives.emplace_back(one.ranks, settled(one.scope.at(key)));
          if (!binds(one) && key != name) alternatives.emplace_back(one.ranks, ValueRef(builder_, Scalar::truth(true)));
        }
        (*elaborator_.at_.scope)[key] = elaborator_.merge_by_rank(alternatives);
      }
    }
    if (!classes_[0].result) return std::nullopt;
    std::vector<RankObject> results;
    results.reserve(classes_.size());
    for (const RankClass& one : classes_) results.emplace_back(one.ranks, settled(one.result.value()));
    return elaborator_.merge_by_rank(results);
  }

 private:
  struct RankClass {
    RankSet ranks;
    Bindings scope;
    size_t next = 0;  // the step that it is in, or takes next
    std::optional<Object> result;
    int handle = -1;  // of the call at which it has paused
    Pause pause = Pause::kUntilMatched;
    bool is_released = false;
    Span blocked_at;
    std::unique_ptr<Coroutine> coroutine;

    bool is_blocked() const { return handle >= 0; }
  };

  Object settled(const Object& value) const {
    return value.map_terms([&](const ValueRef& term) { return elaborator_.calls_.settled(term); });
  }

  bool can_run(const RankClass& one) const {
    return one.is_blocked() ? one.is_released || elaborator_.calls_.issued(one.handle).posted < 0 : one.next < end_;
  }

  // False after an error.
  bool resume(RankClass& one) {
    if (!one.coroutine) one.coroutine = std::make_unique<Coroutine>([this, &one] { run_class(one); });
    running_ = &one;
    session_.running = one.ranks;
    const size_t earlier_errors = elaborator_.errors.size();
    {
      const PositionGuard guard(elaborator_, steps_[first_].span);
      const Builder::Suspension suspension(builder_, session_.scope);
      if (one.coroutine->resume()) one.coroutine.reset();
    }
    for (Diagnostic& error : std::span(elaborator_.errors).subspan(earlier_errors)) {
      if (!one.ranks.is_all() && error.code != ErrorCode::kWouldHang && error.code != ErrorCode::kTooBig &&
          error.message.find("rank ") == std::string::npos)
        error.message = fmt::format("on {}, {}", one.ranks.to_string(builder_.mesh()), error.message);
    }
    return elaborator_.errors.size() == earlier_errors;
  }

  void run_class(RankClass& one) {
    const Builder::ActiveGuard guard(builder_, one.ranks);
    elaborator_.at_.scope = &one.scope;
    if (one.next == first_) elaborator_.keep_own_alternatives();
    const size_t earlier_errors = elaborator_.errors.size();
    for (; one.next < end_ && elaborator_.errors.size() == earlier_errors; ++one.next)
      one.result = elaborator_.run_step_of(steps_, one.next);
  }

  // On the class's own stack.
  void block(int handle, Pause pause) {
    RankClass& one = *running_;
    one.handle = handle;
    one.pause = pause;
    one.is_released = false;
    one.blocked_at = builder_.location().span;
    const PositionGuard guard(elaborator_, one.blocked_at);
    const Builder::Suspension suspension(builder_, session_.scope);
    one.coroutine->yield();
    one.handle = -1;
  }

  bool release(Pause pause) {
    const auto found =
        std::ranges::find_if(classes_, [&](const RankClass& one) { return one.is_blocked() && one.pause == pause; });
    return found != classes_.end() && (found->is_released = true);
  }

  // Some members of such a class could go on, as the second stage of a pipeline does before the third.
  void split_partly_matched() const {
    const Mesh& mesh = builder_.mesh();
    const Matcher& matcher = session_.matcher;
    for (const RankClass& one : classes_) {
      if (!one.is_blocked()) continue;
      const IssuedCall& call = elaborator_.calls_.issued(one.handle);
      if (!matcher.is_partly_matched(call.posted)) continue;
      const auto key = [&](int rank) -> int64_t {
        if (!one.ranks.contains(rank)) return -1;
        if (splits_fully_)
          return mesh.index_in_group(rank, call.call.axes & matcher.distinguished()) * 2 + waits(rank, call);
        return waits(rank, call);
      };
      throw MustDiverge{Extent::tabulate(mesh, matcher.distinguished(), key), 0, call.location.span};
    }
  }

  int waits(int rank, const IssuedCall& call) const {
    return static_cast<int>(std::ranges::count(session_.matcher.pending(rank), call.posted));
  }

  Elaborator& elaborator_;
  Builder& builder_;
  const std::vector<syntax::Step>& steps_;
  const size_t first_;
  size_t end_;  // the classes stop before this step
  const bool splits_fully_;
  PendingCalls::Session session_;
  std::deque<RankClass> classes_;  // the first has rank 0
  RankClass* running_ = nullptr;
};

namespace {

// The classes of ranks that agree in both keys, numbered in the order of their first ranks.
Extent refined(const Mesh& mesh, const Extent& classes, const Extent& key) {
  std::map<std::pair<int64_t, int64_t>, int64_t> ids;
  const auto id = [&](int rank) { return ids.try_emplace({classes.at(rank), key.at(rank)}, ids.size()).first->second; };
  return Extent::tabulate(mesh, classes.axes() | key.axes(), id).simplified(mesh);
}

bool has_only_per_rank_steps(const syntax::Step& step) {
  if (step.kind == syntax::Step::kPerRank) return true;
  return !step.body.empty() && std::ranges::all_of(step.body, has_only_per_rank_steps) &&
         std::ranges::all_of(step.otherwise, has_only_per_rank_steps);
}

}  // namespace

bool Elaborator::is_per_rank(const syntax::Step& step) const { return at_.per_rank || has_only_per_rank_steps(step); }

std::optional<Object> Elaborator::run_together_or_apart(const std::vector<syntax::Step>& steps, size_t& next) {
  // A step without a body binds nothing before it has done all that could make the ranks diverge.
  const std::set<std::string> names = steps[next].body.empty() ? std::set<std::string>() : names_bound_by(steps[next]);
  const auto undo = [&, start = checkpoint(), before = state_of(names)] {
    roll_back(start);
    restore(names, before);
  };
  MustDiverge needed;
  try {
    std::optional<Object> result = run_step_of(steps, next);
    ++next;
    return result;
  } catch (const MustDiverge& thrown) {
    needed = thrown;
  }
  return run_apart(steps, next, needed, undo);
}

std::optional<Object> Elaborator::run_apart(const std::vector<syntax::Step>& steps, size_t& next, MustDiverge needed,
                                            const std::function<void()>& undo) {
  // Each class has a thread, and its own copy of every step.
  constexpr int64_t kMaxClasses = 1024;
  // A pipeline would otherwise start again for each stage.
  constexpr int kMaxSmallSplits = 4;
  const syntax::Step& step = steps[next];
  MustDiverge partition{.key = 0};
  for (int splits = 0;; splits += needed.unmatched.exists() ? 1 : 0) {
    undo();
    partition = {refined(builder.mesh(), partition.key, needed.key), partition.axes | needed.axes,
                 partition.unmatched.exists() ? partition.unmatched : needed.unmatched};
    if (std::ranges::max(partition.key.entries()) >= kMaxClasses) {
      throw ExpansionLimitExceeded{
          {ErrorCode::kTooBig,
           fmt::format("from here the ranks take more than {} different sequences of steps", kMaxClasses), step.span,
           "check it with fewer ranks along that axis; each stage of a pipeline counts as one sequence, however many "
           "ranks it has"}};
    }
    Divergence::Outcome outcome = Divergence::kConverged;
    size_t end = 0;
    try {
      Divergence divergence(*this, steps, next, partition, splits >= kMaxSmallSplits);
      outcome = divergence.run();
      end = divergence.end();
      if (outcome == Divergence::kNeedsLaterSteps) partition.unmatched = divergence.describe().diagnostic.span;
      if (outcome == Divergence::kConverged) {
        next = end;
        return divergence.converge();
      }
    } catch (const MustDiverge& thrown) {
      needed = thrown;
      continue;
    } catch (ExpansionLimitExceeded& exceeded) {
      exceeded.diagnostic.help =
          "while ranks take different steps, a loop is unrolled if a call in it involves ranks that are at other "
          "steps. Check it with fewer iterations, which shows a hang just as well";
      if (partition.unmatched.exists())
        exceeded.diagnostic.causes.push_back(
            {partition.unmatched, "no matching call of another rank was found near this call"});
      throw;
    }
    // The step around these starts again, with the ranks apart.
    if (outcome == Divergence::kNeedsLaterSteps) throw MustDiverge(partition);
    std::vector<Diagnostic> found = errors;
    undo();
    errors = std::move(found);
    for (; next < end; ++next) {
      for (const std::string& name : names_bound_by(steps[next])) (*at_.scope)[name] = Object();
    }
    return std::nullopt;
  }
}

}  // namespace spmdrun

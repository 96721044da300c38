#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "ops/primitives/call_matcher.h"

namespace spmdrun {

// Thrown at a name whose own step was refused, or where an earlier error may have kept a call from being made.
struct AlreadyDiagnosed {};

// A call, with the circumstances in which its ranks made it.
struct IssuedCall {
  // What one match gave some of the ranks.
  struct Result {
    RankSet ranks;
    std::vector<ValueRef> values;
    std::vector<int> starts;  // the asynchronous Collective instructions
  };

  RankCall call;
  RankSet ranks;
  bool is_async = false;
  Location location;
  Subject subject;
  std::optional<ValueRef> predicate;
  int region = 0;
  int posted = -1;  // its number in the Matcher, until it has been matched
  std::vector<Result> results;
  std::optional<Result> early;  // of a send that was emitted before its recv was called: what the receivers get
};

// Matches the calls of one pass, emits each match as one instruction, and keeps the handles.
class PendingCalls final : public CallMatcher {
 public:
  // For as long as classes of ranks take their steps apart.
  struct Session {
    // How long a class pauses at a call that has no match.
    enum Pause : uint8_t { kWhileOthersRun, kUnlessAllAreStuck, kUntilMatched };

    Matcher matcher;
    int scope = 0;  // these two were open when they parted
    int region = 0;
    RankSet running;
    std::function<void(int handle, Pause pause)> block;
    std::vector<int> handles;  // of the matcher's calls
  };

  PendingCalls(Builder& builder, const std::vector<Diagnostic>& errors) : builder_(builder), errors_(errors) {}

  std::vector<ValueRef> call(RankCall call) override;
  int start(RankCall call) override;
  std::vector<ValueRef> wait(int handle) override;

  Session* session = nullptr;
  const IssuedCall& issued(int handle) const { return calls_[handle]; }
  // What an `assume` gave in the end, if `value` is the piece with which some ranks went on before the others made it.
  ValueRef settled(const ValueRef& value) const;
  // At the end of the program.
  void require_all_waited_for() const;

  struct Checkpoint {
    size_t calls, waits;
  };
  Checkpoint checkpoint() const { return {calls_.size(), waits_.size()}; }
  void roll_back(const Checkpoint& to);

 private:
  struct Waited {
    int handle = 0;
    RankSet ranks;
    int region = 0;
    ValueId predicate = kNoValue;
  };

  struct StandIn {
    ValueId value = kNoValue;
    int handle = 0;
    size_t position = 0;
  };

  int issue(RankCall call, bool is_async);
  std::vector<ValueRef> finish(int handle);
  void require_session(AxisSet axes) const;
  void require_values_of(const IssuedCall& call) const;
  IssuedCall& call_of(const Matcher::Part& part) { return calls_[session->handles[part.call]]; }
  RankSet ranks_of(const Matcher::Part& part);
  void emit_collective(const Matcher::Match& match);
  IssuedCall::Result emit_transfer(const IssuedCall& send, const RankSet& senders, const Extent& source);
  void charge_match();
  void let_others_catch_up();
  void send_early(int handle);
  void emit_message(const Matcher::Match& match);
  std::vector<int> make_async_from(int first);

  Builder& builder_;
  const std::vector<Diagnostic>& errors_;
  std::deque<IssuedCall> calls_;  // by handle
  std::vector<Waited> waits_;
  std::vector<StandIn> stand_ins_;
  int64_t entries_ = 0;
};

}  // namespace spmdrun

// Replays the ranks' calls through the Matcher while they run, so that a hang is found as soon as all are stuck.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "interpreter/script/recording.h"
#include "interpreter/script/source_map.h"
#include "placement/matcher.h"

namespace spmdrun::script {

struct RankCall {
  int rank = 0;
  int call = 0;
};
// Calls that have paired up, by rank; of a message, the send and then the recv.
using Match = std::vector<RankCall>;

// " among ranks 0, 2", or nothing for a call of all the ranks.
std::string group_text(const Call& call, int ranks);

class CallReplay {
 public:
  CallReplay(const std::vector<ProcessRecording>& ranks, SourceMap& sources);

  // Takes each rank as far as its events and its peers allow. Throws a Refusal at calls that do not fit each other.
  void advance();
  // Whether the rank waits for a call that has no match. Whatever it did after that wait does not count.
  bool is_blocked(int rank) const { return next_[rank] < std::ssize(ranks_[rank].call_events); }
  bool has_ended(int rank) const { return !is_blocked(rank) && ranks_[rank].ending; }
  // Once every rank is blocked or has ended. Throws a Refusal if some call could never end.
  void require_no_hang() const;

  const std::vector<Match>& matches() const { return matches_; }

 private:
  const Call& call_of(RankCall at) const { return ranks_[at.rank].calls[at.call]; }
  void post(RankCall at);

  const std::vector<ProcessRecording>& ranks_;
  SourceMap& sources_;
  Mesh mesh_;
  Matcher matcher_;
  std::vector<int> next_;                 // for each rank, its first event that has not been replayed
  std::vector<std::vector<int>> posted_;  // for each call of each rank, its number in the matcher
  std::vector<RankCall> calls_;           // by that number
  std::map<std::tuple<std::string, std::vector<int>, int>, int> communicators_;
  std::map<std::string, std::vector<int>> members_;  // of each group, by its name
  std::vector<Match> matches_;
};

// Throws a Refusal if the calls differ, or if the back end would scramble one of their tensors.
void require_fitting_calls(const std::vector<ProcessRecording>& ranks, const Match& match, SourceMap& sources);
// The part of that which needs no peer. The back end may raise before the call is matched.
void require_dense_tensors(const ProcessRecording& process, const Call& call, SourceMap& sources);

}  // namespace spmdrun::script

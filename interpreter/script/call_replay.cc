#include "interpreter/script/call_replay.h"

#include <fmt/format.h>

#include <algorithm>

#include "placement/hang.h"

namespace spmdrun::script {
namespace {

std::string hang_remedy(const Hang& hang, const Call& call) {
  if (call.name == "new_group")
    return "every rank of the job has to call new_group for every group, in the same order, even if it is not a member";
  switch (hang.kind) {
    case Hang::kNeverCalled:
      return call.is_backward ? "every rank has to take the same number of backward passes through the same "
                                "parameters. Give the ranks equally many batches, or use DDP's join()"
                              : "every rank of a group has to make each of the group's calls. Make the call outside "
                                "the `if`, and run any loop that contains a call the same number of times on all ranks";
    case Hang::kNeverReceived:
    case Hang::kNeverSent:
      return "each message needs one send and one recv, with the same group and tag, and each has to name the other's "
             "rank";
    case Hang::kOwnPeer:
      return "this rank is its own peer, so check dst and src";
    case Hang::kAllSend:
      return "a send may block until it is received. Use isend and wait for it after the recv, or batch_isend_irecv";
    case Hang::kAllReceive:
      return "some rank has to send first. Use irecv and wait for it after the send, or batch_isend_irecv";
    case Hang::kSomeMessages:
      return "check that each send has a recv with the same group and tag, and make the calls in the same order on all "
             "ranks";
    case Hang::kOnlyCollectives:
      break;
  }
  return "make the calls in the same order on all ranks: a rank that is waiting in one group cannot make a call in "
         "another group";
}

}  // namespace

std::string group_text(const Call& call, int ranks) {
  if (std::ssize(call.members) == ranks || call.is_message()) return "";
  return fmt::format(" among ranks {}", fmt::join(call.members, ", "));
}

CallReplay::CallReplay(const std::vector<ProcessRecording>& ranks, SourceMap& sources)
    : ranks_(ranks),
      sources_(sources),
      mesh_({{"world", static_cast<int>(ranks.size())}}),
      matcher_(mesh_, mesh_.all_axes()),
      next_(ranks.size()),
      posted_(ranks.size()) {}

void CallReplay::post(RankCall at) {
  const Call& call = call_of(at);
  require_dense_tensors(ranks_[at.rank], call, sources_);
  // Groups are named by a count, so two get one name if some ranks leave a call out. They then connect to each other.
  if (call.name == "new_group" && call.members.size() > 1) {
    const std::vector<int>& known = members_.try_emplace(call.group, call.members).first->second;
    if (known != call.members) {
      refuse(ErrorCode::kWouldHang, sources_.span(ranks_[at.rank], call.site),
             fmt::format(
                 "two different calls of new_group are matched with each other: one for ranks {}, and one for ranks {}",
                 fmt::join(std::min(known, call.members), ", "), fmt::join(std::max(known, call.members), ", ")),
             hang_remedy({}, call));
    }
  }
  const auto communicator = communicators_.try_emplace({call.group, call.members, call.tag}, communicators_.size());
  const int64_t peer = std::ranges::find(call.members, call.peer) - call.members.begin();
  posted_[at.rank].push_back(matcher_.posted());
  calls_.push_back(at);
  const Matcher::Kind message = call.name == "send" ? Matcher::kSend : Matcher::kRecv;
  for (const Matcher::Match& parts : matcher_.post({.kind = call.is_message() ? message : Matcher::kCollective,
                                     .axes = mesh_.all_axes(),
                                     .ranks = RankSet::of(mesh_, mesh_.all_axes(), {at.rank}),
                                     .peer = call.peer == kNone ? Matcher::kAnyPeer : peer,
                                     .members = call.members,
                                     .communicator = communicator.first->second})) {
    Match& match = matches_.emplace_back();
    for (const Matcher::Part& part : parts) match.push_back(calls_[part.call]);
    require_fitting_calls(ranks_, match, sources_);
  }
}

void CallReplay::advance() {
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (int rank = 0; rank < mesh_.ranks(); ++rank) {
      for (; is_blocked(rank); ++next_[rank], has_moved = true) {
        const CallEvent& event = ranks_[rank].call_events[next_[rank]];
        if (event.is_wait && !matcher_.is_matched(posted_[rank].at(event.call))) break;
        if (!event.is_wait) post({rank, event.call});
      }
    }
  }
}

void CallReplay::require_no_hang() const {
  if (matcher_.all_are_matched()) return;
  std::vector<StuckRanks> stuck;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    const ProcessRecording& process = ranks_[rank];
    // A rank that was stopped might have made the call later.
    if (has_ended(rank) && process.ending.value_or(Ending()).kind == Ending::kStopped) return;
    StuckRanks& one = stuck.emplace_back(StuckRanks{RankSet::of(mesh_, mesh_.all_axes(), {rank})});
    if (!is_blocked(rank)) continue;
    const CallEvent& wait = process.call_events[next_[rank]];
    one.call = posted_[rank][wait.call];
    one.span = sources_.span(process, wait.site);
  }
  const auto site_of = [&](int posted) {
    const Call& call = call_of(calls_[posted]);
    return CallSite{call.name, group_text(call, mesh_.ranks()), sources_.span(ranks_[calls_[posted].rank], call.site)};
  };
  Hang hang =
      describe_hang(mesh_, matcher_, std::move(stuck), {site_of, "after that, since the script has ended there"});
  const Call& call = call_of(calls_[hang.call]);
  hang.diagnostic.help = hang_remedy(hang, call);
  std::ranges::copy(sources_.callers(ranks_[hang.rank], call.site), std::back_inserter(hang.diagnostic.causes));
  throw Refusal(std::move(hang.diagnostic));
}

}  // namespace spmdrun::script

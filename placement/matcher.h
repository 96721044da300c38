#pragma once

#include <cstdint>
#include <vector>

#include "placement/rank_set.h"

namespace spmdrun {

// Pairs up the calls of a mesh's ranks in the order of issue, as NCCL and MPI do. Each group has one queue for its
// collectives, and each ordered pair of its members one for messages.
class Matcher {
 public:
  enum Kind : uint8_t {
    kSend,
    kRecv,
    kCollective,
    kClaim,  // all of a group make it together, but it sends nothing, and so has a queue of its own
  };

  // The peer of a recv that takes a message from any member.
  static constexpr int kAnyPeer = -1;

  // One call that several ranks make.
  struct Call {
    Kind kind = kCollective;
    AxisSet axes = 0;
    RankSet ranks;
    Extent peer;  // of a message: an index in the group
    // PyTorch's groups may have any members, and two with the same members have a queue each.
    std::vector<int> members;  // if there are none, the groups are those along `axes`
    int communicator = 0;

    bool is_message() const { return kind == kSend || kind == kRecv; }
    // The axes along which the matcher has to tell ranks apart.
    AxisSet distinguished() const { return ranks.axes() | (is_message() ? axes | peer.axes() : 0); }
  };

  // Calls are numbered from 0, in the order of posting.
  struct Part {
    int call = 0;
    std::vector<int> ranks;
  };
  // Of a collective: the calls that complete some groups, with the one of the lowest rank first. Of a message: a send
  // and a recv, whose ranks correspond.
  using Match = std::vector<Part>;

  // Ranks that differ only outside `distinguished` do the same, so those with index 0 there stand for them.
  Matcher(const Mesh& mesh, AxisSet distinguished);

  AxisSet distinguished() const { return distinguished_; }
  int posted() const { return static_cast<int>(calls_.size()); }
  // Returns the matches that it completes.
  std::vector<Match> post(const Call& call);

  const Call& call(int id) const { return calls_[id].call; }
  // Of the group in which `rank` makes the call.
  int first_in_group(int id, int rank) const { return member(call(id), rank, 0); }
  // How many of the ranks that stand for others make the call.
  int ranks_in(int call) const { return calls_[call].ranks; }
  bool is_matched(int call) const { return calls_[call].unmatched == 0; }
  bool is_partly_matched(int call) const { return !is_matched(call) && calls_[call].unmatched < calls_[call].ranks; }
  bool all_are_matched() const { return unmatched_ == 0; }
  // The calls of a rank that have no match yet, oldest first.
  const std::vector<int>& pending(int rank) const { return pending_[mesh_.index_in_group(rank, distinguished_)]; }
  // For one of those: the ranks that have yet to make their call.
  std::vector<int> awaited(int call, int rank) const;

 private:
  struct Posted {
    Call call;
    int ranks = 0;
    int unmatched = 0;
  };

  int member(const Call& call, int rank, int index) const;
  std::vector<int> group_of(const Call& call, int rank) const;
  std::vector<int> peers_of(const Call& call, int rank) const;
  // The rank's pending calls that could pair with the collective.
  std::vector<int> queue_of(int rank, const Call& collective) const;
  void add(int call, int rank);
  void remove(int call, int rank);
  std::vector<Match> post_message(int id, const std::vector<int>& ranks);
  std::vector<Match> post_collective(int id, const std::vector<int>& ranks);

  const Mesh& mesh_;
  AxisSet distinguished_;
  std::vector<Posted> calls_;
  std::vector<std::vector<int>> pending_;
  int64_t unmatched_ = 0;
};

}  // namespace spmdrun

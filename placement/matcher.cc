#include "placement/matcher.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace spmdrun {
namespace {

bool share_a_group(const Matcher::Call& a, const Matcher::Call& b) {
  return a.axes == b.axes && a.communicator == b.communicator;
}

}  // namespace

Matcher::Matcher(const Mesh& mesh, AxisSet distinguished)
    : mesh_(mesh), distinguished_(distinguished), pending_(mesh.group_size(distinguished)) {}

int Matcher::member(const Call& call, int rank, int index) const {
  return call.members.empty() ? mesh_.member(rank, call.axes, index) : call.members[index];
}

std::vector<int> Matcher::group_of(const Call& call, int rank) const {
  return call.members.empty() ? mesh_.group(rank, call.axes & distinguished_) : call.members;
}

std::vector<int> Matcher::peers_of(const Call& call, int rank) const {
  const auto peer = static_cast<int>(call.peer.at(rank));
  if (peer != kAnyPeer) return {member(call, rank, peer)};
  std::vector<int> others = group_of(call, rank);
  if (others.size() > 1) std::erase(others, rank);
  return others;
}

std::vector<int> Matcher::queue_of(int rank, const Call& collective) const {
  std::vector<int> queue;
  std::ranges::copy_if(pending(rank), std::back_inserter(queue),
                       [&](int id) { return call(id).kind == collective.kind && share_a_group(call(id), collective); });
  return queue;
}

void Matcher::add(int call, int rank) {
  pending_[mesh_.index_in_group(rank, distinguished_)].push_back(call);
  ++calls_[call].unmatched;
  ++unmatched_;
}

void Matcher::remove(int call, int rank) {
  std::erase(pending_[mesh_.index_in_group(rank, distinguished_)], call);
  --calls_[call].unmatched;
  --unmatched_;
}

// No pending calls match each other, so only the new one can complete a match.
std::vector<Matcher::Match> Matcher::post(const Call& call) {
  const int id = posted();
  const std::vector<int> ranks = call.ranks.members(mesh_, distinguished_);
  calls_.push_back({call, static_cast<int>(ranks.size())});
  for (const int rank : ranks) add(id, rank);
  return call.is_message() ? post_message(id, ranks) : post_collective(id, ranks);
}

std::vector<Matcher::Match> Matcher::post_message(int id, const std::vector<int>& ranks) {
  const Call& call = calls_[id].call;
  const bool sends = call.kind == kSend;
  std::map<int, Match> by_other;
  for (const int rank : ranks) {
    for (const int peer : peers_of(call, rank)) {
      const auto found = std::ranges::find_if(pending(peer), [&](int other_id) {
        const Call& other = calls_[other_id].call;
        if (other.kind != (sends ? kRecv : kSend) || !share_a_group(other, call)) return false;
        const auto index = static_cast<int>(other.peer.at(peer));
        return index == kAnyPeer || member(other, peer, index) == rank;
      });
      if (found == pending(peer).end()) continue;
      const int other = *found;
      Match& match = by_other[other];
      if (match.empty()) match = {{sends ? id : other}, {sends ? other : id}};
      match[0].ranks.push_back(sends ? rank : peer);
      match[1].ranks.push_back(sends ? peer : rank);
      remove(id, rank);
      remove(other, peer);
      break;
    }
  }
  std::vector<Match> matches;
  matches.reserve(by_other.size());
  for (auto& entry : by_other) matches.push_back(std::move(entry.second));
  return matches;
}

std::vector<Matcher::Match> Matcher::post_collective(int id, const std::vector<int>& ranks) {
  const Call& call = calls_[id].call;
  std::vector<bool> is_visited(pending_.size());
  std::map<int, std::vector<int>> ranks_of_call;
  for (const int rank : ranks) {
    const int first = mesh_.index_in_group(member(call, rank, 0), distinguished_);
    if (is_visited[first]) continue;
    is_visited[first] = true;
    const std::vector<int> group = group_of(call, rank);
    // Callers tend to arrive in the order of their ranks.
    if (std::any_of(group.rbegin(), group.rend(), [&](int member) { return queue_of(member, call).empty(); })) continue;
    for (const int member : group) {
      const int oldest = queue_of(member, call).front();
      ranks_of_call[oldest].push_back(member);
      remove(oldest, member);
    }
  }
  if (ranks_of_call.empty()) return {};
  Match match;
  for (auto& [other, members] : ranks_of_call) {
    std::ranges::sort(members);
    match.push_back({other, std::move(members)});
  }
  std::ranges::sort(match, {}, [](const Part& part) { return part.ranks[0]; });
  return {std::move(match)};
}

std::vector<int> Matcher::awaited(int call, int rank) const {
  const Call& own = calls_[call].call;
  if (own.is_message()) return peers_of(own, rank);
  const std::vector<int> queue = queue_of(rank, own);
  const auto position = static_cast<size_t>(std::ranges::find(queue, call) - queue.begin());
  std::vector<int> group = group_of(own, rank);
  std::erase_if(group, [&](int member) { return queue_of(member, own).size() > position; });
  return group;
}

}  // namespace spmdrun

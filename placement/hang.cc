#include "placement/hang.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

namespace spmdrun {
namespace {

// The wait-for graph, on the ranks that the matcher tells apart.
class HangReport {
 public:
  HangReport(const Mesh& mesh, const Matcher& matcher, std::vector<StuckRanks> classes, const HangWording& wording)
      : mesh_(mesh),
        matcher_(matcher),
        wording_(wording),
        classes_(std::move(classes)),
        class_of_(mesh.group_size(axes_)) {
    for (size_t i = 0; i < classes_.size(); ++i) {
      for (const int rank : classes_[i].ranks.members(mesh, axes_)) class_of_[mesh.index_in_group(rank, axes_)] = i;
    }
  }

  Hang describe() {
    const auto blocked = std::ranges::find_if(classes_, [](const StuckRanks& one) { return one.call >= 0; });
    if (blocked == classes_.end()) return never_matched();
    std::vector<int> path = {blocked->ranks.first()};
    std::vector<int> position(class_of_.size(), -1);
    for (;;) {
      position[mesh_.index_in_group(path.back(), axes_)] = static_cast<int>(path.size()) - 1;
      const int call = class_of(path.back()).call;
      const std::vector<int> others = matcher_.awaited(call, path.back());
      if (std::ranges::any_of(others, [&](int rank) { return class_of(rank).call < 0; }))
        return never_made(call, path.back());
      if (const int seen = position[mesh_.index_in_group(others[0], axes_)]; seen >= 0)
        return cycle({path.begin() + seen, path.end()});
      path.push_back(others[0]);
    }
  }

 private:
  // The ranks that wait at one place for one call.
  struct Site {
    Span span;
    int call = -1;
    std::vector<int> ranks;
  };

  const StuckRanks& class_of(int rank) const { return classes_[class_of_[mesh_.index_in_group(rank, axes_)]]; }
  RankSet set_of(const std::vector<int>& ranks) const { return RankSet::of(mesh_, axes_, ranks); }
  bool is_message(int call) const { return matcher_.call(call).is_message(); }
  std::string name_of(int call) const {
    const CallSite site = wording_.site_of(call);
    return site.name + site.group;
  }

  std::string whom(const Site& site) const {
    constexpr size_t kMaxPairs = 3;
    std::vector<int> others;
    std::vector<std::string> pairs;
    std::vector<bool> is_done(class_of_.size());
    for (const int rank : site.ranks) {
      const int call = class_of(rank).call;
      const int group = mesh_.index_in_group(matcher_.first_in_group(call, rank), axes_);
      if (!is_message(site.call) && is_done[group]) continue;
      is_done[group] = true;
      const std::vector<int> own = matcher_.awaited(call, rank);
      others.insert(others.end(), own.begin(), own.end());
      if (pairs.size() < kMaxPairs) pairs.push_back(fmt::format("{} for {}", rank, own[0]));
    }
    if (!is_message(site.call) || site.ranks.size() == 1) return ", for " + set_of(others).to_string(mesh_);
    if (set_of(site.ranks).count(mesh_) > std::ssize(pairs)) pairs.emplace_back("so on");
    return ": " + join_words(pairs, "and");
  }

  // Says where all the ranks are.
  Hang at(Hang::Kind kind, int call, int rank, std::string message) const {
    constexpr size_t kMaxSites = 8;
    const Span span = class_of(rank).call < 0 ? wording_.site_of(call).span : class_of(rank).span;
    Diagnostic error{ErrorCode::kWouldHang, std::move(message), span};
    std::map<std::pair<Span, Span>, size_t> indices;
    std::vector<Site> sites;
    for (const StuckRanks& one : classes_) {
      const auto [entry, is_new] =
          indices.try_emplace({one.span, one.call < 0 ? Span() : wording_.site_of(one.call).span}, sites.size());
      if (is_new) sites.push_back({one.span, one.call});
      for (const int member : one.ranks.members(mesh_, axes_)) sites[entry->second].ranks.push_back(member);
    }
    for (Site& site : sites) {
      if (site.span != span && error.causes.size() >= kMaxSites) continue;
      std::ranges::sort(site.ranks);
      const RankSet ranks = set_of(site.ranks);
      const bool is_one = ranks.count(mesh_) == 1;
      if (site.call < 0) {
        error.causes.push_back({site.span, fmt::format("{} {} no call {}", ranks.to_string(mesh_),
                                                       is_one ? "makes" : "make", wording_.end)});
        continue;
      }
      const Span start = wording_.site_of(site.call).span;
      const bool is_wait = site.span != start;
      std::string text = fmt::format("{} {} {} {}{}", ranks.to_string(mesh_), is_one ? "waits" : "wait",
                                     is_wait ? "here for the" : "in this", name_of(site.call), whom(site));
      if (site.span == span && error.why.empty()) {
        error.why = std::move(text);
      } else {
        error.causes.push_back({site.span, std::move(text)});
      }
      if (is_wait) error.causes.push_back({start, "that call starts here"});
    }
    return {kind, std::move(error), call, rank};
  }

  Hang never_made(int call, int rank) const {
    std::vector<int> absent = matcher_.awaited(call, rank);
    std::erase_if(absent, [&](int other) { return class_of(other).call >= 0; });
    if (is_message(call)) {
      const bool sends = matcher_.call(call).kind == Matcher::kSend;
      Hang hang = at(sends ? Hang::kNeverReceived : Hang::kNeverSent, call, rank,
                     fmt::format("rank {} would wait for ever, because rank {} never {}", rank, absent[0],
                                 sends ? "receives this message" : "sends this message"));
      hang.absent = absent[0];
      return hang;
    }
    const AxisSet axes = matcher_.call(call).axes | axes_;
    std::vector<bool> is_absent(class_of_.size());
    for (const int other : absent) is_absent[mesh_.index_in_group(other, axes_)] = true;
    const RankSet others = RankSet::where(mesh_, mesh_.all_axes(), [&](int other) {
      return is_absent[mesh_.index_in_group(other, axes_)] && mesh_.member(other, axes, 0) == 0;
    });
    return at(Hang::kNeverCalled, call, rank,
              fmt::format("rank {} would wait for ever, because {} never {} this {}", rank, others.to_string(mesh_),
                          others.count(mesh_) == 1 ? "calls" : "call", wording_.site_of(call).name));
  }

  // No rank waits for these calls, but they would never end.
  Hang never_matched() const {
    std::optional<std::pair<int, int>> claim;
    for (const int rank : mesh_.group(0, axes_)) {
      for (const int call : matcher_.pending(rank)) {
        if (matcher_.call(call).kind != Matcher::kClaim) return never_made(call, rank);
        if (!claim) claim = {call, rank};
      }
    }
    return never_made(claim.value().first, claim.value().second);
  }

  Hang::Kind kind_of_cycle(const std::vector<int>& ranks) const {
    const auto is_kind = [&](Matcher::Kind kind) {
      return [&, kind](int rank) { return matcher_.call(class_of(rank).call).kind == kind; };
    };
    if (ranks.size() == 1) return Hang::kOwnPeer;
    if (std::ranges::all_of(ranks, is_kind(Matcher::kSend))) return Hang::kAllSend;
    if (std::ranges::all_of(ranks, is_kind(Matcher::kRecv))) return Hang::kAllReceive;
    const bool has_messages = std::ranges::any_of(ranks, [&](int rank) { return is_message(class_of(rank).call); });
    return has_messages ? Hang::kSomeMessages : Hang::kOnlyCollectives;
  }

  Hang cycle(std::vector<int> ranks) const {
    constexpr size_t kMaxNamed = 4;
    constexpr size_t kMaxDrawn = 12;
    std::rotate(ranks.begin(), std::ranges::min_element(ranks), ranks.end());
    const auto after = [&](size_t i) { return ranks[(i + 1) % ranks.size()]; };
    std::vector<std::string> waits;
    for (size_t i = 0; i < std::min(ranks.size(), kMaxNamed); ++i)
      waits.push_back(fmt::format("{}{} {}for {}", i == 0 ? "rank " : "", ranks[i], i == 0 ? "waits " : "", after(i)));
    if (ranks.size() > kMaxNamed) waits.push_back(fmt::format("so on around a cycle of {} ranks", ranks.size()));
    Hang hang = at(kind_of_cycle(ranks), class_of(ranks[0]).call, ranks[0],
                   ranks.size() == 1 ? fmt::format("rank {} would wait for itself for ever", ranks[0])
                                     : "the ranks would wait for each other for ever: " + join_words(waits, "and"));
    hang.diagnostic.cycle_length = static_cast<int>(ranks.size());
    for (size_t i = 0; i < std::min(ranks.size(), kMaxDrawn); ++i)
      hang.diagnostic.cycle.push_back({ranks[i], name_of(class_of(ranks[i]).call), class_of(ranks[i]).span});
    return hang;
  }

  const Mesh& mesh_;
  const Matcher& matcher_;
  const HangWording& wording_;
  const AxisSet axes_ = matcher_.distinguished();
  const std::vector<StuckRanks> classes_;
  std::vector<size_t> class_of_;
};

}  // namespace

Hang describe_hang(const Mesh& mesh, const Matcher& matcher, std::vector<StuckRanks> stuck,
                   const HangWording& wording) {
  return HangReport(mesh, matcher, std::move(stuck), wording).describe();
}

}  // namespace spmdrun

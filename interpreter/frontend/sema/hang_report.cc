// Where each rank is stuck, and for whom it waits: see hangs.h.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "interpreter/frontend/sema/hangs.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

// The wait-for graph, on the ranks that the matcher tells apart.
class HangReport {
 public:
  HangReport(const Mesh& mesh, const PendingCalls& calls, std::vector<StuckClass> classes)
      : mesh_(mesh), calls_(calls), classes_(std::move(classes)), class_of_(mesh.group_size(axes_)) {
    for (size_t i = 0; i < classes_.size(); ++i) {
      for (const int rank : classes_[i].ranks.members(mesh, axes_)) class_of_[mesh.index_in_group(rank, axes_)] = i;
    }
  }

  Hang describe() {
    const auto blocked = std::ranges::find_if(classes_, [](const StuckClass& one) { return one.handle >= 0; });
    if (blocked == classes_.end()) return never_matched();
    std::vector<int> path = {blocked->ranks.first()};
    std::vector<int> position(class_of_.size(), -1);
    for (;;) {
      position[mesh_.index_in_group(path.back(), axes_)] = static_cast<int>(path.size()) - 1;
      const int handle = class_of(path.back()).handle;
      const std::vector<int> others = awaited(handle, path.back());
      if (std::ranges::any_of(others, [&](int rank) { return class_of(rank).handle < 0; }))
        return never_made(handle, path.back());
      if (const int seen = position[mesh_.index_in_group(others[0], axes_)]; seen >= 0)
        return cycle({path.begin() + seen, path.end()});
      path.push_back(others[0]);
    }
  }

 private:
  // The ranks that wait at one place for one call.
  struct Site {
    Span span;
    const IssuedCall* call = nullptr;
    std::vector<int> ranks;
  };

  const StuckClass& class_of(int rank) const { return classes_[class_of_[mesh_.index_in_group(rank, axes_)]]; }
  std::vector<int> awaited(int handle, int rank) const { return matcher_.awaited(calls_.issued(handle).posted, rank); }
  RankSet set_of(const std::vector<int>& ranks) const { return RankSet::of(mesh_, axes_, ranks); }
  static bool is_message(const IssuedCall& call) {
    return call.call.kind == Matcher::kSend || call.call.kind == Matcher::kRecv;
  }
  std::string name_of(const IssuedCall& call) const { return call.call.name + over(mesh_, call.call.axes); }

  std::string whom(const Site& site) const {
    constexpr size_t kMaxPairs = 3;
    std::vector<int> others;
    std::vector<std::string> pairs;
    std::vector<bool> is_done(class_of_.size());
    for (const int rank : site.ranks) {
      const int group = mesh_.index_in_group(mesh_.member(rank, site.call->call.axes, 0), axes_);
      if (!is_message(*site.call) && is_done[group]) continue;
      is_done[group] = true;
      const std::vector<int> own = awaited(class_of(rank).handle, rank);
      others.insert(others.end(), own.begin(), own.end());
      if (pairs.size() < kMaxPairs) pairs.push_back(fmt::format("{} for {}", rank, own[0]));
    }
    if (!is_message(*site.call) || site.ranks.size() == 1) return ", for " + set_of(others).to_string(mesh_);
    if (set_of(site.ranks).count(mesh_) > std::ssize(pairs)) pairs.emplace_back("so on");
    return ": " + join_words(pairs, "and");
  }

  // Says where all the ranks are, and returns the error with its code and place.
  Hang at(int handle, int rank, std::string message, std::string help) const {
    constexpr size_t kMaxSites = 8;
    const IssuedCall& call = calls_.issued(handle);
    const Span span = class_of(rank).handle < 0 ? call.location.span : class_of(rank).span;
    Diagnostic error{ErrorCode::kWouldHang, std::move(message), span, std::move(help)};
    std::map<std::pair<Span, Span>, size_t> indices;
    std::vector<Site> sites;
    for (const StuckClass& one : classes_) {
      const IssuedCall* own = one.handle < 0 ? nullptr : &calls_.issued(one.handle);
      const auto [entry, is_new] =
          indices.try_emplace({one.span, own != nullptr ? own->location.span : Span()}, sites.size());
      if (is_new) sites.push_back({one.span, own});
      for (const int member : one.ranks.members(mesh_, axes_)) sites[entry->second].ranks.push_back(member);
    }
    for (Site& site : sites) {
      if (site.span != span && error.causes.size() >= kMaxSites) continue;
      std::ranges::sort(site.ranks);
      const RankSet ranks = set_of(site.ranks);
      const bool is_one = ranks.count(mesh_) == 1;
      if (site.call == nullptr) {
        error.causes.push_back({site.span, fmt::format("{} {} no call after this step", ranks.to_string(mesh_),
                                                       is_one ? "makes" : "make")});
        continue;
      }
      const bool is_wait = site.span != site.call->location.span;
      std::string text = fmt::format("{} {} {} {}{}", ranks.to_string(mesh_), is_one ? "waits" : "wait",
                                     is_wait ? "here for the" : "in this", name_of(*site.call), whom(site));
      if (site.span == span && error.why.empty()) {
        error.why = std::move(text);
      } else {
        error.causes.push_back({site.span, std::move(text)});
      }
      if (is_wait) error.causes.push_back({site.call->location.span, "which starts here"});
    }
    if (call.call.kind == Matcher::kClaim && call.call.name != "sync_grad") {
      error.code = ErrorCode::kDiffersByRank;
      error.message =
          fmt::format("this {} is about all the ranks of its group, but they do not reach it together", call.call.name);
      error.help = "take this step after the ranks' own, where they all take it together";
    }
    return {std::move(error), call.location.frame};
  }

  Hang never_made(int handle, int rank) const {
    const IssuedCall& call = calls_.issued(handle);
    std::vector<int> absent = awaited(handle, rank);
    std::erase_if(absent, [&](int other) { return class_of(other).handle >= 0; });
    if (is_message(call)) {
      const bool sends = call.call.kind == Matcher::kSend;
      return at(
          handle, rank,
          fmt::format("rank {} would wait for ever, because rank {} never {}", rank, absent[0],
                      sends ? "receives this message" : "sends this message"),
          fmt::format("give rank {} a {} with {}={} in the same per_rank block, or put this call under an `if` that "
                      "leaves rank {} out. Each message needs one send and one recv, with the same axis",
                      absent[0], sends ? "recv" : "send", sends ? "src" : "dst",
                      mesh_.index_in_group(rank, call.call.axes), rank));
    }
    const AxisSet axes = call.call.axes | axes_;
    std::vector<bool> is_absent(class_of_.size());
    for (const int other : absent) is_absent[mesh_.index_in_group(other, axes_)] = true;
    const RankSet others = RankSet::where(mesh_, mesh_.all_axes(), [&](int other) {
      return is_absent[mesh_.index_in_group(other, axes_)] && mesh_.member(other, axes, 0) == 0;
    });
    return at(handle, rank,
              fmt::format("rank {} would wait for ever, because {} never {} this {}", rank, others.to_string(mesh_),
                          others.count(mesh_) == 1 ? "calls" : "call", call.call.name),
              "every rank of a group has to make each of its calls. Make the call outside the `if`, and keep only the "
              "use of its result inside; and repeat a loop with a call in it equally often on all ranks");
  }

  // No rank waits for these calls, but they would never end.
  Hang never_matched() const {
    std::optional<std::pair<int, int>> claim;
    for (const int rank : mesh_.group(0, axes_)) {
      for (const int posted : matcher_.pending(rank)) {
        const int handle = calls_.session->handles[posted];
        if (calls_.issued(handle).call.kind != Matcher::kClaim) return never_made(handle, rank);
        if (!claim) claim = {handle, rank};
      }
    }
    return never_made(claim.value().first, claim.value().second);
  }

  Hang cycle(std::vector<int> ranks) const {
    constexpr size_t kMaxNamed = 4;
    constexpr size_t kMaxDrawn = 12;
    std::rotate(ranks.begin(), std::ranges::min_element(ranks), ranks.end());
    const auto call_on = [&](int rank) -> const IssuedCall& { return calls_.issued(class_of(rank).handle); };
    const auto after = [&](size_t i) { return ranks[(i + 1) % ranks.size()]; };
    std::vector<std::string> waits;
    for (size_t i = 0; i < std::min(ranks.size(), kMaxNamed); ++i)
      waits.push_back(fmt::format("{}{} {}for {}", i == 0 ? "rank " : "", ranks[i], i == 0 ? "waits " : "", after(i)));
    if (ranks.size() > kMaxNamed) waits.push_back(fmt::format("so on round {} ranks", ranks.size()));
    const auto is_kind = [&](Matcher::Kind kind) {
      return [&, kind](int rank) { return call_on(rank).call.kind == kind; };
    };
    std::string help =
        "make the calls in one order on all ranks: a rank that waits in one group makes no call in another";
    if (ranks.size() == 1) {
      help =
          "this rank is its own peer, so check dst and src. If that is meant, as on a ring of one, start the call with "
          "async=true";
    } else if (std::ranges::all_of(ranks, is_kind(Matcher::kSend))) {
      help =
          "a send may block until it is received. Start it with async=true and wait for it after the recv, or let "
          "every other rank receive first";
    } else if (std::ranges::all_of(ranks, is_kind(Matcher::kRecv))) {
      help =
          "some rank has to send first. Start the recv with async=true and wait for it after the send, or let every "
          "other rank send first";
    } else if (std::ranges::any_of(ranks, [&](int rank) { return is_message(call_on(rank)); })) {
      help =
          "check that each send has a recv with the same axis and the opposite peer, and make the calls in one order "
          "on all ranks; or start the messages with "
          "async=true and wait for them later";
    }
    Hang hang = at(class_of(ranks[0]).handle, ranks[0],
                   ranks.size() == 1 ? fmt::format("rank {} would wait for itself for ever", ranks[0])
                                     : "the ranks would wait for each other for ever: " + join_words(waits, "and"),
                   std::move(help));
    hang.diagnostic.cycle_length = static_cast<int>(ranks.size());
    for (size_t i = 0; i < std::min(ranks.size(), kMaxDrawn); ++i)
      hang.diagnostic.cycle.push_back({ranks[i], name_of(call_on(ranks[i])), class_of(ranks[i]).span});
    return hang;
  }

  const Mesh& mesh_;
  const PendingCalls& calls_;
  const Matcher& matcher_ = calls_.session->matcher;
  const AxisSet axes_ = matcher_.distinguished();
  const std::vector<StuckClass> classes_;
  std::vector<size_t> class_of_;
};

}  // namespace

Hang describe_hang(const Mesh& mesh, const PendingCalls& calls, const std::vector<StuckClass>& classes) {
  return HangReport(mesh, calls, classes).describe();
}

}  // namespace spmdrun

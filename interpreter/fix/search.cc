#include "interpreter/fix/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "interpreter/fix/edits/candidates.h"
#include "interpreter/fix/outline.h"
#include "interpreter/fix/rewriter.h"
#include "interpreter/fix/screen.h"
#include "interpreter/verify/cost.h"
#include "support/thread_pool.h"

namespace spmdrun::fix {
namespace {

struct Tried {
  Candidate candidate;
  Screened result;
};

struct Proven {
  Candidate candidate;
  Proof proof;
};

int64_t added_length(const Candidate& candidate) {
  int64_t length = 0;
  for (const Edit& edit : candidate.edits) length += std::ssize(edit.text) - (edit.span.end - edit.span.begin);
  return length;
}

enum class Literals : uint8_t { kReplace, kKeep };

// The single edits of one text.
class Round {
 public:
  using Prove = std::function<std::optional<Proof>(const std::string& text, const Candidate& candidate)>;

  Round(const Subject& subject, std::string text, const Overrides& overrides, Timer& timer)
      : timer_(timer), outline_(subject, std::move(text), overrides), screen_(subject, draft(), overrides, timer) {}

  const Draft& draft() const { return outline_.draft(); }
  const Screen& screen() const { return screen_; }
  // After run() has found nothing: the edits that give a valid program, in order.
  std::vector<Tried>& still_wrong() { return still_wrong_; }

  // All the edits of one rank are screened before any is proven, so the number of threads does not matter.
  std::optional<Proven> run(const Suspects& suspects, const Prove& prove, Literals literals = Literals::kReplace) {
    std::vector<Candidate> candidates = list_candidates(outline_, suspects, timer_);
    if (literals == Literals::kKeep)
      std::erase_if(candidates, [](const Candidate& candidate) { return candidate.kind.replaces_literal; });
    for (auto first = candidates.begin(); first != candidates.end();) {
      const auto end = std::ranges::upper_bound(first, candidates.end(), first->rank, {}, &Candidate::rank);
      if (std::optional<Proven> proven = prove_best(screen_all({first, end}), prove)) return proven;
      first = end;
    }
    return std::nullopt;
  }

 private:
  std::vector<Tried> screen_one(const Candidate& candidate) const {
    const Screened result = screen_.test(candidate);
    if (result.outcome != Screened::kNeedsGradientRule) return {{candidate, result}};
    std::vector<Tried> tried;
    for (const Candidate& with_rule : candidate.with_gradient_rule) {
      tried.push_back({with_rule, screen_.test(with_rule)});
      tried.back().candidate.rank = candidate.rank;
    }
    return tried;
  }

  // Gives those that pass.
  std::vector<Tried> screen_all(std::span<const Candidate> candidates) {
    std::vector<std::vector<Tried>> results(candidates.size());
    std::atomic<size_t> next = 0;
    pool_.run([&](int worker) {
      for (size_t i = next++; i < candidates.size() && !pool_.has_failed(); i = next++) {
        worker == 0 ? timer_.poll() : timer_.check();
        results[i] = screen_one(candidates[i]);
      }
    });
    std::vector<Tried> passed;
    for (std::vector<Tried>& some : results) {
      for (Tried& tried : some) {
        if (tried.result.outcome == Screened::kPassed)
          passed.push_back(std::move(tried));
        else if (tried.result.outcome == Screened::kWrong)
          still_wrong_.push_back(std::move(tried));
      }
    }
    return passed;
  }

  // The least traffic, and then the shortest. But one that holds on more meshes goes before one that holds on fewer.
  std::optional<Proven> prove_best(std::vector<Tried> passed, const Prove& prove) {
    constexpr int kMaxProofs = 4;
    std::ranges::stable_sort(
        passed, {}, [](const Tried& tried) { return std::pair(tried.result.bytes, added_length(tried.candidate)); });
    std::optional<Proven> best;
    int proofs = 0;
    for (Tried& tried : passed) {
      std::optional<Proof> proof;
      try {
        proof = prove(apply_edits(draft().text(), tried.candidate.edits), tried.candidate);
      } catch (const OutOfTime&) {
        if (!best) throw;
        break;
      }
      if (!proof) {
        still_wrong_.push_back(std::move(tried));
        continue;
      }
      if (!proof->fails_on) return Proven{tried.candidate, *proof};
      if (!best || (proof->fails_for_uneven_blocks && !best->proof.fails_for_uneven_blocks))
        best = {tried.candidate, *proof};
      if (++proofs == kMaxProofs) break;
    }
    return best;
  }

  static constexpr int kMaxThreads = 8;

  Timer& timer_;
  Outline outline_;
  Screen screen_;
  // The evaluation of a large program uses all the cores itself, and several at once would need too much memory.
  ThreadPool pool_{verification::is_costly(draft().program.graph) ? 1 : std::min(available_cores(), kMaxThreads)};
  std::vector<Tried> still_wrong_;
};

// There is no time for all pairs. So the first edits are those that leave the outputs nearer to right, and of several
// that give the same outputs only the best is kept.
std::vector<Tried> first_edits(Round& round) {
  std::vector<Tried> edits = std::move(round.still_wrong());
  const Misfit& before = round.screen().misfit();
  const auto outputs_of = [](const Misfit& misfit) {
    return std::pair(misfit.faults, std::llround(misfit.error * 1e10));
  };
  std::set<std::pair<int, long long>> seen;
  // A fault that the outputs hide, or that shows only on another mesh, leaves them all alike.
  std::erase_if(edits, [&](const Tried& tried) {
    return tried.result.misfit.faults > 0 && !seen.insert(outputs_of(tried.result.misfit)).second;
  });
  std::ranges::stable_sort(edits, {}, [&](const Tried& tried) {
    const Misfit& after = tried.result.misfit;
    const bool is_nearer = after.faults <= before.faults && after.error < before.error - kSameValue;
    return after.faults < before.faults ? 0 : is_nearer ? 1 : 2;
  });
  return edits;
}

// Where a place in the edited text was, or the start of the edit that wrote it.
Span place_before(const std::vector<Edit>& edits, Span place) {
  int64_t shift = 0;
  for (const Edit& edit : edits) {
    const int64_t begin = edit.span.begin + shift;
    if (place.begin < begin) break;
    if (place.begin < begin + std::ssize(edit.text)) return edit.span;
    shift += std::ssize(edit.text) - (edit.span.end - edit.span.begin);
  }
  const auto begin = static_cast<uint32_t>(place.begin - shift);
  return {0, begin, begin};
}

ProvenFix fix_of(const Proven& proven) {
  const Candidate& edit = proven.candidate;
  return {edit.edits, edit.place, edit.kind.fault, edit.advice, proven.proof};
}

// The literal may equal a group's size by chance, and only the user knows. But one that the ranks' result does not
// depend on, like the 2 by which a loss scaler would have backed off, is no typed size.
ProvenFix fix_of_a_literal(const Subject& subject, const Proven& replaced, Round& round, const Suspects& suspects,
                           const Round::Prove& prove) try {
  ProvenFix fix = fix_of(replaced);
  const std::optional<Proven> other = round.run(suspects, prove, Literals::kKeep);
  if (!other) return fix;
  if (round.screen().is_unused_on_ranks(fix.place)) return fix_of(*other);
  fix.if_literal_stays =
      fmt::format("on line {}, {}", subject.sources.line_number(other->candidate.place), other->candidate.advice);
  return fix;
} catch (const OutOfTime&) {
  return fix_of(replaced);
}

ProvenFix both(const Sources& sources, const Candidate& first, const Proven& second) {
  const int line = sources.line_number(place_before(first.edits, second.candidate.place));
  return {compose(sources.text(0), first.edits, second.candidate.edits), first.place, first.kind.fault,
          fmt::format("make two edits. On line {}, {}. On line {}, {}", sources.line_number(first.place), first.advice,
                      line, second.candidate.advice),
          second.proof};
}

}  // namespace

std::optional<ProvenFix> search(const Subject& subject, const Overrides& overrides, const Diagnostic& error,
                                Timer& timer) {
  Suspects suspects = {error.span};
  for (const Label& label : error.trail) suspects.trail.push_back(label.span);
  Round round(subject, subject.sources.text(0), overrides, timer);
  // Such a claim is checked only for equal replicas, so if no output depends on it, any collective would pass for a
  // fix.
  const bool compares_claims = !subject.program.has_own_reference && subject.program.lossy_values.empty();
  if (error.code == ErrorCode::kFalseClaim && !compares_claims && round.screen().misfit().faults == 0)
    return std::nullopt;
  Prover prover(subject, round.draft(), overrides, timer);
  const auto prove = [&](const std::string& text, const Candidate& candidate) {
    return prover.prove(text, candidate.kind.replaces_literal);
  };
  if (const std::optional<Proven> single = round.run(suspects, prove)) {
    return single->candidate.kind.replaces_literal ? fix_of_a_literal(subject, *single, round, suspects, prove)
                                                   : fix_of(*single);
  }
  if (subject.max_edits < 2) return std::nullopt;

  for (const Tried& tried : first_edits(round)) {
    const Candidate& first = tried.candidate;
    if (!round.screen().may_build_on(first)) continue;
    Suspects moved = {moved_by(first.edits, suspects.cause), {moved_by(first.edits, first.place)}};
    for (const Span span : suspects.trail) moved.trail.push_back(moved_by(first.edits, span));
    Round next(subject, apply_edits(round.draft().text(), first.edits), overrides, timer);
    const std::optional<Proven> second = next.run(moved, [&](const std::string& text, const Candidate& candidate) {
      return prover.prove(text, first.kind.replaces_literal || candidate.kind.replaces_literal);
    });
    if (second) return both(subject.sources, first, *second);
  }
  return std::nullopt;
}

}  // namespace spmdrun::fix

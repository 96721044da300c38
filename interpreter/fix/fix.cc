#include "interpreter/fix/fix.h"

#include <fmt/core.h>

#include <exception>
#include <optional>
#include <string>
#include <utility>

#include "interpreter/fix/search.h"
#include "interpreter/fix/smaller.h"
#include "interpreter/fix/timer.h"
#include "interpreter/fix/wording.h"
#include "interpreter/verify/cost.h"

namespace spmdrun::fix {
namespace {

bool can_be_mended(const Findings& findings) {
  if (findings.is_inconclusive || findings.diagnostics.empty()) return false;
  // Edits are screened in f64, which would pass any edit of a branch that it does not take.
  if (findings.needs_rounding) return false;
  return findings.diagnostics.front().code != ErrorCode::kMiscomputed;
}

void add_note(Findings& findings, std::string text) {
  findings.diagnostics.front().causes.push_back({{}, std::move(text)});
}

void search_in_time(const Subject& subject, Timer& timer, Findings& findings) {
  const std::optional<Smaller> smaller = make_smaller(subject, findings.diagnostics.front(), timer);
  const double cost = smaller ? smaller->cost : verification::evaluation_cost(subject.program.graph);
  if (is_too_large(cost, subject.seconds)) {
    return add_note(findings, fmt::format("spmdrun did not search for a fix, because the program is too large to try "
                                          "edits within {:.3g} s. The search can use smaller sizes or counts if they "
                                          "are under `params`, and if the mismatch stays the same with them",
                                          subject.seconds));
  }
  const std::optional<ProvenFix> found =
      search(subject, smaller ? smaller->overrides : subject.overrides, findings.diagnostics.front(), timer);
  if (found) state_fix(subject, *found, smaller ? smaller->params : "", findings);
}

}  // namespace

void add_proven_fix(const Subject& subject, Findings& findings) {
  if (!(subject.seconds > 0) || !can_be_mended(findings)) return;
  Timer timer(subject.seconds, subject.progress);
  try {
    search_in_time(subject, timer, findings);
  } catch (const std::exception& error) {
    timer.rethrow_if_cancelled();
    add_note(findings, timer.has_run_out()
                           ? fmt::format("the search for a fix ran out of time after {:.3g} s{}", subject.seconds,
                                         subject.max_edits == 1 ? "; `spmdrun fix` searches for longer" : "")
                           : fmt::format("the search for a fix was abandoned: {}", error.what()));
  }
  timer.rethrow_if_cancelled();
}

}  // namespace spmdrun::fix

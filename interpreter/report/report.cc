#include "interpreter/report/report.h"

#include <algorithm>
#include <array>

#include "interpreter/report/plain_text.h"
#include "support/saturating.h"

namespace spmdrun {

std::string_view name_of(Verdict verdict) {
  static constexpr std::array<std::string_view, 7> kNames = {"verified", "unverified", "checked", "inconclusive",
                                                             "mismatch", "refused",    "failed"};
  return kNames[static_cast<int>(verdict)];
}

int exit_status(Verdict verdict) {
  if (verdict == Verdict::kMismatch) return 1;
  if (verdict == Verdict::kRefused) return 2;
  if (verdict == Verdict::kFailed) return 3;
  return verdict == Verdict::kInconclusive ? 4 : 0;
}

std::string_view name_of(Criterion criterion) {
  static constexpr std::array<std::string_view, 5> kNames = {"none", "tolerance", "audit", "elementwise", "rel_error"};
  return kNames.at(static_cast<int>(criterion));
}

std::string_view reason_for_pass(Criterion criterion) {
  if (criterion == Criterion::kAudit) return "every step was within rounding, and the error is under 10%";
  if (criterion == Criterion::kElementwise) return "every element is within a tight bound";
  return criterion == Criterion::kRelError ? "within the `rel_error` that the program states" : "";
}

double Report::median_seconds() const {
  std::vector<double> sorted = run_seconds;
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

int64_t Report::total(int64_t TrafficRow::*field) const {
  int64_t sum = 0;
  for (const TrafficRow& row : communication) sum = saturating_add(sum, row.*field);
  return sum;
}

const Diagnostic* Report::first_error() const {
  const auto error = std::ranges::find(diagnostics, Diagnostic::kError, &Diagnostic::severity);
  return error == diagnostics.end() ? nullptr : &*error;
}

void Report::stop(Verdict why, const std::vector<Diagnostic>& errors) {
  verdict = why;
  cause.reset();
  diagnostics.insert(diagnostics.begin(), errors.begin(), errors.end());
}

std::string line_label(Span span, const Sources& sources) {
  if (!sources.is_user_code(span)) return "lib";
  if (span.source == 0) return std::to_string(sources.line_number(span));
  // The folder is left out, unless it is all that tells two files apart.
  const std::string& path = sources.name(span.source);
  const auto file_name = [](std::string_view whole) { return whole.substr(whole.rfind('/') + 1); };
  int namesakes = 0;
  for (int source = 0; source <= sources.last_import(); ++source)
    namesakes += file_name(sources.name(source)) == file_name(path) ? 1 : 0;
  return visible(namesakes > 1 ? path : file_name(path)) + ":" + std::to_string(sources.line_number(span));
}

std::string line_name(Span span, const Sources& sources) {
  if (!sources.is_user_code(span)) return "library";
  return (span.source == 0 ? "line " : "") + line_label(span, sources);
}

Verdict worst_verdict(const std::vector<Report>& reports) {
  Verdict worst = Verdict::kVerified;
  for (const Report& report : reports) worst = std::max(worst, report.verdict);
  return worst;
}

}  // namespace spmdrun

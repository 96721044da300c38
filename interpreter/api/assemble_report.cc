#include <fmt/core.h>

#include <algorithm>

#include "interpreter/api/stages.h"
#include "interpreter/perf/accounts.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

Diagnostic excess(const Bound& bound, std::string_view key, int64_t used, std::string_view claim,
                  std::string_view remedy) {
  Diagnostic error = {.code = ErrorCode::kOverBudget,
                      .message = fmt::format("{}, over the budget of {}", claim, bound.most),
                      .span = bound.span,
                      .help = std::string(remedy),
                      .why = fmt::format("exceeded by {}", used - bound.most)};
  if (bound.span.source != 0) return error;  // it is an exercise's, which a submission cannot change
  error.help += fmt::format(", or raise the budget to `{}: {}`", key, used);
  error.fix = {{bound.span, std::to_string(used)}};
  return error;
}

void add_excesses_of_ranks(const Budget& budget, const std::vector<RankLoad>& loads, std::vector<Diagnostic>& errors) {
  const auto sender = std::ranges::max_element(loads, {}, &RankLoad::bytes);
  if (budget.rank_bytes && sender->bytes > budget.rank_bytes->most) {
    errors.push_back(excess(*budget.rank_bytes, "rank_bytes", sender->bytes,
                            fmt::format("rank {} sends {}", sender - loads.begin(), counted(sender->bytes, "byte")),
                            "send less, or spread the sending more evenly over the ranks"));
  }
  const auto worker = std::ranges::max_element(loads, {}, &RankLoad::flops);
  if (budget.rank_flops && worker->flops > budget.rank_flops->most) {
    errors.push_back(excess(
        *budget.rank_flops, "rank_flops", worker->flops,
        fmt::format("rank {} computes {} in matrix products", worker - loads.begin(), counted(worker->flops, "FLOP")),
        "divide the products among the ranks, so that no rank repeats another's work"));
  }
}

// The steps that tie for the largest share, or the first few of them.
std::vector<Label> largest_shares(const Report& report, int64_t TrafficRow::*amount, std::string_view unit) {
  constexpr size_t kMaxLabels = 3;
  const int64_t largest = std::ranges::max(report.communication, {}, amount).*amount;
  std::vector<Label> labels;
  for (const TrafficRow& row : report.communication) {
    if (row.*amount < largest || labels.size() == kMaxLabels) continue;
    labels.push_back(
        {row.span, fmt::format("{}: {} in {}{}", labels.empty() ? "the largest share" : "an equal share",
                               counted(largest, unit), row.backward ? "its gradient's " : "", row.collective)});
  }
  return labels;
}

// An error for each bound that the traffic, or a rank's planned memory or load, is over.
std::vector<Diagnostic> budget_excesses(const Budget& budget, const Report& report,
                                        const std::vector<int64_t>& planned_bytes) {
  std::vector<Diagnostic> errors;
  if (const int64_t bytes = report.total_bytes(); budget.bytes && bytes > budget.bytes->most) {
    errors.push_back(excess(*budget.bytes, "bytes", bytes, "the ranks send " + counted(bytes, "byte"),
                            "compute more before you communicate, so that a smaller tensor is sent, and give each rank "
                            "only the part that it needs"));
    if (bytes > 0) errors.back().causes = largest_shares(report, &TrafficRow::bytes, "byte");
  }
  if (const int64_t calls = report.total_calls(); budget.collectives && calls > budget.collectives->most) {
    errors.push_back(excess(*budget.collectives, "collectives", calls,
                            "the program calls " + counted(calls, "collective"),
                            "send several values as one bucket, as in `a, b: all_reduce(a, b)`"));
    if (calls > 0) errors.back().causes = largest_shares(report, &TrafficRow::calls, "call");
  }
  const auto peak = std::max_element(planned_bytes.begin(), planned_bytes.end());
  if (budget.memory && *peak > budget.memory->most) {
    errors.push_back(
        excess(*budget.memory, "memory", *peak,
               fmt::format("rank {} needs {} of memory", peak - planned_bytes.begin(), counted(*peak, "byte")),
               "shard more, or `recompute` what the backward pass keeps"));
  }
  add_excesses_of_ranks(budget, report.loads, errors);
  return errors;
}

// Any sign of a fault is a mismatch, even beside a lack of evidence. Both verdicts have a cause.
void decide_verdict(const CheckedProgram& program, const Results& results, Verdict if_faultless, Report& report) {
  const std::vector<Diagnostic> excesses = budget_excesses(program.budget, report, results.planned_bytes);
  const bool is_inconclusive = results.findings.is_inconclusive;
  const bool is_budget_the_cause = is_inconclusive && !excesses.empty();
  std::vector<Diagnostic>& diagnostics = report.diagnostics;
  diagnostics.insert(is_budget_the_cause ? diagnostics.begin() : diagnostics.end(), excesses.begin(), excesses.end());
  if (is_budget_the_cause) report.cause = {excesses.front().span, excesses.front().message};
  for (size_t i = 0; i < report.outputs.size() && !report.cause; ++i) {
    const Comparison& output = report.outputs[i];
    if (!output.ok) report.cause = {program.outputs[i].span, output.name + " is out of tolerance"};
  }
  if (const Diagnostic* error = report.first_error(); error != nullptr && !report.cause) {
    report.cause = {error->span, error->message};
  }
  if (is_inconclusive && !is_budget_the_cause) {
    report.verdict = Verdict::kInconclusive;
  } else {
    report.verdict = report.cause ? Verdict::kMismatch : if_faultless;
  }
}

void add_results(const CheckedProgram& program, Results results, Report& report) {
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const Layout& layout = program.graph.layout(program.outputs[i].value);
    report.values.push_back({program.outputs[i].name, layout.whole_shape(), layout.placement_text(program.graph.mesh)});
    if (i < results.pieces.size()) report.values[i].pieces = std::move(results.pieces[i]);
    if (i < results.wholes.size()) report.values[i].whole = std::move(results.wholes[i]);
  }
  for (const std::vector<Diagnostic>& some : {program.warnings, results.count_warnings, results.timeline_warnings,
                                              results.profile.warnings, results.findings.diagnostics}) {
    report.diagnostics.insert(report.diagnostics.end(), some.begin(), some.end());
  }
  report.backend = results.machine.backend;
  report.backend_description = results.machine.description;
  report.processes = std::move(results.machine.processes);
  report.steps = std::move(results.steps);
  report.communication = std::move(results.traffic);
  report.outputs = std::move(results.findings.outputs);
  report.cause = results.findings.cause;
  report.watched = std::move(results.watched);
  report.peak_bytes = results.measured_bytes.empty() ? results.planned_bytes : results.measured_bytes;
  report.loads = std::move(results.loads);
  report.run_seconds = std::move(results.run_seconds);
  report.listing = std::move(results.listing);
  report.accounts = results.profile.accounts;
  report.timeline = results.timeline;
  report.prediction = results.profile.prediction;
  report.model = results.page;
  // The accounts start with the same rows, and have their times.
  for (size_t i = 0; report.ran() && report.accounts && i < report.communication.size(); ++i) {
    report.communication[i].seconds = report.accounts->rows.at(i).seconds;
    report.communication[i].waiting_seconds = report.accounts->rows.at(i).waiting_seconds;
  }
  if (results.if_faultless) decide_verdict(program, results, *results.if_faultless, report);
}

}  // namespace

Report assemble_report(const Compiled& compiled, Results results, const std::optional<Error>& error) {
  Report report = {.program = compiled.path, .sources = compiled.sources};
  for (const FileUse& file : compiled.files) report.files_read.push_back(file.path);
  if (results.has_begun) report.mesh = compiled.mesh;
  if (results.has_begun && compiled.program) add_results(*compiled.program, std::move(results), report);
  if (error) report.stop(error->verdict, error->diagnostics);
  return report;
}

}  // namespace spmdrun

#include "interpreter/report/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "interpreter/report/tensor_text.h"
#include "interpreter/report/watch_log.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

constexpr int kWidestName = 40;
constexpr int kWidestRowOfLeaves = 60;
constexpr int kLabelWidth = 9;      // of "traffic: " and the lines like it
constexpr size_t kMaxOutputs = 40;  // each of those that pass, are inconclusive and are wrong

std::string processes_text(const std::vector<Process>& processes) {
  constexpr size_t kMaxListed = 64;
  std::string text;
  for (size_t rank = 0; rank < std::min(processes.size(), kMaxListed); ++rank) {
    text += fmt::format("{:9}rank {} on {}: {}\n", rank == 0 ? "where:" : "", rank, visible(processes[rank].host),
                        visible(processes[rank].device));
  }
  if (processes.size() <= kMaxListed) return text;
  return text + fmt::format("{:9}... and {} more, which the JSON report lists\n", "", processes.size() - kMaxListed);
}

std::string totals_text(const Report& report) {
  std::string text = "traffic: none\n";
  if (!report.communication.empty()) {
    text = fmt::format("traffic: {} in {}{}\n", bytes_text(static_cast<double>(report.total_bytes())),
                       counted(report.total_calls(), "call"), report.script ? ", counting 4 bytes for each float" : "");
  }
  if (!report.peak_bytes.empty()) {
    const auto least = std::ranges::min_element(report.peak_bytes);
    const auto most = std::ranges::max_element(report.peak_bytes);
    text += fmt::format("memory:  {} {} on ", report.ran() ? "peak" : "planned peak",
                        bytes_text(static_cast<double>(*most)));
    text += *least == *most ? "each rank\n" : fmt::format("rank {}\n", most - report.peak_bytes.begin());
  }
  if (report.ran()) {
    text += "time:    " + seconds_text(report.median_seconds());
    if (report.run_seconds.size() > 1) {
      const auto [fastest, slowest] = std::ranges::minmax(report.run_seconds);
      text += fmt::format(", the median of {} runs from {} to {}", report.run_seconds.size(), seconds_text(fastest),
                          seconds_text(slowest));
    }
    text += "\n";
  }
  return text;
}

std::string pieces_text(const Report& report, const TextStyle& style) {
  std::string text;
  for (const OutputValue& value : report.values) {
    if (value.pieces.empty()) continue;
    const std::string title = fmt::format("{} {} {}\n", style.paint(Ink::kBold, clipped(value.name, kWidestName)),
                                          to_string(value.shape), visible(value.placement));
    text += wrapped(title, style.width, 4) + side_by_side(panels_of(value.pieces), style) + "\n";
  }
  return text;
}

std::string error_text(double error) {
  if (std::isnan(error)) return "nan";
  return error == 0 ? "0" : fmt::format("{:.1e}", error);
}

Cell result_cell(const Comparison& output) {
  if (output.ok) {
    const std::string_view reason = reason_for_pass(output.passed_by);
    return {reason.empty() ? "ok" : fmt::format("ok: {}", reason), Ink::kGreen};
  }
  if (output.is_inconclusive) return {"INCONCLUSIVE", Ink::kYellow};
  return {output.ratio && !output.is_ratio_trivial
              ? fmt::format("MISMATCH: {:.{}g} times what it should be", *output.ratio,
                            std::fabs(*output.ratio - 1) < 1e-5 ? 10 : 6)
              : "MISMATCH",
          Ink::kRed};
}

// Leaves that differ only in their indices, and that have the same result, share a row. It is that of the worst if they
// pass, and otherwise of the first.
std::vector<Comparison> with_alike_leaves_joined(const std::vector<Comparison>& outputs) {
  std::vector<Comparison> joined;
  std::vector<int> counts;
  std::map<std::tuple<std::string, Shape, std::string>, size_t> rows;
  for (const Comparison& output : outputs) {
    const auto [entry, is_new] =
        rows.try_emplace({without_indices(output.name), output.shape, result_cell(output).text}, joined.size());
    if (is_new || output.name == root_name(output.name)) {
      entry->second = joined.size();
      joined.push_back(output);
      counts.push_back(0);
    }
    if (output.ok && output.rel_error > joined[entry->second].rel_error) joined[entry->second] = output;
    ++counts[entry->second];
  }
  for (size_t row = 0; row < joined.size(); ++row) {
    if (counts[row] == 1) continue;
    std::string& name = joined[row].name;
    name = joined[row].ok ? fmt::format("{} (worst of {})", clipped(without_indices(name), kWidestName), counts[row])
                          : fmt::format("{} (first of {})", clipped(name, kWidestName), counts[row]);
  }
  return joined;
}

// A script's gradients, or weights, of one step share a row if they have the same result. The error has the details.
std::vector<Comparison> with_groups_joined(const std::vector<Comparison>& outputs) {
  std::vector<Comparison> joined;
  std::vector<int> counts;
  std::map<std::string, int> sizes;
  std::map<std::pair<std::string, std::string>, size_t> rows;
  for (Comparison output : outputs) {
    const auto [entry, is_new] = rows.try_emplace({output.group, result_cell(output).text}, joined.size());
    if (!output.group.empty()) output.detail.clear();
    if (is_new || output.group.empty()) {
      entry->second = joined.size();
      joined.push_back(output);
      counts.push_back(0);
    }
    if (output.rel_error > joined[entry->second].rel_error) joined[entry->second] = output;
    ++counts[entry->second];
    ++sizes[output.group];
  }
  for (size_t row = 0; row < joined.size(); ++row) {
    Comparison& output = joined[row];
    if (output.group.empty()) continue;
    const int size = sizes[output.group];
    output.name = counts[row] == 1      ? fmt::format("{}: {}", output.group, output.name)
                  : counts[row] == size ? fmt::format("{}: worst of all {}", output.group, size)
                                        : fmt::format("{}: worst of {}", output.group, counts[row]);
  }
  return joined;
}

// If the table is too wide, each result keeps its word in the row, and the reason after it may go under the row.
std::string outputs_table(std::vector<std::vector<Cell>> rows, const TextStyle& style) {
  const auto fits = [&](const std::string& line) { return display_width(line) <= style.width; };
  if (std::ranges::all_of(lines_of(table_text(rows, "llrrl", {})), fits)) return table_text(rows, "llrrl", style);
  for (std::vector<Cell>& row : rows) {
    const Cell result = row.back();
    const size_t colon = result.text.find(": ");
    if (colon == std::string::npos) continue;
    row.back().text.resize(colon);
    row.push_back({result.text.substr(colon + 2), result.ink});
  }
  return table_text(rows, "llrrll", style, {.foldable = {{5}}});
}

std::string outputs_text(const Report& report, const TextStyle& style) {
  if (report.outputs.empty()) return "";
  std::vector<std::vector<Cell>> rows = {{{"output"}, {"shape"}, {"rel. error"}, {"tolerance"}, {""}}};
  std::string details;
  size_t passed = 0;
  size_t inconclusive = 0;
  size_t failed = 0;
  const bool is_long = report.outputs.size() > kMaxOutputs || report.script;
  const auto join = report.script ? with_groups_joined : with_alike_leaves_joined;
  for (const Comparison& output : is_long ? join(report.outputs) : report.outputs) {
    size_t& count = output.ok ? passed : (output.is_inconclusive ? inconclusive : failed);
    if (++count > kMaxOutputs) continue;
    const std::string name = clipped(output.name, is_long ? kWidestRowOfLeaves : kWidestName);
    rows.push_back({{name},
                    {to_string(output.shape)},
                    {error_text(output.rel_error)},
                    {error_text(output.tolerance)},
                    result_cell(output)});
    const bool was_said = report.cause && report.cause->message.ends_with(output.detail);
    if (!output.ok && !output.detail.empty() && !was_said)
      details += fmt::format("{}: {}\n", name, clipped(output.detail, 1000));
  }
  const std::string text = outputs_table(std::move(rows), style) + and_more(passed, kMaxOutputs, " that pass\n") +
                           and_more(inconclusive, kMaxOutputs, " that are inconclusive\n") +
                           and_more(failed, kMaxOutputs, " that do not pass\n");
  return text + (details.empty() ? "" : "\n" + wrapped(details, style.width, 2)) + "\n";
}

std::string summary(const Report& report, int64_t errors) {
  if (report.verdict == Verdict::kUnverified) return "nothing was compared";
  if (report.verdict == Verdict::kChecked) return "nothing was run";
  const std::string outputs = counted(std::ssize(report.outputs), report.script ? "tensor" : "output");
  if (report.verdict == Verdict::kVerified) {
    const auto audited = std::ranges::count(report.outputs, Criterion::kAudit, &Comparison::passed_by);
    return audited == 0 ? outputs + " within tolerance"
                        : fmt::format("{} of {} over the tolerance, but only through rounding", audited, outputs);
  }
  const auto inconclusive =
      std::ranges::count_if(report.outputs, [](const Comparison& each) { return !each.ok && each.is_inconclusive; });
  if (report.verdict == Verdict::kInconclusive) {
    return fmt::format("no fault was found, but {} could not be verified",
                       inconclusive > 0 ? fmt::format("{} of {}", inconclusive, outputs) : "the run");
  }
  const auto wrong = std::ranges::count(report.outputs, false, &Comparison::ok) - inconclusive;
  if (wrong > 0) return fmt::format("{} of {} out of tolerance", wrong, outputs);
  return errors > 0 ? counted(errors, "error") : "the run differs from the reference";
}

std::string clauses(std::initializer_list<std::string_view> parts) {
  std::string text;
  for (const std::string_view part : parts) text.append(text.empty() || part.empty() ? "" : "; ").append(part);
  return text;
}

// The last line begins with the verdict's word. What does not fit in that line goes before it.
std::string verdict_text(const Report& report, const TextStyle& style) {
  Ink ink = exit_status(report.verdict) == 0 ? Ink::kGreen : Ink::kRed;
  if (report.verdict == Verdict::kUnverified || report.verdict == Verdict::kInconclusive) ink = Ink::kYellow;
  const auto warnings = std::ranges::count(report.diagnostics, Diagnostic::kWarning, &Diagnostic::severity);
  const auto errors = std::ssize(report.diagnostics) - warnings;
  const std::string_view word = name_of(report.verdict);
  const std::string result = summary(report, errors) + (warnings > 0 ? ", " + counted(warnings, "warning") : "");
  const std::string mesh = report.mesh ? "mesh " + clipped(report.mesh->to_string(), 200) : "";
  const bool is_on_one_rank = (report.ran() || report.script) && report.mesh && report.mesh->ranks() == 1;
  const std::string caveat = is_on_one_rank ? "on one rank, nothing was distributed" : "";
  const std::string backend = report.backend_description.empty()
                                  ? ""
                                  : fmt::format("{} back end, {}", report.backend, visible(report.backend_description));
  const auto fits = [&](const std::string& rest) { return std::ssize(word) + 2 + display_width(rest) <= style.width; };
  const auto lines = [&](const std::string& before, const std::string& rest) {
    return (before.empty() ? "" : wrapped(before + "\n", style.width, 2)) + style.paint(ink, word) + ": " + rest + "\n";
  };
  // The back end's description differs between machines. In a usual width, it must not decide what the last line has.
  constexpr int kLeastWidthForBackEnd = 120;
  if (const std::string all = clauses({result, mesh, caveat, backend});
      style.width >= kLeastWidthForBackEnd && fits(all))
    return lines("", all);
  if (const std::string rest = clauses({result, mesh, caveat}); fits(rest)) return lines(backend, rest);
  if (const std::string rest = clauses({result, caveat}); fits(rest)) return lines(clauses({mesh, backend}), rest);
  if (fits(result)) return lines(clauses({mesh, caveat, backend}), result);
  return lines(clauses({result, mesh, caveat, backend}), "see above");
}

}  // namespace

ReportText report_text(const Report& report, const TextStyle& style, bool show_pieces) {
  ReportText text;
  const bool stopped = report.verdict == Verdict::kRefused || report.verdict == Verdict::kFailed;
  if (report.script) {
    if (!stopped)
      text.steps = script_text(report, style) + wrapped(totals_text(report), style.width, kLabelWidth) + "\n";
  } else if (report.ran() || !stopped) {
    text.steps = report.listing.empty() ? steps_text(report, style) : report.listing;
    const std::string totals = totals_text(report) + processes_text(report.processes) + prediction_text(report);
    text.steps += "\n" + accounts_text(report, style) + wrapped(totals, style.width, kLabelWidth) + "\n";
    if (show_pieces) text.steps += pieces_text(report, style);
    text.steps += watched_text(report.watched, report.sources, style);
  }
  text.diagnostics = diagnostics_text(report.diagnostics, report.sources, style);
  text.outputs = outputs_text(report, style);
  text.cause = cause_text(report, style);
  text.verdict = verdict_text(report, style);
  return text;
}

}  // namespace spmdrun

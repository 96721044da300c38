#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "interpreter/perf/accounts.h"
#include "interpreter/perf/predict.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

constexpr int kWidestAccountName = 56;
constexpr size_t kMaxRows = 40;

using Line = std::vector<Cell>;

std::string maybe_seconds(const std::optional<double>& seconds) { return seconds ? seconds_text(*seconds) : ""; }

std::string decimal_text(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 7> kPrefixes = {"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{:.3g} {}{}", amount, kPrefixes.at(prefix), unit);
}

std::string share_text(double part, double whole) { return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0); }

Cell line_cell(const Report& report, Span span) {
  return span.exists() ? Cell{line_label(span, report.sources), Ink::kFaint} : Cell();
}

std::string cut_table(std::vector<Line> lines, std::string_view alignment, const TextStyle& style) {
  if (lines.size() == 1) return "";
  const size_t left_out = lines.size() - std::min(lines.size(), kMaxRows + 1);
  lines.resize(lines.size() - left_out);
  const std::string rest = left_out > 0 ? fmt::format("... and {} more, which --json has\n", left_out) : "";
  return table_text(lines, alignment, style) + rest + "\n";
}

std::string subject_of(const Report& report, const TrafficRow& row) {
  if (row.level == TrafficRow::kTensor) return one_line(row.tensor, kWidestAccountName);
  if (row.level == TrafficRow::kAxis) return clipped(row.axes_text(), kWidestAccountName);
  if (row.level == TrafficRow::kIteration)
    return row.iterations.empty() ? "no repeat" : std::to_string(row.iterations[0]);
  return one_line(report.sources.text(row.span), kWidestAccountName);
}

std::string level_text(const Report& report, TrafficRow::Level level, const TextStyle& style) {
  std::vector<const TrafficRow*> rows;
  for (const TrafficRow& row : report.accounts->rows) {
    if (row.level == level) rows.push_back(&row);
  }
  if (rows.empty()) return "";
  const bool sends = level != TrafficRow::kCompute;
  if (!sends) std::stable_sort(rows.begin(), rows.end(), [](auto* a, auto* b) { return a->seconds > b->seconds; });
  const std::string kind = report.accounts->predicted ? "predicted " : "";
  std::vector<Line> lines = {{{"line"},
                              {std::string(rows[0]->level_name())},
                              {"pass"},
                              {"collective"},
                              {"calls"},
                              {"bytes"},
                              {kind + (sends ? "moving" : "time")},
                              {"waiting"},
                              {"bus bandwidth"}}};
  for (const TrafficRow* row : rows) {
    const std::optional<double> bandwidth = row->bus_bandwidth();
    lines.push_back({line_cell(report, row->span),
                     {subject_of(report, *row)},
                     {row->backward ? "backward" : "forward"},
                     {row->collective, Ink::kCyan},
                     {sends ? std::to_string(row->calls) : ""},
                     {sends ? bytes_text(static_cast<double>(row->bytes)) : ""},
                     {maybe_seconds(row->seconds)},
                     {sends ? maybe_seconds(row->waiting_seconds) : ""},
                     {bandwidth ? decimal_text(*bandwidth, "B/s") : ""}});
  }
  return cut_table(std::move(lines), "rlllrrrrr", style);
}

std::string codecs_text(const Report& report, const TextStyle& style) {
  const std::string kind = report.accounts->predicted ? "predicted " : "";
  std::vector<Line> lines = {{{"line"},
                              {"encoded tensor"},
                              {"calls"},
                              {"plain"},
                              {"encoded"},
                              {"ratio"},
                              {"rel. error"},
                              {kind + "encode"},
                              {kind + "decode"}}};
  for (const CodecAccount& row : report.accounts->codecs) {
    lines.push_back({line_cell(report, row.span),
                     {one_line(row.tensor, kWidestAccountName) + (row.backward ? " (recomputed)" : "")},
                     {std::to_string(row.calls)},
                     {bytes_text(static_cast<double>(row.plain_bytes))},
                     {bytes_text(static_cast<double>(row.encoded_bytes))},
                     {fmt::format("{:.2f}", row.ratio())},
                     {row.rel_error ? fmt::format("{:.1e}", *row.rel_error) : ""},
                     {maybe_seconds(row.encode_seconds)},
                     {maybe_seconds(row.decode_seconds)}});
  }
  return cut_table(std::move(lines), "rlrrrrrrr", style);
}

std::string hardware_line(const Prediction& prediction) {
  const std::string& description = prediction.hardware_description;
  return visible(prediction.hardware) + (description.empty() ? "" : " (" + one_line(description, 200) + ")");
}

Line plan_line(const Report& plan, const std::string& mesh) {
  const std::string verdict(name_of(plan.verdict));
  if (!plan.prediction || !plan.mesh) {
    Line line(9);
    line.front() = {clipped(mesh, kWidestAccountName)};
    line.back() = {verdict, Ink::kRed};
    return line;
  }
  const Prediction& prediction = *plan.prediction;
  const auto peak = static_cast<double>(*std::max_element(plan.peak_bytes.begin(), plan.peak_bytes.end()));
  Cell note = plan.verdict == Verdict::kChecked ? Cell() : Cell{"over budget", Ink::kRed};
  if (peak > prediction.memory_bytes) note = {note.text + (note.text.empty() ? "" : ", ") + "does not fit", Ink::kRed};
  return {{clipped(plan.mesh->to_string(), kWidestAccountName)},
          {std::to_string(plan.mesh->ranks())},
          {bytes_text(static_cast<double>(plan.total_bytes()))},
          {bytes_text(peak)},
          {decimal_text(prediction.product_operations, "FLOP")},
          {seconds_text(prediction.seconds)},
          {std::string(prediction.bound())},
          {share_text(prediction.idle_seconds, prediction.seconds)},
          note};
}

}  // namespace

std::string accounts_text(const Report& report, const TextStyle& style) {
  if (!report.accounts) return "";
  std::string text;
  for (const TrafficRow::Level level :
       {TrafficRow::kStep, TrafficRow::kTensor, TrafficRow::kAxis, TrafficRow::kIteration, TrafficRow::kCompute}) {
    if (report.accounts->in_full || (report.prediction && level == TrafficRow::kAxis))
      text += level_text(report, level, style);
  }
  return text + codecs_text(report, style);
}

std::string prediction_text(const Report& report) {
  if (!report.prediction) return "";
  const Prediction& p = *report.prediction;
  return fmt::format(
      "work:    {} in products, and {} through other kernels, over all ranks\n"
      "time:    predicted {}, bound by {}\n"
      "         the busiest rank, {}, computes for {}, communicates for {} and is idle for {} ({})\n"
      "         on {}\n",
      decimal_text(p.product_operations, "FLOP"),
      decimal_text(p.other_operations, p.other_operations < 999.5 ? "elements" : " elements"), seconds_text(p.seconds),
      p.bound(), p.rank, seconds_text(p.compute_seconds), seconds_text(p.communication_seconds),
      seconds_text(p.idle_seconds), share_text(p.idle_seconds, p.seconds), hardware_line(p));
}

std::string plans_text(const std::vector<Report>& plans, const std::vector<std::string>& meshes,
                       const TextStyle& style) {
  std::vector<Line> lines = {
      {{"mesh"}, {"ranks"}, {"traffic"}, {"peak memory"}, {"products"}, {"predicted time"}, {"bound"}, {"idle"}, {""}}};
  std::string hardware;
  for (size_t i = 0; i < plans.size(); ++i) {
    lines.push_back(plan_line(plans[i], meshes[i]));
    if (plans[i].prediction) hardware = "\npredicted for " + hardware_line(*plans[i].prediction) + "\n";
  }
  return table_text(lines, "lrrrrrlrl", style) + hardware;
}

}  // namespace spmdrun

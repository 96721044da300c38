// The tables of `spmdrun torch`.
#include <fmt/core.h>

#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

constexpr int kWidestCode = 160;
constexpr size_t kMaxScriptRows = 40;

std::string script_table(std::vector<std::vector<Cell>> rows, std::string_view alignment, const TableLayout& layout,
                         const TextStyle& style) {
  const size_t count = rows.size() - 1;
  if (count == 0) return "";
  rows.resize(std::min(count, kMaxScriptRows) + 1);
  return table_text(rows, alignment, style, layout) + and_more(count, kMaxScriptRows, ", which --json lists\n") + "\n";
}

}  // namespace

std::string script_text(const Report& report, const TextStyle& style) {
  const ScriptRun script = report.script.value_or(ScriptRun());
  const auto line_of = [&](Span span) { return Cell{line_label(span, report.sources)}; };
  std::vector<std::vector<Cell>> inputs = {{{"line"}, {"input"}, {"tensors"}, {"given to the single-device run"}}};
  for (const ScriptInput& input : script.inputs)
    inputs.push_back({line_of(input.span), {input.kind}, {std::to_string(input.count)}, {visible(input.text)}});

  const bool has_groups = report.mesh && report.mesh->axis_count() > 1;
  std::vector<std::vector<Cell>> calls = {{{"line"}, {"code"}, {"collective"}, {"over"}, {"calls"}, {"bytes"}}};
  for (const TrafficRow& row : report.communication) {
    const bool is_subgroup = row.axes_text().starts_with("ranks ");
    calls.push_back({line_of(row.span),
                     {one_line(report.sources.text(row.span), kWidestCode)},
                     {row.collective + (row.backward ? " (backward)" : "")},
                     {has_groups || is_subgroup ? visible(row.axes_text()) : ""},
                     {std::to_string(row.calls)},
                     {bytes_text(static_cast<double>(row.bytes))}});
  }
  std::string text = script_table(inputs, "rlrl", {.key_columns = 2, .main_column = 3}, style) +
                     script_table(calls, "rlllrr", {.key_columns = 2, .main_column = 1}, style);
  if (script.steps == 0) return text;
  std::string steps = fmt::format("steps:   {} compared", script.steps);
  if (script.stopped_after > 0) steps += fmt::format("; the script was stopped after {}", script.stopped_after);
  return text + wrapped(steps + "\n", style.width, 9);
}

}  // namespace spmdrun

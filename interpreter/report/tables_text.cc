// The tables of the text report: steps, traffic and codecs.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "interpreter/perf/accounts.h"
#include "interpreter/report/text.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

constexpr int kWidestAccountName = 160;
constexpr size_t kMaxRows = 40;

using Line = std::vector<Cell>;

std::string maybe_seconds(const std::optional<double>& seconds) { return seconds ? seconds_text(*seconds) : ""; }

Cell line_cell(const Report& report, Span span) {
  return span.exists() ? Cell{line_label(span, report.sources), Ink::kFaint} : Cell();
}

std::string cut_table(std::vector<Line> lines, std::string_view alignment, size_t key_columns, const TextStyle& style) {
  if (lines.size() == 1) return "";
  const std::string rest = and_more(lines.size() - 1, kMaxRows, ", which --json lists\n");
  lines.resize(std::min(lines.size(), kMaxRows + 1));
  return table_text(lines, alignment, style, {.key_columns = key_columns, .main_column = 1}) + rest + "\n";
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
  if (!sends) std::ranges::stable_sort(rows, std::greater(), &TrafficRow::seconds);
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
  return cut_table(std::move(lines), "rlllrrrrr", 3, style);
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
  return cut_table(std::move(lines), "rlrrrrrrr", 2, style);
}

constexpr int kWidestStep = 160;
constexpr int kWidestField = 200;
constexpr int kDeepestIndent = 4;
constexpr size_t kMaxResults = 6;
constexpr size_t kMaxLinesInRun = 300;

enum Column { kLine, kStep, kRanks, kTimes, kShape, kType, kPlacement, kCollective, kBytes, kWhy, kColumnCount };

// As in a program, an axis that is left out is replicated.
std::string without_replicated_axes(std::string placement) {
  constexpr std::string_view kReplicated = ": replicated";
  for (size_t at = placement.find(kReplicated); at != std::string::npos; at = placement.find(kReplicated)) {
    const size_t before = placement.find_last_of("{,", at);
    const size_t end = at + kReplicated.size();
    if (placement[before] == '{') {
      placement.erase(before + 1, end - before + 1);
    } else {
      placement.erase(before, end - before);
    }
  }
  return placement;
}

bool are_alike(const StepResult& a, const StepResult& b) {
  return a.shape == b.shape && a.dtype == b.dtype && a.placement == b.placement;
}

// Leaves that differ only in their indices become one result, `layers[*].up`, if they are all alike.
std::vector<StepResult> with_entries_joined(const std::vector<StepResult>& results) {
  struct Group {
    const StepResult* first = nullptr;
    int size = 0;
    bool is_alike = true;
  };
  std::map<std::string, Group> groups;
  for (const StepResult& result : results) {
    Group& group = groups.try_emplace(without_indices(result.name), Group{&result}).first->second;
    ++group.size;
    group.is_alike &= are_alike(result, *group.first);
  }
  std::vector<StepResult> joined;
  for (const StepResult& result : results) {
    const auto& [name, group] = *groups.find(without_indices(result.name));
    if (!group.is_alike || group.size == 1) {
      joined.push_back(result);
    } else if (&result == group.first) {
      joined.emplace_back(result).name = name;
    }
  }
  return joined;
}

class StepTable {
 public:
  StepTable(const Report& report, bool complete) : report_(report), complete_(complete) {}

  size_t size() const { return lines_.size(); }
  std::string text(const TextStyle& style) const {
    const TableLayout layout = {
        .foldable = {{kWhy}, {kRanks}, {kCollective, kBytes}, {kTimes}, {kType}, {kPlacement}, {kShape}},
        .key_columns = 2,
        .main_column = kStep};
    return table_text(lines_, "rllrllllrl", style, layout);
  }

  void add(const StepRow& row) {
    const std::string indent(2 * static_cast<size_t>(std::min(row.call_depth, kDeepestIndent)), ' ');
    const size_t first = lines_.size();
    begin(row.span, indent + (row.is_input ? input_name(row) : source_text(row.span, indent)));
    if (row.is_input) lines_[first][kStep].ink = Ink::kFaint;
    // The inputs of a submission are in its exercise, whose name would make this column wide.
    if (row.is_input && row.span.source != 0) lines_[first][kLine] = {};
    lines_[first][kRanks].text = row.ranks;
    if (row.count != 1 && !row.is_input && !row.results.empty()) lines_[first][kTimes].text = std::to_string(row.count);
    if (all_alike(row.results)) {
      describe(first, row.results[0]);
    } else if (complete_ || !row.is_input) {
      add_results(row.results.size() > kMaxResults ? with_entries_joined(row.results) : row.results, indent);
    }
    add_sends(first, row.sends);
    for (const BackwardStep& step : row.backward) {
      if (complete_ || !step.reason.empty() || !step.sends.empty()) add_backward(step, indent + "  grad of ");
    }
  }

 private:
  static bool all_alike(const std::vector<StepResult>& results) {
    return !results.empty() &&
           std::ranges::all_of(results, [&](const StepResult& result) { return are_alike(result, results[0]); });
  }

  static std::string input_name(const StepRow& row) {
    const std::string& name = row.results[0].name;
    const std::string count = row.results.size() > 1 ? fmt::format(" ({} tensors)", row.results.size()) : "";
    return "input " + clipped(root_name(name), kWidestStep / 2) + count;
  }

  std::string source_text(Span span, const std::string& prefix) const {
    return one_line(report_.sources.text(span), kWidestStep - static_cast<int>(prefix.size()));
  }

  Line& line(size_t index) {
    if (index >= lines_.size()) lines_.resize(index + 1, Line(kColumnCount));
    return lines_[index];
  }

  void begin(Span span, std::string text) {
    Line& next = line(lines_.size());
    next[kLine] = {line_label(span, report_.sources), Ink::kFaint};
    next[kStep].text = std::move(text);
  }

  void describe(size_t index, const StepResult& result) {
    Line& cells = line(index);
    cells[kShape].text = clipped(result.shape, kWidestField);
    if (complete_) cells[kType].text = result.dtype;
    cells[kPlacement].text = clipped(without_replicated_axes(result.placement), kWidestField);
  }

  void add_results(const std::vector<StepResult>& results, const std::string& indent) {
    const size_t shown = complete_ || results.size() <= kMaxResults ? results.size() : kMaxResults - 1;
    for (size_t i = 0; i < shown; ++i) {
      describe(lines_.size(), results[i]);
      lines_.back()[kStep].text = indent + "  " + clipped(results[i].name, kWidestStep / 2);
    }
    if (shown < results.size()) {
      line(lines_.size())[kStep].text = fmt::format("{}  ... {} more", indent, results.size() - shown);
    }
  }

  void add_sends(size_t index, const std::vector<int>& sends) {
    for (const int send : sends) {
      const TrafficRow& row = report_.communication[send];
      std::string name = row.collective;
      if (report_.mesh && report_.mesh->axis_count() > 1) name += " over " + join_words(row.axes, "and");
      Line& cells = line(index++);
      cells[kCollective] = {clipped(name, kWidestField), Ink::kCyan};
      cells[kBytes].text = bytes_text(static_cast<double>(row.bytes));
    }
  }

  void add_backward(const BackwardStep& step, const std::string& prefix) {
    const size_t first = lines_.size();
    begin(step.span, prefix + source_text(step.span, prefix));
    for (size_t i = 0; i < step.gradients.size(); ++i) describe(first + i, step.gradients[i]);
    add_sends(first, step.sends);
    lines_[first][kWhy] = {visible(step.reason), Ink::kFaint};
  }

  const Report& report_;
  bool complete_;
  std::vector<Line> lines_ = {{{"line"},
                               {"step"},
                               {"only on"},
                               {"times"},
                               {"shape"},
                               {"type"},
                               {"placement"},
                               {"collective"},
                               {"bytes"},
                               {"why"}}};
};

}  // namespace

std::string steps_text(const Report& report, const TextStyle& style) {
  if (report.steps.empty()) return "";
  const bool complete = !report.ran() && !report.prediction;
  StepTable table(report, complete);
  int64_t left_out = 0;
  for (const StepRow& row : report.steps) {
    const bool quiet = row.sends.empty() && row.backward.empty();
    if (!complete && quiet && !report.sources.is_user_code(row.span)) continue;
    if (!complete && table.size() > (quiet ? 1 : 2) * kMaxLinesInRun) {
      ++left_out;
    } else {
      table.add(row);
    }
  }
  std::string text = table.text(style);
  if (left_out == 0) return text;
  return text + wrapped(fmt::format("... and {}, which `spmdrun check` prints\n", counted(left_out, "more step")),
                        style.width, 4);
}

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

}  // namespace spmdrun

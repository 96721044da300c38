#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

constexpr int kWidestStep = 56;
constexpr int kWidestField = 72;
constexpr int kDeepestIndent = 4;
constexpr size_t kMaxResults = 6;
constexpr size_t kMaxLinesInRun = 300;

enum Column { kLine, kStep, kTimes, kShape, kType, kPlacement, kCollective, kBytes, kWhy, kColumnCount };
using Line = std::vector<Cell>;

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

class StepTable {
 public:
  StepTable(const Report& report, bool complete) : report_(report), complete_(complete) {
    lines_.push_back(
        {{"line"}, {"step"}, {"times"}, {"shape"}, {"type"}, {"placement"}, {"collective"}, {"bytes"}, {"why"}});
  }

  size_t size() const { return lines_.size(); }
  std::string text(const TextStyle& style) const { return table_text(lines_, "rlrllllrl", style); }

  void add(const StepRow& row) {
    const std::string indent(2 * static_cast<size_t>(std::min(row.call_depth, kDeepestIndent)), ' ');
    const size_t first = lines_.size();
    begin(row.span, indent + (row.is_input ? input_name(row) : source_text(row.span, indent)));
    if (row.is_input) lines_[first][kStep].ink = Ink::kFaint;
    if (row.count > 1) lines_[first][kTimes].text = std::to_string(row.count);
    if (all_alike(row.results)) {
      describe(first, row.results[0]);
    } else {
      add_results(row.results, indent);
    }
    add_sends(first, row.sends);
    for (const BackwardStep& step : row.backward) {
      if (complete_ || !step.reason.empty() || !step.sends.empty()) add_backward(step, indent + "  grad of ");
    }
  }

 private:
  static bool all_alike(const std::vector<StepResult>& results) {
    return !results.empty() && std::all_of(results.begin(), results.end(), [&](const StepResult& result) {
      return result.shape == results[0].shape && result.dtype == results[0].dtype &&
             result.placement == results[0].placement;
    });
  }

  static std::string input_name(const StepRow& row) {
    const std::string& name = row.results[0].name;
    const std::string count = row.results.size() > 1 ? fmt::format(" ({} tensors)", row.results.size()) : "";
    return "input " + clipped(name.substr(0, name.find('[')), kWidestStep / 2) + count;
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
  std::vector<Line> lines_;
};

}  // namespace

std::string steps_text(const Report& report, const TextStyle& style) {
  if (report.steps.empty()) return "";
  const bool complete = !report.ran() && !report.prediction;
  StepTable table(report, complete);
  int64_t left_out = 0;
  for (const StepRow& row : report.steps) {
    const bool quiet = row.sends.empty() && row.backward.empty();
    if (!complete && quiet && row.span.source != 0) continue;
    if (!complete && table.size() > (quiet ? 1 : 2) * kMaxLinesInRun) {
      ++left_out;
    } else {
      table.add(row);
    }
  }
  std::string text = table.text(style);
  if (left_out > 0) text += fmt::format("... and {}, which `spmdrun check` prints\n", counted(left_out, "more step"));
  return text;
}

}  // namespace spmdrun

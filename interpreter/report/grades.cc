#include "interpreter/report/grades.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "interpreter/report/formats.h"
#include "interpreter/report/json_writer.h"
#include "interpreter/report/junit.h"

namespace spmdrun {
namespace {

constexpr std::string_view kNameHeading = "submission";
constexpr int kResultColumns = 8;
constexpr int kMaxReasonColumns = 1000;
constexpr std::array<std::pair<std::string_view, int64_t BudgetUse::*>, 5> kUses = {{
    {"bytes", &BudgetUse::bytes},
    {"collectives", &BudgetUse::collectives},
    {"memory", &BudgetUse::memory},
    {"rank_bytes", &BudgetUse::rank_bytes},
    {"rank_flops", &BudgetUse::rank_flops},
}};

// If the names would leave the reason too few columns, each long one gets a line of its own.
int name_columns(int longest_name, const TextStyle& style) {
  return std::max(static_cast<int>(kNameHeading.size()), longest_name <= style.width / 2 ? longest_name : 0) + 2;
}

std::string padded(std::string_view text, int columns) {
  return std::string(text) + std::string(std::max(0, columns - display_width(text)), ' ');
}

std::string reason_with_line(const Grade& grade) {
  const std::string reason = clipped(grade.reason, kMaxReasonColumns);
  return grade.line > 0 ? fmt::format("line {}: {}", grade.line, reason) : reason;
}

}  // namespace

int64_t Grades::passed() const { return std::ranges::count_if(rows, &Grade::passed); }

std::string grade_heading_text(int longest_name, const TextStyle& style) {
  const std::string heading =
      padded(kNameHeading, name_columns(longest_name, style)) + padded("result", kResultColumns) + "reason";
  return style.paint(Ink::kBold, heading) + "\n";
}

std::string grade_row_text(const Grade& grade, int longest_name, const TextStyle& style) {
  const int columns = name_columns(longest_name, style);
  const std::string name = visible(grade.submission);
  const std::string start =
      display_width(name) + 2 > columns ? name + "\n" + padded("", columns) : padded(name, columns);
  if (grade.passed()) return start + style.paint(Ink::kGreen, "pass") + "\n";
  const int indent = columns + kResultColumns;
  const std::string reason = wrapped(padded("", indent) + reason_with_line(grade), style.width, indent);
  return start + style.paint(Ink::kRed, "FAIL") + reason.substr(columns + 4) + "\n";
}

std::string grade_totals_text(const Grades& grades, const TextStyle& style) {
  const std::string seeds =
      fmt::format("To grade again on the same inputs, add --seed {}", fmt::join(grades.seeds, ","));
  return fmt::format("\n{}\n{} passed, {} failed\n", wrapped(seeds, style.width, 0), grades.passed(),
                     std::ssize(grades.rows) - grades.passed());
}

std::string grades_csv(const Grades& grades) {
  std::string text = "submission,passed,verdict,code,line,reason,seed";
  for (const auto& [name, field] : kUses) text += fmt::format(",{}", name);
  text += ",seconds\n";
  for (const Grade& grade : grades.rows) {
    text += fmt::format("{},{},{},{},{},{},{}", csv_text(grade.submission), grade.passed(), name_of(grade.verdict),
                        grade.code, grade.line > 0 ? std::to_string(grade.line) : "",
                        grade.passed() ? "" : csv_text(clipped(grade.reason, kMaxReasonColumns)),
                        grade.seed ? std::to_string(*grade.seed) : "");
    for (const auto& [name, field] : kUses) text += grade.use ? fmt::format(",{}", *grade.use.*field) : ",";
    text += fmt::format(",{:.3f}\n", grade.seconds);
  }
  return text;
}

std::string grades_json(const Grades& grades) {
  Json rows = Json::array();
  for (const Grade& grade : grades.rows) {
    const auto if_failed = [&](const std::string& text) { return grade.passed() ? Json() : Json(text); };
    Json row = {{"submission", grade.submission},
                {"passed", grade.passed()},
                {"verdict", name_of(grade.verdict)},
                {"code", if_failed(grade.code)},
                {"line", grade.line > 0 ? Json(grade.line) : Json()},
                {"reason", if_failed(grade.reason)},
                {"details", if_failed(grade.details)},
                {"seed", grade.seed ? Json(*grade.seed) : Json()}};
    for (const auto& [name, field] : kUses) row[std::string(name)] = grade.use ? Json(*grade.use.*field) : Json();
    row["seconds"] = grade.seconds;
    rows.push_back(std::move(row));
  }
  const int64_t failed = std::ssize(grades.rows) - grades.passed();
  const Json json = {{"version", 1},
                     {"verdict", name_of(failed == 0 ? Verdict::kVerified : Verdict::kMismatch)},
                     {"exercise", grades.exercise},
                     {"seeds", grades.seeds},
                     {"passed", grades.passed()},
                     {"failed", failed},
                     {"submissions", std::move(rows)}};
  return json_text(json, Charset::kAscii) + "\n";
}

std::string grades_junit(const Grades& grades) {
  std::vector<JunitCase> cases;
  for (const Grade& grade : grades.rows) {
    cases.push_back({grade.submission, grade.submission, grade.seconds});
    if (grade.passed()) continue;
    cases.back().failure = {
        .type = std::string(name_of(grade.verdict)), .message = reason_with_line(grade), .text = grade.details};
  }
  return junit_document(cases);
}

}  // namespace spmdrun

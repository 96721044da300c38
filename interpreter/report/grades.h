// The results of `spmdrun grade`: for people, and as CSV, JSON and JUnit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "interpreter/report/report.h"

namespace spmdrun {

// What a submission uses of each bound that a budget can have.
struct BudgetUse {
  int64_t bytes = 0;
  int64_t collectives = 0;
  int64_t memory = 0;
  int64_t rank_bytes = 0;
  int64_t rank_flops = 0;
};

// It holds no report, so that a large class takes little memory and a grade can be sent between processes.
struct Grade {
  std::string submission;
  Verdict verdict = Verdict::kFailed;
  // The rest of these is empty for a pass.
  std::string code;
  int line = 0;  // in the submission, or 0 if the reason is not about one of its lines
  std::string reason;
  std::string details;           // all the errors, as a run prints them
  std::optional<uint64_t> seed;  // of the run that failed, unless any seed would have done
  std::optional<BudgetUse> use;  // unless it was refused before anything could be counted
  double seconds = 0;

  bool passed() const { return verdict == Verdict::kVerified; }
};

struct Grades {
  std::string exercise;
  std::vector<uint64_t> seeds;
  std::vector<Grade> rows;

  int64_t passed() const;
};

// The rows are printed as they are ready, so they line up by `longest_name`, which is in columns.
std::string grade_heading_text(int longest_name, const TextStyle& style);
std::string grade_row_text(const Grade& grade, int longest_name, const TextStyle& style);
std::string grade_totals_text(const Grades& grades, const TextStyle& style);

std::string grades_csv(const Grades& grades);
std::string grades_json(const Grades& grades);
std::string grades_junit(const Grades& grades);

}  // namespace spmdrun

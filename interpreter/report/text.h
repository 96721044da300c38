// A report for people.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "interpreter/report/plan_comparison.h"

namespace spmdrun {

// To be printed in this order.
struct ReportText {
  std::string steps;  // with the totals, and any local tensors and watched values
  std::string outputs;
  std::string diagnostics;  // for standard error
  std::string cause;
  std::string verdict;  // its last line begins with the verdict's word

  std::string all() const { return steps + outputs + diagnostics + cause + verdict; }
};

ReportText report_text(const Report& report, const TextStyle& style = {}, bool show_pieces = false);
// The plans that a comparison's table has: all of them, or the best of a search.
std::span<const Report> listed_plans(const PlanComparison& comparison);
// Without a search, `meshes` says for each plan how its mesh was asked for.
std::string plans_text(const PlanComparison& comparison, const std::vector<std::string>& meshes,
                       const TextStyle& style);
// "dp=2,tp=4 with M=8". `mesh` stands in if the plan was refused before it had one.
std::string plan_name(const Report& plan, const std::string& mesh);

// A line for each step. For a run or a plan it leaves out the types, the backward steps that only compute, and what
// sends nothing in a library function or at the end of a long program.
std::string steps_text(const Report& report, const TextStyle& style);
// Of a script: a line for each input and each collective, and what was run.
std::string script_text(const Report& report, const TextStyle& style);
// The codecs' table; a plan's traffic by axis; and every table if the accounts are `in_full`.
std::string accounts_text(const Report& report, const TextStyle& style);
// Lines to follow the totals. Empty unless the report is a plan's.
std::string prediction_text(const Report& report);

// The claim, the source lines that it rests on, the trail, and the fix with its diff.
std::string diagnostic_text(const Diagnostic& diagnostic, const Sources& sources, const TextStyle& style);
// Each is followed by an empty line. Of very many, only the first are shown.
std::string diagnostics_text(const std::vector<Diagnostic>& diagnostics, const Sources& sources,
                             const TextStyle& style);
// Empty if there is no cause, or if it is the first error, which diagnostics_text() has printed.
std::string cause_text(const Report& report, const TextStyle& style);

}  // namespace spmdrun

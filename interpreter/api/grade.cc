#include "interpreter/api/grade.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/api/redraw_inputs.h"
#include "interpreter/api/stages.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

BudgetUse budget_use(const Report& report) {
  return {.bytes = report.total_bytes(),
          .collectives = report.total_calls(),
          .memory = std::ranges::max(report.peak_bytes),
          .rank_bytes = std::ranges::max(report.loads, {}, &RankLoad::bytes).bytes,
          .rank_flops = std::ranges::max(report.loads, {}, &RankLoad::flops).flops};
}

Diagnostic warning_of_fixed_output(const Output& output) {
  return {.code = ErrorCode::kWeakExercise,
          .message = fmt::format("no change of the inputs changes {}, so a submission could type it in", output.name),
          .span = output.span,
          .help = "compute it under `reference`, from a random input",
          .severity = Diagnostic::kWarning};
}

// A right program is inconclusive on rare inputs, so most seeds must verify, and none may show a fault.
Grade grade_on_seeds(const ProgramFile& submission, Overrides overrides, const std::vector<uint64_t>& seeds,
                     const Options& options, const TextStyle& style) {
  Grade passed;
  std::vector<Grade> inconclusive;
  for (const uint64_t seed : seeds) {
    overrides.seed = seed;
    const Program program = Program::compile(submission, overrides);
    Grade grade = grade_of(program.verify(options), style);
    if (grade.passed()) {
      passed = std::move(grade);
      continue;
    }
    if (program.ok()) grade.seed = seed;
    if (grade.verdict != Verdict::kInconclusive) return grade;
    inconclusive.push_back(std::move(grade));
  }
  return 2 * inconclusive.size() < seeds.size() ? passed : inconclusive.at(0);
}

}  // namespace

Grade grade_of(const Report& report, const TextStyle& style) {
  Grade grade = {.submission = report.program, .verdict = report.verdict};
  if (!report.loads.empty() && !report.peak_bytes.empty()) grade.use = budget_use(report);
  if (grade.passed()) return grade;
  const Cause cause = report.cause.value_or(Cause());
  const Diagnostic stand_in = {ErrorCode::kDiffersFromOneDevice, cause.message, cause.span};
  const Diagnostic& error = report.first_error() != nullptr ? *report.first_error() : stand_in;
  grade.code = name_of(error.code);
  grade.reason = error.message;
  if (error.span.source == 0) grade.line = report.sources.line_number(error.span);
  const ReportText text = report_text(report, style);
  grade.details = text.outputs + text.diagnostics + text.cause;
  return grade;
}

Exercise::Exercise(const std::string& path, Overrides overrides)
    : overrides_(with_folder(std::move(overrides), path)), report_{.verdict = Verdict::kChecked, .program = path} {
  Checkpoints checkpoints;
  Sources& sources = report_.sources;
  const std::optional<Error> error = attempt([&] {
    overrides_.exercise = {path, syntax::read_bytes(path)};
    const int source = sources.add(path, syntax::normalize_text(overrides_.exercise->text));
    const syntax::Program tree = syntax::load_exercise(sources, source, overrides_.folder);
    reference_key_ = tree.reference_key;
    const CheckedProgram program = check_exercise(tree, overrides_, sources, {.checkpoints = &checkpoints});
    const FixedOutputs fixed = find_fixed_outputs(program);
    has_inputs_to_redraw_ = !fixed.inputs.empty();
    if (!fixed.unchanged.empty())
      report_.diagnostics.push_back(warning_of_fixed_output(program.outputs[fixed.unchanged[0]]));
  });
  for (const FileUse& file : checkpoints.files()) report_.files_read.push_back(file.path);
  for (int source = 1; source <= sources.last_import(); ++source) report_.files_read.push_back(sources.name(source));
  if (error) report_.stop(error->verdict, error->diagnostics);
}

ProgramFile Exercise::reference_as_submission() const {
  return {report_.program, apply_edits(report_.sources.text(0), {{reference_key_, "\"steps\""}})};
}

Diagnostic Exercise::warning_that_reference_passes() const {
  return {.code = ErrorCode::kWeakExercise,
          .message = "the reference's own steps pass as a submission, so a student need only copy them",
          .span = reference_key_,
          .help =
              "require the distribution: give each output a `placement` under `expect`, or add a `budget` with "
              "`rank_flops` or `memory`",
          .severity = Diagnostic::kWarning};
}

Grade Exercise::grade(const ProgramFile& submission, const std::vector<uint64_t>& seeds, const Options& options,
                      const TextStyle& style) const {
  if (report_.verdict != Verdict::kChecked) return grade_of(report_, style);
  ProgramFile file = submission;
  const std::optional<Error> error = attempt([&] {
    if (seeds.empty()) refuse(ErrorCode::kBadOption, {}, "grading needs at least one seed");
    if (!file.text) file.text = syntax::read_bytes(file.path);
  });
  if (error)
    return grade_of({.verdict = error->verdict, .program = file.path, .diagnostics = error->diagnostics}, style);

  Grade as_written = grade_on_seeds(file, overrides_, seeds, options, style);
  if (!as_written.passed() || !has_inputs_to_redraw_) return as_written;
  Overrides redrawn = overrides_;
  redrawn.redraws_inputs = true;
  Grade grade = grade_on_seeds(file, redrawn, seeds, options, style);
  if (grade.passed()) return as_written;
  grade.reason = "it is right for the values in the exercise, but not when they are changed: " + grade.reason;
  grade.use = as_written.use;
  return grade;
}

}  // namespace spmdrun

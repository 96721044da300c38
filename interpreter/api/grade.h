// Grades submissions to an exercise, in this process. docs/grading.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"
#include "interpreter/api/trials.h"
#include "interpreter/report/grades.h"

namespace spmdrun {

// Nothing here throws.
class Exercise {
 public:
  // Reads and checks everything that does not depend on a submission.
  Exercise(const std::string& path, Overrides overrides);

  // Its verdict is kChecked, unless the exercise cannot be used.
  const Report& report() const { return report_; }

  // Evaluates the reference. If that shows that nothing could pass, there are errors and no trials.
  Trials choose_trials(const std::vector<uint64_t>& seeds) const;

  // The exercise's own reference as a submission. If that passes, a student need only copy it.
  ProgramFile reference_as_submission() const;
  Diagnostic warning_that_reference_passes() const;

  // The errors in the grade's `details` are written in `style`.
  Grade grade(const ProgramFile& submission, const Trials& trials, const Options& options = {},
              const TextStyle& style = {}) const;

 private:
  Overrides overrides_;
  Report report_;
  Span reference_key_;
};

// The grade that a report gives.
Grade grade_of(const Report& report, const TextStyle& style);

}  // namespace spmdrun

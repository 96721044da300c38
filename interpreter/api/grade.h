// Grades submissions to an exercise, in this process. docs/grading.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"
#include "interpreter/report/grades.h"

namespace spmdrun {

// Nothing here throws.
class Exercise {
 public:
  // Reads and checks everything that does not depend on a submission.
  Exercise(const std::string& path, Overrides overrides);

  // Its verdict is kChecked, perhaps with warnings, unless the exercise cannot be used.
  const Report& report() const { return report_; }

  // The exercise's own reference as a submission. If that passes, a student need only copy it.
  ProgramFile reference_as_submission() const;
  Diagnostic warning_that_reference_passes() const;

  // The errors in the grade's `details` are written in `style`.
  Grade grade(const ProgramFile& submission, const std::vector<uint64_t>& seeds, const Options& options = {},
              const TextStyle& style = {}) const;

 private:
  Overrides overrides_;
  Report report_;
  Span reference_key_;
  bool has_inputs_to_redraw_ = false;
};

// The grade that a report gives.
Grade grade_of(const Report& report, const TextStyle& style);

}  // namespace spmdrun

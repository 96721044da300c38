// `spmdrun grade`: finds the submissions, and grades each in a process of its own.
#pragma once

#include <functional>
#include <string_view>

#include "interpreter/api/grade.h"
#include "interpreter/cli/console.h"
#include "interpreter/cli/invocation.h"

namespace spmdrun {

// `print` gets the text for standard output as it is ready. Throws a Refusal if there is no submission,
// or none could pass. Its spans point into the sources of the exercise's report.
Grades grade_submissions(const Invocation& invocation, const Exercise& exercise, int jobs, Console& console,
                         const std::function<void(std::string_view)>& print);

}  // namespace spmdrun

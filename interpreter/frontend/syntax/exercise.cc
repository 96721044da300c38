// Joins an exercise and a submission into one program.
#include <algorithm>
#include <utility>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {

Program load_exercise(Sources& sources, int source, const std::string& folder) {
  constexpr const char* kOrder = "The exercise comes first: `spmdrun grade EXERCISE SUBMISSION...`";
  Program exercise;
  try {
    exercise = parse_program(sources, source);
  } catch (Refusal& refusal) {
    Diagnostic& first = refusal.diagnostics.front();
    if (first.code == ErrorCode::kMissingKey && refusal.diagnostics.size() == 1)
      first.causes.push_back({{}, "this file was given as the exercise, which comes before the submissions"});
    throw;
  }
  if (!exercise.steps.empty()) {
    refuse(ErrorCode::kConflictingKeys, exercise.steps.front().span, "an exercise has no `steps`, but this file does",
           std::string("move the steps to a file of their own, and grade that. ") + kOrder);
  }
  if (exercise.reference.empty()) {
    refuse(ErrorCode::kMissingKey, exercise.mesh_span, "the exercise has no `reference`",
           "under `reference:`, list the steps that compute the outputs on a single device");
  }
  load_imports(exercise, folder, sources);
  return exercise;
}

Program load_submission(Sources& sources, const std::string& path, const std::string& text, const std::string& folder) {
  Program program = load_exercise(sources, sources.add_import(path, normalize_text(text)), folder);
  Program submitted = parse_submission(sources, 0);
  std::ranges::move(program.functions, std::back_inserter(program.imported_functions));
  program.functions = std::move(submitted.functions);
  program.steps = std::move(submitted.steps);
  program.steps_end = submitted.steps_end;
  program.submission = std::move(submitted.submission);
  return program;
}

}  // namespace spmdrun::syntax

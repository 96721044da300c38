// `spmdrun fix`, less the printing and the writing.
#include <algorithm>
#include <utility>

#include "interpreter/api/edit_file.h"
#include "interpreter/api/stages.h"
#include "interpreter/frontend/syntax/parse.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxFixRounds = 50;

bool has_checked_fix(const Diagnostic& diagnostic) {
  return !diagnostic.fix.empty() && diagnostic.fix_check != FixCheck::kNone;
}

// A fix that was proven with smaller params has failed with the real ones.
void take_back_last_fix(FixedProgram& fixed, std::string text, Report report) {
  fixed.text = std::move(text);
  fixed.fixes.pop_back();
  fixed.report = std::move(report);
  Diagnostic& error = *std::ranges::find_if(fixed.report.diagnostics, has_checked_fix);
  error.help = "this edit verifies with smaller params but not with the original ones, so treat it only as a hint: " +
               error.help;
  error.fix.clear();
  error.fix_check = FixCheck::kNone;
  std::erase_if(error.causes, [](const Label& label) { return !label.span.exists(); });
}

// Each fix was checked without the others, so a round makes only one.
void fix_in_rounds(FixedProgram& fixed, const std::string& path, const Overrides& overrides, Options options) {
  fixed.report = Program::compile({path, fixed.text}, overrides).verify(options);
  while (fixed.fixes.size() < kMaxFixRounds) {
    const auto error = std::ranges::find_if(fixed.report.diagnostics, has_checked_fix);
    if (error == fixed.report.diagnostics.end()) return;
    const bool is_proven = error->fix_check == FixCheck::kVerifies;
    std::string before = std::exchange(fixed.text, edit_file(fixed.text, error->fix));
    fixed.fixes.push_back({*error, fixed.report.sources});
    if (is_proven) options.fix_search.seconds = 0;
    Report earlier = std::exchange(fixed.report, Program::compile({path, fixed.text}, overrides).verify(options));
    if (is_proven && fixed.report.verdict == Verdict::kMismatch)
      return take_back_last_fix(fixed, std::move(before), std::move(earlier));
  }
}

}  // namespace

FixedProgram fix_program(const ProgramFile& file, const Overrides& overrides, const Options& options) {
  FixedProgram fixed = {.report = {.program = file.path}};
  const std::optional<Error> error = attempt([&] {
    fixed.text = fixed.original = file.text ? *file.text : syntax::read_bytes(file.path);
    fix_in_rounds(fixed, file.path, overrides, options);
  });
  if (error) fixed.report.stop(error->verdict, error->diagnostics);
  return fixed;
}

}  // namespace spmdrun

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

// Each fix was checked without the others, so a round makes only one.
void fix_in_rounds(FixedProgram& fixed, const std::string& path, const Overrides& overrides, Options options) {
  while (true) {
    fixed.report = Program::compile({path, fixed.text}, overrides).verify(options);
    const auto error = std::ranges::find_if(fixed.report.diagnostics, has_checked_fix);
    if (error == fixed.report.diagnostics.end() || fixed.fixes.size() == kMaxFixRounds) return;
    fixed.text = edit_file(fixed.text, error->fix);
    fixed.fixes.push_back({*error, fixed.report.sources});
    if (error->fix_check == FixCheck::kVerifies) options.fix_search.seconds = 0;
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

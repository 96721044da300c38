// Lends the search for a fix the stages that it needs to try an edited program.
#include "interpreter/api/stages.h"
#include "interpreter/fix/fix.h"

namespace spmdrun {

void look_for_fix(const Compiled& compiled, const Options& options, double seconds,
                  const std::function<void(double done)>& progress, Findings& findings) {
  const fix::Subject subject = {
      .sources = compiled.sources,
      .program = compiled.program.value(),
      .overrides = compiled.overrides,
      .seconds = seconds,
      .max_edits = options.fix_search.max_edits,
      .bind_inputs =
          [&](CheckedProgram& program) {
            if (!options.inputs.empty()) program = bind_inputs(program, options);
          },
      .verify =
          [&](const std::string& text, const Overrides& overrides, const std::function<void()>& poll) {
            const Options plain = {.inputs = options.inputs,
                                   .fix_search = {.seconds = 0},
                                   .progress = [&](const char* /*phase*/, double /*done*/) { poll(); }};
            return Program::compile({compiled.path, text}, overrides).verify(plain);
          },
      .check =
          [&](const std::string& text, const Overrides& overrides) {
            return Program::compile({compiled.path, text}, overrides).check();
          },
      .progress = progress,
  };
  fix::add_proven_fix(subject, findings);
}

}  // namespace spmdrun

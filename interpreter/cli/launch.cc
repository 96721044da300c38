#include "interpreter/cli/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "interpreter/cli/destinations.h"
#include "interpreter/cli/version.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/text.h"
#include "support/output_file.h"

namespace spmdrun {

std::shared_ptr<Launch> Launch::find(const Invocation& invocation) {
  const bool runs = invocation.command == Command::kRun || (invocation.command == Command::kTest && !invocation.plans);
  const std::optional<Launcher> launcher = runs ? find_launcher() : std::nullopt;
  if (!launcher && !invocation.rendezvous_path.empty() && !(runs && is_only_slurm_task())) {
    refuse(ErrorCode::kWrongLaunch, {},
           "--rendezvous is for a run with a process for each rank, but no launcher started one",
           "start it with torchrun, srun or mpirun, or leave out --rendezvous to run every rank in this process");
  }
  if (!launcher) return nullptr;
  // Open MPI gives each process a terminal, even if its own output goes to a file.
  if (launcher->size_variable.starts_with("OMPI")) setenv("NO_COLOR", "1", 0);
  return std::make_shared<Launch>(*launcher, invocation);
}

Launch::Launch(const Launcher& launcher, const Invocation& invocation)
    : DistributedExecutor(launcher, Seconds(invocation.options.timeout_seconds),
                          [this](const Diagnostic& why, const Sources& sources) { exit_while_stuck(why, sources); }),
      invocation_(invocation) {}

void Launch::join_others() {
  constexpr const char* kRemedy = "give every process the same command line";
  std::vector<distributed::Fact> facts = {
      {"their command", invocation_.command == Command::kTest ? "test" : "run", kRemedy}};
  for (const std::string& option : invocation_.given) facts.push_back({"their options", option, kRemedy});
  join(invocation_.backend, invocation_.rendezvous_path, kVersion.substr(0, kVersion.find(" (")), facts);
}

void Launch::print_as_survivor(const Diagnostic& error, const Sources& sources) {
  const std::string step =
      error.span.exists() ? fmt::format(", at {}:{}", sources.name(error.span.source), sources.line_number(error.span))
                          : "";
  const std::string line =
      fmt::format("{}{}: error[{}]: {}", group().name(group().rank()), step, name_of(error.code), error.message);
  write_all(STDERR_FILENO, text_for_logs(visible(line)) + "\n");
}

void Launch::exit_while_stuck(const Diagnostic& why, const Sources& sources) {
  if (const std::optional<int> status = group().final_status()) _exit(*status);
  abandon_unfinished_file();
  if (!group().is_leader()) {
    print_as_survivor(why, sources);
    _exit(exit_status(Verdict::kFailed));
  }
  Report report = {.program = invocation_.operands[0], .sources = sources};
  report.stop(Verdict::kFailed, {why});
  write_all(STDERR_FILENO, text_for_logs(diagnostic_text(why, sources, TextStyle())));
  attempt([&] {
    if (invocation_.json_path == "-") {
      write_all(STDOUT_FILENO, report_json(report));
    } else if (!invocation_.json_path.empty() && may_overwrite_with_json(invocation_.json_path)) {
      write_whole(invocation_.json_path, report_json(report));
    }
  });
  _exit(exit_status(report.verdict));
}

int Launch::leave(int status, const std::optional<Error>& error) {
  if (!group().is_connected()) return status;
  const distributed::ProcessGroup::Ending ending = finish(status, error);
  if (ending.loss) print_as_survivor(*ending.loss, *group().sources());
  // MPI and CUDA may wait, as the process exits, for the rank that is gone.
  if (ending.status == exit_status(Verdict::kFailed)) _exit(ending.status);
  return ending.status;
}

bool is_launched_follower() try {
  const std::optional<Launcher> launcher = find_launcher();
  return launcher && launcher->rank != 0;
} catch (const Refusal&) {
  return false;
}

}  // namespace spmdrun

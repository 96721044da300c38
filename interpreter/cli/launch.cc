#include "interpreter/cli/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "interpreter/api/distributed_executor.h"
#include "interpreter/cli/console.h"
#include "interpreter/cli/version.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/text.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

// The launcher, if there is one and the command runs programs. Every process does the other commands by itself.
std::optional<Launcher> launcher_for(const Invocation& invocation) {
  const bool runs = invocation.command == Command::kRun || (invocation.command == Command::kTest && !invocation.plans);
  std::optional<Launcher> launcher = runs ? find_launcher() : std::nullopt;
  if (!launcher && !invocation.rendezvous_path.empty() && !(runs && is_only_slurm_task())) {
    refuse(ErrorCode::kWrongLaunch, {},
           "--rendezvous is for a run with a process for each rank, but no launcher started one",
           "start it with torchrun, srun or mpirun, or leave out --rendezvous to run every rank in this process");
  }
  return launcher;
}

}  // namespace

bool writes_early_json(const std::string& path) {
  std::optional<Launcher> launcher;
  attempt([&] { launcher = find_launcher(); });
  return !launcher || launcher->rank == 0 || (path != "-" && !std::filesystem::is_other(path));
}

bool Launch::join_if_launched(Invocation& invocation) {
  const std::optional<Launcher> launcher = launcher_for(invocation);
  if (!launcher) return false;
  // Open MPI gives each process a terminal, even if its own output goes to a file.
  if (launcher->size_variable.starts_with("OMPI")) setenv("NO_COLOR", "1", 0);
  const auto executor =
      std::make_shared<DistributedExecutor>(*launcher, Seconds(invocation.options.timeout_seconds),
                                            [this, &invocation](const Diagnostic& why, const Sources& sources) {
                                              exit_while_stuck(invocation, why, sources);
                                            });
  invocation.options.executor = executor;
  executor_ = executor.get();
  constexpr const char* kRemedy = "give every process the same command line";
  std::vector<distributed::Fact> facts = {
      {"their command", invocation.command == Command::kTest ? "test" : "run", kRemedy}};
  for (const std::string& option : invocation.given) facts.push_back({"their options", option, kRemedy});
  executor_->join(invocation.backend, invocation.rendezvous_path, kVersion.substr(0, kVersion.find(" (")), facts);
  return true;
}

bool Launch::is_quiet() const {
  return is_joined() && executor_->group().is_connected() && !executor_->group().is_leader();
}

void Launch::agree_on_number_of_tests(size_t tests) const {
  if (!is_joined()) return;
  distributed::agree(executor_->group(),
                     {{"their number of tests", std::to_string(tests), "put the same programs on every host"}});
}

int Launch::leave(int status, const std::optional<Error>& error) const {
  if (!is_joined() || !executor_->group().is_connected()) return status;
  const distributed::ProcessGroup::Ending ending = executor_->finish(status, error);
  if (ending.loss) print_as_survivor(*ending.loss, *executor_->group().sources());
  // MPI and CUDA may wait, as the process exits, for the rank that is gone.
  if (ending.status == exit_status(Verdict::kFailed)) _exit(ending.status);
  return ending.status;
}

void Launch::print_as_survivor(const Diagnostic& error, const Sources& sources) const {
  const std::string step =
      error.span.exists() ? fmt::format(", at {}:{}", sources.name(error.span.source), sources.line_number(error.span))
                          : "";
  const std::string line = fmt::format("{}{}: error[{}]: {}", executor_->group().name(executor_->group().rank()), step,
                                       name_of(error.code), error.message);
  write_all(STDERR_FILENO, text_for_logs(visible(line)) + "\n");
}

// Called on another thread. It bypasses the console, whose lock the stuck thread may hold.
void Launch::exit_while_stuck(const Invocation& invocation, const Diagnostic& why, const Sources& sources) const {
  if (const std::optional<int> status = executor_->group().final_status()) _exit(*status);
  abandon_unfinished_file();
  if (!executor_->group().is_leader()) {
    print_as_survivor(why, sources);
    _exit(exit_status(Verdict::kFailed));
  }
  Report report = {.program = invocation.operands[0], .sources = sources};
  report.stop(Verdict::kFailed, {why});
  write_all(STDERR_FILENO,
            text_for_logs(diagnostic_text(why, sources, {.width = Console::style(Console::kError).width})));
  attempt([&] {
    if (invocation.json_path == "-") {
      write_all(STDOUT_FILENO, report_json(report));
    } else if (!invocation.json_path.empty() && may_overwrite_with_json(invocation.json_path)) {
      write_whole(invocation.json_path, report_json(report));
    }
  });
  _exit(exit_status(report.verdict));
}

}  // namespace spmdrun

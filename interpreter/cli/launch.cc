#include "interpreter/cli/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "interpreter/api/launched_run.h"
#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/backends/mpi/mpi_backend.h"
#include "interpreter/backends/mpi/mpi_channel.h"
#include "interpreter/cli/destinations.h"
#include "interpreter/cli/words.h"
#include "interpreter/report/json.h"
#include "interpreter/report/log_commands.h"
#include "interpreter/report/text.h"
#include "interpreter/runtime/distributed/agreement.h"
#include "interpreter/runtime/distributed/rendezvous.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

// Only rank 0 writes files, so of those options it matters only whether they are given.
std::vector<cluster::Fact> options_as_facts(const std::vector<std::string>& arguments) {
  const Words words = split_words(arguments);
  std::vector<cluster::Fact> facts;
  for (const OptionSpec& spec : option_specs()) {
    std::string value;
    if (const auto given = words.options.find(std::string(spec.name)); given != words.options.end()) {
      const bool is_plain = spec.value.empty() || spec.value.starts_with("FILE");
      for (const std::string& word : given->second)
        value += fmt::format(" {}{}", spec.name, is_plain ? "" : " " + word);
    }
    facts.push_back({"their options", value.empty() ? fmt::format("no {}", spec.name) : "`" + value.substr(1) + "`",
                     "give every process the same command line"});
  }
  return facts;
}

[[noreturn]] void refuse_without_mpi(const Launcher& launcher, const char* need, const char* alternative) {
  const char* remedy = launcher.name == "srun" ? "use `srun --mpi=pmix`" : "start them with mpirun";
  refuse(ErrorCode::kWrongLaunch, {}, fmt::format("{} with no MPI between them, and {}", launcher.account(), need),
         fmt::format("{}, or {}", remedy, alternative));
}

}  // namespace

Launch::Launch(const Launcher& launcher, const Invocation& invocation)
    : invocation_(invocation),
      group_(launcher, cluster::Seconds(invocation.options.timeout_seconds),
             [this](const Diagnostic& why, const Sources& sources) { give_up(why, sources); }) {}

std::unique_ptr<Channel> Launch::open_channel(cluster::Clock::time_point deadline) {
  const Launcher& launcher = group_.launcher();
  if (!invocation_.rendezvous_path.empty()) return cluster::meet_at(invocation_.rendezvous_path, launcher, deadline);
  if (launcher.mpi == MpiFamily::kNone && backend_.name == "cuda") {
    refuse_without_mpi(launcher, "so no way to pass NCCL's id",
                       "add --rendezvous FILE, on a file system that all hosts share");
  }
  if (launcher.mpi == MpiFamily::kNone) {
    refuse_without_mpi(launcher, "CPU ranks in several processes need MPI",
                       "run all the ranks in one process, with no launcher");
  }
  mpi_ = mpi::start_library(launcher);
  return mpi::open_channel(*mpi_);
}

void Launch::join(const std::vector<std::string>& arguments, std::string_view version) {
  group_.assemble([&](cluster::Clock::time_point deadline) {
    backend_ = choose_backend(invocation_.backend, /*needs_nccl=*/true);
    return open_channel(deadline);
  });
  if (group_.size() == 1) backend_ = choose_backend(invocation_.backend, /*needs_nccl=*/false);
  const std::string& job = group_.launcher().job;
  std::vector<cluster::Fact> facts = {
      {"their version", fmt::format("{}, build {}", version.substr(0, version.find(" (")), cluster::build_id()),
       "put the same executable on every host"},
      {"their job", job.empty() ? "none" : job, "give each job a --rendezvous file of its own"},
      {"their command", invocation_.command == Command::kTest ? "test" : "run",
       "give every process the same command line"}};
  for (cluster::Fact& option : options_as_facts(arguments)) facts.push_back(std::move(option));
  facts.push_back(
      {"their back end", backend_.name, "choose one with --backend; `spmdrun devices` says why a host has no GPU"});
  cluster::agree(group_, facts);
}

std::unique_ptr<Backend> Launch::open_backend(const Mesh& mesh) {
  if (backend_.name == "cuda") return cuda_.open(mesh);
  if (group_.size() == 1) return open_cpu_backend(mesh);
  if (!mpi_) {
    refuse(ErrorCode::kWrongLaunch, {},
           "CPU ranks in several processes need MPI, and --rendezvous serves only GPU ranks",
           "start them with mpirun or `srun --mpi=pmix`, and leave out --rendezvous");
  }
  return mpi::open_backend(*mpi_, group_, mesh);
}

void Launch::agree_on_tests(size_t count) {
  cluster::agree(group_, {{"their number of tests", std::to_string(count), "put the same programs on every host"}});
}

void Launch::print_as_survivor(const Diagnostic& error, const Sources& sources) const {
  const std::string step =
      error.span.exists() ? fmt::format(", at {}:{}", sources.name(error.span.source), sources.line_number(error.span))
                          : "";
  const std::string line =
      fmt::format("{}{}: error[{}]: {}", group_.name(group_.rank()), step, name_of(error.code), error.message);
  write_all(STDERR_FILENO, text_for_logs(visible(line)) + "\n");
}

void Launch::give_up(const Diagnostic& why, const Sources& sources) const {
  abandon_unfinished_file();
  if (!group_.leads()) {
    print_as_survivor(why, sources);
    _exit(exit_status(Verdict::kFailed));
  }
  Report report = {.program = invocation_.operands[0], .sources = sources};
  report.stop(Verdict::kFailed, {why});
  write_all(STDERR_FILENO, text_for_logs(diagnostic_text(why, sources, TextStyle())));
  Report ignored;
  attempt(ignored, [&] {
    if (invocation_.json_path == "-") {
      write_all(STDOUT_FILENO, report_json(report));
    } else if (!invocation_.json_path.empty() && may_take_stray_report(invocation_.json_path)) {
      write_whole(invocation_.json_path, report_json(report));
    }
  });
  _exit(exit_status(report.verdict));
}

// The others wait at its barrier for as long as rank 0 takes to write its files. Rank 0 skips it after a failure, and
// its order to exit then ends their wait.
void Launch::close_gpus() try {
  group_.leads() ? group_.begin("at the end") : group_.begin("at the end", Deadline::max());
  cuda_.close();
} catch (const DiagnosedError&) {
  // ProcessGroup::finish() tells of a rank that is lost.
}

int Launch::finish(int status, const Report& problem) {
  if (!group_.is_assembled()) return status;
  const bool has_failed = status_of(problem) || (group_.leads() && status == exit_status(Verdict::kFailed));
  if (backend_.name == "cuda" && !has_failed) close_gpus();
  const cluster::ProcessGroup::Ending ending = group_.finish(status, status_of(problem));
  if (ending.loss) print_as_survivor(*ending.loss, *group_.sources());
  // MPI and CUDA may wait, as the process exits, for the rank that is gone.
  if (ending.status == exit_status(Verdict::kFailed)) _exit(ending.status);
  return ending.status;
}

std::optional<Launcher> launcher_for(const Invocation& invocation) {
  const bool runs = invocation.command == Command::kRun || (invocation.command == Command::kTest && !invocation.plans);
  std::optional<Launcher> launcher = runs ? find_launcher() : std::nullopt;
  if (!launcher && !invocation.rendezvous_path.empty() && !(runs && is_only_slurm_task())) {
    refuse(ErrorCode::kWrongLaunch, {},
           "--rendezvous is for a run with a process for each rank, but no launcher started one",
           "start it with torchrun, srun or mpirun, or leave out --rendezvous to run every rank in this process");
  }
  // Open MPI gives each process a terminal, even if its own output goes to a file.
  if (launcher && launcher->size_variable.starts_with("OMPI")) setenv("NO_COLOR", "1", 0);
  return launcher;
}

bool wait_for_turn_to_complain() try {
  const std::optional<Launcher> launcher = find_launcher();
  if (!launcher || launcher->rank == 0) return true;
  std::this_thread::sleep_for(std::chrono::milliseconds(2500));
  return false;
} catch (const Refusal&) {
  return true;
}

}  // namespace spmdrun

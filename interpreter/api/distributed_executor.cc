#include "interpreter/api/distributed_executor.h"

#include <fmt/core.h>

#include <functional>
#include <set>

#include "interpreter/backends/mpi/mpi_backend.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/runtime/distributed/rendezvous.h"
#include "interpreter/runtime/distributed/shared_run.h"

namespace spmdrun {
namespace {

bool is_error(const Diagnostic& diagnostic) { return diagnostic.severity == Diagnostic::kError; }

std::optional<distributed::Status> status_of(Verdict verdict, std::vector<Diagnostic> diagnostics) {
  std::erase_if(diagnostics, std::not_fn(is_error));
  if ((verdict != Verdict::kRefused && verdict != Verdict::kFailed) || diagnostics.empty()) return std::nullopt;
  return distributed::Status{verdict == Verdict::kRefused, std::move(diagnostics)};
}

}  // namespace

std::unique_ptr<Channel> DistributedExecutor::open_mpi_channel() {
  const Launcher& launcher = group_.launcher();
  if (launcher.mpi == MpiFamily::kNone) {
    const bool is_cuda = choice_.name == "cuda";
    refuse(ErrorCode::kWrongLaunch, {},
           fmt::format("{} with no MPI between them, and {}", launcher.account(),
                       is_cuda ? "so no way to pass NCCL's id" : "CPU ranks in several processes need MPI"),
           fmt::format("{}, or {}", launcher.name == "srun" ? "use `srun --mpi=pmix`" : "start them with mpirun",
                       is_cuda ? "add --rendezvous FILE, on a file system that all hosts share"
                               : "run all the ranks in one process, with no launcher"));
  }
  mpi_ = mpi::start_library(launcher);
  return mpi::open_channel(*mpi_);
}

void DistributedExecutor::join(const std::string& backend, const std::string& rendezvous_path, std::string_view version,
                               std::vector<distributed::Fact> facts) {
  const Launcher& launcher = group_.launcher();
  group_.connect([&](Deadline deadline) {
    choice_ = choose_backend(backend, /*needs_nccl=*/true);
    return rendezvous_path.empty() ? open_mpi_channel()
                                   : distributed::open_rendezvous(rendezvous_path, launcher, deadline);
  });
  if (group_.size() == 1) choice_ = choose_backend(backend, /*needs_nccl=*/false);
  facts.insert(facts.begin(), {{"their version", fmt::format("{}, build {}", version, distributed::build_id()),
                                "put the same executable on every host"},
                               {"their job", launcher.job.empty() ? "none" : launcher.job,
                                "give each job a --rendezvous file of its own"}});
  facts.push_back(
      {"their back end", choice_.name, "choose one with --backend; `spmdrun devices` says why a host has no GPU"});
  distributed::agree(group_, facts);
  group_.begin_phase("before the run");  // so that reading and compiling the first program have a deadline too
}

// This comes before any error in the program is reported, so that a span means the same in every process.
void DistributedExecutor::begin(const Sources* sources) {
  constexpr const char* kCopyTheLibrary = "put the same imported files on every host";
  group_.begin_phase("before the run");
  if (sources == nullptr) return;
  std::vector<distributed::Fact> facts = {
      {"the program", distributed::fingerprint(sources->text(0)),
       "give every process the same file; a launcher passes standard input to rank 0 alone"},
      {"the number of imported files that they could read", std::to_string(sources->last_import()), kCopyTheLibrary}};
  for (int source = 1; source <= sources->last_import(); ++source) {
    facts.push_back({"the imported file " + sources->name(source), distributed::fingerprint(sources->text(source)),
                     kCopyTheLibrary});
  }
  distributed::agree(group_, facts);
}

std::unique_ptr<Backend> DistributedExecutor::open(const Mesh& mesh) {
  if (choice_.name == "cuda") return cuda_.open(mesh);
  if (group_.size() == 1) return open_cpu_backend(mesh);
  if (!mpi_) {
    refuse(ErrorCode::kWrongLaunch, {},
           "CPU ranks in several processes need MPI, and --rendezvous works only for GPU ranks",
           "start them with mpirun or `srun --mpi=pmix`, and leave out --rendezvous");
  }
  return mpi::open_backend(*mpi_, group_, mesh);
}

Machine DistributedExecutor::describe(const Backend& backend) {
  Machine machine = Executor::describe(backend);
  const std::vector<std::string> devices = group_.all_gather(machine.description);
  std::set<std::string> hosts;
  for (int rank = 0; rank < group_.size(); ++rank) {
    machine.processes.push_back({group_.host(rank), devices[rank]});
    hosts.insert(group_.host(rank));
  }
  if (group_.size() == 1) return machine;
  machine.description = fmt::format("{} processes on {}, over {}", group_.size(), counted(std::ssize(hosts), "host"),
                                    machine.backend == "cuda" ? "NCCL" : "MPI");
  return machine;
}

void DistributedExecutor::agree_on_inputs(const std::vector<InputSource>& inputs, const Mesh& mesh,
                                          const Sources& sources) {
  group_.set_sources(sources);
  std::vector<distributed::Fact> facts;
  for (const InputSource& input : inputs) {
    const auto* given = std::get_if<const HostTensor*>(&input.values);
    std::string value = std::holds_alternative<StoredTensor>(input.values) ? "a file" : "the program's own values";
    if (given != nullptr) {
      value = distributed::fingerprint({reinterpret_cast<const char*>((*given)->bytes.data()), (*given)->bytes.size()});
    }
    facts.push_back({"the input " + input.name, value, "give every process the same whole tensor", input.span});
  }
  distributed::agree(group_, facts);
  distributed::agree_on_files(group_, inputs, mesh);
}

RunResult DistributedExecutor::run(const Job& job, Backend& backend) {
  return distributed::run_distributed(group_, job, backend);
}

void DistributedExecutor::serve_replays(const Job& job, Backend& backend) {
  if (!group_.is_leader()) distributed::serve_replays(group_, job, backend);
}

std::unique_ptr<Replay> DistributedExecutor::replay(const Job& job, Backend& backend, const std::vector<bool>& probed) {
  return distributed::lead_replay(group_, job, backend, probed);
}

void DistributedExecutor::conclude(Report& report) {
  const std::optional<distributed::Status> cause = group_.end_program(status_of(report.verdict, report.diagnostics));
  if (!cause) return;
  std::erase_if(report.diagnostics, is_error);
  report.outputs.clear();
  report.stop(cause->is_refusal ? Verdict::kRefused : Verdict::kFailed, cause->errors);
}

distributed::ProcessGroup::Ending DistributedExecutor::finish(int status, const std::optional<Error>& error) {
  const bool has_failed = error || (group_.is_leader() && status == exit_status(Verdict::kFailed));
  if (choice_.name == "cuda" && !has_failed) {
    // The others wait at this barrier while rank 0 writes its files. After a failure rank 0 skips it, and its order to
    // exit ends their wait. The error is dropped because ProcessGroup::finish() reports a lost rank.
    group_.begin_phase("at the end", group_.is_leader() ? std::nullopt : std::optional(Deadline::max()));
    attempt([&] { cuda_.close(); });
  }
  return group_.finish(status, error ? status_of(error->verdict, error->diagnostics) : std::nullopt);
}

}  // namespace spmdrun

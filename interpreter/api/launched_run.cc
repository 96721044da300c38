#include "interpreter/api/launched_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "interpreter/api/free_memory.h"
#include "interpreter/api/resource_check.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/runtime/distributed/agreement.h"

namespace spmdrun {
namespace {

bool is_error(const Diagnostic& diagnostic) { return diagnostic.severity == Diagnostic::kError; }

}  // namespace

void agree_on_program(cluster::ProcessGroup& group, const std::string& text) {
  cluster::agree(group, {{"the program", cluster::fingerprint(text),
                          "give every process the same file; a launcher passes standard input to rank 0 alone"}});
}

void list_processes(cluster::ProcessGroup& group, const Backend& backend, Report& report) {
  const std::vector<std::string> devices = group.all_gather(backend.description());
  std::set<std::string> hosts;
  for (int rank = 0; rank < group.size(); ++rank) {
    report.processes.push_back({group.host(rank), devices[rank]});
    hosts.insert(group.host(rank));
  }
  if (group.size() == 1) return;
  report.backend_description =
      fmt::format("{} processes on {}, over {}", group.size(), counted(static_cast<int64_t>(hosts.size()), "host"),
                  backend.name() == "cuda" ? "NCCL" : "MPI");
}

MemoryNeeds memory_needs_here(const CheckedProgram& program, const std::vector<int64_t>& planned_bytes,
                              bool ranks_on_host, const RunOptions& options) {
  if (options.group == nullptr) return memory_needs(program, planned_bytes, ranks_on_host, options);
  const cluster::ProcessGroup& group = *options.group;
  const bool is_limit_shared = !free_memory().limit.ends_with("ulimit");
  std::vector<int64_t> here;
  for (int rank = 0; rank < group.size(); ++rank) {
    const bool is_neighbour = is_limit_shared && group.host(rank) == group.host(group.rank());
    if (rank == group.rank() || is_neighbour) here.push_back(planned_bytes[rank]);
  }
  MemoryNeeds needs = memory_needs(program, here, ranks_on_host, options);
  if (group.leads()) return needs;
  // Each of the others holds its pieces of the outputs twice, as it sends them.
  return {needs.ranks, 2 * needs.outputs / group.size(), 0};
}

std::optional<cluster::Status> status_of(const Report& report) {
  const bool is_refused = report.verdict == Verdict::kRefused;
  if ((!is_refused && report.verdict != Verdict::kFailed) || report.first_error() == nullptr) return std::nullopt;
  cluster::Status problem = {is_refused};
  std::copy_if(report.diagnostics.begin(), report.diagnostics.end(), std::back_inserter(problem.errors), is_error);
  return problem;
}

void conclude_together(cluster::ProcessGroup& group, Report& report) {
  const std::optional<cluster::Status> better = group.conclude(status_of(report));
  if (!better) return;
  std::erase_if(report.diagnostics, is_error);
  report.outputs.clear();
  report.stop(better->is_refusal ? Verdict::kRefused : Verdict::kFailed, better->errors);
}

}  // namespace spmdrun

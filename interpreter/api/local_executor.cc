#include "interpreter/api/local_executor.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/thread_pool.h"

namespace spmdrun {
namespace {

BackendChoice cpu_because(const std::string& reason, const char* remedy) {
  return {"cpu", fmt::format("the back end is the CPU, because {}. To use the GPUs, {}", reason, remedy)};
}

constexpr const char* kToFindCublas = "set SPMDRUN_CUBLAS to the file of a cuBLAS that works";
constexpr const char* kToFindNccl = "set SPMDRUN_NCCL to the file of an NCCL that works";

}  // namespace

std::string note_on_nccl(int gpus) {
  const std::string reason = gpus > 1 ? why_no_nccl() : "";
  if (reason.empty()) return "";
  return fmt::format("the ranks share one of the {} GPUs, because {}. To use them all, {}", gpus, reason, kToFindNccl);
}

BackendChoice choose_backend(const std::string& asked, bool needs_nccl) {
  if (asked == "cpu" || asked == "cuda") return {asked};
  if (asked != "auto")
    refuse(ErrorCode::kBadOption, {}, fmt::format("there is no back end `{}`", asked), "give auto, cpu or cuda");
  if (usable_gpu_count() == 0) return {"cpu"};
  if (const std::string reason = why_no_cublas(); !reason.empty()) return cpu_because(reason, kToFindCublas);
  if (const std::string reason = needs_nccl ? why_no_nccl() : ""; !reason.empty()) {
    return cpu_because(reason, kToFindNccl);
  }
  return {"cuda"};
}

std::string LocalExecutor::backend_name() {
  if (!choice_.name.empty()) return choice_.name;
  choice_ = choose_backend(asked_, /*needs_nccl=*/false);
  try {
    // A cuBLAS that loads may still fail to start. The GPU stays open for the first program.
    if (asked_ == "auto" && choice_.name == "cuda") cuda_.open(Mesh({{"world", 1}}));
  } catch (const Failure& failure) {
    choice_ =
        cpu_because(failure.what(), "see their state with nvidia-smi, and their libraries with `spmdrun devices`");
  }
  return choice_.name;
}

std::unique_ptr<Backend> LocalExecutor::open(const Mesh& mesh) {
  if (backend_name() == "cpu") return open_cpu_backend_on(mesh, std::max(1, available_cores() / concurrent_runs_));
  if (asked_ != "auto" || mesh.ranks() == 1) return cuda_.open(mesh);
  if (!gpus_are_usable_together_) {
    choice_.note = note_on_nccl(usable_gpu_count());
    gpus_are_usable_together_ = choice_.note.empty();
  }
  return *gpus_are_usable_together_ ? cuda_.open(mesh) : cuda_.open(mesh, /*max_gpus=*/1);
}

}  // namespace spmdrun

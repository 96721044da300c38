#include "interpreter/runtime/distributed/launcher.h"

#include <fmt/core.h>

#include <charconv>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

constexpr const char* kHowToIgnore = "start it with a launcher, or set SPMDRUN_LAUNCHER=none to run every rank here";

struct Variables {
  const Environment& environment;

  std::string text(const char* name) const {
    const char* value = environment(name);
    return value == nullptr ? "" : value;
  }
  bool has(const char* name) const { return !text(name).empty(); }

  std::optional<int> count(const char* name) const {
    const std::string value = text(name);
    int number = 0;
    const auto result = std::from_chars(value.data(), value.data() + value.size(), number);
    if (result.ec != std::errc() || result.ptr != value.data() + value.size() || number < 0) return std::nullopt;
    return number;
  }

  Launcher launcher(const char* name, const char* rank, const char* size, const char* local_rank, MpiFamily mpi,
                    const std::string& job = "") const {
    if (!count(rank) || !count(size) || count(rank) >= count(size)) {
      refuse(ErrorCode::kWrongLaunch, {},
             fmt::format("the environment has {}=`{}` and {}=`{}`, which are not a valid rank and world size", rank,
                         text(rank), size, text(size)),
             kHowToIgnore);
    }
    return {
        name, size, *count(rank), *count(size), count(local_rank), mpi, job, count("SLURM_JOB_NUM_NODES").value_or(0)};
  }
};

Launcher torchrun(const Variables& variables) {
  return variables.launcher("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", MpiFamily::kNone,
                            variables.text("TORCHELASTIC_RUN_ID"));
}

// A batch script and an interactive shell see most of Slurm's variables too.
bool is_slurm_task(const Variables& variables) {
  if (!variables.has("SLURM_NTASKS") || !variables.has("SLURM_PROCID") || variables.has("SLURM_PTY_PORT")) return false;
  return variables.count("SLURM_STEP_ID") || variables.count("SLURM_PROCID") > 0;
}

const char* slurm_size_variable(const Variables& variables) {
  return variables.has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
}

bool is_only_slurm_task(const Variables& variables) {
  return is_slurm_task(variables) && variables.count(slurm_size_variable(variables)) == 1;
}

Launcher srun(const Variables& variables) {
  MpiFamily mpi = MpiFamily::kNone;
  if (variables.has("PMI_RANK") || variables.has("SPMDRUN_MPI")) mpi = MpiFamily::kMpich;
  if (variables.has("PMIX_RANK")) mpi = MpiFamily::kOpenMpi;
  const std::string job = variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID");
  return variables.launcher("srun", "SLURM_PROCID", slurm_size_variable(variables), "SLURM_LOCALID", mpi, job);
}

}  // namespace

std::string Launcher::account() const {
  return fmt::format("{} started {} process{} ({}={})", name, size, size == 1 ? "" : "es", size_variable, size);
}

// Launchers nest, and a process inherits the variables of them all. The innermost counts.
std::optional<Launcher> find_launcher(const Environment& environment) {
  const Variables variables = {environment};
  if (const std::string choice = variables.text("SPMDRUN_LAUNCHER"); !choice.empty()) {
    if (choice == "none") return std::nullopt;
    refuse(ErrorCode::kWrongLaunch, {}, fmt::format("SPMDRUN_LAUNCHER cannot be `{}`", choice),
           "set it to none, or unset it");
  }
  if (variables.has("TORCHELASTIC_RUN_ID")) return torchrun(variables);
  if (variables.has("OMPI_COMM_WORLD_SIZE")) {
    return variables.launcher("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                              MpiFamily::kOpenMpi);
  }
  const bool under_srun = is_slurm_task(variables);
  if (variables.has("PMI_SIZE") && (!under_srun || variables.has("MPI_LOCALRANKID"))) {
    return variables.launcher("mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", MpiFamily::kMpich);
  }
  // `srun -n1` is how a GPU is borrowed. A script around it may copy Slurm's numbers into torchrun's variables.
  if (is_only_slurm_task(variables)) {
    if (variables.has("RANK") && variables.count("WORLD_SIZE") > 1) return torchrun(variables);
    return std::nullopt;
  }
  if (under_srun && (variables.has("PMIX_RANK") || variables.has("PMI_RANK"))) return srun(variables);
  if (variables.has("WORLD_SIZE") && variables.has("RANK")) return torchrun(variables);
  if (under_srun) return srun(variables);
  return std::nullopt;
}

bool is_only_slurm_task() { return is_only_slurm_task(Variables{getenv}); }

}  // namespace spmdrun

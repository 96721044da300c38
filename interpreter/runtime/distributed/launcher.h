// What started this process, as its environment tells.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

namespace spmdrun {

// The two binary interfaces that MPI libraries have.
enum class MpiFamily : uint8_t { kNone, kOpenMpi, kMpich };

struct Launcher {
  std::string name;           // "mpirun", "srun" or "torchrun"
  std::string size_variable;  // that `size` was read from
  int rank = 0;
  int size = 1;
  std::optional<int> local_rank;
  MpiFamily mpi = MpiFamily::kNone;  // that can reach the other processes
  std::string job;                   // the same in all processes of a launch, and perhaps empty
  int allocated_nodes = 0;           // by Slurm, or 0

  // "mpirun started 4 processes (OMPI_COMM_WORLD_SIZE=4)"
  std::string account() const;
};

// Gives a variable's value, or null.
using Environment = std::function<const char*(const char* name)>;

// Nothing if this process was started alone. Throws a Refusal if the variables make no sense.
std::optional<Launcher> find_launcher(const Environment& environment = getenv);

// Whether srun started this process as a step of one task, which counts as no launcher.
bool is_only_slurm_task();

}  // namespace spmdrun

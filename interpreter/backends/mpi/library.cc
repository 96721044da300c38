#include "interpreter/backends/mpi/library.h"

#include <fmt/core.h>

#include <cstdlib>

#include "support/diagnostic.h"

namespace spmdrun::mpi {
namespace {

std::vector<std::string> likely_files(MpiFamily family) {
  if (const char* chosen = std::getenv("SPMDRUN_MPI"); chosen != nullptr && *chosen != '\0') return {chosen};
  if (family == MpiFamily::kOpenMpi) return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  return {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"};
}

std::unique_ptr<Library> load(const Launcher& launcher, std::string& file) {
  std::string problem;
  for (const std::string& candidate : likely_files(launcher.mpi)) {
    file = candidate;
    const DynamicLibrary library({file}, DynamicLibrary::kGlobal);
    if (library.find<void>("ompi_mpi_comm_world") != nullptr) return start_open_mpi(library);
    if (library.is_loaded()) return start_mpich(library);
    if (problem.empty()) problem = library.error();
  }
  fail(ErrorCode::kBackendUnavailable, {}, "ranks in several processes need MPI, which did not load: " + problem,
       "install Open MPI or MPICH on every host, or set SPMDRUN_MPI to the library's file. GPU ranks can do without, "
       "with --rendezvous FILE");
}

}  // namespace

std::unique_ptr<Library> start_library(const Launcher& launcher) {
  std::string file;
  std::unique_ptr<Library> library = load(launcher, file);
  if (library->size() == launcher.size && library->rank() == launcher.rank) return library;
  refuse(ErrorCode::kWrongLaunch, {},
         fmt::format("{}, of which this is rank {}, but to {} ({}) it is rank {} of {}", launcher.account(),
                     launcher.rank, library->version(), file, library->rank(), library->size()),
         "the launcher probably belongs to another MPI, so each process is a world of its own: use this library's own "
         "mpirun, or `srun --mpi=pmix`, or set SPMDRUN_MPI to the launcher's library");
}

}  // namespace spmdrun::mpi

#include "interpreter/backends/mpi/library.h"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "ops/cpu/kernels.h"
#include "ops/ir/arithmetic.h"
#include "support/diagnostic.h"

namespace spmdrun::mpi {
namespace {

constexpr int kOpCount = 3;

void combine(DType dtype, ReduceOp op, const void* terms, void* totals, int64_t count) {
  if (count == 0) return;  // a kernel's output is never empty
  const ElementwiseOperand left = {terms, dtype, {1}};
  const ElementwiseOperand right = {totals, dtype, {1}};
  cpu::run_kernel(
      ElementwiseKernel{formula_of(op), arithmetic_type(dtype), 1, {count}, {left, right}, totals, dtype, {1}});
}

// MPI passes no context, so each pair of a type and an operation needs a function of its own.
template <int... kPair>
constexpr std::array<UserFunction, sizeof...(kPair)> user_functions(std::integer_sequence<int, kPair...> /*pairs*/) {
  return {[](void* terms, void* totals, int* count, void* /*datatype*/) {
    combine(static_cast<DType>(kPair / kOpCount), static_cast<ReduceOp>(kPair % kOpCount), terms, totals, *count);
  }...};
}

std::vector<std::string> likely_files(MpiFamily family) {
  if (const char* chosen = std::getenv("SPMDRUN_MPI"); chosen != nullptr && *chosen != '\0') return {chosen};
  if (family == MpiFamily::kOpenMpi) return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  return {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"};
}

}  // namespace

std::unique_ptr<Library> start_library(const Launcher& launcher) {
  std::string problem;
  for (const std::string& file : likely_files(launcher.mpi)) {
    const DynamicLibrary shared({file}, DynamicLibrary::kGlobal);
    if (problem.empty()) problem = shared.error();
    if (!shared.is_loaded()) continue;
    auto library = shared.find<void>("ompi_mpi_comm_world") != nullptr ? start_open_mpi(shared) : start_mpich(shared);
    const auto [rank, size] = library->rank_and_size();
    if (size == launcher.size && rank == launcher.rank) return library;
    refuse(ErrorCode::kWrongLaunch, {},
           fmt::format("{}, of which this is rank {}, but to {} ({}) it is rank {} of {}", launcher.account(),
                       launcher.rank, library->version(), file, rank, size),
           "the launcher probably belongs to another MPI, so each process runs as a separate job: use this library's "
           "own mpirun, or `srun --mpi=pmix`, or set SPMDRUN_MPI to the launcher's library");
  }
  fail(ErrorCode::kBackendUnavailable, {}, "ranks in several processes need MPI, which did not load: " + problem,
       "install Open MPI or MPICH on every host, or set SPMDRUN_MPI to the library's file. GPU ranks do not need MPI "
       "if you give --rendezvous FILE");
}

UserFunction user_function_for(DType dtype, ReduceOp op) {
  static constexpr auto kAll = user_functions(std::make_integer_sequence<int, kDTypeCount * kOpCount>());
  return kAll.at(static_cast<int>(dtype) * kOpCount + static_cast<int>(op));
}

}  // namespace spmdrun::mpi

// The transport suite with a process for each rank. These cases need a launcher, so the scripts that have one ask for
// them by name, with --no-skip.
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>

#include "interpreter/backends/cuda/cuda_backend.h"
#include "interpreter/backends/mpi/mpi_backend.h"
#include "interpreter/runtime/distributed/process_group.h"
#include "interpreter/runtime/distributed/rendezvous.h"
#include "tests/interpreter/runtime/transport_suite.h"

namespace spmdrun {
namespace {

constexpr Seconds kTimeout(600);

void give_up(const Diagnostic& why, const Sources& /*sources*/) {
  std::fprintf(stderr, "%s\n", why.message.c_str());
  std::_Exit(3);
}

// Six processes make the mesh of two axes.
void run_suite(distributed::ProcessGroup& group, const OpenBackend& open_own_rank) {
  group.begin_phase("in the suite");
  const OpenBackend open = [&](const Mesh& mesh) {
    REQUIRE(mesh.ranks() == group.size());
    return open_own_rank(mesh);
  };
  if (group.size() == 6) return check_collectives_on_several_axes(open);
  check_exchanges(open, group.size());
  check_collectives(open, group.size());
}

TEST_CASE("processes: the suite over MPI" * doctest::skip()) {
  const Launcher launcher = find_launcher().value();
  const std::unique_ptr<mpi::Library> library = mpi::start_library(launcher);
  distributed::ProcessGroup group(launcher, kTimeout, give_up);
  group.connect([&](Deadline /*deadline*/) { return mpi::open_channel(*library); });
  run_suite(group, [&](const Mesh& mesh) { return mpi::open_backend(*library, group, mesh); });
  // In parts, as buffers of gigabytes are sent.
  for (const int max_call_bytes : {40'000, 64}) {
    const auto open = [&](const Mesh& mesh) { return mpi::open_backend(*library, group, mesh, max_call_bytes); };
    if (group.size() == 3) (max_call_bytes > 64 ? check_exchanges : check_collectives)(open, group.size());
  }
  group.all_gather("");
  CHECK(group.finish(0, std::nullopt).status == 0);
}

TEST_CASE("processes: the suite over NCCL" * doctest::skip()) {
  const Launcher launcher = find_launcher().value();
  distributed::ProcessGroup group(launcher, kTimeout, give_up);
  group.connect([&](Deadline deadline) {
    return distributed::open_rendezvous("suite-" + std::to_string(launcher.size), launcher, deadline);
  });
  CudaContext cuda(&group);
  run_suite(group, [&](const Mesh& mesh) { return cuda.open(mesh); });
  cuda.close();
  CHECK(group.finish(0, std::nullopt).status == 0);
}

}  // namespace
}  // namespace spmdrun

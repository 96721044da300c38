#include "interpreter/backends/cpu/cpu_backend.h"

#include <doctest/doctest.h>

#include <cmath>

#include "ops/ir/element.h"
#include "support/diagnostic.h"
#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/transport_suite.h"

namespace spmdrun {
namespace {

// Each rank's term is `term(rank, index)`.
RunResult sum_over_ranks(int ranks, int cores, DType dtype, int64_t count,
                         const std::function<double(int, int64_t)>& term) {
  Sketch sketch(mesh_of({ranks}));
  const ValueId terms = sketch.input(dtype, sketch.all({count}, Placement::partial()));
  Job job = sketch.job({sketch.exchange(CollectiveKind::kAllReduce, terms, sketch.whole({count}))});
  job.input_piece = [&](int /*input*/, int rank) {
    HostTensor piece = HostTensor::zeros(dtype, {count});
    for (int64_t i = 0; i < count; ++i) store_element(dtype, piece.bytes.data(), i, term(rank, i));
    return piece;
  };
  return run_job(job, *open_cpu_backend_on(sketch.mesh(), cores));
}

TEST_CASE("the shared-memory transport passes the suite") { run_transport_suite(open_cpu_backend); }

TEST_CASE("16-bit floats are summed in f32, so that a sum over many ranks does not stall") {
  const RunResult result = sum_over_ranks(1024, 2, DType::kBF16, 3, [](int, int64_t) { return 1.0; });
  for (const auto& piece : result.outputs[0]) CHECK(elements_of(piece.value()) == std::vector<double>(3, 1024));
}

TEST_CASE("sums go in pairs") {
  // In sequence, each 1 would be lost against the large term.
  const RunResult result = sum_over_ranks(4, 1, DType::kF32, 1, [](int rank, int64_t) {
    return rank == 0 ? 0x1p24 : rank == 1 ? 0 : 1;
  });
  CHECK(elements_of(result.outputs[0][0].value())[0] == 0x1p24 + 2);
}

TEST_CASE("a sum has the same bits on every rank, whatever the number of threads") {
  const auto term = [](int rank, int64_t i) {
    return std::ldexp(1 + static_cast<double>(i % 977) / 977, rank * 3 % 7);
  };
  const HostTensor alone = sum_over_ranks(7, 1, DType::kF32, 200'000, term).outputs[0][0].value();
  for (const int cores : {2, 3, 7}) {
    const RunResult result = sum_over_ranks(7, cores, DType::kF32, 200'000, term);
    for (const auto& piece : result.outputs[0]) CHECK(piece.value().bytes == alone.bytes);
  }
}

TEST_CASE("spare cores are shared among the ranks, and workers are never more than ranks or cores") {
  CHECK(open_cpu_backend_on(mesh_of({1}), 4)->description() == "1 rank on 4 threads");
  CHECK(open_cpu_backend_on(mesh_of({1}), 4)->workers() == 1);
  CHECK(open_cpu_backend_on(mesh_of({3}), 8)->description() == "3 ranks on 6 threads");
  CHECK(open_cpu_backend_on(mesh_of({4}), 2)->description() == "4 ranks on 2 threads");
  CHECK(open_cpu_backend_on(mesh_of({4096}), 256)->workers() == 64);
}

TEST_CASE("more memory than the machine has is a failure, not a promise") {
  const auto backend = open_cpu_backend(mesh_of({1}));
  CHECK_THROWS_AS(backend->device(0).allocate(size_t{1} << 46), Failure);
}

}  // namespace
}  // namespace spmdrun

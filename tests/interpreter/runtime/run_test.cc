#include "interpreter/runtime/run.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <stdexcept>
#include <string>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "support/diagnostic.h"
#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun {
namespace {

using Values = std::vector<ValueId>;

template <class Error>
Diagnostic diagnostic_of(const Job& job, Backend& backend) {
  try {
    run_job(job, backend);
  } catch (const Error& error) {
    return error.diagnostics.front();
  }
  return {.message = "nothing was thrown"};
}

void check_names(const Diagnostic& diagnostic, const std::string& code, int instruction, const std::string& words) {
  CHECK(name_of(diagnostic.code) == code);
  CHECK(diagnostic.span.begin == instruction);
  CHECK_MESSAGE(diagnostic.message.find(words) != std::string::npos, diagnostic.message);
}

ValueId rank_number(Sketch& sketch) {
  return sketch.number(PerRank<Scalar>::tabulate(sketch.mesh(), 1, [](int rank) { return Scalar::integer(rank); }));
}

// x = all_reduce(x as a partial) + 1, `count` times.
ValueId summing_loop(Sketch& sketch, int64_t count, const Shape& shape) {
  const ValueId start = sketch.input(DType::kI64, sketch.whole(shape));
  return sketch.loop(count, {start}, [&](ValueId /*index*/, const Values& carried) -> Values {
    const ValueId term = sketch.add(op::MaskToRank{}, carried, DType::kI64, sketch.all(shape, Placement::partial()));
    const ValueId sum = sketch.exchange(CollectiveKind::kAllReduce, term, sketch.whole(shape));
    return {sketch.map(ElementwiseOp::kAdd, {sum, sketch.integer(1)})};
  })[0];
}

TEST_CASE("4,096 ranks run on a few threads") {
  Sketch sketch(mesh_of({64, 64}));
  const ValueId x = sketch.input(DType::kF32, sketch.on({2, 5000}, 0));
  const ValueId cut = sketch.exchange(CollectiveKind::kScatter, x, sketch.all({2, 5000}, Placement::sharded(1)));
  const ValueId terms = sketch.add(op::Reduce{}, {cut}, DType::kF32, sketch.all({2, 1}, Placement::partial()));
  const ValueId sum = sketch.exchange(CollectiveKind::kReduce, terms, sketch.on({2, 1}, 77));
  check_run(sketch, {sketch.exchange(CollectiveKind::kBroadcast, sum, sketch.whole({2, 1}))},
            *open_cpu_backend_on(sketch.mesh(), 3));
}

TEST_CASE("100,000 iterations run in the memory of 100") {
  std::vector<std::vector<int64_t>> peaks;
  for (const int64_t count : {100, 100'000}) {
    Sketch sketch(mesh_of({2}));
    const Job job = sketch.job({summing_loop(sketch, count, {1})});
    const RunResult result = run_job(job, *open_cpu_backend(sketch.mesh()));
    CHECK(elements_of(result.outputs[0][1].value())[0] ==
          elements_of(job.input_piece(0, 0))[0] + static_cast<double>(count));
    peaks.push_back(result.peak_bytes);
  }
  CHECK(peaks[0] == peaks[1]);
}

TEST_CASE("ranks that change threads give the same outcome") {
  Sketch sketch(mesh_of({5}));
  const ValueId output = summing_loop(sketch, 50, {40'000});
  for (const int cores : {2, 5}) check_run(sketch, {output}, *open_cpu_backend_on(sketch.mesh(), cores));
}

TEST_CASE("a stage starts on its next micro-batch while the last is still on its way") {
  Sketch sketch(mesh_of({2}));
  const ValueId x = sketch.input(DType::kF32, sketch.on({4}, 0));
  Values outputs;
  ValueId second = kNoValue;
  for (int batch = 0; batch < 2; ++batch) {
    second = sketch.map(ElementwiseOp::kAdd, {x, sketch.integer(batch)});
    outputs.push_back(
        sketch.map(ElementwiseOp::kNeg, {sketch.exchange(CollectiveKind::kSend, second, sketch.on({4}, 1))}));
  }
  // No exchange finishes until the first stage has computed both. If it waited for the first send, time would run out.
  const auto backend = open_cpu_backend_on(sketch.mesh(), 1);
  WatchedBackend held_up(*backend, sketch.mesh());
  bool has_computed_both = false;
  held_up.on_launch = [&](int /*rank*/, const Kernel& /*kernel*/, int instruction) {
    has_computed_both = has_computed_both || instruction == sketch.graph.values[second].definer;
  };
  held_up.may_finish = [&](int /*rank*/) { return has_computed_both; };
  check_run(sketch, outputs, held_up);
}

TEST_CASE("a bucket goes as one exchange for each type") {
  Sketch sketch(mesh_of({2}));
  Values operands;
  for (const DType dtype : {DType::kF32, DType::kI32, DType::kF32, DType::kF32}) {
    operands.push_back(sketch.input(dtype, sketch.all({3}, Placement::partial())));
  }
  const Values sums = sketch.bucket({CollectiveKind::kAllReduce, 1}, operands, {4, sketch.whole({3})});
  const auto backend = open_cpu_backend(sketch.mesh());
  WatchedBackend watched(*backend, sketch.mesh());
  run_job(sketch.job(sums), watched);
  CHECK(watched.posts() == 2 * 2);
}

TEST_CASE("each repeat starts from the inputs, although the steps write over them") {
  Sketch sketch(mesh_of({2}));
  Job job = sketch.job({summing_loop(sketch, 3, {4})});
  const auto backend = open_cpu_backend(sketch.mesh());
  const RunResult once = run_job(job, *backend);
  job.repeat = 3;
  WatchedBackend watched(*backend, sketch.mesh());
  const RunResult repeated = run_job(job, watched);
  CHECK(once.run_seconds.size() == 1);
  CHECK(repeated.run_seconds.size() == 3);
  CHECK(watched.posts() == 4 * 3 * 2);
  CHECK(watched.breaches() == 0);
  CHECK(repeated.outputs[0][1].value().bytes == once.outputs[0][1].value().bytes);
}

TEST_CASE("time goes to the instructions that do something, and waiting only to exchanges") {
  Sketch sketch(mesh_of({2}));
  const RunResult result = run_job(sketch.job({summing_loop(sketch, 300, {64})}), *open_cpu_backend(sketch.mesh()));
  const std::vector<InstructionTime> times = longest_times(result.times, sketch.graph.instructions.size());
  for (size_t i = 0; i < times.size(); ++i) {
    const Op& op = sketch.graph.instructions[i].op;
    const bool exchanges = std::holds_alternative<op::Collective>(op);
    if (exchanges || std::holds_alternative<op::Elementwise>(op)) CHECK(times[i].seconds > 0);
    if (std::holds_alternative<op::Literal>(op)) CHECK(times[i].seconds == 0);
    CHECK((times[i].waiting_seconds > 0) == exchanges);
  }
}

TEST_CASE("faults that only the values show are refused at their step and rank") {
  Sketch sketch(mesh_of({3}));
  const Layout own = sketch.all({1}, Placement::varying());
  const ValueId x = sketch.input(DType::kI64, sketch.all({4}, Placement::varying()));
  const ValueId rank = rank_number(sketch);
  std::function<ValueId(ValueId)> faulty;
  std::string code = "bad-arithmetic";
  std::string words;
  const auto as_tensor = [&](ValueId number) {
    return sketch.add(op::Elementwise{ElementwiseOp::kCopy, DType::kI64}, {number}, DType::kI64, own);
  };
  // Each is given rank + iteration, and fails when that is 4: first on rank 2, although the others would later.
  SUBCASE("numbers") {
    faulty = [&](ValueId n) {
      return sketch.map(ElementwiseOp::kMod, {n, sketch.map(ElementwiseOp::kSub, {n, sketch.integer(4)})});
    };
    words = "on rank 2, 4 % 0 divides by zero";
  }
  SUBCASE("integer tensors") {
    faulty = [&](ValueId n) {
      return sketch.map(ElementwiseOp::kFloorDiv, {x, sketch.map(ElementwiseOp::kSub, {n, sketch.integer(4)})});
    };
    words = "an integer is divided by zero";
  }
  SUBCASE("a window") {
    faulty = [&](ValueId n) { return sketch.add(op::DynamicSlice{0, true}, {x, n}, DType::kI64, own); };
    code = "index-out-of-range";
    words = "on rank 2, index 4 is out of range for a dimension of size 4";
  }
  SUBCASE("indices") {
    faulty = [&](ValueId n) { return sketch.add(op::Take{{0, false, 0, 4}}, {x, as_tensor(n)}, DType::kI64, own); };
    code = "index-out-of-range";
    words = "index 4 is out of range for a dimension of size 4";
  }
  int instruction = 0;
  sketch.loop(int64_t{1} << 40, {}, [&](ValueId index, const Values& /*carried*/) -> Values {
    instruction = sketch.graph.values[faulty(sketch.map(ElementwiseOp::kAdd, {rank, index}))].definer;
    sketch.exchange(CollectiveKind::kAllReduce, x, sketch.whole({4}));
    return {};
  });
  const auto backend = open_cpu_backend_on(sketch.mesh(), 3);
  const Diagnostic diagnostic = diagnostic_of<Refusal>(sketch.job({x}), *backend);
  check_names(diagnostic, code, instruction, words);
  CHECK(diagnostic.message.starts_with("on rank 2"));

  Sketch next(sketch.mesh());
  check_run(next, {summing_loop(next, 3, {2})}, *backend);
}

TEST_CASE("what lets a run down is a failure that names the step and the rank") {
  Sketch sketch(mesh_of({2}));
  Job job = sketch.job({summing_loop(sketch, int64_t{1} << 40, {2})});
  const int exchange = 3;
  const int addition = 5;
  const auto backend = open_cpu_backend_on(sketch.mesh(), 2);
  WatchedBackend watched(*backend, sketch.mesh());

  SUBCASE("a device") {
    watched.on_launch = [&](int rank, const Kernel& /*kernel*/, int instruction) {
      if (rank == 1 && instruction == addition) fail(ErrorCode::kDeviceError, {}, "the device fell off the bus");
    };
    check_names(diagnostic_of<Failure>(job, watched), "device-error", addition, "on rank 1, the device fell off");
  }
  SUBCASE("the host's memory") {
    job.input_piece = [](int /*input*/, int /*rank*/) -> HostTensor { throw std::bad_alloc(); };
    check_names(diagnostic_of<Failure>(job, watched), "out-of-memory", 0, "on rank 0");
  }
  SUBCASE("a peer that never comes") {
    // A busy machine may pass a short deadline before both ranks are stuck, so it is doubled until they were.
    std::atomic<int> stuck = 0;
    Diagnostic timeout;
    for (Seconds limit(0.02); stuck < 10 && limit < Seconds(30); limit *= 2) {
      const auto one_worker = open_cpu_backend_on(sketch.mesh(), 1);
      WatchedBackend silent(*one_worker, sketch.mesh());
      silent.may_finish = [&](int /*rank*/) {
        ++stuck;
        return false;
      };
      stuck = 0;
      job.deadline = deadline_after(limit);
      timeout = diagnostic_of<Failure>(job, silent);
    }
    check_names(timeout, "timeout", exchange, "rank 0");
  }
  SUBCASE("an endless loop") {
    job.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    CHECK(diagnostic_of<Failure>(job, watched).code == ErrorCode::kTimeout);
  }
}

TEST_CASE("tensors that no machine holds are a failure") {
  for (const int64_t side : {int64_t{1} << 24, int64_t{1} << 40}) {
    Sketch sketch(mesh_of({2}));
    const ValueId huge = sketch.add(op::Elementwise{}, {sketch.integer(0)}, DType::kF32, sketch.whole({side, side}));
    CHECK(diagnostic_of<Failure>(sketch.job({huge}), *open_cpu_backend(sketch.mesh())).code == ErrorCode::kOutOfMemory);
  }
}

TEST_CASE("progress rises, and may end the run") {
  Sketch sketch(mesh_of({2}));
  Job job = sketch.job({summing_loop(sketch, int64_t{1} << 40, {2})});
  std::vector<double> seen;
  job.progress = [&](double done) {
    seen.push_back(done);
    if (seen.size() == 3) throw std::runtime_error("interrupted");
  };
  CHECK_THROWS_WITH(run_job(job, *open_cpu_backend(sketch.mesh())), "interrupted");
  CHECK(std::is_sorted(seen.begin(), seen.end()));
  CHECK(seen.back() > 0);
  CHECK(seen.back() < 1);
}

}  // namespace
}  // namespace spmdrun

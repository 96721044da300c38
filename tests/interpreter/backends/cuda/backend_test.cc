// What only pretend GPUs can show: faults, and which library calls the back end makes.
#include <doctest/doctest.h>

#include <string>
#include <tuple>
#include <vector>

#include "support/diagnostic.h"
#include "tests/interpreter/backends/cuda/fused_examples.h"
#include "tests/interpreter/backends/cuda/machines.h"
#include "tests/interpreter/backends/cuda/stand_in/stand_in.h"

namespace spmdrun {
namespace {

constexpr int64_t kRoom = 64;  // i64 elements in each buffer

Span step_of(uint64_t sequence) { return {0, static_cast<uint32_t>(sequence), static_cast<uint32_t>(sequence + 1)}; }

int calls_of(const std::string& name) { return stand_in::calls().contains(name) ? stand_in::calls().at(name) : 0; }

// The back end for a line of ranks, each with a buffer to send and one to receive.
struct Ranks {
  CudaContext context;
  std::unique_ptr<Backend> backend;
  std::vector<Exchange> exchanges;
  uint64_t sequence = 0;

  Ranks(int count, const stand_in::Settings& settings) {
    stand_in::reset(settings);
    open(count);
  }

  void open(int count) {
    backend.reset();
    backend = context.open(line_of(count));
    exchanges.clear();
    prepare();
    for (int rank = 0; rank < count; ++rank) {
      std::byte* send = backend->device(rank).allocate(16 * kRoom);
      backend->device(rank).launch(IotaKernel{kRoom, reinterpret_cast<int64_t*>(send)}, 0);
      exchanges.push_back({.axes = 1, .dtype = DType::kI64, .send = send, .receive = send + 8 * kRoom, .count = 4});
    }
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    backend.reset();
    context.close();
    CHECK(stand_in::take_violations().empty());
  }

  void prepare(Deadline deadline = in_a_minute()) const {
    const AxisSet axes = 1;
    backend->prepare({&axes, 1}, 8 * kRoom, deadline);
  }

  // Whether one poll of each rank finished it.
  bool exchange(Exchange::Kind kind, std::span<const int64_t> counts = {}) {
    ++sequence;
    const int ranks = static_cast<int>(exchanges.size());
    for (int rank = 0; rank < ranks; ++rank) {
      exchanges[rank].kind = kind;
      exchanges[rank].counts = counts;
      exchanges[rank].sequence = sequence;
      exchanges[rank].step = step_of(sequence);
      backend->transport().post(rank, exchanges[rank]);
    }
    bool is_done = true;
    for (int rank = 0; rank < ranks; ++rank) is_done = backend->transport().poll(rank, exchanges[rank]) && is_done;
    return is_done;
  }

  // As the pipeline does when a run fails.
  void abandon() {
    try {
      const std::unique_ptr<Backend> unwound = std::move(backend);
      fail(ErrorCode::kTimeout, {}, "");
    } catch (const Failure&) {
      CHECK(backend == nullptr);
    }
  }

  int64_t received(int rank, int64_t index) const {
    int64_t value = 0;
    backend->device(rank).download(reinterpret_cast<std::byte*>(&value), exchanges[rank].receive + 8 * index, 8,
                                   in_a_minute());
    return value;
  }
};

std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return name_of(failure.diagnostics.front().code) + ": " + failure.what();
  }
  return "no failure";
}

TEST_CASE("each reason for having no GPU is told") {
  const std::vector<std::pair<stand_in::Settings, std::string>> cases = {
      {{.driver_version = 0}, "no NVIDIA driver was found"},
      {{.driver_version = 11040}, "the NVIDIA driver supports CUDA 11.4, and this build needs"},
      {{.devices = 0}, "the NVIDIA driver shows no GPU"},
      {{.compute_major = 7}, "GPU 0 (test stand-in, not a GPU) has compute capability 7.0"},
  };
  for (const auto& [settings, reason] : cases) {
    stand_in::reset(settings);
    CHECK(usable_gpu_count() == 0);
    const std::string failure = failure_of([] { open_cuda_backend(line_of(2)); });
    CHECK_MESSAGE(failure.starts_with("backend-unavailable: the cuda back end cannot run: " + reason), failure);
  }
}

TEST_CASE("it uses no more GPUs than there are ranks, and says what they are") {
  CHECK(Ranks(7, {.devices = 4}).backend->description() == "7 ranks on 4 x test stand-in, not a GPU");
  CHECK(Ranks(1, {.devices = 4}).backend->description() == "1 rank on 1 x test stand-in, not a GPU");
}

TEST_CASE("a collective between GPUs is NCCL's own, and ranks on one GPU need no NCCL") {
  struct Case {
    Exchange::Kind kind;
    std::vector<int64_t> counts;
    std::map<std::string, int> calls;
  };
  const auto exchanging_calls = [] {
    std::map<std::string, int> calls = stand_in::calls();
    std::erase_if(calls,
                  [](const auto& call) { return call.first.starts_with("ncclComm") || call.first == "cublasCreate"; });
    return calls;
  };
  const std::vector<Case> cases = {
      {Exchange::kBroadcast, {}, {{"ncclBroadcast", 2}}},
      {Exchange::kReduce, {}, {{"ncclReduce", 2}}},
      {Exchange::kAllReduce, {}, {{"ncclAllReduce", 2}}},
      {Exchange::kAllGather, {3, 3, 3, 3}, {{"ncclAllGather", 2}}},
      {Exchange::kAllGather, {3, 3, 1, 0}, {{"ncclBroadcast", 4}}},
      {Exchange::kReduceScatter, {3, 3, 3, 3}, {{"ncclReduceScatter", 2}}},
      {Exchange::kReduceScatter, {3, 3, 1, 0}, {{"ncclReduce", 4}}},
  };
  for (const Case& one : cases) {
    CAPTURE(one.calls.begin()->first);
    CHECK(Ranks(4, {.devices = 2}).exchange(one.kind, one.counts));
    CHECK(exchanging_calls() == one.calls);
    CHECK(Ranks(4, {.devices = 1}).exchange(one.kind, one.counts));
    CHECK(exchanging_calls().empty());
  }
}

TEST_CASE("a product of floats is cuBLAS's, which may use tensor cores unless they are switched off") {
  for (const std::string off : {"", "tensor-cores"}) {
    const FeaturesOff features(off.c_str());
    const Ranks ranks(1, {});
    const MatrixOperand operand{ranks.exchanges[0].send, false, 2};
    for (const DType type : {DType::kF64, DType::kF32, DType::kBF16, DType::kF16, DType::kI64}) {
      ranks.backend->device(0).launch(MatmulKernel{type, 1, 2, 2, 2, operand, operand, ranks.exchanges[0].receive}, 0);
    }
    ranks.backend->device(0).flush();
    std::map<std::string, int> calls = stand_in::calls();
    CHECK(calls["cublasGemm"] == 4);
    CHECK(calls["cublasGemm, pedantic"] == (off.empty() ? 0 : 2));
  }
}

// Ten iterations of three fused steps, with a number that changes once, then a product and a sum.
stand_in::Launches launches_of_a_loop(const char* off, int64_t count = 256, const stand_in::Settings& settings = {},
                                      int64_t executions = 1000, int64_t misalignment = 0) {
  const FeaturesOff features(off);
  stand_in::reset(settings);
  const auto backend = open_cuda_backend(line_of(2));
  Device& device = backend->device(1);
  auto* x = reinterpret_cast<float*>(device.allocate((count + 1024) * sizeof(float)));
  constexpr DType kF32 = DType::kF32;
  FusedKernel chain = fused_chain(count, x + misalignment, x + misalignment);
  device.prepare(chain, executions);
  float* product = x + count + 256;
  for (int i = 0; i < 10; ++i) {
    chain.numbers[1].real = i >= 5 ? 2 : 1;
    device.launch(chain, 2);
    device.launch(MatmulKernel{kF32, 1, 4, 4, 4, {x, false, 4}, {x, false, 4}, product}, 3);
    device.launch(ReduceKernel{ReduceOp::kSum, {1, 4, 4}, product, kF32, product + 256, kF32}, 4);
    device.flush();
  }
  device.synchronize(in_a_minute());
  CHECK(stand_in::take_violations().empty());
  return stand_in::launches();
}

TEST_CASE("a loop is fused, wide and replayed, and each of these can be switched off") {
  const stand_in::Launches all = launches_of_a_loop("");
  CHECK(all.kernels == 2);
  CHECK(all.generated == 10);
  CHECK(all.captures == 1);
  CHECK(all.graphs == 9);
  CHECK(all.changed_nodes == 1);
  CHECK(launches_of_a_loop("fusion").kernels == 4);
  CHECK(launches_of_a_loop("wide-loads").wide == 0);
  const stand_in::Launches plain = launches_of_a_loop("graphs");
  CHECK(plain.kernels == 20);
  CHECK(plain.wide == 20);
  CHECK(launches_of_a_loop("graphs, fusion").wide == 40);
  CHECK(launches_of_a_loop("queueing").graphs == 0);
  CHECK(launches_of_a_loop("all").kernels == 40);
  CHECK(launches_of_a_loop("all").wide == 0);
}

TEST_CASE("plain kernels stand in for a fused one that is small and rare, or not aligned") {
  CHECK(launches_of_a_loop("", 256, {}, 10).generated == 0);
  CHECK(calls_of("nvrtcCompileProgram") == 0);
  CHECK(launches_of_a_loop("", 256, {}, 1000, 1).generated == 0);
  const AlwaysGenerating always;
  CHECK(launches_of_a_loop("", 256, {}, 1).generated == 10);
}

TEST_CASE("heavy steps are fused too, but are timed one by one and not in a graph") {
  const stand_in::Launches launches = launches_of_a_loop("", (1 << 20) + 4);
  CHECK(launches.kernels == 20);
  CHECK(launches.graphs == 0);
}

TEST_CASE("a fault names its rank and its step, or the first step of its graph") {
  for (const auto& [off, kernel, instruction] :
       {std::tuple("", 2, 4), std::tuple("", 14, 2), std::tuple("graphs", 13, 2), std::tuple("queueing", 14, 4)}) {
    try {
      launches_of_a_loop(off, 256, {.faulty_kernel = kernel});
      FAIL("no failure");
    } catch (const QueuedFailure& failure) {
      CHECK(failure.rank == 1);
      CHECK(failure.instruction == instruction);
    }
  }
}

TEST_CASE("a lack of memory is a failure that leaves the GPU usable, and released memory comes back") {
  const Ranks ranks(1, {.memory_bytes = size_t{212} << 20});
  Device& device = ranks.backend->device(0);
  constexpr size_t kBytes = size_t{40} << 20;
  std::byte* first = device.allocate(kBytes);
  CHECK(failure_of([&] { device.allocate(kBytes); }) ==
        "out-of-memory: GPU 0 has no space for 41943040 more bytes: 11 of its 212 MiB are free");
  device.release(first);
  CHECK(device.allocate(kBytes) != nullptr);
}

TEST_CASE("the host waits for no exchange: events order them between the kernels") {
  for (const char* off : {"", "overlap"}) {
    const FeaturesOff features(off);
    Ranks ranks(2, {.devices = 2});
    for (int round = 0; round < 3; ++round) {
      CHECK(ranks.exchange(Exchange::kAllReduce));
      for (const int rank : {0, 1}) {
        const Exchange& own = ranks.exchanges[rank];
        const ElementwiseOperand sum{own.receive, DType::kI64, {1}};
        void* next = const_cast<std::byte*>(own.send);
        ranks.backend->device(rank).launch(
            ElementwiseKernel{ElementwiseOp::kCopy, DType::kI64, 1, {4}, {sum}, next, DType::kI64, {1}}, 1);
      }
    }
    CHECK(stand_in::kernels_run() == 0);
    CHECK(ranks.received(0, 3) == 24);
  }
}

TEST_CASE("a fault on one GPU ends the wait of another, which is in an exchange with it") {
  Ranks ranks(2, {.devices = 2, .faulty_kernel = 2});
  ranks.exchange(Exchange::kAllReduce);
  CHECK(failure_of([&] { ranks.received(0, 0); }) ==
        "device-error: GPU 1 failed while running its queued work: a pretend fault (cudaErrorIllegalAddress)");
}

TEST_CASE("an error that NCCL meets later is a failure, not a result") {
  Ranks ranks(2, {.devices = 2, .failed_collective = 1});
  ranks.exchange(Exchange::kAllReduce);
  CHECK(failure_of([&] { ranks.received(0, 0); }).starts_with("device-error: NCCL failed"));
}

TEST_CASE("a collective that hangs is named at the deadline, although the host has gone past it") {
  for (const char* off : {"", "overlap"}) {
    const FeaturesOff features(off);
    Ranks ranks(3, {.devices = 2, .hung_collective = 2});
    for (int round = 0; round < 3; ++round) CHECK(ranks.exchange(Exchange::kAllReduce));
    try {
      ranks.backend->device(2).synchronize(Deadline::clock::now() + std::chrono::milliseconds(200));
      FAIL("no failure");
    } catch (const QueuedFailure& failure) {
      CHECK(failure.diagnostics.front().code == ErrorCode::kTimeout);
      CHECK(failure.diagnostics.front().span == step_of(2));
    }

    ranks.abandon();
    ranks.open(3);
    CHECK(calls_of("ncclCommAbort") == 2);
    CHECK(ranks.exchange(Exchange::kAllReduce));
    CHECK(ranks.received(2, 3) == 9);
  }
}

TEST_CASE("kernels and known products pass a collective that hangs, and a new product waits up to the deadline") {
  Ranks ranks(3, {.devices = 2, .hung_collective = 1});
  Device& device = ranks.backend->device(2);
  auto* memory = reinterpret_cast<int64_t*>(device.allocate(256));
  const auto multiply = [&](int64_t terms) {
    device.launch(IotaKernel{8, memory}, 0);
    device.launch(MatmulKernel{DType::kF64, 1, 1, 1, terms, {memory, false, terms}, {memory}, memory + 8}, 1);
    device.synchronize(in_a_minute());
  };
  multiply(2);
  ranks.prepare(Deadline::clock::now() + std::chrono::seconds(1));
  for (int rank = 0; rank < 3; ++rank) ranks.backend->transport().post(rank, ranks.exchanges[rank]);
  CHECK(failure_of([&] { multiply(2); }) == "no failure");
  CHECK(failure_of([&] { multiply(3); }).starts_with("timeout: GPU"));
  ranks.abandon();
}

TEST_CASE("a collective waits for the kernels before its post, and not for those after it") {
  for (const std::string off : {"", "overlap"}) {
    const FeaturesOff features(off.c_str());
    Ranks ranks(2, {.devices = 2});
    Transport& transport = ranks.backend->transport();
    Device& first = ranks.backend->device(0);
    transport.post(0, ranks.exchanges[0]);
    first.launch(IotaKernel{8, reinterpret_cast<int64_t*>(ranks.exchanges[0].receive) + 8}, 1);
    first.flush();
    transport.post(1, ranks.exchanges[1]);
    REQUIRE(transport.poll(1, ranks.exchanges[1]));
    CHECK(ranks.received(1, 3) == 6);
    CHECK(stand_in::kernels_run() == (off.empty() ? 2 : 3));

    REQUIRE(transport.poll(0, ranks.exchanges[0]));
    for (const int slot : {0, 1}) first.stamp(slot);
    first.synchronize(in_a_minute());
    CHECK((first.exchange_time(0).value_or(ExchangeTime()).seconds > 0) == off.empty());
    CHECK_FALSE(first.exchange_time(1).has_value());
  }
}

TEST_CASE("GPUs and communicators are kept from one back end to the next, and destroyed at the end") {
  {
    Ranks ranks(2, {.devices = 2});
    for (const int count : {5, 1, 2, 3}) {
      ranks.open(count);
      CHECK(ranks.exchange(Exchange::kAllReduce));
      CHECK(ranks.received(count - 1, 3) == 3 * count);
    }
  }
  CHECK(calls_of("cublasCreate") == 2);
  CHECK(calls_of("ncclCommInitRank") == 2);
  CHECK(calls_of("ncclCommDestroy") == 2);
  CHECK(stand_in::live_objects() == 0);
}

TEST_CASE("closing the back end ends a collective that hangs, and frees everything") {
  Ranks(2, {.devices = 2, .hung_collective = 1}).exchange(Exchange::kAllReduce);
  CHECK(calls_of("ncclCommAbort") == 2);
  CHECK(stand_in::live_objects() == 0);
}

}  // namespace
}  // namespace spmdrun

// The back end calls NCCL only between GPUs. This shows on a host with one that it loads, connects, runs and ends.
#include <doctest/doctest.h>

#include <array>

#include "interpreter/backends/cuda/device_pool.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun::cuda {
namespace {

TEST_CASE("nccl: with one rank, every collective is a copy, and a send to itself arrives") {
  on_each_machine({1}, [] {
    const CudaProperties survey = query_cuda();
    REQUIRE_MESSAGE(!survey.gpus.empty(), survey.reason_for_none);
    DevicePool pool(nullptr);
    Gpu& gpu = pool.open(survey.gpus.front());
    gpu.stream.set_deadline(in_a_minute());
    pool.connect({&gpu});
    Communicator& nccl = pool.communicator_among({&gpu});

    using Values = std::array<float, 3>;
    const Values sent = {1.5, -2, 7};
    std::byte* send = gpu.memory.allocate(sizeof sent);
    std::byte* receive = gpu.memory.allocate(sizeof sent);
    gpu.stream.transfer(send, sent.data(), sizeof sent, cudaMemcpyHostToDevice, in_a_minute());
    const auto result_of = [&](const std::function<void()>& call) {
      Values received{};
      gpu.stream.zero(receive, sizeof sent);
      const auto work = gpu.comm_stream.begin(gpu.comm_stream.mark_kernels(), {.communicator = &nccl});
      call();
      gpu.comm_stream.end(work);
      gpu.comm_stream.join(work);
      gpu.stream.transfer(received.data(), receive, sizeof sent, cudaMemcpyDeviceToHost, in_a_minute());
      return received;
    };
    const int64_t count = 3;
    Exchange exchange = {.dtype = DType::kF32, .send = send, .receive = receive, .count = count, .counts = {&count, 1}};
    for (const Exchange::Kind kind : {Exchange::kBroadcast, Exchange::kReduce, Exchange::kAllReduce,
                                      Exchange::kAllGather, Exchange::kReduceScatter}) {
      for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax}) {
        exchange.kind = kind;
        exchange.op = op;
        CHECK(result_of([&] { nccl.queue({&exchange, 1}); }) == sent);
      }
    }
    // Unlike those, these take the path that NCCL takes between ranks, and are matched in their order.
    const auto swap_ends = [&] {
      nccl.queue_calls({}, {{{LibraryCall::kSend, send, nullptr, 4},
                             {LibraryCall::kReceive, nullptr, receive + 8, 4},
                             {LibraryCall::kSend, send + 4, nullptr, 8},
                             {LibraryCall::kReceive, nullptr, receive, 8}}});
    };
    CHECK(result_of(swap_ends) == Values{-2, 7, 1.5});

    // The barrier before the communicator is destroyed.
    gpu.stream.wait_for_gpu();
    CHECK(pool.is_reusable_everywhere());
  });
}

}  // namespace
}  // namespace spmdrun::cuda

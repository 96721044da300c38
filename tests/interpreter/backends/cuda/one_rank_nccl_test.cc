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
      const auto trip = gpu.comm_stream.begin(gpu.comm_stream.mark_kernels(), {.communicator = &nccl});
      nccl.together({}, call);
      gpu.comm_stream.end(trip);
      gpu.comm_stream.join(trip);
      gpu.stream.transfer(received.data(), receive, sizeof sent, cudaMemcpyDeviceToHost, in_a_minute());
      return received;
    };
    CHECK(result_of([&] { nccl.broadcast(0, send, receive, sizeof sent, 0); }) == sent);
    CHECK(result_of([&] { nccl.reduce(0, send, receive, 3, {}, 0); }) == sent);
    CHECK(result_of([&] { nccl.all_reduce(0, send, receive, 3, {}); }) == sent);
    CHECK(result_of([&] { nccl.all_gather(0, send, receive, sizeof sent); }) == sent);
    CHECK(result_of([&] { nccl.reduce_scatter(0, send, receive, 3, {}); }) == sent);
    CHECK(result_of([&] { nccl.all_reduce(0, send, receive, 3, {.op = ReduceOp::kMax}); }) == sent);
    // Unlike those, these take the path that NCCL takes between ranks, and are matched in their order.
    const auto swap_ends = [&] {
      nccl.send(0, send, 0, receive + 2 * sizeof(float), sizeof(float));
      nccl.send(0, send + sizeof(float), 0, receive, 2 * sizeof(float));
    };
    CHECK(result_of(swap_ends) == Values{-2, 7, 1.5});

    // The barrier before the communicator is destroyed.
    gpu.stream.wait_for_gpu();
    CHECK(pool.is_sound_everywhere());
  });
}

}  // namespace
}  // namespace spmdrun::cuda

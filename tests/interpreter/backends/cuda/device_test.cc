// What a rank's device promises beyond its kernels.
#include <doctest/doctest.h>

#include <thread>

#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {
namespace {

// Divides 1 by `divisor`.
ElementwiseKernel division(std::byte* out, int64_t divisor) {
  return {ElementwiseOp::kFloorDiv, DType::kI64, 0, {}, {{.integer = 1}, {.integer = divisor}}, out, DType::kI64};
}

TEST_CASE("device: a rank gets its own first fault, once") {
  on_each_machine({1, 2}, [] {
    const auto backend = open_cuda_backend(line_of(2));
    backend->prepare({}, 0, in_a_minute());
    Device& sound = backend->device(0);
    Device& faulty = backend->device(1);
    std::byte* sound_out = sound.allocate(8);
    std::byte* out = faulty.allocate(8);
    sound.launch(division(sound_out, 1), 3);
    for (int instruction = 3; instruction < 7; ++instruction)
      faulty.launch(division(out, instruction / 4 - 1), instruction);
    CHECK_FALSE(sound.synchronize(in_a_minute()).has_value());
    CHECK(faulty.synchronize(in_a_minute()).value_or(FaultAt{}).instruction == 4);
    faulty.launch(division(out, 1), 8);
    CHECK_FALSE(faulty.synchronize(in_a_minute()).has_value());

    faulty.launch(division(out, 0), 9);
    backend->prepare({}, 0, in_a_minute());
    CHECK_FALSE(faulty.synchronize(in_a_minute()).has_value());
  });
}

TEST_CASE("device: a long queue runs in order, and its stamps rise") {
  on_each_machine({1}, [] {
    const auto backend = open_cuda_backend(line_of(1));
    backend->prepare({}, 0, in_a_minute());
    Device& device = backend->device(0);
    std::byte* counter = device.allocate(8);
    int64_t count = 0;
    device.upload(counter, reinterpret_cast<std::byte*>(&count), 8, in_a_minute());
    constexpr int kLaunches = 10 * Device::kStampSlots;
    for (int i = 0; i < kLaunches; ++i) {
      device.launch(
          ElementwiseKernel{
              ElementwiseOp::kAdd, DType::kI64, 0, {}, {{counter, DType::kI64}, {.integer = 1}}, counter, DType::kI64},
          i);
      device.stamp(i % Device::kStampSlots);
    }
    device.synchronize(in_a_minute());
    device.download(reinterpret_cast<std::byte*>(&count), counter, 8, in_a_minute());
    CHECK(count == kLaunches);
    CHECK(device.stamped_seconds(0) > 0);
    for (int slot = 1; slot < Device::kStampSlots; ++slot) {
      REQUIRE(device.stamped_seconds(slot) >= device.stamped_seconds(slot - 1));
    }

    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    device.stamp(0);
    device.synchronize(in_a_minute());
    CHECK(device.stamped_seconds(0) - device.stamped_seconds(Device::kStampSlots - 1) > 0.019);
  });
}

}  // namespace
}  // namespace spmdrun

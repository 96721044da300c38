#include "tests/interpreter/backends/cuda/kernel_bench.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "ops/cpu/kernels.h"
#include "ops/ir/element.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {
namespace {

constexpr int kInstruction = 7;
constexpr std::byte kUntouched{0x5a};

double epsilon(DType type) {
  if (type == DType::kF64) return 0x1p-52;
  if (type == DType::kF32) return 0x1p-23;
  return type == DType::kF16 ? 0x1p-10 : 0x1p-7;
}

bool is_close(DType type, double got, double want, double roundings, double floor) {
  if (got == want || (std::isnan(got) && std::isnan(want))) return true;
  if (roundings == 0 || !std::isfinite(want)) return false;
  const double own_rounding = is_half(type) ? epsilon(type) * std::max(std::abs(want), 0x1p-14) : 0;
  return std::abs(got - want) <=
         roundings * epsilon(arithmetic_type(type)) * std::max(std::abs(want), floor) + own_rounding;
}

void compare_results(const KernelBench::Region& out, const std::byte* got, const std::byte* want, double roundings,
                     double floor) {
  for (int64_t i = 0; i < out.count; ++i) {
    const auto on_gpu = load_element<double>(out.dtype, got, i);
    const auto on_cpu = load_element<double>(out.dtype, want, i);
    const bool agree = is_float(out.dtype)
                           ? is_close(out.dtype, on_gpu, on_cpu, roundings, floor)
                           : load_element<int64_t>(out.dtype, got, i) == load_element<int64_t>(out.dtype, want, i);
    if (agree) continue;
    FAIL_CHECK("element " << i << " is " << on_gpu << ", and " << on_cpu << " on the CPU: off by " << on_gpu - on_cpu);
    return;
  }
}

}  // namespace

KernelBench::Region KernelBench::result(DType dtype, int64_t count) {
  const size_t offset = (memory_.size() + 15) / 16 * 16 + byte_size(dtype);
  memory_.resize(offset + count * byte_size(dtype) + 16, kUntouched);
  return {dtype, offset, count};
}

KernelBench::Region KernelBench::tensor(DType dtype, const std::vector<double>& values) {
  const Region region = result(dtype, static_cast<int64_t>(values.size()));
  for (int64_t i = 0; i < region.count; ++i) store_element(dtype, memory_.data() + region.offset, i, values[i]);
  return region;
}

KernelBench::Region KernelBench::random(DType dtype, int64_t count, int low, int high, double divisor) {
  std::vector<double> values(count);
  for (double& value : values) value = (low + static_cast<int>(generator_() % (high - low))) / divisor;
  return tensor(dtype, values);
}

void KernelBench::compare(const std::function<Kernel(Base)>& make, const Region& out, double roundings, double floor) {
  std::vector<std::byte> want = std::exchange(memory_, {});
  Device& device = gpu_.device;
  std::byte* on_device = device.allocate(want.size());
  std::optional<FaultAt> fault;
  const auto run = [&] {
    std::vector<std::byte> after(want.size());
    device.upload(on_device, want.data(), want.size(), in_a_minute());
    device.launch(make({on_device}), kInstruction);
    fault = device.synchronize(in_a_minute());
    device.download(after.data(), on_device, after.size(), in_a_minute());
    return after;
  };
  std::vector<std::byte> got = run();
  const bool repeats = std::memcmp(run().data(), got.data(), got.size()) == 0;
  CHECK(repeats);
  device.release(on_device);

  const KernelFault on_cpu = cpu::run_kernel(make({want.data()}));
  fault_ = on_cpu.kind;
  const FaultAt reported = fault.value_or(FaultAt{{}, kInstruction});
  CHECK(reported.fault.kind == on_cpu.kind);
  CHECK(reported.fault.index == on_cpu.index);
  CHECK(reported.fault.limit == on_cpu.limit);
  CHECK(reported.instruction == kInstruction);

  compare_results(out, got.data() + out.offset, want.data() + out.offset, roundings, floor);
  std::memcpy(got.data() + out.offset, want.data() + out.offset, out.count * byte_size(out.dtype));
  const bool touches_nothing_else = std::memcmp(got.data(), want.data(), got.size()) == 0;
  CHECK(touches_nothing_else);
}

}  // namespace spmdrun

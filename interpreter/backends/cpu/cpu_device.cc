#include "interpreter/backends/cpu/cpu_device.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ops/cpu/kernels.h"

namespace spmdrun {
namespace {

std::byte* allocate_aligned(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : 256, bytes) != 0) return nullptr;
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
  return static_cast<std::byte*>(memory);
}

}  // namespace

std::byte* CpuDevice::allocate(size_t bytes) {
  const size_t before = host_.allocated;
  std::byte* memory = bytes <= host_.memory && before <= host_.memory - bytes ? allocate_aligned(bytes) : nullptr;
  if (memory == nullptr) {
    fail(ErrorCode::kOutOfMemory, {},
         fmt::format("cannot allocate {} bytes: this machine has {}, and other ranks hold {}", bytes, host_.memory,
                     before),
         "make the tensors smaller, or shard them; `spmdrun plan` shows what each rank needs");
  }
  host_.allocated += bytes;
  sizes_[memory] = bytes;
  return memory;
}

void CpuDevice::release(std::byte* memory) noexcept {
  if (const auto entry = sizes_.extract(memory)) host_.allocated -= entry.mapped();
  std::free(memory);
}

void CpuDevice::upload(std::byte* to, const std::byte* host, size_t bytes, Deadline /*deadline*/) {
  std::copy_n(host, bytes, to);
}

void CpuDevice::download(std::byte* host, const std::byte* from, size_t bytes, Deadline /*deadline*/) {
  std::copy_n(from, bytes, host);
}

void CpuDevice::launch(const Kernel& kernel, int instruction) {
  const KernelFault fault = cpu::run_kernel(kernel, threads_);
  if (fault.kind != KernelFault::kNone && !fault_) fault_ = FaultAt{fault, instruction};
}

std::optional<FaultAt> CpuDevice::synchronize(Deadline /*deadline*/) { return std::exchange(fault_, std::nullopt); }

void CpuDevice::stamp(int slot) { stamps_[slot] = Seconds(std::chrono::steady_clock::now() - host_.opened).count(); }

}  // namespace spmdrun

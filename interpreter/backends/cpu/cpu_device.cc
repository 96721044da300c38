#include "interpreter/backends/cpu/cpu_device.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ops/cpu/kernels.h"

namespace spmdrun {
namespace {

using Clock = std::chrono::steady_clock;

// Multiplications that are worth waking a thread for.
constexpr double kProductsOfAShare = 1 << 21;

std::byte* allocate_aligned(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : 256, bytes) != 0) return nullptr;
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
  return static_cast<std::byte*>(memory);
}

}  // namespace

Host::Host()
    : opened(Clock::now()),
      memory(static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE))) {}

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
  // Only a run that was abandoned leaves any.
  fusion_group_.clear();
  early_stamps_.clear();
  if (const auto entry = sizes_.extract(memory)) host_.allocated -= entry.mapped();
  std::free(memory);
}

void CpuDevice::upload(std::byte* to, const std::byte* host, size_t bytes, Deadline /*deadline*/) {
  flush();
  std::copy_n(host, bytes, to);
}

void CpuDevice::download(std::byte* host, const std::byte* from, size_t bytes, Deadline /*deadline*/) {
  flush();
  std::copy_n(from, bytes, host);
}

void CpuDevice::launch(const Kernel& kernel, int instruction) {
  if (fusion_group_.add(kernel)) return;
  if (fusion_group_.size() > 0) {
    flush();
    if (fusion_group_.add(kernel)) return;
  }
  // A share may round otherwise than the whole, so a product that could have been in a chain is never shared out.
  const auto* product = std::get_if<MatmulKernel>(&kernel);
  if (product != nullptr && threads_ > 1 && cpu::part_count(kernel) == 1) return share_out(*product);
  const KernelFault fault = cpu::run_kernel(kernel);
  if (fault.kind != KernelFault::kNone && !fault_) fault_ = FaultAt{fault, instruction};
}

void CpuDevice::share_out(const MatmulKernel& product) {
  const double products = static_cast<double>(product.batch * product.m * product.n) * static_cast<double>(product.k);
  const int shares = static_cast<int>(std::clamp<double>(products / kProductsOfAShare, 1, threads_));
  if (shares == 1) return cpu::run_share(product, 0, 1);
  std::atomic<int> taken = 0;
  pool_.run([&](int /*worker*/) {
    for (int share = taken++; share < shares; share = taken++) cpu::run_share(product, share, shares);
  });
}

void CpuDevice::flush() {
  if (fusion_group_.size() == 0) return;
  std::vector<double> seconds = fusion_group_.run();
  std::partial_sum(seconds.begin(), seconds.end(), seconds.begin());
  for (const auto& [slot, kernels] : early_stamps_) stamps_[slot] += seconds[kernels - 1];
  early_stamps_.clear();
}

std::optional<FaultAt> CpuDevice::synchronize(Deadline /*deadline*/) {
  flush();
  return std::exchange(fault_, std::nullopt);
}

void CpuDevice::stamp(int slot) {
  stamps_[slot] = std::chrono::duration<double>(Clock::now() - host_.opened).count();
  if (fusion_group_.size() == 0) return;
  if (!early_stamps_.empty() && early_stamps_.back().first == slot) early_stamps_.pop_back();
  early_stamps_.emplace_back(slot, fusion_group_.size());
}

}  // namespace spmdrun

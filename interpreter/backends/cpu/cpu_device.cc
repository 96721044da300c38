#include "interpreter/backends/cpu/cpu_device.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ops/cpu/kernels.h"

namespace spmdrun {
namespace {

using Clock = std::chrono::steady_clock;

// Multiplications that are worth waking a thread for.
constexpr double kMultiplicationsPerThread = 1 << 21;
// How much of one tensor all of a group's kernels work on before they move on, so that it stays in the cache.
constexpr int64_t kSliceBytes = 32 << 10;
// A thread takes a chunk of neighbouring tiles, which the processor prefetches.
constexpr int64_t kChunksPerThread = 8;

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
  // Only a run that was abandoned leaves any.
  group_.clear();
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

void CpuDevice::launch(const Kernel& kernel, int instruction, const Fusion& fusion) {
  if (fusion.tile < (threads_ > 1 ? Fusion::kJoins : Fusion::kJoinsInOrder) || group_.size() == kMaxTileGroup) flush();
  if (fusion.tile != Fusion::kAlone) {
    tiles_ = group_.empty() ? fusion.tiles : std::gcd(tiles_, fusion.tiles);
    return group_.push_back(kernel);
  }
  // A share may round otherwise than the whole, so a product that could have been in a group is never split that way.
  const auto* product = std::get_if<MatmulKernel>(&kernel);
  if (threads_ > 1 && product != nullptr && tile_count(kernel) == 1) {
    run_on_threads(*product);
  } else if (threads_ > 1 && is_worth_tiling(kernel)) {
    run_tiled({kernel}, tile_count(kernel));
  } else if (const KernelFault fault = cpu::run_kernel(kernel); fault.kind != KernelFault::kNone && !fault_) {
    fault_ = FaultAt{fault, instruction};
  }
}

std::vector<double> CpuDevice::run_tiled(const std::vector<Kernel>& kernels, int64_t tiles) {
  const Clock::time_point start = Clock::now();
  int64_t tile_bytes = 1;
  for (const Kernel& kernel : kernels) tile_bytes = std::max(tile_bytes, largest_tensor_bytes(kernel) / tiles);
  const int64_t chunk = std::max<int64_t>(1, tiles / (kChunksPerThread * pool_.size()));
  const int64_t slice = kernels.size() == 1 ? chunk : std::max<int64_t>(1, kSliceBytes / tile_bytes);

  std::vector<double> seconds(kernels.size());
  const auto run_slice = [&](int64_t first, int64_t count, bool is_timed) {
    Clock::time_point before = Clock::now();
    for (size_t i = 0; i < kernels.size(); ++i) {
      const int64_t own = tile_count(kernels[i]) / tiles;
      cpu::run_kernel(some_tiles(kernels[i], first * own, count * own));
      if (!is_timed) continue;
      const Clock::time_point now = Clock::now();
      seconds[i] += Seconds(now - std::exchange(before, now)).count();
    }
  };
  std::atomic<int64_t> taken = 0;
  pool_.run([&](int worker) {
    for (int64_t first = taken.fetch_add(chunk); first < tiles; first = taken.fetch_add(chunk)) {
      const int64_t end = std::min(first + chunk, tiles);
      for (; first < end; first += slice) run_slice(first, std::min(slice, end - first), worker == 0);
    }
  });

  const double elapsed = Seconds(Clock::now() - start).count();
  const double timed = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  for (double& share : seconds) share = elapsed * (timed > 0 ? share / timed : 1 / static_cast<double>(seconds.size()));
  return seconds;
}

void CpuDevice::run_on_threads(const MatmulKernel& product) {
  const double products = static_cast<double>(product.batch * product.m * product.n) * static_cast<double>(product.k);
  const int shares = static_cast<int>(std::clamp<double>(products / kMultiplicationsPerThread, 1, threads_));
  if (shares == 1) return cpu::run_share(product, 0, 1);
  std::atomic<int> taken = 0;
  pool_.run([&](int /*worker*/) {
    for (int share = taken++; share < shares; share = taken++) cpu::run_share(product, share, shares);
  });
}

void CpuDevice::flush() {
  if (group_.empty()) return;
  std::vector<double> seconds = run_tiled(std::exchange(group_, {}), tiles_);
  std::partial_sum(seconds.begin(), seconds.end(), seconds.begin());
  for (const auto& [slot, kernels] : early_stamps_) stamps_[slot] += seconds[kernels - 1];
  early_stamps_.clear();
}

std::optional<FaultAt> CpuDevice::synchronize(Deadline /*deadline*/) {
  flush();
  return std::exchange(fault_, std::nullopt);
}

void CpuDevice::stamp(int slot) {
  stamps_[slot] = Seconds(Clock::now() - host_.opened).count();
  if (group_.empty()) return;
  if (!early_stamps_.empty() && early_stamps_.back().first == slot) early_stamps_.pop_back();
  early_stamps_.emplace_back(slot, group_.size());
}

}  // namespace spmdrun

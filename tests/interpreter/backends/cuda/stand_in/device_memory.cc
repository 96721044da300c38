#include "tests/interpreter/backends/cuda/stand_in/device_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>

#include "tests/interpreter/backends/cuda/stand_in/machine.h"

namespace spmdrun::stand_in {
namespace {

// Between blocks, so that an access just past one does not land in the next. It is also their alignment.
constexpr size_t kGapBytes = 256;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr int kRubbish = 0xff;  // NaN in every float type
constexpr size_t kMaxRubbish = size_t{256} << 10;

size_t footprint(size_t bytes) { return (bytes + 2 * kGapBytes - 1) / kGapBytes * kGapBytes; }

}  // namespace

DeviceMemory::DeviceMemory(size_t capacity)
    : capacity_(capacity),
      base_(static_cast<std::byte*>(
          mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
  require(base_ != MAP_FAILED, "no addresses are left for a pretend GPU");
  madvise(base_, capacity, MADV_HUGEPAGE);  // expose() takes time for each page
}

DeviceMemory::~DeviceMemory() { munmap(base_, capacity_); }

void* DeviceMemory::allocate(size_t bytes) {
  if (bytes > capacity_) return nullptr;
  size_t offset = 0;
  for (const auto& [begin, size] : blocks_) {
    const size_t start = begin - base_;
    if (start - offset >= footprint(bytes)) break;
    offset = start + footprint(size);
  }
  if (offset + footprint(bytes) > capacity_) return nullptr;
  const size_t to_huge_page = -reinterpret_cast<uintptr_t>(base_ + offset + footprint(bytes)) % kHugePageBytes;
  extent_ = std::clamp(offset + footprint(bytes) + to_huge_page, extent_, capacity_);
  std::byte* memory = base_ + offset;
  expose(true);
  std::memset(memory, kRubbish, std::min(bytes, kMaxRubbish));
  expose(false);
  blocks_[memory] = bytes;
  used_ += footprint(bytes);
  return memory;
}

void DeviceMemory::free(void* memory) {
  const auto block = blocks_.find(static_cast<std::byte*>(memory));
  require(block != blocks_.end(), "freeing what this GPU did not allocate");
  used_ -= footprint(block->second);
  blocks_.erase(block);
}

std::span<const std::byte> DeviceMemory::block_at(const void* address) const {
  const auto after = blocks_.upper_bound(static_cast<const std::byte*>(address));
  if (after == blocks_.begin()) return {};
  return {std::prev(after)->first, std::prev(after)->second};
}

bool DeviceMemory::holds(const void* memory, size_t bytes) const {
  const std::span<const std::byte> block = block_at(memory);
  return !block.empty() && bytes <= block.size() &&
         static_cast<size_t>(static_cast<const std::byte*>(memory) - block.data()) <= block.size() - bytes;
}

bool DeviceMemory::is_own_address(const void* memory) const { return memory >= base_ && memory < base_ + capacity_; }

void DeviceMemory::expose(bool exposed) {
  if (exposed == exposed_) return;
  require(mprotect(base_, extent_, exposed ? PROT_READ | PROT_WRITE : PROT_NONE) == 0, "mprotect failed");
  exposed_ = exposed;
}

}  // namespace spmdrun::stand_in

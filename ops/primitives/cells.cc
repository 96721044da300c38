#include "ops/primitives/cells.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

namespace spmdrun::eval {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// The heap keeps the blocks that are freed, which is of no use to a large one. This is about how much it has.
std::atomic<int64_t> idle_heap_bytes = 0;
constexpr int64_t kMaxIdleHeapBytes = 32 << 20;
constexpr size_t kLeastCountedBytes = 16 << 10;

void count_idle(size_t bytes, int sign) {
  if (bytes >= kLeastCountedBytes)
    idle_heap_bytes = std::max<int64_t>(0, idle_heap_bytes + sign * static_cast<int64_t>(bytes));
}

void trim_heap() {
  if (idle_heap_bytes < kMaxIdleHeapBytes) return;
  idle_heap_bytes = 0;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// The last huge page is completed if that wastes little.
size_t mapped_size(size_t bytes) {
  const size_t whole = rounded_up(bytes, kHugePage);
  return whole - bytes <= bytes / 8 ? whole : rounded_up(bytes, sysconf(_SC_PAGESIZE));
}

}  // namespace

void* allocate_zeros(size_t bytes) {
  if (bytes < kHugePage) {
    count_idle(bytes, -1);
    return std::memset(::operator new(bytes), 0, bytes);
  }
  trim_heap();
  const size_t size = mapped_size(bytes);
  void* mapped = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = rounded_up(address, kHugePage) - address;
  std::byte* aligned = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(aligned + size, kHugePage - before);
  madvise(aligned, size, MADV_HUGEPAGE);  // only a hint
  return aligned;
}

void free_zeros(void* memory, size_t bytes) {
  if (bytes < kHugePage) {
    count_idle(bytes, 1);
    ::operator delete(memory);
  } else {
    munmap(memory, mapped_size(bytes));
  }
}

}  // namespace spmdrun::eval

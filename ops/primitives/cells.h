// The memory of the f64 evaluation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace spmdrun::eval {

// The value's type says which member is in use. Zero has the same bits in both, so moves need not know.
union Cell {
  int64_t integer;
  double real;
};

// A large block comes straight from the system, in huge pages, and goes back when it is freed.
void* allocate_zeros(size_t bytes);
void free_zeros(void* memory, size_t bytes);

// Its memory is zero already, so a new vector is not filled, and the threads that compute it are the first to touch it.
template <class T>
struct ZerosAllocator {
  using value_type = T;

  ZerosAllocator() = default;
  template <class U>
  explicit ZerosAllocator(const ZerosAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(allocate_zeros(count * sizeof(T))); }
  void deallocate(T* memory, size_t count) { free_zeros(memory, count * sizeof(T)); }
  void construct(T* /*element*/) {}
  bool operator==(const ZerosAllocator&) const = default;
};

// Row-major. The shape comes from the value's layout. One that has shrunk must not grow again.
using Cells = std::vector<Cell, ZerosAllocator<Cell>>;

// Simple work on this many elements is worth a thread.
constexpr int64_t kCellsPerThread = 1 << 16;

}  // namespace spmdrun::eval

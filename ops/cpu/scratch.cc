#include "ops/cpu/scratch.h"

#include <array>
#include <memory>

namespace spmdrun::cpu {

std::byte* thread_scratch(int64_t bytes) {
  struct alignas(kCacheLineBytes) Line : std::array<std::byte, kCacheLineBytes> {};
  thread_local std::unique_ptr<Line[]> memory;
  thread_local int64_t held = 0;
  if (bytes > held) {
    held = 0;
    memory.reset();
    memory = std::make_unique_for_overwrite<Line[]>(ceil_div(bytes, kCacheLineBytes));
    held = bytes;
  }
  return reinterpret_cast<std::byte*>(memory.get());
}

}  // namespace spmdrun::cpu

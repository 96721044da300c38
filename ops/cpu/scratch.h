#pragma once

#include <cstddef>
#include <cstdint>

namespace spmdrun::cpu {

constexpr int64_t kCacheLineBytes = 64;

constexpr int64_t ceil_div(int64_t count, int64_t step) { return (count + step - 1) / step; }
constexpr int64_t round_up(int64_t count, int64_t step) { return ceil_div(count, step) * step; }

// Memory that starts a cache line, and is this thread's until it asks again. It is kept between kernels, since fresh
// pages would cost more than many kernels take.
std::byte* thread_scratch(int64_t bytes);

// Calls lay_out(take) twice: to add up the arrays that it takes, and then to place them in thread_scratch().
// take(pointer, count) points `pointer` at `count` elements.
template <class LayOut>
void divide_scratch(const LayOut& lay_out) {
  std::byte* memory = nullptr;
  int64_t taken = 0;
  const auto take = [&]<class T>(T*& pointer, int64_t count) {
    if (memory != nullptr) pointer = reinterpret_cast<T*>(memory + taken);
    taken += round_up(count * int64_t{sizeof(T)}, kCacheLineBytes);
  };
  lay_out(take);
  memory = thread_scratch(taken);
  taken = 0;
  lay_out(take);
}

}  // namespace spmdrun::cpu

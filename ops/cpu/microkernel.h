// Products of matrices that are in the cache already, from tiles that stay in registers.
#pragma once

#include <cstdint>

namespace spmdrun::cpu {

constexpr int64_t kMicrokernelRows = 6;

// c[m, n] = a[m, k] @ b[k, n], where k > 0 and n is a whole number of vectors. Each element is a chain of
// multiply-adds in the order of k.
template <class T>
struct SmallProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  const T* a;
  int64_t a_row_stride;
  int64_t a_column_stride;
  const T* b;
  int64_t b_row_stride;
  int64_t b_strip_stride;  // b is in strips of Microkernel::columns columns
  T* c;
  int64_t c_row_stride;
  bool adds;  // to what c holds
  // From a row of a to the one that will be used kMicrokernelRows later, which is prefetched. It need not be there.
  int64_t a_lookahead;
};

template <class T>
struct Microkernel {
  int64_t lanes;
  int64_t columns;  // of its widest tile
  void (*multiply)(const SmallProduct<T>& product);
  // For float only. Each element of a and b is a pair of bf16 that are neighbours along k, and k counts pairs.
  // With AVX-512 it needs has_bf16_instructions(). Narrower vectors emulate those, so that its callers can be tested.
  void (*multiply_pairs)(const SmallProduct<T>& product);
};

// T is float or double.
template <class T>
const Microkernel<T>& microkernel();

}  // namespace spmdrun::cpu

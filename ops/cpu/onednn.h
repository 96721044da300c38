// oneDNN's f32 product, which beats OpenBLAS's on large matrices where there is AVX-512. The library is optional and
// slow to load, so that happens at its first use.
#pragma once

#include <cstdint>

namespace spmdrun::cpu {

// A factor of a product, as BLAS libraries take it.
template <class T>
struct Matrix {
  const T* data;
  bool transposed;
  int64_t leading;

  T at(int64_t row, int64_t column) const { return data[transposed ? column * leading + row : row * leading + column]; }
};

// On the calling thread. False, with nothing done, if the library is not there or is not the faster one.
bool multiply_with_onednn(int64_t m, int64_t n, int64_t k, const Matrix<float>& a, const Matrix<float>& b, float* out,
                          int64_t leading);

// Whether large products use it.
bool has_onednn();

}  // namespace spmdrun::cpu

#pragma once

#include <cstdint>

#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {

// A factor as BLAS libraries take it.
struct Factor {
  InputRows stored;
  bool transposed;

  Factor from(int64_t row, int64_t column) const {
    return {transposed ? stored.from(column, row) : stored.from(row, column), transposed};
  }
};

// out[m, n] = a[m, k] @ b[k, n], all of one type. No size is zero, and each stride spans a row.
struct Product {
  int64_t m;
  int64_t n;
  int64_t k;
  Factor a;
  Factor b;
  OutputRows out;

  double multiplications() const { return static_cast<double>(m * n) * static_cast<double>(k); }
};

}  // namespace spmdrun::cpu

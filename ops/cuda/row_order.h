// The order in which a row is reduced. It depends on the row's length alone, and generated and plain kernels both keep
// to it, so that they give the same bits.
//
// A row is cut into packs, and thread t of the row's n takes packs t, t + n, and so on. It folds each pack from the
// identity, and joins that to its total. Then reduce_across_row() in row_reduce.cuh joins the threads' totals.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace spmdrun::cuda {

constexpr int kRowPack = 4;
constexpr int kRowPacksPerThread = 4;  // unless that takes more than kMaxRowThreads
constexpr int kMaxRowThreads = 512;    // each may still have 128 registers

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// A row of more than a warp has a block to itself. Shorter rows share one.
struct RowThreads {
  int in_row = 1;
  int in_block = 128;

  int64_t for_rows(int64_t rows) const { return round_up(rows * in_row, in_block); }
};

constexpr RowThreads row_threads(int64_t length) {
  const int64_t wanted =
      std::clamp<int64_t>(ceil_div(length, int64_t{kRowPack} * kRowPacksPerThread), 1, kMaxRowThreads);
  const auto threads = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(wanted)));
  return threads > 32 ? RowThreads{threads, threads} : RowThreads{threads};
}

}  // namespace spmdrun::cuda

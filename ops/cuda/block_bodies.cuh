// The code of the bodies that reduce rows, transpose, scan and sort. Of CUB it uses only what works within a block:
// the scans for a whole GPU add in an order that depends on which block is first.
#pragma once

#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

#include "ops/cuda/block_bodies.h"
#include "ops/cuda/row_reduce.cuh"
#include "ops/cuda/topk_bodies.h"

namespace spmdrun::cuda {

// Calls run(T()), with T the arithmetic type of `type`.
template <class Run>
__device__ __forceinline__ void in_arithmetic_of(DType type, const Run& run) {
  if (type == DType::kF64) return run(double());
  if (is_float(type)) return run(float());
  run(int64_t());
}

// Takes a thread's packs for as long as they come in whole rounds, and gives the column at which it stopped.
template <ElementwiseOp kOp>
__device__ __forceinline__ int64_t fold_widely(const RowReduceBody& body, int64_t start, int64_t length, int64_t column,
                                               float identity, float& total) {
  static_assert(kRowPack == kQuad);
  const DType type = body.reduce.dtype;
  const int step = body.threads.in_row * kRowPack;
  for (; column + (kRowPacksPerThread - 1) * step + kRowPack <= length; column += kRowPacksPerThread * step) {
    Quad bits[kRowPacksPerThread];
#pragma unroll
    for (int p = 0; p < kRowPacksPerThread; ++p)
      bits[p] = load_bits(type, body.reduce.in, (start + column + p * step) / kQuad);
#pragma unroll
    for (const Quad& one : bits) {
      float part = identity;
      for (const float value : widen(type, one).at) part = joined(kOp, part, value);
      total = joined(kOp, total, part);
    }
  }
  return column;
}

__device__ __forceinline__ void run_block(const RowReduceBody& body) {
  const ReduceKernel& reduce = body.reduce;
  const int threads = body.threads.in_row;
  const int lane = threadIdx.x & (threads - 1);
  const int64_t row = int64_t{blockIdx.x} * (blockDim.x / threads) + threadIdx.x / threads;
  if (row >= reduce.lines.outer * body.parts) return;
  const int64_t skipped = row % body.parts * body.span;
  const int64_t start = row / body.parts * reduce.lines.length + skipped;
  const int64_t length = min(body.span, reduce.lines.length - skipped);
  const ElementwiseOp op = formula_of(reduce.op);
  in_arithmetic_of(reduce.dtype, [&]<class T>(T) {
    const T identity = identity_of<T>(reduce.op, reduce.dtype);
    T total = identity;
    int64_t column = lane * kRowPack;
    if constexpr (std::is_same_v<T, float>) {
      using enum ElementwiseOp;
      if (body.is_wide && op == kAdd) column = fold_widely<kAdd>(body, start, length, column, identity, total);
      if (body.is_wide && op == kMaximum) column = fold_widely<kMaximum>(body, start, length, column, identity, total);
      if (body.is_wide && op == kMinimum) column = fold_widely<kMinimum>(body, start, length, column, identity, total);
    }
    for (; column < length; column += threads * kRowPack) {
      T part = identity;
#pragma unroll 1
      for (int64_t i = column; i < min(column + kRowPack, length); ++i) {
        part = joined(op, part, load_element<T>(reduce.dtype, reduce.in, start + i));
      }
      total = joined(op, total, part);
    }
    total = reduce_across_row(op, total, threads);
    if (lane == 0) store_element(reduce.out_dtype, reduce.out, row, total);
  });
}

__device__ __forceinline__ void run_block(const TransposeBody& body) {
  constexpr int kSide = TransposeBody::kSide;
  const ElementwiseKernel& copy = body.copy;
  const ElementwiseOperand& in = copy.operands[0];
  const int across = copy.ndim - 1;
  const int down = across - 1;
  int64_t in_at = 0;
  int64_t out_at = 0;
  int64_t rows = 0;  // from the tile's corner on
  int64_t columns = 0;
  unsigned rest = blockIdx.x;
#pragma unroll 1
  for (int d = across; d >= 0; --d) {
    const int side = d >= down ? kSide : 1;
    const auto tiles = static_cast<unsigned>(d >= down ? ceil_div(copy.shape[d], kSide) : copy.shape[d]);
    const int64_t first = int64_t{rest % tiles} * side;
    rest /= tiles;
    in_at += first * in.strides[d];
    out_at += first * copy.out_strides[d];
    if (d == down) rows = copy.shape[d] - first;
    if (d == across) columns = copy.shape[d] - first;
  }
  const int lane = threadIdx.x % kSide;
  constexpr int kStep = TransposeBody::kThreads / kSide;
  in_arithmetic_of(copy.arithmetic, [&]<class T>(T) {
    __shared__ T tile[kSide][kSide + 1];  // the padding puts a column in different banks
    for (int column = threadIdx.x / kSide; column < kSide && column < columns && lane < rows; column += kStep) {
      tile[column][lane] = load_element<T>(in.dtype, in.data, in_at + column * in.strides[across] + lane);
    }
    __syncthreads();
#pragma unroll 1
    for (int row = threadIdx.x / kSide; row < kSide && row < rows && lane < columns; row += kStep) {
      store_element(copy.out_dtype, copy.out, out_at + row * copy.out_strides[down] + lane, tile[lane][row]);
    }
  });
}

__device__ __forceinline__ void run_block(const BlockScanBody& body) {
  constexpr int kItems = BlockScanBody::kTile / BlockScanBody::kThreads;
  const ScanBody& pass = body.pass;
  const ScanKernel& scan = pass.scan;
  const int64_t length = scan.lines.length;
  const unsigned line = blockIdx.x / static_cast<unsigned>(pass.parts);
  const unsigned part = blockIdx.x % static_cast<unsigned>(pass.parts);
  const int64_t begin = part * pass.stretch;
  const int64_t end = min(begin + pass.stretch, length);
  const auto place_of = [&](int64_t i) { return line * length + (scan.reverse ? length - 1 - i : i); };
  in_arithmetic_of(scan.dtype, [&]<class T>(T) {
    using Scan = cub::BlockScan<T, BlockScanBody::kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage storage;
    const auto add = [](T a, T b) { return apply(ElementwiseOp::kAdd, a, b); };
    T* totals = static_cast<T*>(pass.totals) + int64_t{line} * pass.parts;
    T carry = 0;
    // One tile more, before the stretch, holds the totals of the earlier stretches.
    const bool follows_others = !pass.totals_only && part > 0;
    for (int64_t tile = begin - (follows_others ? BlockScanBody::kTile : 0); tile < end; tile += BlockScanBody::kTile) {
      const int64_t first = tile + threadIdx.x * kItems;
      T items[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        const unsigned within = threadIdx.x * kItems + i;
        if (tile < begin) {
          items[i] = within < part ? totals[within] : 0;
        } else {
          items[i] = first + i < end ? load_element<T>(scan.dtype, scan.in, place_of(first + i)) : 0;
        }
      }
      T tile_total = 0;
      Scan(storage).InclusiveScan(items, items, add, tile_total);
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (pass.totals_only || tile < begin || first + i >= end) break;
        store_element(scan.dtype, scan.out, place_of(first + i), add(carry, items[i]));
      }
      carry = add(carry, tile_total);
    }
    if (pass.totals_only && threadIdx.x == 0) totals[part] = carry;
  });
}

__device__ __forceinline__ void run_block(const SortTilesBody& body) {
  constexpr int kThreads = SortTilesBody::kThreads;
  constexpr int kItems = SortTilesBody::kSpan / kThreads;
  using Sort = cub::BlockMergeSort<RankedEntry, kThreads, kItems>;
  using Reduce = cub::BlockReduce<RankedEntry, kThreads>;
  __shared__ Sort::TempStorage for_sort;
  __shared__ Reduce::TempStorage for_reduce;

  const SortSegment& segment = body.segment;
  const unsigned line = blockIdx.x / static_cast<unsigned>(body.runs.count);
  const unsigned run = blockIdx.x % static_cast<unsigned>(body.runs.count);
  const int64_t start = segment.start_of(line);
  RankedEntry entries[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int64_t at = int64_t{run} * SortTilesBody::kSpan + i * kThreads + threadIdx.x;
    entries[i] = at < segment.length ? segment.entry(start, segment.begin + at) : RankedEntry{INT64_MIN, INT64_MAX};
  }
  const Listing::Line listed = body.runs.run(line, run);
  if (body.runs.width == 1) {
    const auto better = [](const RankedEntry& a, const RankedEntry& b) { return a.comes_before(b) ? a : b; };
    const RankedEntry best = Reduce(for_reduce).Reduce(entries, better);
    if (threadIdx.x == 0) listed[0] = best.index;
    return;
  }
  Sort(for_sort).Sort(entries, [](const RankedEntry& a, const RankedEntry& b) { return a.comes_before(b); });
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    const int place = threadIdx.x * kItems + i;
    if (place < body.runs.listed(segment, run)) listed[place] = entries[i].index;
  }
}

}  // namespace spmdrun::cuda

// The code of SoftmaxBody. A row's threads hold one chunk of it in registers. If that is the whole row, they read it
// once.
#pragma once

#include "ops/cuda/block_bodies.h"
#include "ops/cuda/row_reduce.cuh"

namespace spmdrun::cuda {

template <class T>
class SoftmaxRow {
 public:
  __device__ __forceinline__ SoftmaxRow(const SoftmaxTile& tile, int row)
      : tile_(tile),
        threads_(tile.threads.in_row),
        lane_(threadIdx.x & (threads_ - 1)),
        start_(int64_t{row} * tile.leading),
        mask_start_(row / tile.queries * tile.mask_matrix_stride + row % tile.queries * tile.mask_row_stride),
        statistics_(static_cast<T*>(tile.statistics) + row * SoftmaxTile::kStatistics) {
    const int64_t last_visible = tile.first_query + row % tile.queries - tile.first_key;
    visible_ = tile.options.is_causal ? max(min(last_visible + 1, int64_t{tile.keys}), int64_t{0}) : tile.keys;
  }

  // One loop makes both passes, so that the long code that loads a chunk is there once.
  __device__ __forceinline__ void run() {
    if (tile_.phase == SoftmaxTile::kMoreStatistics || tile_.phase == SoftmaxTile::kFromStatistics) read_statistics();
    const int chunk = threads_ * kCount;
#pragma unroll 1
    for (int pass = tile_.phase == SoftmaxTile::kFromStatistics ? 1 : 0; pass < 2; ++pass) {
      const bool is_held = pass == 1 && tile_.phase == SoftmaxTile::kWholeRows && tile_.keys <= chunk;
#pragma unroll 1
      for (int first = 0; first < tile_.keys; first += chunk) {
        if (!is_held) {
          load(first);
          if (pass == 0) raise_greatest();
#pragma unroll
          for (T& term : terms_) term = std::exp(term - shift());
        }
        pass == 0 ? add_terms() : store(first);
      }
      if (pass == 1) return;
      sum_ = reduce_across_row(ElementwiseOp::kAdd, sum_, threads_);
      if (has_gradients()) dot_ = reduce_across_row(ElementwiseOp::kAdd, dot_, threads_);
      if (tile_.phase != SoftmaxTile::kWholeRows) return write_statistics();
    }
  }

 private:
  static constexpr bool kIsFloat = std::is_same_v<T, float>;
  static constexpr int kPacks = kIsFloat ? kRowPacksPerThread : 1;  // the code for a double is much longer
  static constexpr int kCount = kPacks * kRowPack;

  struct alignas(16) Values {
    T at[kRowPack];
  };

  __device__ __forceinline__ bool has_gradients() const { return tile_.weight_gradients != nullptr; }
  // While every score is -inf, the terms are zeros and not NaNs.
  __device__ __forceinline__ T shift() const { return greatest_ == -INFINITY ? 0 : greatest_; }
  __device__ __forceinline__ int column_of(int first, int i) const {
    return first + (i / kRowPack * threads_ + lane_) * kRowPack + i % kRowPack;
  }

  __device__ __forceinline__ void read_statistics() {
    greatest_ = statistics_[0];
    if (lane_ != 0 && tile_.phase == SoftmaxTile::kMoreStatistics) return;  // the threads' sums will be added up
    sum_ = statistics_[1];
    dot_ = statistics_[2];
  }

  __device__ __forceinline__ void write_statistics() const {
    synchronize_row(threads_);
    if (lane_ != 0) return;
    statistics_[0] = greatest_;
    statistics_[1] = sum_;
    statistics_[2] = dot_;
  }

  __device__ __forceinline__ void load_values(const void* data, int first, T (&values)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; i += kRowPack) {
      const int column = column_of(first, i);
      Values loaded{};
      if (column < tile_.keys) loaded = *reinterpret_cast<const Values*>(static_cast<const T*>(data) + start_ + column);
#pragma unroll
      for (int j = 0; j < kRowPack; ++j) values[i + j] = column + j < tile_.keys ? loaded.at[j] : 0;
    }
  }

  __device__ __forceinline__ void round_if_spelt_out() {
    if constexpr (kIsFloat) {
      if (!tile_.options.is_spelt_out || tile_.dtype == DType::kF32) return;
#pragma unroll
      for (T& term : terms_) term = tile_.dtype == DType::kBF16 ? from_bf16(to_bf16(term)) : from_f16(to_f16(term));
    }
  }

  __device__ __forceinline__ void apply_mask(int first) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (column_of(first, i) >= visible_) continue;
      const int64_t at = mask_start_ + column_of(first, i) * tile_.mask_column_stride;
      if (tile_.mask_dtype == DType::kBool) {
        hidden_ |= static_cast<const uint8_t*>(tile_.mask)[at] == 0 ? 1U << i : 0;
      } else if constexpr (kIsFloat) {
        terms_[i] += load_one(tile_.mask_dtype, tile_.mask, at);
      } else {
        terms_[i] += load_element<T>(tile_.mask_dtype, tile_.mask, at);
      }
    }
    if (tile_.mask_dtype != DType::kBool) round_if_spelt_out();
  }

  // Leaves the scores in `terms_`.
  __device__ __forceinline__ void load(int first) {
    load_values(tile_.products, first, terms_);
    if (has_gradients()) load_values(tile_.weight_gradients, first, gradients_);
    round_if_spelt_out();
    const auto scale = static_cast<T>(tile_.options.scale);
#pragma unroll
    for (T& term : terms_) term *= scale;
    round_if_spelt_out();
    hidden_ = 0;
    if (tile_.mask != nullptr) apply_mask(first);
    if (hidden_ == 0 && column_of(first, kCount - 1) < visible_) return;
    const auto masked = static_cast<T>(tile_.options.masked_score);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (column_of(first, i) >= visible_) hidden_ |= 1U << i;
      if ((hidden_ >> i & 1) != 0) terms_[i] = column_of(first, i) < tile_.keys ? masked : T(-INFINITY);
    }
  }

  // It may drop a NaN, which still reaches the sum.
  __device__ __forceinline__ void raise_greatest() {
    const T before = greatest_;
#pragma unroll
    for (const T term : terms_) greatest_ = std::fmax(greatest_, term);
    greatest_ = reduce_across_row(ElementwiseOp::kMaximum, greatest_, threads_);
    if (before == -INFINITY) return;
    const T factor = std::exp(before - shift());
    sum_ *= factor;
    dot_ *= factor;
  }

  __device__ __forceinline__ void add_terms() {
#pragma unroll
    for (const T term : terms_) sum_ += term;
    if (!has_gradients()) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) dot_ += terms_[i] * gradients_[i];
  }

  __device__ __forceinline__ void store_values(void* data, int column, const Values& values) const {
    if constexpr (kIsFloat) {
      store_quad(tile_.dtype, data, (start_ + column) / kQuad, same_bits<Quad>(values));
    } else {
      *reinterpret_cast<Values*>(static_cast<T*>(data) + start_ + column) = values;
    }
  }

  __device__ __forceinline__ void store(int first) const {
    const T inverse = sum_ == 0 && !tile_.options.is_spelt_out ? 0 : 1 / sum_;
    const T mean_gradient = dot_ * inverse;
#pragma unroll
    for (int i = 0; i < kCount; i += kRowPack) {
      const int column = column_of(first, i);
      if (column >= tile_.keys) break;
      Values values;
#pragma unroll
      for (int j = 0; j < kRowPack; ++j) values.at[j] = terms_[i + j] * inverse;
      store_values(tile_.weights, column, values);
      if (!has_gradients()) continue;
#pragma unroll
      for (int j = 0; j < kRowPack; ++j) {
        values.at[j] = (hidden_ >> (i + j) & 1) != 0 ? 0 : values.at[j] * (gradients_[i + j] - mean_gradient);
      }
      store_values(tile_.score_gradients, column, values);
    }
  }

  const SoftmaxTile& tile_;
  int threads_;
  int lane_;
  int64_t start_;
  int64_t mask_start_;
  T* statistics_;
  int visible_;  // the keys that causality does not hide

  T greatest_ = -INFINITY;
  T sum_ = 0;
  T dot_ = 0;

  T terms_[kCount] = {};
  T gradients_[kCount] = {};
  unsigned hidden_ = 0;  // a bit for each
};

template <class T>
__device__ __forceinline__ void run_block(const SoftmaxBody<T>& body) {
  const int threads = body.tile.threads.in_row;
  const int row = blockIdx.x * (blockDim.x / threads) + threadIdx.x / threads;
  if (row < body.tile.rows) SoftmaxRow<T>(body.tile, row).run();
}

}  // namespace spmdrun::cuda

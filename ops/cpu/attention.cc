// Attention in tiles with a running softmax, as in FlashAttention. Every tile is held transposed, with a lane for each
// query, so k and v are read as they lie and only a panel's own rows are ever transposed.
#include "ops/cpu/attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <memory>
#include <type_traits>

#include "ops/cpu/attention_mask.h"
#include "ops/cpu/formulas.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/microkernel.h"
#include "ops/cpu/scratch.h"
#include "ops/cpu/softmax.h"
#include "ops/cpu/tiles.h"
#include "ops/cpu/vector_width.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace spmdrun::cpu {
namespace {

using enum AttentionProblem::Input;

// A tile whose scores are all below this is taken to have no weight, and that is checked once the maxima are known.
constexpr double kLowScore = -2000;
// A score this far below the maximum has a weight of zero, in f64 too.
constexpr double kUnderflowingGap = 750;
constexpr int64_t kMultiplicationsPerThread = 1 << 19;

// Small weights give subnormal products, which take some processors a hundred times as long. So results are flushed to
// zero, which is off by less than the least normal number. Operands are not.
class FlushToZero {
#ifdef __x86_64__
 public:
  explicit FlushToZero(bool flushes) {
    if (flushes) _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
  }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { _MM_SET_FLUSH_ZERO_MODE(before_); }

 private:
  unsigned before_ = _MM_GET_FLUSH_ZERO_MODE();
#else
 public:
  explicit FlushToZero(bool /*flushes*/) {}
#endif
};

// Whole vectors, and an odd number of cache lines, so that a column's elements fall in different sets of the cache.
template <class T>
int64_t padded(int64_t length) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  return (ceil_div(length, kLine) | 1) * kLine;
}

int64_t panel_count(const AttentionProblem& problem) {
  return ceil_div(problem.group() * problem.queries, kPanelQueries);
}

int64_t panel_multiplications(const AttentionProblem& problem) {
  return std::min(kPanelQueries, problem.group() * problem.queries) * problem.keys *
         (problem.depth + problem.value_depth);
}

// The gradients of one head's k and v, or a part of their sums: the rows of the one, and then of the other.
template <class T>
struct KeyGradients {
  T* data;

  static int64_t size(const AttentionProblem& problem) {
    return problem.keys * (padded<T>(problem.depth) + padded<T>(problem.value_depth));
  }
  T* of_values(const AttentionProblem& problem) const { return data + problem.keys * padded<T>(problem.depth); }

  void add(const KeyGradients& part, int64_t first, int64_t end) const {
    loop_for<T>(ElementwiseOp::kAdd)(data + first, part.data + first, nullptr, data + first, end - first);
  }
  void store(const AttentionKernel& kernel, int64_t head) const {
    const AttentionProblem& problem = *kernel.problem;
    for (const auto output : {kKey, kValue}) {
      const AttentionProblem::Tensor& tensor = problem.outputs[output];
      const int64_t length = output == kKey ? problem.depth : problem.value_depth;
      void* out = element_at(kernel.outputs[output], problem.dtype, problem.offset(tensor, head, 0));
      store_rows(output == kKey ? data : of_values(problem), padded<T>(length), problem.keys, length,
                 {problem.dtype, out, tensor.row_stride});
    }
  }
};

// One thread's state. It holds the k and v of one head at a time.
template <class T>
class PanelWorker {
 public:
  // `spare_gradients` is how many KeyGradients the caller wants room for.
  PanelWorker(const AttentionKernel& kernel, bool is_backward, bool uses_pairs, int64_t spare_gradients = 0)
      : kernel_(kernel),
        problem_(*kernel.problem),
        is_backward_(is_backward),
        uses_pairs_(uses_pairs),
        rounding_(problem_.options.is_spelt_out ? problem_.dtype : kDTypeOf<T>),
        scale_(static_cast<T>(problem_.options.scale)),
        masked_score_(as_stored(rounding_, static_cast<T>(problem_.options.masked_score))),
        mask_(problem_, kernel.inputs[kMask]) {
    const int64_t tiles = ceil_div(problem_.keys, kTileKeys);
    const int64_t longest = padded<T>(std::max(problem_.depth, problem_.value_depth));
    divide_scratch([&](const auto& take) {
      const auto take_factor = [&](Matrix& matrix, int64_t rows, int64_t columns, int64_t stride) {
        matrix.columns = columns;
        matrix.stride = stride;
        take(matrix.plain, rows * stride);
        take(matrix.across, uses_pairs ? rows * stride : 0);
        take(matrix.down, uses_pairs ? ceil_div(rows, 2) * stride : 0);
      };
      const auto take_rows = [&](Matrix& matrix, int64_t rows, int64_t columns) {
        take_factor(matrix, rows, columns, padded<T>(columns));
      };
      take_rows(k_, problem_.keys, problem_.depth);
      take_rows(v_, problem_.keys, problem_.value_depth);
      take_factor(q_columns_, problem_.depth, kPanelQueries, kPanelQueries);
      take_factor(tile_, kTileKeys, kPanelQueries, kPanelQueries);
      take(result_columns_, longest * kPanelQueries);
      take(result_rows_, kPanelQueries * longest);
      take(tiles_, tiles);
      mask_.take_scratch(take);
      if (!is_backward) return;
      take_rows(q_, kPanelQueries, problem_.depth);
      take_rows(dout_, kPanelQueries, problem_.value_depth);
      take_factor(dout_columns_, problem_.value_depth, kPanelQueries, kPanelQueries);
      take(weights_, problem_.keys * kPanelQueries);
      take(gradients_, problem_.keys * kPanelQueries);
      take(tile_maxima_, tiles * kPanelQueries);
      take(spare_, spare_gradients * KeyGradients<T>::size(problem_));
    });
    if (!is_backward) return;
    for (const Matrix* rows : {&q_, &dout_}) std::fill_n(rows->plain, kPanelQueries * rows->stride, T{0});
  }

  KeyGradients<T> spare_gradients(int index) const { return {spare_ + index * KeyGradients<T>::size(problem_)}; }

  void forward(int64_t head, int64_t panel) {
    begin(head, panel);
    const FlushToZero flush(may_flush_);
    run_softmax();
    for (T& inverse : inverse_sums_) inverse *= value_scale_;
    loops_.scale_columns(result_columns_, problem_.value_depth, panel_.width, inverse_sums_.data());
    store_result(problem_.value_depth);
  }

  // Every `parts`th panel, so that the parts are equal under causality too. It stores their rows of q's gradient.
  void backward(int64_t head, int64_t part, int64_t parts, const KeyGradients<T>& sums) {
    std::fill_n(sums.data, KeyGradients<T>::size(problem_), T{0});
    for (int64_t panel = part, end = panel_count(problem_); panel < end; panel += parts) {
      begin(head, panel);
      const FlushToZero flush(may_flush_);
      run_softmax();
      std::fill_n(result_columns_, problem_.depth * panel_.width, T{0});
      for (int64_t i = 0; i < tile_count_; ++i) differentiate_tile(i, sums);
      store_result(problem_.depth);
    }
  }

 private:
  // A row-major factor. With pairs of bf16, it has a form for products that sum across its rows, and one for those that
  // sum down its columns.
  struct Matrix {
    T* plain = nullptr;
    T* across = nullptr;
    T* down = nullptr;
    int64_t columns = 0;
    int64_t stride = 0;
  };
  struct Operand {
    const T* data;
    int64_t row_stride;
    int64_t column_stride;

    Operand transposed() const { return {data, column_stride, row_stride}; }
  };

  void pair_across(const Matrix& matrix, int64_t rows) const {
    if (!uses_pairs_) return;
    for (int64_t row = 0; row < rows && matrix.columns % 2 != 0; ++row) {
      matrix.across[row * matrix.stride + matrix.columns / 2] = 0;
    }
    store_rows(matrix.plain, matrix.stride, rows, matrix.columns, {DType::kBF16, matrix.across, 2 * matrix.stride});
  }
  void pair_down(const Matrix& matrix, int64_t rows, int64_t columns) const {
    if constexpr (std::is_same_v<T, float>) {
      if (uses_pairs_) pair_rows_in_bf16(matrix.plain, matrix.stride, rows, columns, matrix.down);
    }
  }
  Operand across(const Matrix& matrix, int64_t row = 0) const {
    return {(uses_pairs_ ? matrix.across : matrix.plain) + row * matrix.stride, matrix.stride, 1};
  }
  Operand down(const Matrix& matrix, int64_t row = 0) const {
    return {uses_pairs_ ? matrix.down + row / 2 * matrix.stride : matrix.plain + row * matrix.stride, matrix.stride, 1};
  }
  // The same room for pairs, with other elements and the panel's width.
  Matrix as_tile(const Matrix& room, T* plain) const {
    return {plain, room.across, room.down, panel_.count, panel_.width};
  }

  void multiply(int64_t m, int64_t n, int64_t k, const Operand& a, const Operand& b, T* c, int64_t stride,
                bool adds) const {
    (uses_pairs_ ? microkernel_.multiply_pairs : microkernel_.multiply)(
        {m, round_up(n, microkernel_.lanes), uses_pairs_ ? ceil_div(k, 2) : k, a.data, a.row_stride, a.column_stride,
         b.data, b.row_stride, microkernel_.columns, c, stride, adds, kMicrokernelRows * a.row_stride});
  }

  InputRows input_rows(int input, int64_t head, int64_t member) const {
    const AttentionProblem::Tensor& tensor = problem_.inputs[input];
    return {problem_.dtype, element_at(kernel_.inputs[input], problem_.dtype, problem_.offset(tensor, head, member)),
            tensor.row_stride};
  }

  // Returns the largest magnitude, as the next does.
  double load_keys(int input, int64_t head, const Matrix& matrix) {
    load_rows(input_rows(input, head, 0), problem_.keys, matrix.columns, matrix.plain, matrix.stride);
    const double largest = loops_.largest_magnitude(matrix.plain, problem_.keys, matrix.columns, matrix.stride);
    if (input == kValue && !is_backward_) shrink_huge_values(largest);
    if (is_backward_ || input == kKey) pair_across(matrix, problem_.keys);
    if (is_backward_ || input == kValue) pair_down(matrix, problem_.keys, matrix.columns);
    return largest;
  }

  // The running sum is divided only at the end, and could overflow where the mean does not. A power of two is exact.
  void shrink_huge_values(double largest) {
    const auto headroom = static_cast<T>(std::bit_ceil(static_cast<uint64_t>(2 * problem_.keys)));
    value_scale_ = largest > largest_finite(kDTypeOf<T>) / headroom ? headroom : 1;
    for (int64_t key = 0; value_scale_ != 1 && key < problem_.keys; ++key) {
      for (int64_t j = 0; j < v_.columns; ++j) v_.plain[key * v_.stride + j] /= value_scale_;
    }
  }

  double load_queries(int input, int64_t length, Matrix& columns, const Matrix& rows) const {
    columns = as_tile(columns, columns.plain);
    if (panel_.count < panel_.width) std::fill_n(columns.plain, length * panel_.width, T{0});
    panel_.for_each_member(problem_, [&](int64_t column, int64_t member, int64_t query, int64_t count) {
      const InputRows from = input_rows(input, panel_.head, member).from(query);
      load_transposed(from, count, length, columns.plain + column, panel_.width);
      if (is_backward_) load_rows(from, count, length, rows.plain + column * rows.stride, rows.stride);
    });
    pair_down(columns, length, panel_.width);
    if (is_backward_) pair_down(rows, panel_.count, rows.stride);
    return loops_.largest_magnitude(columns.plain, 1, length * panel_.width, 0);
  }

  void begin(int64_t head, int64_t panel) {
    if (head != panel_.head) {
      largest_k_ = load_keys(kKey, head, k_);
      largest_v_ = load_keys(kValue, head, v_);
    }
    const int64_t first = panel * kPanelQueries;
    const int64_t count = std::min(kPanelQueries, problem_.group() * problem_.queries - first);
    panel_ = {head, first, count, round_up(count, microkernel_.lanes)};
    mask_.begin(panel_);
    const double largest_q = load_queries(kQuery, problem_.depth, q_columns_, q_);
    const double largest_dout =
        is_backward_ ? load_queries(kOutputGradient, problem_.value_depth, dout_columns_, dout_) : 0;
    const double products = static_cast<double>(problem_.depth) * largest_q * largest_k_;
    score_bound_ = products * std::fabs(scale_);
    const double gradients = static_cast<double>(problem_.value_depth) * largest_dout * largest_v_;
    const double result_size =
        is_backward_ ? std::min({largest_dout, gradients * largest_q, gradients * largest_k_}) : largest_v_;
    may_flush_ = result_size == 0 || result_size > std::sqrt(std::numeric_limits<T>::min());
    const double limit = largest_finite(rounding_) / 2;
    is_finite_ = products < limit && score_bound_ < limit && gradients < largest_finite(kDTypeOf<T>) / 2;
  }

  // Returns a bound on the scores that it leaves out.
  double choose_tiles(bool skips) {
    const int64_t end = skips && masked_score_ < kLowScore ? mask_.visible_keys() : problem_.keys;
    double skipped = end < problem_.keys ? masked_score_ : -INFINITY;
    tile_count_ = 0;
    skipped_keys_ = problem_.keys;
    for (int64_t first = 0; first < end; first += kTileKeys) {
      const KeyTile tile = {first, std::min(kTileKeys, end - first)};
      if (const double ceiling = skips ? mask_.ceiling(tile, score_bound_, masked_score_) : 0; ceiling < kLowScore) {
        skipped = std::max(skipped, ceiling);
      } else {
        tiles_[tile_count_++] = tile;
        skipped_keys_ -= tile.count;
      }
    }
    return skipped;
  }

  // Whether scores up to `skipped` have weights of zero, and not NaN, for every query.
  bool has_no_weight(double skipped) const {
    for (int64_t i = 0; i < panel_.count; ++i) {
      const bool is_zero =
          maxima_[i] - skipped > kUnderflowingGap || (skipped == -INFINITY && !problem_.options.is_spelt_out);
      if (!is_zero || std::isnan(sums_[i])) return false;
    }
    return true;
  }

  // It tries without the tiles that seem hidden, and starts again with all of them if they turn out to matter.
  void run_softmax() {
    const double skipped = choose_tiles(is_finite_);
    run_tiles();
    if (skipped_keys_ > 0 && !has_no_weight(skipped)) {
      choose_tiles(false);
      run_tiles();
    }
    for (int64_t i = 0; i < panel_.width; ++i) {
      inverse_sums_[i] = sums_[i] == 0 && !problem_.options.is_spelt_out ? 0 : 1 / sums_[i];
      means_[i] *= inverse_sums_[i];
    }
  }

  void compute_weights(const KeyTile& tile, T* scores) {
    const int64_t width = panel_.width;
    multiply(tile.count, width, problem_.depth, across(k_, tile.first), down(q_columns_), scores, width, false);
    const T* addends = mask_.addends(tile);
    const bool only_scales = addends == nullptr && rounding_ == kDTypeOf<T> && !mask_.hides_some(tile);
    if (!only_scales) {
      loops_.finish_scores(scores, tile.count * width, scale_, addends, rounding_);
      mask_.fill_hidden(tile, scores, masked_score_);
    }
    loops_.exponentiate(scores, tile.count, width, only_scales ? scale_ : 1,
                        {maxima_.data(), sums_.data(), corrections_.data()});
  }

  // Forward, it sums the result. Backward, it keeps the weights and their gradients, and sums their products.
  void run_tiles() {
    const int64_t width = panel_.width;
    const int64_t value_depth = problem_.value_depth;
    maxima_.fill(-INFINITY);
    sums_.fill(0);
    means_.fill(0);
    if (!is_backward_ && tile_count_ == 0) std::fill_n(result_columns_, value_depth * width, T{0});
    for (int64_t i = 0; i < tile_count_; ++i) {
      const KeyTile& tile = tiles_[i];
      if (is_backward_) {
        T* weights = weights_ + i * kTileKeys * width;
        T* gradients = gradients_ + i * kTileKeys * width;
        compute_weights(tile, weights);
        std::copy_n(maxima_.begin(), width, tile_maxima_ + i * width);
        multiply(tile.count, width, value_depth, across(v_, tile.first), down(dout_columns_), gradients, width, false);
        loops_.add_column_dots(weights, gradients, tile.count, width, corrections_.data(), means_.data());
      } else {
        const Matrix weights = as_tile(tile_, tile_.plain);
        compute_weights(tile, weights.plain);
        pair_down(weights, tile.count, width);
        if (i > 0) loops_.scale_columns(result_columns_, value_depth, width, corrections_.data());
        multiply(value_depth, width, tile.count, down(v_, tile.first).transposed(), down(weights), result_columns_,
                 width, i > 0);
      }
    }
  }

  void differentiate_tile(int64_t index, const KeyGradients<T>& sums) {
    const KeyTile& tile = tiles_[index];
    const int64_t width = panel_.width;
    const Matrix weights = as_tile(tile_, weights_ + index * kTileKeys * width);
    const Matrix gradients = as_tile(tile_, gradients_ + index * kTileKeys * width);
    loops_.differentiate(weights.plain, gradients.plain, tile.count, width, tile_maxima_ + index * width,
                         maxima_.data(), inverse_sums_.data(), means_.data(), scale_);
    mask_.fill_hidden(tile, gradients.plain, 0);
    pair_across(weights, tile.count);
    multiply(tile.count, problem_.value_depth, panel_.count, across(weights), down(dout_),
             sums.of_values(problem_) + tile.first * dout_.stride, dout_.stride, true);
    pair_across(gradients, tile.count);
    multiply(tile.count, problem_.depth, panel_.count, across(gradients), down(q_), sums.data + tile.first * q_.stride,
             q_.stride, true);
    pair_down(gradients, tile.count, width);
    multiply(problem_.depth, width, tile.count, down(k_, tile.first).transposed(), down(gradients), result_columns_,
             width, true);
  }

  // The result, or the gradient of q.
  void store_result(int64_t length) const {
    const AttentionProblem::Tensor& tensor = problem_.outputs[0];
    const int64_t stride = padded<T>(length);
    load_transposed({kDTypeOf<T>, result_columns_, panel_.width}, length, panel_.count, result_rows_, stride);
    panel_.for_each_member(problem_, [&](int64_t column, int64_t member, int64_t query, int64_t count) {
      void* out = element_at(kernel_.outputs[0], problem_.dtype, problem_.offset(tensor, panel_.head, member));
      store_rows(result_rows_ + column * stride, stride, count, length,
                 OutputRows{problem_.dtype, out, tensor.row_stride}.from(query));
    });
  }

  const AttentionKernel& kernel_;
  const AttentionProblem& problem_;
  const Microkernel<T>& microkernel_ = microkernel<T>();
  const SoftmaxLoops<T>& loops_ = softmax_loops<T>();
  bool is_backward_;
  bool uses_pairs_;
  DType rounding_;  // of the scores
  T scale_;
  T masked_score_;
  PanelMask<T> mask_;

  Matrix k_;
  Matrix v_;
  double largest_k_ = 0;
  double largest_v_ = 0;
  T value_scale_ = 1;  // by which v has been divided

  Panel panel_ = {-1};
  Matrix q_;
  Matrix dout_;
  Matrix q_columns_;
  Matrix dout_columns_;
  double score_bound_ = 0;  // on their magnitudes, before the mask
  bool is_finite_ = false;  // all that a skipped tile would compute or multiply
  bool may_flush_ = false;  // the results are far above the subnormal numbers
  KeyTile* tiles_ = nullptr;
  int64_t tile_count_ = 0;
  int64_t skipped_keys_ = 0;
  std::array<T, kPanelQueries> maxima_{};
  std::array<T, kPanelQueries> sums_{};
  std::array<T, kPanelQueries> corrections_{};
  std::array<T, kPanelQueries> inverse_sums_{};
  std::array<T, kPanelQueries> means_{};  // of the weights' gradients, by weight
  Matrix tile_;
  T* result_columns_ = nullptr;
  T* result_rows_ = nullptr;
  // For each of `tiles_`.
  T* weights_ = nullptr;
  T* gradients_ = nullptr;
  T* tile_maxima_ = nullptr;
  T* spare_ = nullptr;
};

template <class T>
void run_forward(const AttentionKernel& kernel, bool uses_pairs, Threads& threads) {
  const AttentionProblem& problem = *kernel.problem;
  const int64_t panels = panel_count(problem);
  const int64_t grain = kMultiplicationsPerThread / panel_multiplications(problem);
  threads.share(problem.heads() * panels, grain, [&](int64_t item, int64_t end) {
    PanelWorker<T> worker(kernel, false, uses_pairs);
    for (; item < end; ++item) worker.forward(item / panels, item % panels);
  });
}

// With few heads, the panels of each are dealt into parts, whose sums are then added in order. The parts depend on the
// sizes alone, so the result does not depend on the threads.
int64_t parts_of_a_head(const AttentionProblem& problem) {
  constexpr int64_t kWanted = 16;
  constexpr int64_t kMinPanels = 4;
  return std::max<int64_t>(1, std::min(ceil_div(kWanted, problem.heads()), panel_count(problem) / kMinPanels));
}

// Each thread takes one part at a time.
template <class T>
void run_backward_in_parts(const AttentionKernel& kernel, bool uses_pairs, int64_t parts, Threads& threads) {
  const AttentionProblem& problem = *kernel.problem;
  const int64_t items = problem.heads() * parts;
  const int64_t at_once = std::min<int64_t>(threads.count(), items);
  const int64_t size = KeyGradients<T>::size(problem);
  const auto memory = std::make_unique_for_overwrite<T[]>((at_once + 1) * size);
  const auto sums = [&](int64_t i) { return KeyGradients<T>{&memory[i * size]}; };
  const KeyGradients<T> total = sums(at_once);
  for (int64_t first = 0; first < items; first += at_once) {
    const int64_t count = std::min(at_once, items - first);
    threads.share(count, 1, [&](int64_t i, int64_t end) {
      PanelWorker<T> worker(kernel, true, uses_pairs);
      for (; i < end; ++i) worker.backward((first + i) / parts, (first + i) % parts, parts, sums(i));
    });
    for (int64_t i = 0; i < count; ++i) {
      const int64_t part = (first + i) % parts;
      threads.share(size, grain_for(1), [&](int64_t begin, int64_t end) {
        if (part > 0) return total.add(sums(i), begin, end);
        std::copy(sums(i).data + begin, sums(i).data + end, total.data + begin);
      });
      if (part == parts - 1) total.store(kernel, (first + i) / parts);
    }
  }
}

template <class T>
void run_backward(const AttentionKernel& kernel, bool uses_pairs, Threads& threads) {
  const AttentionProblem& problem = *kernel.problem;
  const int64_t parts = parts_of_a_head(problem);
  const int64_t grain = kMultiplicationsPerThread / (panel_multiplications(problem) * panel_count(problem));
  if (parts > 1 && grain == 0 && problem.heads() % threads.count() != 0) {
    return run_backward_in_parts<T>(kernel, uses_pairs, parts, threads);
  }
  threads.share(problem.heads(), grain, [&](int64_t head, int64_t end) {
    PanelWorker<T> worker(kernel, true, uses_pairs, parts > 1 ? 2 : 1);
    const KeyGradients<T> total = worker.spare_gradients(0);
    for (; head < end; ++head) {
      worker.backward(head, 0, parts, total);
      for (int64_t part = 1; part < parts; ++part) {
        worker.backward(head, part, parts, worker.spare_gradients(1));
        total.add(worker.spare_gradients(1), 0, KeyGradients<T>::size(problem));
      }
      total.store(kernel, head);
    }
  });
}

// The instructions take a subnormal factor for zero.
bool suits_pairs(const AttentionKernel& kernel, bool is_backward) {
  const AttentionProblem& problem = *kernel.problem;
  if (problem.dtype != DType::kBF16 || !has_fast_bf16_vectors()) return false;
  const auto has_subnormal = [&](int input, int64_t members, int64_t rows, int64_t columns) {
    const AttentionProblem::Tensor& tensor = problem.inputs[input];
    for (int64_t i = 0; i < problem.heads() * members; ++i) {
      const void* data =
          element_at(kernel.inputs[input], DType::kBF16, problem.offset(tensor, i / members, i % members));
      if (has_subnormal_bf16({DType::kBF16, data, tensor.row_stride}, rows, columns)) return true;
    }
    return false;
  };
  return !has_subnormal(kQuery, problem.group(), problem.queries, problem.depth) &&
         !has_subnormal(kKey, 1, problem.keys, problem.depth) &&
         !has_subnormal(kValue, 1, problem.keys, problem.value_depth) &&
         !(is_backward && has_subnormal(kOutputGradient, problem.group(), problem.queries, problem.value_depth));
}

}  // namespace

void run_attention(const AttentionKernel& kernel, bool is_backward, bool uses_pairs, Threads& threads) {
  if (kernel.problem->dtype == DType::kF64) {
    (is_backward ? run_backward<double> : run_forward<double>)(kernel, false, threads);
  } else {
    (is_backward ? run_backward<float> : run_forward<float>)(kernel, uses_pairs, threads);
  }
}

template <>
KernelFault run(const AttentionKernel& kernel, Threads& threads) {
  run_attention(kernel, false, suits_pairs(kernel, false), threads);
  return {};
}

template <>
KernelFault run(const AttentionGradKernel& kernel, Threads& threads) {
  run_attention(kernel, true, suits_pairs(kernel, true), threads);
  return {};
}

}  // namespace spmdrun::cpu

#include "ops/cuda/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr int kQuery = AttentionProblem::kQuery;
constexpr int kKey = AttentionProblem::kKey;
constexpr int kValue = AttentionProblem::kValue;
constexpr int kMask = AttentionProblem::kMask;
constexpr int kOutputGradient = AttentionProblem::kOutputGradient;
constexpr int kInputCount = AttentionProblem::kInputCount;

// Tensor cores do best with multiples of this.
constexpr int64_t kProductMultiple = 8;
// Keys are cut into several tiles before a tile gets fewer queries than this.
constexpr int64_t kFewestQueries = 16;
// A causal problem is cut into this many tiles of queries, so that little of what is computed is hidden.
constexpr int64_t kCausalTiles = 8;
constexpr int64_t kCausalMultiple = 128;
constexpr int64_t kRegionAlignment = 256;
constexpr int64_t kRegions = 8;

// For the inputs, and then the outputs, in elements.
using Offsets = std::array<int64_t, kInputCount + 3>;

struct BatchDim {
  int64_t size = 1;
  Offsets strides{};
};

// Neighbouring entries of the one batch dimension that cuBLAS goes along.
struct Stack {
  int64_t count = 1;
  Offsets start{};
};

// A stack of row-major matrices.
struct Matrices {
  std::byte* data = nullptr;
  DType dtype = DType::kF32;
  int64_t leading = 0;
  int64_t stride = 0;

  Matrices from_row(int64_t row) const { return {data + row * leading * byte_size(dtype), dtype, leading, stride}; }
  MatrixOperand plain() const { return {data, false, leading, stride}; }
  MatrixOperand transposed() const { return {data, true, leading, stride}; }
};

struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

// Dimensions [begin, end) of the batch, joined where they follow one another in every tensor.
std::vector<BatchDim> batch_dims(const AttentionProblem& problem, size_t begin, size_t end) {
  std::vector<BatchDim> dims;
  for (size_t d = begin; d < end; ++d) {
    BatchDim dim{problem.batch[d]};
    if (dim.size == 1) continue;
    for (int i = 0; i < std::ssize(dim.strides); ++i) {
      dim.strides[i] = (i < kInputCount ? problem.inputs[i] : problem.outputs[i - kInputCount]).batch_strides[d];
    }
    const auto follows = [&](int64_t outer, int64_t inner) { return outer == inner * dim.size; };
    if (!dims.empty() && std::ranges::equal(dims.back().strides, dim.strides, follows)) {
      dim.size *= dims.back().size;
      dims.pop_back();
    }
    dims.push_back(dim);
  }
  return dims;
}

int64_t tile_within(int64_t whole, int64_t most) {
  return whole <= most ? whole : most < kProductMultiple ? most : most - most % kProductMultiple;
}

// A tile of queries takes all its keys at once if they fit. Otherwise a first pass over the tiles of keys finds each
// row's statistics. In a 16-bit type the gradients of k and v are summed in f32 in the scratch, which holds them for
// one tile of keys, a slab. Each slab makes that first pass again.
class AttentionPlanner {
 public:
  AttentionPlanner(const AttentionKernel& kernel, bool is_gradient, bool wide, std::vector<Call>& calls)
      : kernel_(kernel), problem_(*kernel.problem), is_gradient_(is_gradient), wide_(wide), calls_(calls) {
    const size_t first_group_dim = problem_.batch.size() - problem_.group_dims;
    head_dims_ = batch_dims(problem_, 0, first_group_dim);
    group_dims_ = batch_dims(problem_, first_group_dim, problem_.batch.size());
    for (const std::vector<BatchDim>* dims : {&head_dims_, &group_dims_}) {
      for (const BatchDim& dim : *dims) {
        if (dim.size <= stacked_->size) continue;
        stacked_ = &dim;
        stacks_heads_ = dims == &head_dims_;
      }
    }
    if (options_.is_spelt_out) options_.masked_score = as_stored(dtype_, options_.masked_score);
    // Where a mask leaves nothing of a spelt-out row, the weights are NaNs, and those of the hidden keys too.
    skips_hidden_ = options_.is_causal && as_stored(wide_type_, options_.masked_score) == -INFINITY &&
                    !(options_.is_spelt_out && problem_.has_mask);
  }

  void plan(std::span<std::byte> scratch) {
    choose_tiles(std::ssize(scratch) - kRegions * kRegionAlignment);
    lay_out(scratch.data());
    const int64_t slab = sums_keys_in_scratch() ? key_tile_ : problem_.keys;
    for (const Stack& heads : stacks_of(head_dims_, {})) {
      for (int64_t key = 0; key < problem_.keys; key += slab)
        add_slab(heads, {key, std::min(slab, problem_.keys - key)});
    }
  }

 private:
  bool sums_keys_in_scratch() const { return is_gradient_ && is_half(dtype_); }
  int64_t result_depth() const { return is_gradient_ ? problem_.depth : problem_.value_depth; }

  void choose_tiles(int64_t room) {
    const int64_t wide_bytes = byte_size(wide_type_);
    const int64_t for_score = (wide_bytes + (is_half(dtype_) ? byte_size(dtype_) : 0)) * (is_gradient_ ? 2 : 1);
    const int64_t for_key = sums_keys_in_scratch() ? (problem_.depth + problem_.value_depth) * wide_bytes : 0;
    const int64_t for_query = (SoftmaxTile::kStatistics + (is_half(dtype_) ? result_depth() : 0)) * wide_bytes;
    const int64_t widest = std::max(for_key, for_score * std::min(problem_.queries, kFewestQueries));
    key_tile_ = tile_within(problem_.keys, std::max<int64_t>(1, room / 2 / widest));
    const int64_t for_row = round_up(key_tile_, kProductMultiple) * for_score + for_query;
    int64_t most = (room - key_tile_ * for_key) / for_row;
    if (most < 1) {
      fail(ErrorCode::kOutOfMemory, {},
           fmt::format("an attention with rows of {} and {} elements does not fit in the GPU's scratch", problem_.depth,
                       problem_.value_depth),
           "use f32, or --backend cpu");
    }
    if (skips_hidden_) most = std::min(most, round_up(ceil_div(problem_.queries, kCausalTiles), kCausalMultiple));
    query_tile_ = tile_within(problem_.queries, most);
    stack_size_ = std::min(stacked_->size, room / (query_tile_ * for_row + key_tile_ * for_key));
  }

  void lay_out(std::byte* next) {
    const auto take = [&](int64_t elements, DType type) {
      return std::exchange(next, next + round_up(stack_size_ * elements * byte_size(type), kRegionAlignment));
    };
    const int64_t scores = query_tile_ * round_up(key_tile_, kProductMultiple);
    weights_ = products_ = take(scores, wide_type_);
    if (is_gradient_) score_gradients_ = weight_gradients_ = take(scores, wide_type_);
    statistics_ = take(query_tile_ * SoftmaxTile::kStatistics, wide_type_);
    if (!is_half(dtype_)) return;
    const auto sums = [&](int64_t rows, int64_t depth, bool is_stacked) {
      return Matrices{take(rows * depth, wide_type_), wide_type_, depth, is_stacked ? rows * depth : 0};
    };
    weights_ = take(scores, dtype_);
    result_sums_ = sums(query_tile_, result_depth(), true);
    if (!is_gradient_) return;
    score_gradients_ = take(scores, dtype_);
    key_sums_ = sums(key_tile_, problem_.depth, stacks_heads_);
    value_sums_ = sums(key_tile_, problem_.value_depth, stacks_heads_);
  }

  std::vector<Stack> stacks_of(const std::vector<BatchDim>& dims, const Stack& outer) const {
    std::vector<Stack> stacks = {outer};
    for (const BatchDim& dim : dims) {
      const int64_t step = &dim == stacked_ ? stack_size_ : 1;
      std::vector<Stack> finer;
      for (const Stack& stack : stacks) {
        for (int64_t first = 0; first < dim.size; first += step) {
          Stack& one = finer.emplace_back(stack);
          one.count *= std::min(step, dim.size - first);
          for (size_t i = 0; i < one.start.size(); ++i) one.start[i] += first * dim.strides[i];
        }
      }
      stacks = std::move(finer);
    }
    return stacks;
  }

  Matrices input(const Stack& stack, int which) const {
    auto* data = static_cast<std::byte*>(const_cast<void*>(kernel_.inputs[which]));
    return {data + stack.start[which] * byte_size(dtype_), dtype_, problem_.inputs[which].row_stride,
            stacked_->strides[which]};
  }

  Matrices output(const Stack& stack, int which) const {
    return {static_cast<std::byte*>(kernel_.outputs[which]) + stack.start[kInputCount + which] * byte_size(dtype_),
            dtype_, problem_.outputs[which].row_stride, stacked_->strides[kInputCount + which]};
  }

  // Writes zeros if `from` has no data.
  void add_copy(const Matrices& from, const Matrices& to, int64_t count, int64_t rows, int64_t columns) {
    const ElementwiseKernel copy{ElementwiseOp::kCopy,
                                 wide_type_,
                                 3,
                                 {count, rows, columns},
                                 {{from.data, from.dtype, {from.stride, from.leading, from.data != nullptr ? 1 : 0}}},
                                 to.data,
                                 to.dtype,
                                 {to.stride, to.leading, 1}};
    calls_.emplace_back(launch_of(copy, {}, wide_));
  }

  // Takes the product's sizes and operands. The members of a group add to one matrix, and so take turns.
  void add_product(MatmulKernel matmul, const Matrices& out, double alpha = 1, bool accumulates = false) {
    matmul.out = out.data;
    const int64_t turns = out.stride == 0 ? std::exchange(matmul.batch, 1) : 1;
    for (int64_t turn = 0; turn < turns; ++turn) {
      calls_.emplace_back(Product{matmul, out.dtype, std::max(out.leading, matmul.n), out.stride, alpha, accumulates});
      for (MatrixOperand* operand : {&matmul.a, &matmul.b}) {
        operand->data = static_cast<const std::byte*>(operand->data) + operand->batch_stride * byte_size(dtype_);
      }
    }
  }

  static Matrices tile_at(std::byte* data, DType type, const Range& queries, const Range& keys) {
    const int64_t leading = round_up(keys.count, kProductMultiple);
    return {data, type, leading, queries.count * leading};
  }

  void add_softmax(const Stack& stack, const Range& queries, const Range& keys, SoftmaxTile::Phase phase) {
    const auto add_dots = [&](int of_queries, int of_keys, int64_t depth, std::byte* out) {
      add_product({dtype_, stack.count, queries.count, keys.count, depth,
                   input(stack, of_queries).from_row(queries.first).plain(),
                   input(stack, of_keys).from_row(keys.first).transposed()},
                  tile_at(out, wide_type_, queries, keys));
    };
    add_dots(kQuery, kKey, problem_.depth, products_);
    if (is_gradient_) add_dots(kOutputGradient, kValue, problem_.value_depth, weight_gradients_);
    SoftmaxTile tile{.options = options_,
                     .dtype = dtype_,
                     .phase = phase,
                     .threads = row_threads(keys.count),
                     .rows = static_cast<int>(stack.count * queries.count),
                     .queries = static_cast<int>(queries.count),
                     .keys = static_cast<int>(keys.count),
                     .leading = static_cast<int>(round_up(keys.count, kProductMultiple)),
                     .first_query = queries.first,
                     .first_key = keys.first,
                     .products = products_,
                     .weight_gradients = weight_gradients_,
                     .weights = weights_,
                     .score_gradients = score_gradients_,
                     .statistics = statistics_};
    if (problem_.has_mask) {
      tile.mask_dtype = problem_.mask_dtype;
      tile.mask_matrix_stride = stacked_->strides[kMask];
      tile.mask_row_stride = problem_.inputs[kMask].row_stride;
      tile.mask_column_stride = problem_.mask_column_stride;
      const int64_t first =
          stack.start[kMask] + queries.first * tile.mask_row_stride + keys.first * tile.mask_column_stride;
      tile.mask = static_cast<const std::byte*>(kernel_.inputs[kMask]) + first * byte_size(tile.mask_dtype);
    }
    calls_.emplace_back(Launch{tile.threads.for_rows(tile.rows),
                               dtype_ == DType::kF64 ? Body(SoftmaxBody<double>{tile}) : Body(SoftmaxBody<float>{tile}),
                               tile.threads.in_block});
  }

  void add_slab(const Stack& heads, const Range& slab) {
    if (is_gradient_) {
      if (!is_half(dtype_)) {
        key_sums_ = output(heads, kKey);
        value_sums_ = output(heads, kValue);
      }
      add_copy({}, key_sums_, heads.count, slab.count, problem_.depth);
      add_copy({}, value_sums_, heads.count, slab.count, problem_.value_depth);
    }
    for (const Stack& stack : stacks_of(group_dims_, heads)) {
      for (int64_t first = 0; first < problem_.queries; first += query_tile_) {
        add_queries(stack, {first, std::min(query_tile_, problem_.queries - first)}, slab);
      }
    }
    if (!sums_keys_in_scratch()) return;
    add_copy(key_sums_, output(heads, kKey).from_row(slab.first), heads.count, slab.count, problem_.depth);
    add_copy(value_sums_, output(heads, kValue).from_row(slab.first), heads.count, slab.count, problem_.value_depth);
  }

  // The result, or the gradient of q, is computed with the first slab.
  void add_queries(const Stack& stack, const Range& queries, const Range& slab) {
    const int64_t seen = skips_hidden_
                             ? std::min(problem_.keys, round_up(queries.first + queries.count, kProductMultiple))
                             : problem_.keys;
    if (slab.first >= seen) return;
    const bool has_one_tile = seen <= key_tile_;
    const auto keys_from = [&](int64_t first) { return Range{first, std::min(key_tile_, seen - first)}; };
    for (int64_t first = 0; !has_one_tile && first < seen; first += key_tile_) {
      add_softmax(stack, queries, keys_from(first),
                  first == 0 ? SoftmaxTile::kFirstStatistics : SoftmaxTile::kMoreStatistics);
    }
    const bool makes_result = slab.first == 0;
    const bool sums_in_scratch = is_half(dtype_) && !has_one_tile;
    const Matrices result = output(stack, 0).from_row(queries.first);
    const int64_t slab_end = slab.first + slab.count;
    for (int64_t first = slab.first; first < (makes_result ? seen : std::min(seen, slab_end)); first += key_tile_) {
      const Range keys = keys_from(first);
      add_softmax(stack, queries, keys, has_one_tile ? SoftmaxTile::kWholeRows : SoftmaxTile::kFromStatistics);
      if (makes_result) {
        add_product({dtype_, stack.count, queries.count, result_depth(), keys.count,
                     tile_at(is_gradient_ ? score_gradients_ : weights_, dtype_, queries, keys).plain(),
                     input(stack, is_gradient_ ? kKey : kValue).from_row(first).plain()},
                    sums_in_scratch ? result_sums_ : result, is_gradient_ ? options_.scale : 1, first > 0);
      }
      if (is_gradient_ && first < slab_end) add_key_gradients(stack, queries, keys, first - slab.first);
    }
    if (makes_result && sums_in_scratch) add_copy(result_sums_, result, stack.count, queries.count, result_depth());
  }

  void add_key_gradients(const Stack& stack, const Range& queries, const Range& keys, int64_t row_of_sums) {
    const auto add = [&](std::byte* tile, int operand, int64_t depth, const Matrices& sums, double alpha) {
      add_product(
          {dtype_, stack.count, keys.count, depth, queries.count, tile_at(tile, dtype_, queries, keys).transposed(),
           input(stack, operand).from_row(queries.first).plain()},
          sums.from_row(row_of_sums), alpha, true);
    };
    add(score_gradients_, kQuery, problem_.depth, key_sums_, options_.scale);
    add(weights_, kOutputGradient, problem_.value_depth, value_sums_, 1);
  }

  static constexpr BatchDim kNoDim{};

  const AttentionKernel& kernel_;
  const AttentionProblem& problem_;
  bool is_gradient_;
  bool wide_;
  std::vector<Call>& calls_;
  DType dtype_ = problem_.dtype;
  DType wide_type_ = arithmetic_type(dtype_);
  AttentionOptions options_ = problem_.options;
  bool skips_hidden_ = false;

  std::vector<BatchDim> head_dims_;
  std::vector<BatchDim> group_dims_;
  const BatchDim* stacked_ = &kNoDim;  // the largest of them
  bool stacks_heads_ = false;

  int64_t stack_size_ = 1;
  int64_t query_tile_ = 1;
  int64_t key_tile_ = 1;

  std::byte* products_ = nullptr;
  std::byte* weight_gradients_ = nullptr;
  std::byte* weights_ = nullptr;
  std::byte* score_gradients_ = nullptr;
  std::byte* statistics_ = nullptr;
  Matrices result_sums_;
  Matrices key_sums_;  // these two are the outputs themselves, unless the type has 16 bits
  Matrices value_sums_;
};

}  // namespace

void plan_attention(const AttentionKernel& kernel, bool is_gradient, std::span<std::byte> scratch, bool wide,
                    std::vector<Call>& calls) {
  AttentionPlanner(kernel, is_gradient, wide, calls).plan(scratch);
}

}  // namespace spmdrun::cuda

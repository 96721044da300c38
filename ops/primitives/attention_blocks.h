// How the f64 evaluation of attention and its error bound go through one rank's operands: in blocks of query rows, so
// that their memory is linear in the number of keys.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::eval {

// Some rows of one matrix of q, and a range of its keys.
struct QueryBlock {
  int64_t matrix = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_key = 0;
  int64_t keys = 0;
  int64_t row_in_all = 0;   // the first row, counted through all the matrices of q
  int64_t keys_before = 0;  // in the heads before this one
  std::array<std::vector<double>, 4> buffers;

  // Room for a number for each score. A thread keeps it from one block to the next.
  double* buffer(size_t index);
  // The products are dense and row-major. A tensor has rows of `width`, and is like q or like k.
  // of_scores = (the block's rows of like_q) @ (its rows of like_k)^T
  void multiply_rows(const double* like_q, const double* like_k, int64_t width, double* of_scores) const;
  // the block's rows of like_q += of_scores @ (its rows of like_k)
  void sum_over_keys(const double* of_scores, const double* like_k, int64_t width, double* like_q) const;
  // of_head, which has a row for each key of the head, += of_scores^T @ (the block's rows of like_q)
  void sum_over_queries(const double* of_scores, const double* like_q, int64_t width, double* of_head) const;
};

// One rank's operands of an op::Attention or an op::AttentionGrad.
class AttentionBlocks {
 public:
  explicit AttentionBlocks(const Work& work);

  const AttentionOptions& options;
  const bool is_gradient;
  const DType dtype;
  const std::span<const double> q;
  const std::span<const double> k;
  const std::span<const double> v;
  const std::span<const double> of_result;  // the gradient, if `is_gradient`
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;

  int64_t all_queries() const { return std::ssize(matrices_) * queries; }
  int64_t queries_of_a_head() const { return groups_.empty() ? 0 : std::ssize(groups_[0]) * queries; }
  // What a machine rounds a score to.
  DType score_type() const { return options.is_spelt_out ? dtype : arithmetic_type(dtype); }

  // Visits each block, on all cores, without the keys at either end that all its rows hide. `sums` has the head's part
  // of a result like k for each of `widths`, for the visit to add to. The number of cores changes no result.
  using Visit = std::function<void(QueryBlock& block, std::span<double* const> sums)>;
  std::vector<Cells> for_each_block(const std::vector<int64_t>& widths, const Visit& visit) const;
  void take_all_keys(QueryBlock& block) const {
    block.first_key = 0;
    block.keys = keys;
  }

  // These take the numbers of row i of a block.
  bool has_float_mask() const { return mask_ != nullptr && !mask_hides_; }
  double float_mask(const QueryBlock& block, int64_t i, int64_t j) const {
    return mask_at(block, i, block.first_key + j).real;
  }
  void fill_hidden(const QueryBlock& block, int64_t i, double value, double* row) const;

 private:
  struct Matrix {
    int64_t head;
    int64_t mask_start;
  };

  Cell mask_at(const QueryBlock& block, int64_t i, int64_t key) const {
    return mask_[matrices_[block.matrix].mask_start + (block.first_row + i) * mask_row_step_ + key * mask_key_step_];
  }
  void place(int64_t matrix, int64_t first_row, QueryBlock& block) const;

  const Cell* mask_ = nullptr;
  bool mask_hides_ = false;  // it holds bools
  int64_t mask_row_step_ = 0;
  int64_t mask_key_step_ = 0;
  std::vector<Matrix> matrices_;              // of q
  std::vector<std::vector<int64_t>> groups_;  // the matrices that each pair of k and v serves
};

// As on_each_rank(), for all of the instruction's results.
std::vector<PerRankTensor> attention_on_each_rank(const Work& work,
                                                  const std::function<std::vector<Cells>(const Work&)>& make);

}  // namespace spmdrun::eval

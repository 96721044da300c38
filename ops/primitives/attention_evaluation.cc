// Attention and its gradient in f64. They go through blocks of query rows, so memory is linear in the number of keys.
#include <cblas.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "ops/primitives/rules.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

constexpr int64_t kRowsPerBlock = 64;
constexpr int64_t kScoresPerThread = 1 << 17;
constexpr int64_t kLeastGradientTasks = 16;
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// c = a @ b, or c += a @ b. All are row-major and dense, and c is m by n.
void multiply_dense(CBLAS_TRANSPOSE a_op, CBLAS_TRANSPOSE b_op, int64_t m, int64_t n, int64_t k, const double* a,
                    const double* b, double* c, bool adds = false) {
  if (m == 0 || n == 0 || k == 0) {
    if (!adds) std::fill_n(c, m * n, 0.0);
    return;
  }
  cblas_dgemm(CblasRowMajor, a_op, b_op, static_cast<int>(m), static_cast<int>(n), static_cast<int>(k), 1, a,
              static_cast<int>(a_op == CblasTrans ? m : k), b, static_cast<int>(b_op == CblasTrans ? k : n),
              adds ? 1 : 0, c, static_cast<int>(n));
}

const double* reals(const eval::Cells& cells) { return reinterpret_cast<const double*>(cells.data()); }
double* reals(eval::Cells& cells) { return reinterpret_cast<double*>(cells.data()); }

// Some rows of one matrix of q, and the keys whose weights they need.
struct QueryBlock {
  int64_t matrix = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
  int64_t first_key = 0;
  int64_t keys = 0;
  std::vector<double> weights;  // rows by keys
};

// One rank's operands.
class AttentionPiece {
 public:
  AttentionPiece(const AttentionOptions& options, const eval::Work& work, bool has_mask)
      : options_(options), q_(reals(work.cells(0))), k_(reals(work.cells(1))), v_(reals(work.cells(2))) {
    Shape batch = work.shape(0);
    const size_t leading = batch.size() - 2;
    queries_ = batch[leading];
    depth_ = batch.back();
    keys_ = work.shape(1)[leading];
    value_depth_ = work.shape(2).back();
    batch.resize(leading);
    Shape heads = work.shape(1);
    heads.resize(leading);
    eval::Path in_mask{Shape(leading + 2, 0)};
    if (has_mask) {
      mask_ = work.cells(3).data();
      mask_hides_ = !is_float(work.dtype(3));
      in_mask = eval::broadcast_path(work.shape(3), leading + 2);
    }
    mask_row_step_ = in_mask.strides[leading];
    mask_key_step_ = in_mask.strides[leading + 1];
    groups_.resize(element_count(heads));
    eval::walk(batch, eval::broadcast_path(heads, leading), in_mask, [&](int64_t head, int64_t mask_start) {
      groups_[head].push_back(std::ssize(matrices_));
      matrices_.push_back({head, mask_start});
    });
    for (size_t operand = 0; operand < work.operands.size(); ++operand) {
      if (has_mask && operand == 3) continue;
      may_skip_ &= std::ranges::all_of(work.cells(operand), [](eval::Cell cell) { return std::isfinite(cell.real); });
    }
  }

  eval::Cells result() const {
    eval::Cells out(std::ssize(matrices_) * queries_ * value_depth_);
    if (out.empty() || keys_ == 0) return out;
    const int64_t count = std::ssize(matrices_);
    parallel_for(count * blocks(), kScoresPerThread / (kRowsPerBlock * keys_), [&](int64_t begin, int64_t end) {
      QueryBlock block;
      for (int64_t task = begin; task < end; ++task) {
        // Short and long blocks alternate, so that a causal mask leaves the threads equal work.
        const int64_t turn = task % blocks();
        weigh(task / blocks(), turn % 2 == 0 ? turn / 2 : blocks() - 1 - turn / 2, block);
        multiply_dense(CblasNoTrans, CblasNoTrans, block.rows, value_depth_, block.keys, block.weights.data(),
                       v_ + key_of(block) * value_depth_, reals(out) + row_of(block) * value_depth_);
      }
    });
    return out;
  }

  // Each head's blocks are dealt to a number of tasks that only the sizes decide, so the cores change no result.
  std::vector<eval::Cells> gradients(const double* of_result) const {
    const int64_t heads = std::ssize(groups_);
    std::vector<eval::Cells> out;
    out.emplace_back(std::ssize(matrices_) * queries_ * depth_);
    out.emplace_back(heads * keys_ * depth_);
    out.emplace_back(heads * keys_ * value_depth_);
    if (matrices_.empty() || queries_ == 0 || keys_ == 0) return out;
    const int64_t per_head = std::ssize(groups_[0]) * blocks();
    const int64_t parts = std::min(per_head, (kLeastGradientTasks + heads - 1) / heads);
    std::vector<std::vector<double>> partial(heads * parts);
    const int64_t grain = kScoresPerThread / (per_head / parts * kRowsPerBlock * keys_);
    parallel_for(heads * parts, grain, [&](int64_t begin, int64_t end) {
      QueryBlock block;
      std::vector<double> of_scores;
      for (int64_t task = begin; task < end; ++task) {
        const int64_t head = task / parts;
        double* of_k = reals(out[1]) + head * keys_ * depth_;
        double* of_v = reals(out[2]) + head * keys_ * value_depth_;
        if (task % parts > 0) {
          partial[task].resize(keys_ * (depth_ + value_depth_));
          of_k = partial[task].data();
          of_v = of_k + keys_ * depth_;
        }
        for (int64_t turn = task % parts; turn < per_head; turn += parts) {
          weigh(groups_[head][turn / blocks()], turn % blocks(), block);
          const double* of_rows = of_result + row_of(block) * value_depth_;
          differentiate_scores(block, of_rows, of_scores);
          multiply_dense(CblasNoTrans, CblasNoTrans, block.rows, depth_, block.keys, of_scores.data(),
                         k_ + key_of(block) * depth_, reals(out[0]) + row_of(block) * depth_);
          multiply_dense(CblasTrans, CblasNoTrans, block.keys, depth_, block.rows, of_scores.data(),
                         q_ + row_of(block) * depth_, of_k + block.first_key * depth_, true);
          multiply_dense(CblasTrans, CblasNoTrans, block.keys, value_depth_, block.rows, block.weights.data(), of_rows,
                         of_v + block.first_key * value_depth_, true);
        }
      }
    });
    for (int64_t task = 0; task < heads * parts; ++task) {
      if (partial[task].empty()) continue;
      const double* term = partial[task].data();
      for (const auto& [result, size] : {std::pair(1, keys_ * depth_), std::pair(2, keys_ * value_depth_)}) {
        for (int64_t i = 0; i < size; ++i) out[result][task / parts * size + i].real += *term++;
      }
    }
    return out;
  }

 private:
  struct Matrix {
    int64_t head;
    int64_t mask_start;
  };

  int64_t blocks() const { return (queries_ + kRowsPerBlock - 1) / kRowsPerBlock; }
  int64_t row_of(const QueryBlock& block) const { return block.matrix * queries_ + block.first_row; }
  int64_t key_of(const QueryBlock& block) const { return matrices_[block.matrix].head * keys_ + block.first_key; }
  eval::Cell mask_at(int64_t matrix, int64_t row, int64_t key) const {
    return mask_[matrices_[matrix].mask_start + row * mask_row_step_ + key * mask_key_step_];
  }
  bool is_hidden(int64_t matrix, int64_t row, int64_t key) const {
    return (options_.is_causal && key > row) || (mask_hides_ && mask_at(matrix, row, key).integer == 0);
  }

  void weigh(int64_t matrix, int64_t index, QueryBlock& block) const {
    block.matrix = matrix;
    block.first_row = index * kRowsPerBlock;
    block.rows = std::min(kRowsPerBlock, queries_ - block.first_row);
    const auto hides_column = [&](int64_t key) {
      for (int64_t i = block.rows; i-- > 0;) {
        if (!is_hidden(matrix, block.first_row + i, key)) return false;
      }
      return true;
    };
    int64_t first = 0;
    int64_t end = may_skip_ && options_.is_causal ? std::min(keys_, block.first_row + block.rows) : keys_;
    while (may_skip_ && first < end && hides_column(end - 1)) --end;
    while (may_skip_ && first < end && hides_column(first)) ++first;
    if (!weigh_keys(first, end, block)) weigh_keys(0, keys_, block);
  }

  // False if a key outside [first, end) turns out to have a weight.
  bool weigh_keys(int64_t first, int64_t end, QueryBlock& block) const {
    block.first_key = first;
    block.keys = end - first;
    block.weights.resize(block.rows * block.keys);
    multiply_dense(CblasNoTrans, CblasTrans, block.rows, block.keys, depth_, q_ + row_of(block) * depth_,
                   k_ + key_of(block) * depth_, block.weights.data());
    for (int64_t i = 0; i < block.rows; ++i) {
      double* row = block.weights.data() + i * block.keys;
      double most = block.keys < keys_ ? options_.masked_score : kMinusInfinity;
      for (int64_t j = 0; j < block.keys; ++j) {
        row[j] *= options_.scale;
        if (mask_ != nullptr && !mask_hides_) row[j] += mask_at(block.matrix, block.first_row + i, first + j).real;
        if (is_hidden(block.matrix, block.first_row + i, first + j)) row[j] = options_.masked_score;
        if (row[j] > most || std::isnan(row[j])) most = row[j];
      }
      if (most == kMinusInfinity && !options_.is_spelt_out) {
        std::fill_n(row, block.keys, 0.0);
        continue;
      }
      if (block.keys < keys_ && (!std::isfinite(most) || std::exp(options_.masked_score - most) != 0)) return false;
      double total = 0;
      for (int64_t j = 0; j < block.keys; ++j) total += row[j] = std::exp(row[j] - most);
      for (int64_t j = 0; j < block.keys; ++j) row[j] /= total;
    }
    return true;
  }

  // The gradient of the products q . k.
  void differentiate_scores(const QueryBlock& block, const double* of_rows, std::vector<double>& of_scores) const {
    of_scores.resize(block.weights.size());
    multiply_dense(CblasNoTrans, CblasTrans, block.rows, block.keys, value_depth_, of_rows,
                   v_ + key_of(block) * value_depth_, of_scores.data());
    for (int64_t i = 0; i < block.rows; ++i) {
      const double* weights = block.weights.data() + i * block.keys;
      double* row = of_scores.data() + i * block.keys;
      double mean = 0;
      for (int64_t j = 0; j < block.keys; ++j) mean += weights[j] * row[j];
      for (int64_t j = 0; j < block.keys; ++j) {
        const bool is_cut = is_hidden(block.matrix, block.first_row + i, block.first_key + j);
        row[j] = is_cut ? 0 : weights[j] * (row[j] - mean) * options_.scale;
      }
    }
  }

  AttentionOptions options_;
  const double* q_;
  const double* k_;
  const double* v_;
  const eval::Cell* mask_ = nullptr;
  bool mask_hides_ = false;  // it holds bools
  int64_t mask_row_step_ = 0;
  int64_t mask_key_step_ = 0;
  int64_t queries_ = 0;
  int64_t keys_ = 0;
  int64_t depth_ = 0;
  int64_t value_depth_ = 0;
  std::vector<Matrix> matrices_;              // of q
  std::vector<std::vector<int64_t>> groups_;  // the matrices that each pair of k and v serves
  bool may_skip_ = true;                      // a weight of zero multiplies nothing that is not finite
};

}  // namespace

template <>
eval::Cells evaluate_piece(const op::Attention& attention, const eval::Work& work) {
  return AttentionPiece(attention, work, work.operands.size() == 4).result();
}

std::vector<eval::PerRankTensor> evaluate_all(const op::AttentionGrad& attention, const eval::Work& work) {
  const Mesh& mesh = work.graph.mesh;
  const Layout& layout = work.result().layout;
  std::vector<eval::PerRankTensor> results(3, eval::PerRankTensor(mesh.ranks()));
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!layout.is_held_by(mesh, rank)) continue;
    if (const int twin = eval::find_twin(mesh, layout, work.operands, rank); twin >= 0) {
      for (eval::PerRankTensor& result : results) result[rank] = result[twin];
      continue;
    }
    const eval::Work own{work.graph, work.instruction, work.operands, rank};
    const size_t count = work.operands.size();
    std::vector<eval::Cells> pieces = AttentionPiece(attention, own, count == 5).gradients(reals(own.cells(count - 1)));
    for (size_t k = 0; k < results.size(); ++k) results[k][rank] = eval::share(std::move(pieces[k]));
  }
  return results;
}

}  // namespace spmdrun

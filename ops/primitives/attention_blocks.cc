#include "ops/primitives/attention_blocks.h"

#include <cblas.h>

#include <algorithm>
#include <utility>

#include "support/thread_pool.h"

namespace spmdrun::eval {
namespace {

constexpr int64_t kRowsPerBlock = 64;
constexpr int64_t kScoresPerThread = 1 << 16;
constexpr int64_t kLeastTasks = 16;

// c = a @ b, or c += a @ b, where c is m by n.
void multiply_dense(CBLAS_TRANSPOSE a_op, CBLAS_TRANSPOSE b_op, int64_t m, int64_t n, int64_t k, const double* a,
                    const double* b, double* c, bool adds) {
  if (m == 0 || n == 0 || k == 0) {
    if (!adds) std::fill_n(c, m * n, 0.0);
    return;
  }
  cblas_dgemm(CblasRowMajor, a_op, b_op, static_cast<int>(m), static_cast<int>(n), static_cast<int>(k), 1, a,
              static_cast<int>(a_op == CblasTrans ? m : k), b, static_cast<int>(b_op == CblasTrans ? k : n),
              adds ? 1 : 0, c, static_cast<int>(n));
}

const AttentionOptions& attention_options(const Op& op) {
  if (const auto* gradient = std::get_if<op::AttentionGrad>(&op)) return *gradient;
  return std::get<op::Attention>(op);
}

}  // namespace

double* QueryBlock::buffer(size_t index) {
  std::vector<double>& room = buffers.at(index);
  if (std::ssize(room) < rows * keys) room.resize(rows * keys);
  return room.data();
}

void QueryBlock::multiply_rows(const double* like_q, const double* like_k, int64_t width, double* of_scores) const {
  multiply_dense(CblasNoTrans, CblasTrans, rows, keys, width, like_q + row_in_all * width,
                 like_k + (keys_before + first_key) * width, of_scores, false);
}

void QueryBlock::sum_over_keys(const double* of_scores, const double* like_k, int64_t width, double* like_q) const {
  multiply_dense(CblasNoTrans, CblasNoTrans, rows, width, keys, of_scores, like_k + (keys_before + first_key) * width,
                 like_q + row_in_all * width, true);
}

void QueryBlock::sum_over_queries(const double* of_scores, const double* like_q, int64_t width, double* of_head) const {
  multiply_dense(CblasTrans, CblasNoTrans, keys, width, rows, of_scores, like_q + row_in_all * width,
                 of_head + first_key * width, true);
}

AttentionBlocks::AttentionBlocks(const Work& work)
    : options(attention_options(work.instruction.op)),
      is_gradient(std::holds_alternative<op::AttentionGrad>(work.instruction.op)),
      dtype(work.dtype(0)),
      q(reals_of(work.cells(0))),
      k(reals_of(work.cells(1))),
      v(reals_of(work.cells(2))),
      of_result(is_gradient ? reals_of(work.cells(work.operands.size() - 1)) : std::span<const double>()) {
  Shape batch = work.shape(0);
  Shape heads = work.shape(1);
  const size_t leading = batch.size() - 2;
  queries = batch[leading];
  keys = heads[leading];
  depth = batch.back();
  value_depth = work.shape(2).back();
  batch.resize(leading);
  heads.resize(leading);
  Path in_mask{Shape(leading + 2, 0)};
  if (work.operands.size() == (is_gradient ? 5U : 4U)) {
    mask_ = work.cells(3).data();
    mask_hides_ = !is_float(work.dtype(3));
    in_mask = broadcast_path(work.shape(3), leading + 2);
  }
  mask_row_step_ = in_mask.strides[leading];
  mask_key_step_ = in_mask.strides[leading + 1];
  groups_.resize(element_count(heads));
  walk(batch, broadcast_path(heads, leading), in_mask, [&](int64_t head, int64_t mask_start) {
    groups_[head].push_back(std::ssize(matrices_));
    matrices_.push_back({head, mask_start});
  });
}

void AttentionBlocks::place(int64_t matrix, int64_t first_row, QueryBlock& block) const {
  block.matrix = matrix;
  block.first_row = first_row;
  block.rows = std::min(kRowsPerBlock, queries - first_row);
  block.row_in_all = matrix * queries + first_row;
  block.keys_before = matrices_[matrix].head * keys;
  const auto is_hidden = [&](int64_t key) {
    for (int64_t i = block.rows; i-- > 0;) {
      if (mask_at(block, i, key).integer != 0) return false;
    }
    return true;
  };
  int64_t first = 0;
  int64_t end = options.is_causal ? std::min(keys, first_row + block.rows) : keys;
  while (mask_hides_ && first < end && is_hidden(end - 1)) --end;
  while (mask_hides_ && first < end && is_hidden(first)) ++first;
  block.first_key = first;
  block.keys = end - first;
}

void AttentionBlocks::fill_hidden(const QueryBlock& block, int64_t i, double value, double* row) const {
  const int64_t seen =
      options.is_causal ? std::clamp<int64_t>(block.first_row + i + 1 - block.first_key, 0, block.keys) : block.keys;
  std::fill(row + seen, row + block.keys, value);
  for (int64_t j = 0; mask_hides_ && j < seen; ++j) {
    if (mask_at(block, i, block.first_key + j).integer == 0) row[j] = value;
  }
}

// A head's blocks are dealt to tasks in turn. Each task but the first has sums of its own, which are added at the end.
std::vector<Cells> AttentionBlocks::for_each_block(const std::vector<int64_t>& widths, const Visit& visit) const {
  const int64_t heads = std::ssize(groups_);
  const auto zeros_for = [&](int64_t rows) {
    std::vector<Cells> sums;
    sums.reserve(widths.size());
    for (const int64_t width : widths) sums.emplace_back(rows * width);
    return sums;
  };
  std::vector<Cells> results = zeros_for(heads * keys);
  if (all_queries() == 0 || keys == 0) return results;
  const int64_t blocks = (queries + kRowsPerBlock - 1) / kRowsPerBlock;
  const int64_t per_head = std::ssize(groups_[0]) * blocks;
  const int64_t parts = std::min(per_head, (kLeastTasks + heads - 1) / heads);
  std::vector<std::vector<Cells>> own_sums(heads * parts);
  parallel_for(heads * parts, kScoresPerThread * parts / (queries_of_a_head() * keys), [&](int64_t begin, int64_t end) {
    QueryBlock block;
    std::vector<double*> sums(widths.size());
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / parts;
      const bool is_first = task % parts == 0;
      if (!is_first) own_sums[task] = zeros_for(keys);
      for (size_t n = 0; n < sums.size(); ++n)
        sums[n] = is_first ? reals_of(results[n]).data() + head * keys * widths[n] : reals_of(own_sums[task][n]).data();
      for (int64_t turn = task % parts; turn < per_head; turn += parts) {
        place(groups_[head][turn / blocks], turn % blocks * kRowsPerBlock, block);
        visit(block, sums);
      }
    }
  });
  for (int64_t task = 0; task < heads * parts; ++task) {
    for (size_t n = 0; n < own_sums[task].size(); ++n) {
      const Cells& terms = own_sums[task][n];
      Cell* total = results[n].data() + task / parts * std::ssize(terms);
      for (size_t i = 0; i < terms.size(); ++i) total[i].real += terms[i].real;
    }
  }
  return results;
}

std::vector<PerRankTensor> attention_on_each_rank(const Work& work,
                                                  const std::function<std::vector<Cells>(const Work&)>& make) {
  const Mesh& mesh = work.graph.mesh;
  const Layout& layout = work.result().layout;
  std::vector<PerRankTensor> results(work.instruction.results.size(), PerRankTensor(mesh.ranks()));
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!layout.is_held_by(mesh, rank)) continue;
    if (const int twin = find_twin(mesh, layout, work.operands, rank); twin >= 0) {
      for (PerRankTensor& result : results) result[rank] = result[twin];
      continue;
    }
    std::vector<Cells> pieces = make({work.graph, work.instruction, work.operands, rank});
    for (size_t n = 0; n < results.size(); ++n) results[n][rank] = share(std::move(pieces[n]));
  }
  return results;
}

}  // namespace spmdrun::eval

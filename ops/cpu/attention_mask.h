#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/cpu/softmax.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// Attention takes the queries of a head's group a panel at a time, and a panel's keys a tile at a time.
constexpr int64_t kPanelQueries = kMaxSoftmaxWidth;
constexpr int64_t kTileKeys = 48;

// Neighbouring queries. The last of one member of the group is followed by the first of the next.
struct Panel {
  int64_t head;
  int64_t first;
  int64_t count;
  int64_t width;  // `count`, padded to whole vectors

  // Calls visit(column, member, query, count) for the run of queries that each member has in it.
  template <class Visit>
  void for_each_member(const AttentionProblem& problem, const Visit& visit) const {
    for (int64_t column = 0; column < count;) {
      const int64_t query = (first + column) % problem.queries;
      const int64_t length = std::min(count - column, problem.queries - query);
      visit(column, (first + column) / problem.queries, query, length);
      column += length;
    }
  }
};

struct KeyTile {
  int64_t first;
  int64_t count;
};

// What causality and the mask do to the tiles of one panel, which are laid out as in softmax.h.
template <class T>
class PanelMask {
 public:
  PanelMask(const AttentionProblem& problem, const void* mask) : problem_(problem), mask_(mask) {}

  // See divide_scratch().
  template <class Take>
  void take_scratch(const Take& take) {
    const bool is_bool = problem_.mask_dtype == DType::kBool;
    take(any_, problem_.has_mask && is_bool ? problem_.keys : 0);
    take(all_, problem_.has_mask && is_bool ? problem_.keys : 0);
    take(greatest_, problem_.has_mask && !is_bool ? problem_.keys : 0);
    take(rows_, problem_.has_mask ? kPanelQueries * kTileKeys : 0);
    take(tile_, problem_.has_mask ? kPanelQueries * kTileKeys : 0);
  }

  void begin(const Panel& panel);

  // Causality hides the later keys from the whole panel.
  int64_t visible_keys() const {
    return problem_.options.is_causal ? std::min(last_query_ + 1, problem_.keys) : problem_.keys;
  }
  // A bound on a tile's scores, given one on their magnitudes before the mask. It may be NaN.
  double ceiling(const KeyTile& tile, double unmasked, T masked_score) const;
  // What the mask adds to a tile; null unless it holds floats.
  const T* addends(const KeyTile& tile);
  bool hides_some(const KeyTile& tile) const { return is_cut(tile) || has_false(tile); }
  void fill_hidden(const KeyTile& tile, T* values, T value);

 private:
  bool is_cut(const KeyTile& tile) const {
    return problem_.options.is_causal && tile.first + tile.count - 1 > first_query_;
  }
  bool has_false(const KeyTile& tile) const;
  void summarise_row(int64_t offset);
  const T* load(const KeyTile& tile);

  const AttentionProblem& problem_;
  const void* mask_;
  Panel panel_{};
  // Of each column: its query, and where its row of the mask starts.
  std::array<int64_t, kPanelQueries> queries_{};
  std::array<int64_t, kPanelQueries> offsets_{};
  int64_t first_query_ = 0;
  int64_t last_query_ = 0;
  // Of each key, over the panel's rows of the mask.
  uint8_t* any_ = nullptr;
  uint8_t* all_ = nullptr;
  T* greatest_ = nullptr;
  // A tile of the mask, before and after it is transposed.
  T* rows_ = nullptr;
  T* tile_ = nullptr;
};

}  // namespace spmdrun::cpu

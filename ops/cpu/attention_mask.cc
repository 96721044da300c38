#include "ops/cpu/attention_mask.h"

#include <cmath>
#include <cstring>
#include <type_traits>

#include "ops/cpu/formulas.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {

template <class T>
void PanelMask<T>::begin(const Panel& panel) {
  panel_ = panel;
  const AttentionProblem::Tensor& mask = problem_.inputs[AttentionProblem::kMask];
  panel.for_each_member(problem_, [&](int64_t column, int64_t member, int64_t query, int64_t count) {
    const int64_t start = problem_.has_mask ? problem_.offset(mask, panel.head, member) : 0;
    for (int64_t i = 0; i < count; ++i) {
      queries_[column + i] = query + i;
      offsets_[column + i] = start + (query + i) * mask.row_stride;
    }
  });
  const auto [first, last] = std::minmax_element(queries_.begin(), queries_.begin() + panel.count);
  first_query_ = *first;
  last_query_ = *last;
  if (!problem_.has_mask) return;
  if (problem_.mask_dtype == DType::kBool) {
    std::fill_n(any_, problem_.keys, 0);
    std::fill_n(all_, problem_.keys, 1);
  } else {
    std::fill_n(greatest_, problem_.keys, T(-INFINITY));
  }
  for (int64_t column = 0; column < panel.count; ++column) {
    if (column == 0 || offsets_[column] != offsets_[column - 1]) summarise_row(offsets_[column]);
  }
}

template <class T>
void PanelMask<T>::summarise_row(int64_t offset) {
  const int64_t keys = problem_.keys;
  const int64_t stride = problem_.mask_column_stride;
  if (problem_.mask_dtype != DType::kBool) {
    Tile<T> scratch;
    for (int64_t first = 0; first < keys; first += kTileLength) {
      const int64_t count = std::min(kTileLength, keys - first);
      const std::byte* from = element_at(mask_, problem_.mask_dtype, offset + first * stride);
      const T* row = load_tile(problem_.mask_dtype, from, stride, count, scratch.data());
      loop_for<T>(ElementwiseOp::kMaximum)(greatest_ + first, row, nullptr, greatest_ + first, count);
    }
    return;
  }
  const uint8_t* row = static_cast<const uint8_t*>(mask_) + offset;
  uint8_t* const any = any_;
  uint8_t* const all = all_;
  const auto summarise = [&](auto step) {
#pragma omp simd
    for (int64_t key = 0; key < keys; ++key) {
      const uint8_t is_visible = row[key * step];
      any[key] |= is_visible;
      all[key] &= is_visible;
    }
  };
  return stride == 1 ? summarise(std::integral_constant<int64_t, 1>()) : summarise(stride);
}

template <class T>
bool PanelMask<T>::has_false(const KeyTile& tile) const {
  return problem_.has_mask && problem_.mask_dtype == DType::kBool &&
         std::memchr(all_ + tile.first, 0, tile.count) != nullptr;
}

template <class T>
double PanelMask<T>::ceiling(const KeyTile& tile, double unmasked, T masked_score) const {
  double visible = unmasked;
  if (problem_.has_mask && problem_.mask_dtype == DType::kBool) {
    if (std::memchr(any_ + tile.first, 1, tile.count) == nullptr) return masked_score;
  } else if (problem_.has_mask) {
    T greatest = 0;
    fold_for<T>(ReduceOp::kMax)(greatest_ + tile.first, 1, tile.count, &greatest);
    // Each of the steps may round up.
    constexpr double kSlack = 0x1p-6;
    visible = unmasked * (1 + kSlack) + greatest * (greatest < 0 ? 1 - kSlack : 1 + kSlack);
  }
  return hides_some(tile) ? apply<double>(ElementwiseOp::kMaximum, visible, masked_score) : visible;
}

template <class T>
const T* PanelMask<T>::load(const KeyTile& tile) {
  const int64_t stride = problem_.mask_column_stride;
  for (int64_t column = 0; column < panel_.count; ++column) {
    const std::byte* from = element_at(mask_, problem_.mask_dtype, offsets_[column] + tile.first * stride);
    convert_from(problem_.mask_dtype, from, stride, tile.count, rows_ + column * kTileKeys);
  }
  std::fill(rows_ + panel_.count * kTileKeys, rows_ + panel_.width * kTileKeys, T{0});
  load_transposed({kDTypeOf<T>, rows_, kTileKeys}, panel_.width, tile.count, tile_, panel_.width);
  return tile_;
}

template <class T>
const T* PanelMask<T>::addends(const KeyTile& tile) {
  return problem_.has_mask && problem_.mask_dtype != DType::kBool ? load(tile) : nullptr;
}

template <class T>
void PanelMask<T>::fill_hidden(const KeyTile& tile, T* values, T value) {
  if (has_false(tile)) {
    std::array<T, kUniformLength> uniform;
    uniform.fill(value);
    loop_for<T>(ElementwiseOp::kWhere)(load(tile), values, uniform.data(), values, tile.count * panel_.width, 1 << 2);
  }
  if (is_cut(tile)) {
    std::array<T, kPanelQueries> last_rows{};
    for (int64_t column = 0; column < panel_.count; ++column) {
      last_rows[column] = static_cast<T>(queries_[column] - tile.first);
    }
    softmax_loops<T>().fill_later_keys(values, tile.count, panel_.width, last_rows.data(), value);
  }
}

template class PanelMask<float>;
template class PanelMask<double>;

}  // namespace spmdrun::cpu

#include "ops/cpu/layout.h"

#include <algorithm>

#include "ops/cpu/tiles.h"

namespace spmdrun::cpu {
namespace {

// Calls visit(address, elements done, rows, columns) for each rectangle of the two innermost dimensions.
template <class Visit>
void for_each_rectangle(const Layout& layout, int64_t first, int64_t count, const Visit& visit) {
  const int64_t length = layout.sizes[0];
  for (int64_t done = 0; done < count;) {
    const int64_t column = (first + done) % length;
    int64_t index = (first + done) / length;
    const int64_t rows_left = layout.sizes[1] - index % layout.sizes[1];
    int64_t offset = column * layout.strides[0];
    for (int d = 1; index > 0; index /= layout.sizes[d++]) offset += index % layout.sizes[d] * layout.strides[d];
    const int64_t columns = std::min(length - column, count - done);
    const int64_t rows = columns < length ? 1 : std::min(rows_left, (count - done) / length);
    visit(element_at(layout.data, layout.dtype, offset), done, rows, columns);
    done += rows * columns;
  }
}

}  // namespace

Layout layout_of(const void* data, DType dtype, std::span<const int64_t> shape, const int64_t* strides) {
  Layout layout;
  layout.data = const_cast<void*>(data);
  layout.dtype = dtype;
  int ndim = 0;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    if (ndim > 0 && strides[d] == layout.strides[ndim - 1] * layout.sizes[ndim - 1]) {
      layout.sizes[ndim - 1] *= shape[d];
    } else {
      layout.sizes[ndim] = shape[d];
      layout.strides[ndim++] = strides[d];
    }
  }
  for (; ndim < 2; ++ndim) {
    layout.sizes[ndim] = 1;
    layout.strides[ndim] = ndim == 0 ? 1 : 0;
  }
  layout.ndim = ndim;
  return layout;
}

template <class T>
void gather(const Layout& layout, int64_t first, int64_t count, T* out) {
  const DType dtype = layout.dtype;
  const int64_t across = layout.strides[0];
  const int64_t down = layout.strides[1];
  for_each_rectangle(layout, first, count, [&](const std::byte* from, int64_t done, int64_t rows, int64_t columns) {
    if (across == 1) return load_rows({dtype, from, down}, rows, columns, out + done, columns);
    if (across == 0) {
      Tile<T> column;
      return repeat_in_rows(load_tile(dtype, from, down, rows, column.data()), rows, columns, out + done);
    }
    for (int64_t row = 0; row < rows; ++row) {
      convert_from(dtype, element_at(from, dtype, row * down), across, columns, out + done + row * columns);
    }
  });
}

template <class T>
void scatter(const Layout& layout, int64_t first, int64_t count, const T* values) {
  const DType dtype = layout.dtype;
  const int64_t across = layout.strides[0];
  const int64_t down = layout.strides[1];
  for_each_rectangle(layout, first, count, [&](std::byte* to, int64_t done, int64_t rows, int64_t columns) {
    if (across == 1) return store_rows(values + done, columns, rows, columns, {dtype, to, down});
    for (int64_t row = 0; row < rows; ++row) {
      convert_to(dtype, element_at(to, dtype, row * down), across, columns, values + done + row * columns);
    }
  });
}

template void gather(const Layout&, int64_t, int64_t, float*);
template void gather(const Layout&, int64_t, int64_t, double*);
template void gather(const Layout&, int64_t, int64_t, int64_t*);
template void scatter(const Layout&, int64_t, int64_t, const float*);
template void scatter(const Layout&, int64_t, int64_t, const double*);
template void scatter(const Layout&, int64_t, int64_t, const int64_t*);

}  // namespace spmdrun::cpu

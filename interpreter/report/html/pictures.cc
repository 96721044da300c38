#include "interpreter/report/html/pictures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "ops/ir/element.h"

namespace spmdrun::page {
namespace {

constexpr std::string_view kShades = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr int64_t kHeadingBytes = 24;

struct Grid {
  int64_t rows = 1;
  int64_t columns = 1;
};

Grid matrix_of(const Shape& shape) {
  if (shape.empty()) return {};
  return {element_count({shape.begin(), shape.end() - 1}), shape.back()};
}

// Of a piece that is not empty.
Grid sample_of(const Shape& piece, const Shape& whole, const Detail& detail) {
  const auto share = [&](int64_t part, int64_t all) { return std::min(part, (detail.side * part + all - 1) / all); };
  const Grid part = matrix_of(piece);
  const Grid all = matrix_of(whole);
  return {share(part.rows, all.rows), share(part.columns, all.columns)};
}

std::string numbers_of(const HostTensor& piece, int digits) {
  const Grid grid = matrix_of(piece.shape);
  std::string text = fmt::format("{} {} =", grid.rows, grid.columns);
  for (int64_t i = 0; i < grid.rows * grid.columns; ++i) {
    const auto real = load_element<double>(piece.dtype, piece.bytes.data(), i);
    if (!is_float(piece.dtype)) {
      text += fmt::format(" {}", load_element<int64_t>(piece.dtype, piece.bytes.data(), i));
    } else {
      text += std::isnan(real) ? " nan" : fmt::format(" {:.{}g}", real, digits);
    }
  }
  return text;
}

// A NaN shows wherever it is.
std::vector<double> magnitudes_of(const HostTensor& piece, Grid sample, bool keeps_extremes) {
  const Grid grid = matrix_of(piece.shape);
  std::vector<double> cells(sample.rows * sample.columns, -1);
  for (int64_t row = 0; row < grid.rows; ++row) {
    double* line = &cells[row * sample.rows / grid.rows * sample.columns];
    for (int64_t cell = 0, column = 0; cell < sample.columns; ++cell) {
      for (const int64_t end = (cell + 1) * grid.columns / sample.columns; column < end; ++column) {
        const double size =
            std::fabs(load_element<double>(piece.dtype, piece.bytes.data(), row * grid.columns + column));
        if (line[cell] < 0 || std::isnan(size) || (keeps_extremes && size > line[cell])) line[cell] = size;
      }
    }
  }
  return cells;
}

}  // namespace

std::string picture_of(const HostTensor& piece, const Shape& whole, const Detail& detail) {
  if (element_count(piece.shape) <= detail.most_numbers) return numbers_of(piece, detail.digits);
  const Grid sample = sample_of(piece.shape, whole, detail);
  const std::vector<double> cells = magnitudes_of(piece, sample, detail.keeps_extremes);
  double largest = 0;
  for (const double cell : cells) {
    if (std::isfinite(cell)) largest = std::max(largest, cell);
  }
  std::string text = fmt::format("{} {} ~ {:.3g} ", sample.rows, sample.columns, largest);
  for (const double cell : cells) {
    if (!std::isfinite(cell)) {
      text += std::isnan(cell) ? '!' : '^';
    } else {
      text += kShades[cell == 0 ? 0 : static_cast<size_t>(std::ceil(cell / largest * (kShades.size() - 1)))];
    }
  }
  return text;
}

int64_t picture_bytes(const Shape& piece, const Shape& whole, const Detail& detail) {
  const int64_t elements = element_count(piece);
  if (elements <= detail.most_numbers) return kHeadingBytes + elements * (detail.digits + 5);
  const Grid sample = sample_of(piece, whole, detail);
  return kHeadingBytes + sample.rows * sample.columns;
}

}  // namespace spmdrun::page

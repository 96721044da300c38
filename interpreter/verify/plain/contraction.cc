// An einsum as a batch of matrix products.
#include <cblas.h>

#include <algorithm>
#include <climits>
#include <string>

#include "interpreter/verify/plain/compute.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun::plain {
namespace {

constexpr int64_t kProductsPerThread = 1 << 24;

// A tensor whose dimensions are named by letters.
struct Lettered {
  const Cells& cells;
  Shape shape;
  const std::string& letters;

  int64_t size_of(const std::string& some) const {
    int64_t size = 1;
    for (const char letter : some) size *= shape[letters.find(letter)];
    return size;
  }

  Cells reordered(const std::string& order) const {
    const Shape strides = row_major_strides(shape);
    Path path;
    Shape sizes;
    for (const char letter : order) {
      path.strides.push_back(strides[letters.find(letter)]);
      sizes.push_back(shape[letters.find(letter)]);
    }
    return collect(cells, path, sizes);
  }
};

// A batch of matrices, copied only if the tensor is neither that nor its transpose.
class Matrices {
 public:
  Matrices(const Lettered& tensor, const std::string& batch, const std::string& rows, const std::string& columns)
      : rows_(tensor.size_of(rows)), columns_(tensor.size_of(columns)), data_(tensor.cells.data()) {
    if (tensor.letters == batch + rows + columns) return;
    is_transposed_ = tensor.letters == batch + columns + rows;
    if (is_transposed_) return;
    own_ = tensor.reordered(batch + rows + columns);
    data_ = own_.data();
  }

  const Cell& at(int64_t matrix, int64_t row, int64_t column) const {
    return data_[matrix * rows_ * columns_ + (is_transposed_ ? column * rows_ + row : row * columns_ + column)];
  }
  CBLAS_TRANSPOSE op() const { return is_transposed_ ? CblasTrans : CblasNoTrans; }
  int leading() const { return static_cast<int>(is_transposed_ ? rows_ : columns_); }

 private:
  int64_t rows_;
  int64_t columns_;
  const Cell* data_;
  Cells own_;
  bool is_transposed_ = false;
};

struct Product {
  const Matrices& a;
  const Matrices& b;
  int64_t m;
  int64_t n;
  int64_t k;
  DType dtype;

  void multiply_rows(int64_t matrix, int64_t first, int64_t count, Cell* out) const {
    if (is_float(dtype) && std::max({m, n, k}) <= INT_MAX) {
      cblas_dgemm(CblasRowMajor, a.op(), b.op(), static_cast<int>(count), static_cast<int>(n), static_cast<int>(k), 1,
                  &a.at(matrix, first, 0).real, a.leading(), &b.at(matrix, 0, 0).real, b.leading(), 0, &out->real,
                  static_cast<int>(n));
      return;
    }
    const Fold sum{ReduceOp::kSum, dtype};
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t term = 0; term < k; ++term) {
        const Cell x = a.at(matrix, first + i, term);
        for (int64_t j = 0; j < n; ++j) sum.add(out[i * n + j], times(x, b.at(matrix, term, j)));
      }
    }
  }

  Cell times(Cell x, Cell y) const {
    return is_float(dtype) ? Cell{.real = x.real * y.real}
                           : Cell{.integer = apply(ElementwiseOp::kMul, x.integer, y.integer)};
  }
};

std::string letters_in(const std::string& letters, const std::string& in, const std::string& not_in) {
  std::string chosen;
  for (const char letter : letters) {
    if (in.find(letter) != std::string::npos && not_in.find(letter) == std::string::npos) chosen += letter;
  }
  return chosen;
}

}  // namespace

Cells compute_contraction(const op::DotGeneral& contract, const Work& work) {
  const Lettered a{work.cells(0), work.shape(0), contract.a};
  const Lettered b{work.cells(1), work.shape(1), contract.b};
  const std::string batch = letters_in(letters_in(contract.out, a.letters, ""), b.letters, "");
  const std::string rows = letters_in(a.letters, contract.out, b.letters);
  const std::string columns = letters_in(b.letters, contract.out, a.letters);
  const std::string summed = letters_in(a.letters, b.letters, contract.out);
  const Shape shape = work.result_shape();
  Cells result(element_count(shape));
  if (result.empty() || a.cells.empty()) return result;

  const Matrices left(a, batch, rows, summed);
  const Matrices right(b, batch, summed, columns);
  const Product product{left, right, a.size_of(rows), b.size_of(columns), a.size_of(summed), work.result().dtype};
  const int64_t m = product.m;
  in_parallel(a.size_of(batch) * m, kProductsPerThread / (product.n * product.k), [&](int64_t row, int64_t end) {
    while (row < end) {
      const int64_t count = std::min(end - row, m - row % m);
      product.multiply_rows(row / m, row % m, count, &result[row * product.n]);
      row += count;
    }
  });

  const std::string order = batch + rows + columns;
  if (order == contract.out) return result;
  Shape sizes;
  for (const char letter : order) sizes.push_back(shape[contract.out.find(letter)]);
  return Lettered{result, sizes, order}.reordered(contract.out);
}

}  // namespace spmdrun::plain

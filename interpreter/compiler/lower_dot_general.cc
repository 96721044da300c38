// An einsum of two tensors, as one batch of matrix products.
#include <algorithm>
#include <string>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// A tensor with a letter for each dimension.
struct Factor {
  const Tensor* tensor;
  const std::string* letters;

  bool has(char letter) const { return letters->find(letter) != std::string::npos; }
  int64_t size(const std::string& group) const {
    int64_t product = 1;
    for (const char letter : group) product *= tensor->shape[letters->find(letter)];
    return product;
  }
  Tensor in_order(const std::string& wanted) const {
    std::vector<int> order;
    for (const char letter : wanted) order.push_back(static_cast<int>(letters->find(letter)));
    return tensor->permuted(order);
  }
};

// The letters of a batch of matrices.
struct Groups {
  std::string batch;
  std::string rows;
  std::string columns;

  std::string all() const { return batch + rows + columns; }
};

// Nothing if BLAS cannot read the factor where it lies.
std::optional<MatrixOperand> as_matrices(const Factor& factor, const Groups& groups) {
  const int64_t rows = factor.size(groups.rows);
  const int64_t columns = factor.size(groups.columns);
  const std::optional<Tensor> flat = factor.in_order(groups.all()).reshaped({factor.size(groups.batch), rows, columns});
  if (!flat) return std::nullopt;
  const int64_t batch_stride = flat->shape[0] == 1 ? rows * columns : flat->strides[0];
  const int64_t down = flat->strides[1];
  const int64_t across = flat->strides[2];
  if ((columns == 1 || across == 1) && (rows == 1 || down >= columns)) {
    return MatrixOperand{nullptr, false, rows == 1 ? columns : down, batch_stride};
  }
  if ((rows == 1 || down == 1) && (columns == 1 || across >= rows)) {
    return MatrixOperand{nullptr, true, columns == 1 ? rows : across, batch_stride};
  }
  return std::nullopt;
}

std::pair<MatrixOperand, Place> prepare(Planner& planner, const Factor& factor, const Groups& groups) {
  if (const auto matrices = as_matrices(factor, groups)) return {*matrices, factor.tensor->place};
  const int64_t columns = factor.size(groups.columns);
  return {{nullptr, false, columns, factor.size(groups.rows) * columns},
          planner.row_major(factor.in_order(groups.all()), factor.tensor->dtype).place};
}

// The letters that the product sums over, in the order in which `factor` stores them.
std::string summed_letters(const Factor& factor, const std::string& out) {
  std::string summed = *factor.letters;
  std::erase_if(summed, [&](char letter) { return out.find(letter) != std::string::npos; });
  const auto stride = [&](char letter) { return factor.tensor->strides[factor.letters->find(letter)]; };
  std::stable_sort(summed.begin(), summed.end(), [&](char x, char y) { return stride(x) > stride(y); });
  return summed;
}

// Of the orders that suit one factor or the other, the one that copies less.
std::string choose_summed(const Factor& a, const Factor& b, const Groups& product, const std::string& out) {
  const auto copied = [&](const std::string& summed) {
    return (as_matrices(a, {product.batch, product.rows, summed}) ? 0 : a.tensor->count()) +
           (as_matrices(b, {product.batch, summed, product.columns}) ? 0 : b.tensor->count());
  };
  std::string for_a = summed_letters(a, out);
  std::string for_b = summed_letters(b, out);
  return for_a == for_b || copied(for_a) <= copied(for_b) ? std::move(for_a) : std::move(for_b);
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::DotGeneral& contract) {
  Factor a{&planner.tensor(instruction.operands[0]), &contract.a};
  Factor b{&planner.tensor(instruction.operands[1]), &contract.b};
  const ValueId result = instruction.results[0];
  if (a.tensor->count() == 0 || b.tensor->count() == 0) return planner.fill_with_zeros(planner.new_result(result));

  // The factor whose own letters come first gives the rows, so that the product is more often stored as it is wanted.
  const std::string& out = contract.out;
  const auto first_own = std::find_if(out.begin(), out.end(), [&](char c) { return a.has(c) != b.has(c); });
  if (first_own != out.end() && b.has(*first_own)) std::swap(a, b);
  Groups product;
  for (const char c : out) (!b.has(c) ? product.rows : a.has(c) ? product.batch : product.columns) += c;
  const std::string summed = choose_summed(a, b, product, out);

  const auto [left, left_place] = prepare(planner, a, {product.batch, product.rows, summed});
  const auto [right, right_place] = prepare(planner, b, {product.batch, summed, product.columns});
  const MatmulKernel kernel{a.tensor->dtype,
                            a.size(product.batch),
                            a.size(product.rows),
                            b.size(product.columns),
                            a.size(summed),
                            left,
                            right};

  const std::string stored = product.all();
  Shape shape;
  for (const char letter : stored) shape.push_back((a.has(letter) ? a : b).size({letter}));
  const Tensor made = planner.new_tensor(kernel.dtype, std::move(shape));
  planner.launch({kernel, {left_place, right_place}}, made, saturating_multiply(made.count(), 1 + kernel.k / 16));
  planner.bind(result, Factor{&made, &stored}.in_order(out));
}

}  // namespace spmdrun

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <string>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

// Stand for batch dimensions, counted from the last.
constexpr std::string_view kBatchLetters = "01234567";

std::string batch_letters(int count) { return std::string(kBatchLetters.substr(kBatchLetters.size() - count)); }
bool contains(const std::string& letters, char letter) { return letters.find(letter) != std::string::npos; }

// Which dimensions of size 1 stretch: matmul stretches only batches, and einsum any.
enum class Stretch { kBatches, kAll };

struct EinsumOperand {
  ValueRef value;
  std::string letters;

  void sum_out(int dim) {
    value = squeeze(reduce(value, ReduceOp::kSum, {dim}), {dim});
    letters.erase(dim, 1);
  }
};

// A letter that occurs twice in one operand picks its diagonal.
void take_diagonals(EinsumOperand& x) {
  for (int d = x.value.ndim() - 1; d > 0; --d) {
    const int first = static_cast<int>(x.letters.find(x.letters[d]));
    if (first == d) continue;
    const auto positions = [&](int dim) {
      ValueRef along = iota(x.value.builder(), x.value.dim(dim).whole);
      for (int later = dim + 1; later < x.value.ndim(); ++later) along = unsqueeze(along, 1);
      return along;
    };
    if (!x.value.dim(first).whole.equals(x.value.builder().mesh(), x.value.dim(d).whole)) {
      refuse(ErrorCode::kShapeMismatch, x.value.builder().location().span,
             fmt::format("{} has shape {}, so it has no diagonal over {}", text_of(x.value),
                         x.value.layout().shape_text(), x.letters[d]),
             "make the two sizes equal, or use two letters");
    }
    x.value = where(equal(positions(first), positions(d)), x.value, 0);
    x.sum_out(d);
  }
}

void sum_letters_not_in(EinsumOperand& x, const std::string& needed) {
  for (int d = x.value.ndim() - 1; d >= 0; --d) {
    if (!contains(needed, x.letters[d])) x.sum_out(d);
  }
}

// Drops each dimension of size 1 that is to be stretched to the other operand's.
void drop_broadcast_dims(EinsumOperand& x, const EinsumOperand& other, Stretch stretch) {
  for (int d = x.value.ndim() - 1; d >= 0; --d) {
    const size_t there = other.letters.find(x.letters[d]);
    if (there == std::string::npos || !x.value.dim(d).is_unit() || other.value.dim(static_cast<int>(there)).is_unit())
      continue;
    if (stretch == Stretch::kBatches && std::isalpha(static_cast<unsigned char>(x.letters[d])) != 0) continue;
    x.value = squeeze(x.value, {d});
    x.letters.erase(d, 1);
  }
}

EinsumOperand multiply(EinsumOperand a, EinsumOperand b, const std::string& later, Stretch stretch) {
  drop_broadcast_dims(a, b, stretch);
  drop_broadcast_dims(b, a, stretch);
  sum_letters_not_in(a, b.letters + later);
  sum_letters_not_in(b, a.letters + later);
  std::string out;
  for (const char letter : later) {
    if (contains(a.letters + b.letters, letter) && !contains(out, letter)) out += letter;
  }
  if (out.size() > kMaxDims) {
    refuse(ErrorCode::kTooBig, a.value.builder().location().span,
           fmt::format("this product would have {} dimensions, but the limit is {}", out.size(), kMaxDims),
           "merge some dimensions with reshape");
  }
  return {recognize_attention(dot_general(a.value, b.value, {a.letters, b.letters, out})), out};
}

DType product_type(const Call& call, const std::vector<ValueRef>& factors) {
  const DType dtype = promoted_type(factors);
  if (dtype == DType::kBool)
    call.reject("", "bools cannot be multiplied as matrices", "cast them first, as in cast(mask, f32)",
                ErrorCode::kWrongType);
  return dtype;
}

Object matmul(Call& call) {
  const ValueRef a = call.tensor("a");
  const ValueRef b = call.tensor("b");
  if (a.ndim() == 0 || b.ndim() == 0)
    call.reject(a.ndim() == 0 ? "a" : "b", "a matrix product needs at least one dimension, and this is a scalar",
                "use * to multiply by a scalar");
  const DType dtype = product_type(call, {a, b});
  const ValueRef left = convert_to(a, dtype);
  return matrix_product(left, convert_to(b, dtype));
}

// The letters of one operand or of the result, with `...` written out as `batch` letters.
std::string expand_ellipsis(const Call& call, std::string written, int ndim, int batch) {
  const size_t dots = written.find("...");
  if (dots != std::string::npos) written.erase(dots, 3);
  for (const char letter : written) {
    if (std::isalpha(static_cast<unsigned char>(letter)) == 0)
      call.reject("equation",
                  "an einsum equation may contain only letters, commas, one -> and at most one ... for each tensor",
                  "write it like \"ij,jk->ik\"");
  }
  const int spare = ndim < 0 ? batch : ndim - static_cast<int>(written.size());
  if (ndim >= 0 && (spare < 0 || (spare > 0 && dots == std::string::npos))) {
    call.reject("equation",
                fmt::format("\"{}\" has {} letters, but its tensor has {} dimensions", written, written.size(), ndim),
                "write one letter for each dimension", ErrorCode::kShapeMismatch);
  }
  return dots == std::string::npos ? written : written.insert(dots, batch_letters(spare));
}

std::string result_letters(const Call& call, const std::string& equation, const std::string& all) {
  const int batch = static_cast<int>(std::ranges::count_if(kBatchLetters, [&](char c) { return contains(all, c); }));
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) {
    std::string once;
    for (const char letter : all) {
      if (std::isalpha(static_cast<unsigned char>(letter)) != 0 && all.find(letter) == all.rfind(letter))
        once += letter;
    }
    std::ranges::sort(once);
    return batch_letters(batch) + once;
  }
  std::string out = expand_ellipsis(call, equation.substr(arrow + 2), -1, batch);
  for (const char letter : out) {
    if (contains(all, letter) && out.find(letter) == out.rfind(letter)) continue;
    call.reject("equation",
                fmt::format("the letter {} must occur only once in the result, and also in an operand", letter),
                "write it like \"ij,jk->ik\"");
  }
  return out;
}

std::vector<EinsumOperand> einsum_operands(const Call& call, const std::string& left) {
  std::vector<ValueRef> tensors;
  for (const Argument& argument : call.variadic()) {
    for (const ValueRef& value : argument.value.terms()) tensors.push_back(as_tensor(value));
  }
  const size_t described = std::ranges::count(left, ',') + 1;
  if (described != tensors.size())
    call.reject("equation",
                fmt::format("the equation describes {} tensors, but {} are given", described, tensors.size()));
  const DType dtype = product_type(call, tensors);
  std::vector<EinsumOperand> operands;
  size_t begin = 0;
  for (const ValueRef& value : tensors) {
    const std::string written = left.substr(begin, left.find(',', begin) - begin);
    begin += written.size() + 1;
    operands.push_back({convert_to(value, dtype), expand_ellipsis(call, written, value.ndim(), 0)});
  }
  return operands;
}

Object einsum(Call& call) {
  if (call.argument("equation").value.kind() != Object::kWord)
    call.reject("equation", "einsum starts with its equation, in quotes", "write einsum(\"ij,jk->ik\", a, b)");
  std::string equation = call.argument("equation").value.text();
  std::erase(equation, ' ');
  std::vector<EinsumOperand> operands = einsum_operands(call, equation.substr(0, equation.find("->")));
  std::string unused;
  for (const EinsumOperand& operand : operands) unused += operand.letters;
  const std::string out = result_letters(call, equation, unused);

  EinsumOperand product;
  for (EinsumOperand& operand : operands) {
    unused.erase(0, operand.letters.size());
    take_diagonals(operand);
    product = &operand == operands.data() ? operand : multiply(product, operand, out + unused, Stretch::kAll);
  }
  sum_letters_not_in(product, out);
  std::vector<int> order;
  for (const char letter : out) order.push_back(static_cast<int>(product.letters.find(letter)));
  return permute(product.value, order);
}

}  // namespace

ValueRef matrix_product(const ValueRef& a, const ValueRef& b) {
  const auto letters = [](const ValueRef& x, const char* of_matrix) {
    return x.ndim() == 1 ? "k" : batch_letters(x.ndim() - 2) + of_matrix;
  };
  return multiply({a, letters(a, "mk")}, {b, letters(b, "kn")}, std::string(kBatchLetters) + "mn", Stretch::kBatches)
      .value;
}

Family product_family() {
  return {"Products",
          Family::kMaths,
          {
              {"@",
               "a, b",
               "Computes the matrix product, batched over any leading dimensions. If the dimension that is summed over "
               "is sharded, each rank gets a partial sum.",
               {"x @ w", "t @ w", "t @ u", "x @ u", "x @ v", "v @ v", "k @ transpose(k)"},
               matmul},
              {"matmul",
               "a, b",
               "Computes the matrix product a @ b. If the dimension that is summed over is sharded, each rank gets a "
               "partial sum.",
               {"matmul(x, w)", "matmul(v, u)", "matmul(unsqueeze(x, 0), u)"},
               matmul},
              {"einsum",
               "equation, tensors...",
               "Multiplies the tensors and sums over the letters that the result lacks, as torch.einsum does. If such "
               "a dimension is sharded, each rank gets a partial sum.",
               {"einsum(\"bij,bjk->bik\", t, u)", "einsum(\"bij,bjk->ki\", t, u)", "einsum(\"ij,ij,j->i\", x, y, v)",
                "einsum(\"...ij->...j\", t)", "einsum(\"ij,k\", x, v)", "einsum(\"ii->i\", narrow(x, 1, 0, 5))"},
               einsum},
          }};
}

}  // namespace spmdrun

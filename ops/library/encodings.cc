#include "ops/library/encodings.h"

#include <cmath>
#include <functional>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

constexpr int kBitsPerByte = 8;

Term magnitude(const Term& x) { return map(Formula::kAbs, {x}); }
Term sum_along(const Term& x, int dim) { return reduce(x, ReduceOp::kSum, {dim}); }
Term bit_values(Builder& builder) { return map(Formula::kPow, {2, iota(builder, kBitsPerByte)}); }
Term length_of(const Term& columns) { return map(Formula::kSqrt, {sum_along(columns * columns, 0)}); }

template <class Function>
Extent mapped(const Term& x, const Extent& extent, const Function& function) {
  return combine(x.builder().mesh(), extent, 0, [&](int64_t value, int64_t /*unused*/) { return function(value); });
}

}  // namespace

Encoding int8_encoding() {
  const auto encode = [](const Term& row) {
    const Term x = convert_to(row, DType::kF32);
    const Term scale = reduce(magnitude(x), ReduceOp::kMax, {1}) / 127;
    const Term steps = map(Formula::kRound, {x / where(scale > 0, scale, 1)});
    // A scale that has underflowed would let a step pass 127.
    return Message{convert_to(map(Formula::kMaximum, {map(Formula::kMinimum, {steps, 127}), -127}), DType::kI8), scale};
  };
  return {encode,
          [](const Message& message, const Extent& /*length*/) { return sum_along(message[0] * message[1], 0); }};
}

Encoding sign_encoding() {
  const auto encode = [](const Term& row) {
    const Extent bytes = mapped(row, row.dim(1).whole, [](int64_t n) { return (n + kBitsPerByte - 1) / kBitsPerByte; });
    const Term padded = slice(row < 0, 1, 0,
                              mapped(
                                  row, bytes, [](int64_t n) { return n * kBitsPerByte; }));
    const Term packed = sum_along(view(padded, {1, bytes, kBitsPerByte}) * bit_values(row.builder()), 2);
    return Message{convert_to(packed, DType::kU8), convert_to(mean_of(magnitude(row), {1}), DType::kF32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    const Term bits = map(Formula::kMod, {map(Formula::kFloorDiv, {message[0], bit_values(message[0].builder())}), 2});
    const Term negative =
        slice(view(bits, {bits.dim(0), mapped(bits, bits.dim(1).whole, [](int64_t n) { return n * kBitsPerByte; })}), 1,
              0, length);
    return sum_along(where(negative > 0, -message[1], message[1]), 0);
  };
  return {encode, decode_sum};
}

Encoding topk_encoding(double fraction) {
  const auto encode = [fraction](const Term& row) {
    const Extent kept = mapped(row, row.dim(1).whole, [&](int64_t n) {
      if (n > INT32_MAX)
        refuse("too-big", row.builder().origin().span,
               "topk's indices are i32, and this piece has more elements than they reach", "split the tensor");
      // 0.07 * 100 is a little over 7 in binary.
      return static_cast<int64_t>(std::ceil(fraction * static_cast<double>(n) * (1 - 0x1p-50)));
    });
    const Term indices = top_indices(magnitude(row), 1, kept);
    return Message{take(row, indices, 1, true), convert_to(indices, DType::kI32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    return put(flatten(message[0]), convert_to(flatten(message[1]), DType::kI64), {0, false, 0, length}, length);
  };
  return {encode, decode_sum};
}

std::optional<Term> as_compressible_matrix(const Term& x, int64_t rank) {
  if (x.ndim() < 2) return std::nullopt;
  const Mesh& mesh = x.builder().mesh();
  Extent columns = 1;
  for (int d = 1; d < x.ndim(); ++d) columns = combine(mesh, columns, x.dim(d).whole, std::multiplies<>());
  const Extent saved =
      combine(mesh, x.dim(0).whole, columns, [&](int64_t n, int64_t m) { return n * m - (n + m) * rank; });
  for (const int64_t elements : saved.entries()) {
    if (elements <= 0) return std::nullopt;
  }
  return view(widened(x), {x.dim(0), columns});
}

Term starting_factor(const Term& matrix, int64_t rank) {
  constexpr int64_t kPrime = 2147483647;
  Term state = iota(matrix.builder(), mapped(matrix, matrix.dim(1).whole, [&](int64_t n) { return n * rank; }));
  for (const int64_t salt : {48271, 69621}) {
    state = map(Formula::kMod, {(state + 1) * salt, kPrime});
    state = map(Formula::kMod, {state * state, kPrime});
  }
  return view(convert_to(state, matrix.dtype()) / kPrime - 0.5, {matrix.dim(1), rank});
}

Term with_dead_columns_from(const Term& factor, const Term& fresh) {
  return where(length_of(factor) > 0, factor, fresh);
}

// Projecting twice keeps the columns orthogonal even when the first projection leaves only rounding.
Term orthonormal_columns(const Term& matrix) {
  const auto scaled_to_one = [](const Term& column, double least) {
    const Term length = length_of(column);
    return where(length > least, column / where(length > least, length, 1), 0);
  };
  Term basis = scaled_to_one(slice(matrix, 1, 0, 1), 0);
  for (int64_t j = 1; j < matrix.dim(1).whole.at(0); ++j) {
    Term column = slice(matrix, 1, j, 1);
    for (const double least : {0.0, 0.5}) {
      column = scaled_to_one(column - contract(basis, contract(basis, column, {"nr", "nc", "rc"}), {"nr", "rc", "nc"}),
                             least);
    }
    basis = concat({basis, column}, 1);
  }
  return basis;
}

}  // namespace spmdrun

#include "ops/library/encodings.h"

#include <cmath>
#include <functional>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

constexpr int kBitsPerByte = 8;

ValueRef magnitude(const ValueRef& x) { return map(ElementwiseOp::kAbs, {x}); }
ValueRef sum_along(const ValueRef& x, int dim) { return reduce(x, ReduceOp::kSum, {dim}); }
ValueRef bit_values(Builder& builder) { return map(ElementwiseOp::kPow, {2, iota(builder, kBitsPerByte)}); }
ValueRef length_of(const ValueRef& columns) { return map(ElementwiseOp::kSqrt, {sum_along(columns * columns, 0)}); }

template <class Function>
Extent mapped(const ValueRef& x, const Extent& extent, const Function& function) {
  return combine(x.builder().mesh(), extent, 0, [&](int64_t value, int64_t /*unused*/) { return function(value); });
}

}  // namespace

Encoding int8_encoding() {
  const auto encode = [](const ValueRef& row) {
    const ValueRef x = convert_to(row, DType::kF32);
    const ValueRef scale = reduce(magnitude(x), ReduceOp::kMax, {1}) / 127;
    const ValueRef steps = map(ElementwiseOp::kRound, {x / where(scale > 0, scale, 1)});
    // A scale that has underflowed would let a step pass 127.
    return Message{
        convert_to(map(ElementwiseOp::kMaximum, {map(ElementwiseOp::kMinimum, {steps, 127}), -127}), DType::kI8),
        scale};
  };
  return {encode,
          [](const Message& message, const Extent& /*length*/) { return sum_along(message[0] * message[1], 0); }};
}

Encoding sign_encoding() {
  const auto encode = [](const ValueRef& row) {
    const Extent bytes = mapped(row, row.dim(1).whole, [](int64_t n) { return (n + kBitsPerByte - 1) / kBitsPerByte; });
    const ValueRef padded = slice(row < 0, 1, 0,
                                  mapped(
                                      row, bytes, [](int64_t n) { return n * kBitsPerByte; }));
    const ValueRef packed = sum_along(view(padded, {1, bytes, kBitsPerByte}) * bit_values(row.builder()), 2);
    return Message{convert_to(packed, DType::kU8), convert_to(mean_of(magnitude(row), {1}), DType::kF32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    const ValueRef bits =
        map(ElementwiseOp::kMod, {map(ElementwiseOp::kFloorDiv, {message[0], bit_values(message[0].builder())}), 2});
    const ValueRef negative =
        slice(view(bits, {bits.dim(0), mapped(bits, bits.dim(1).whole, [](int64_t n) { return n * kBitsPerByte; })}), 1,
              0, length);
    return sum_along(where(negative > 0, -message[1], message[1]), 0);
  };
  return {encode, decode_sum};
}

Encoding topk_encoding(double fraction) {
  const auto encode = [fraction](const ValueRef& row) {
    const Extent kept = mapped(row, row.dim(1).whole, [&](int64_t n) {
      if (n > INT32_MAX)
        refuse(ErrorCode::kTooBig, row.builder().location().span,
               "topk's indices are i32, and this piece has more elements than they reach", "split the tensor");
      // 0.07 * 100 is a little over 7 in binary.
      return static_cast<int64_t>(std::ceil(fraction * static_cast<double>(n) * (1 - 0x1p-50)));
    });
    const ValueRef indices = top_indices(magnitude(row), 1, kept);
    return Message{take(row, indices, 1, true), convert_to(indices, DType::kI32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    return put(flatten(message[0]), convert_to(flatten(message[1]), DType::kI64), {0, false, 0, length}, length);
  };
  return {encode, decode_sum};
}

std::optional<ValueRef> as_compressible_matrix(const ValueRef& x, int64_t rank) {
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

ValueRef starting_factor(const ValueRef& matrix, int64_t rank) {
  constexpr int64_t kPrime = 2147483647;
  ValueRef state = iota(matrix.builder(), mapped(matrix, matrix.dim(1).whole, [&](int64_t n) { return n * rank; }));
  for (const int64_t salt : {48271, 69621}) {
    state = map(ElementwiseOp::kMod, {(state + 1) * salt, kPrime});
    state = map(ElementwiseOp::kMod, {state * state, kPrime});
  }
  return view(convert_to(state, matrix.dtype()) / kPrime - 0.5, {matrix.dim(1), rank});
}

ValueRef with_dead_columns_from(const ValueRef& factor, const ValueRef& fresh) {
  return where(length_of(factor) > 0, factor, fresh);
}

// Projecting twice keeps the columns orthogonal even when the first projection leaves only rounding.
ValueRef orthonormal_columns(const ValueRef& matrix) {
  const auto scaled_to_one = [](const ValueRef& column, double least) {
    const ValueRef length = length_of(column);
    return where(length > least, column / where(length > least, length, 1), 0);
  };
  ValueRef basis = scaled_to_one(slice(matrix, 1, 0, 1), 0);
  for (int64_t j = 1; j < matrix.dim(1).whole.at(0); ++j) {
    ValueRef column = slice(matrix, 1, j, 1);
    for (const double least : {0.0, 0.5}) {
      column = scaled_to_one(column - contract(basis, contract(basis, column, {"nr", "nc", "rc"}), {"nr", "rc", "nc"}),
                             least);
    }
    basis = concat({basis, column}, 1);
  }
  return basis;
}

}  // namespace spmdrun

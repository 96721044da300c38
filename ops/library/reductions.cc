#include <algorithm>
#include <functional>
#include <limits>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

using Reducer = std::function<ValueRef(Call&, const ValueRef&, const std::vector<int>&)>;

std::function<Object(Call&)> reduction(const Reducer& reducer) {
  return [reducer](Call& call) {
    const ValueRef x = call.tensor("x");
    std::vector<int> dims = call.dims("dim", x.ndim());
    // As in PyTorch, an empty list stands for all dimensions.
    if (dims.empty()) dims = consecutive(x.ndim());
    const ValueRef reduced = reducer(call, x, dims);
    return call.flag("keepdim", false) ? reduced : squeeze(reduced, dims);
  };
}

// Of the whole tensor, however it is cut.
ValueRef count_of(const ValueRef& x, const std::vector<int>& dims) {
  Extent count = 1;
  for (const int d : dims) count = combine(x.builder().mesh(), count, x.dim(d).whole, std::multiplies<>());
  return number(x.builder(), count);
}

ValueRef sum(Call& /*call*/, const ValueRef& x, const std::vector<int>& dims) {
  return reduce(is_float(x.dtype()) ? x : convert_to(x, DType::kI64), ReduceOp::kSum, dims);
}

ValueRef mean(Call& /*call*/, const ValueRef& x, const std::vector<int>& dims) {
  return convert_to(mean_of(x, dims), float_type_of(x));
}

ValueRef variance(Call& call, const ValueRef& x, const std::vector<int>& dims) {
  const ValueRef wide = whole_and_wide(x, dims);
  const ValueRef centred = wide - mean_of(wide, dims);
  const ValueRef degrees = map(ElementwiseOp::kMaximum, {count_of(x, dims) - call.number("correction", 1), 0});
  return convert_to(reduce(centred * centred, ReduceOp::kSum, dims) / degrees, float_type_of(x));
}

ValueRef logsumexp(Call& /*call*/, const ValueRef& x, const std::vector<int>& dims) {
  const ValueRef wide = whole_and_wide(x, dims);
  const ValueRef top = pass_through(reduce(wide, ReduceOp::kMax, dims), op::View::kDetach);
  const ValueRef shift = where(map(ElementwiseOp::kAbs, {top}) < std::numeric_limits<double>::infinity(), top, 0);
  const ValueRef total = reduce(map(ElementwiseOp::kExp, {wide - shift}), ReduceOp::kSum, dims);
  return convert_to(map(ElementwiseOp::kLog, {total}) + shift, float_type_of(x));
}

// `length` entries from `start`, with ones for those beyond the end.
ValueRef factors_from(const ValueRef& x, int dim, const Extent& start, const Extent& length) {
  Builder& builder = x.builder();
  ValueRef part = dynamic_slice(x, {dim}, number(builder, start), length);
  const Extent present = combine(builder.mesh(), x.dim(dim).whole, start, std::minus<>());
  if (std::ranges::min(combine(builder.mesh(), present, length, std::minus<>()).entries()) >= 0) return part;
  ValueRef is_present = iota(builder, length) < number(builder, present);
  for (int later = dim + 1; later < x.ndim(); ++later) is_present = unsqueeze(is_present, 1);
  return where(is_present, part, 1);
}

// Multiplies the two halves until one entry is left. Nothing is divided, so the gradient is right at zeros too.
ValueRef product_of(Call& call, const ValueRef& x, const std::vector<int>& dims) {
  for (const int d : dims) require_whole(x, d);
  require_complete(x);
  ValueRef factors = is_float(x.dtype()) ? widened(x) : convert_to(x, DType::kI64);
  for (const int d : dims) {
    while (!factors.dim(d).is_unit()) {
      const Extent half = combine(call.mesh(), factors.dim(d).whole, 1,
                                  [](int64_t length, int64_t least) { return std::max(least, (length + 1) / 2); });
      const ValueRef first = factors_from(factors, d, 0, half);
      factors = first * factors_from(factors, d, half, half);
    }
  }
  return is_float(x.dtype()) ? convert_to(factors, x.dtype()) : factors;
}

// `any` is the max of bools, and `all` their min. As in PyTorch, an empty list names no dimension, and u8 stays u8.
std::function<Object(Call&)> logical_reduction(ReduceOp op) {
  return [op](Call& call) {
    const ValueRef x = call.tensor("x");
    const std::vector<int> dims = call.dims("dim", x.ndim());
    const ValueRef truths = x.dtype() == DType::kBool ? x : map(ElementwiseOp::kNotEqual, {x, 0});
    const ValueRef reduced = convert_to(reduce(truths, op, dims), x.dtype() == DType::kU8 ? DType::kU8 : DType::kBool);
    return call.flag("keepdim", false) ? reduced : squeeze(reduced, dims);
  };
}

Reducer extreme(ReduceOp op) {
  return [op](Call& /*call*/, const ValueRef& x, const std::vector<int>& dims) { return reduce(x, op, dims); };
}

}  // namespace

DType float_type_of(const ValueRef& x) { return is_float(x.dtype()) ? x.dtype() : x.builder().default_float; }

ValueRef whole_and_wide(const ValueRef& x, const std::vector<int>& dims) {
  if (dims == std::vector{x.ndim() - 1}) x.builder().scope().inputs = {x.id()};
  for (const int d : dims) require_whole(x, d);
  require_complete(x);
  return widened(x);
}

ValueRef mean_of(const ValueRef& x, const std::vector<int>& dims) {
  return reduce(widened(x), ReduceOp::kSum, dims) / count_of(x, dims);
}

Family reduction_family() {
  constexpr std::string_view kSignature = "x, dim=all, keepdim=false";
  return {
      "Reductions",
      Family::kMaths,
      {
          {"sum",
           kSignature,
           "Adds up the elements along dim. If that dimension is sharded, each rank gets a partial sum.",
           {"sum(x, dim=1)", "sum(t, dim=[0, 2], keepdim=true)", "sum(x)", "sum(k > 0, dim=0)"},
           reduction(sum)},
          {"mean",
           kSignature,
           "Averages the elements along dim. If that dimension is sharded, each rank divides its own sum by the count "
           "in the whole tensor, and so gets a partial sum.",
           {"mean(x, dim=0)", "mean(t)", "mean(t, -1, true)"},
           reduction(mean)},
          {"max",
           kSignature,
           "Gives the largest element along dim, without its index. If that dimension is sharded, the result is "
           "partial(max).",
           {"max(x, dim=1)", "max(t)", "max(k, dim=0)"},
           reduction(extreme(ReduceOp::kMax))},
          {"min",
           kSignature,
           "Gives the smallest element along dim, without its index. If that dimension is sharded, the result is "
           "partial(min).",
           {"min(x, dim=0, keepdim=true)", "min(k)"},
           reduction(extreme(ReduceOp::kMin))},
          {"any",
           kSignature,
           "Tests whether any element along dim is nonzero. If that dimension is sharded, the result is partial(max).",
           {"any(x > 1, dim=1)", "any(k)", "any(t > 0, [0, 2], true)"},
           logical_reduction(ReduceOp::kMax)},
          {"all",
           kSignature,
           "Tests whether all elements along dim are nonzero. If that dimension is sharded, the result is "
           "partial(min).",
           {"all(k, dim=0)", "all(isfinite(x))"},
           logical_reduction(ReduceOp::kMin)},
          {"prod",
           kSignature,
           "Multiplies the elements along dim, which must not be sharded.",
           {"prod(x, dim=1)", "prod(t, [0, 1], keepdim=true)", "prod(k, 0)"},
           reduction(product_of)},
          {"var",
           "x, dim=all, keepdim=false, correction=1",
           "Computes the variance along dim, which must not be sharded.",
           {"var(x, dim=0)", "var(t, dim=[1, 2], correction=0)"},
           reduction(variance)},
          {"logsumexp",
           kSignature,
           "Computes log(sum(exp(x))) without overflow along dim, which must not be sharded.",
           {"logsumexp(x, dim=1)", "logsumexp(100 * t, dim=0, keepdim=true)"},
           reduction(logsumexp)},
      }};
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses sight of what a std::function owns

}  // namespace spmdrun

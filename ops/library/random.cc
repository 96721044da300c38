// Random steps. The generator is counter-based: a draw is a hash of the step's key and the element's index in the whole
// tensor, so a rank makes its own block without traffic, and a copy of the instructions makes the same block again.
#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <utility>

#include "ops/library/families.h"
#include "placement/moves.h"
#include "support/hash.h"

namespace spmdrun {
namespace {

// The argument whose shape and placement the draws take.
ValueRef placed_argument(const Call& call) {
  ValueRef x = call.tensor("x");
  const AxisSet varying = x.varying_axes();
  if (varying == 0) return x;
  const std::string text = call.text(call.argument("x").span);
  const int axis = axes_in(varying)[0];
  const std::string named = call.mesh().axis_count() > 1 ? fmt::format("{}=", call.mesh().name(axis)) : "";
  // Ranks that are at a step of their own can make no claim about the others.
  const bool is_own_step = has_axis(call.builder.active().axes(), axis);
  DiagnosticBuilder(call.builder, ErrorCode::kRandomOnVarying,
                    fmt::format("{} needs each element's position in the whole tensor, but {} is varying{}",
                                call.operation.name, text, over(call.mesh(), varying)))
      .because("each random number depends on that position, so that the ranks get the same numbers as a single device")
      .trace(x, axis)
      .help(is_own_step ? fmt::format("if this rank has the whole tensor, as a pipeline stage does, declare that: "
                                      "assume({}, {}on(rank({})))",
                                      text, named, named.empty() ? "" : call.mesh().name(axis))
                        : fmt::format("declare its placement: assume({0}, {1}sharded(0)) with the dimension that is "
                                      "sharded, assume({0}, {1}replicated) or assume({0}, {1}partial)",
                                      text, named))
      .raise();
}

// In per_rank, what maths gives is a piece.
ValueRef as_maths_sees_it(const Call& call, const ValueRef& x) { return call.in_per_rank() ? as_pieces(x) : x; }

// The entries' indices along dimension `d` of `x`, to broadcast against it. Each rank makes only its own.
ValueRef indices_along(const ValueRef& x, int d) {
  Builder& builder = x.builder();
  const Dim& dim = x.dim(d);
  Layout layout = Layout::replicated(builder.mesh(), Shape(x.ndim() - d, 1));
  layout.dims[0] = dim;
  layout.renumber();
  // Only the ranks that hold `x` count, so a pipeline's other stages launch nothing.
  Layout counter = {{dim.local()}, std::vector<Placement>(builder.mesh().axis_count())};
  for (const int axis : axes_in(x.layout().axes_where(Placement::kOn)))
    counter.placements[axis] = layout.placements[axis] = x.placement(axis);
  ValueRef indices = builder.emit(op::Iota{}, {}, {DType::kI64, std::move(counter)});
  if (!dim.cuts.empty()) indices = indices + number(builder, dim.offset());
  return builder.emit(op::View{}, {indices}, {DType::kI64, std::move(layout)});
}

// For each element of `x`, a whole number below 2^bits. Fewer bits are the leading ones of more. The result is placed
// as `x` is, but replicated where that is partial.
ValueRef random_bits(const ValueRef& x, const ValueRef& key, int bits) {
  Builder& builder = x.builder();
  if (x.ndim() == 0) {
    const Layout layout = with_placement(x.layout(), partial_axes_of(x), Placement::replicated());
    return map(ElementwiseOp::kRandomBits, {key, fill(builder, 0, DType::kI64, layout), 64 - bits});
  }
  // The generator's state at the start of each row, so that only the last formula is as large as `x`.
  ValueRef state = key;
  uint64_t stride = kSplitMix64Gamma;
  for (int d = x.ndim() - 2; d >= 0; --d) {
    stride *= static_cast<uint64_t>(x.dim(d + 1).whole.at(0));
    state = state + indices_along(x, d) * static_cast<int64_t>(stride);
  }
  return map(ElementwiseOp::kRandomBits, {state, indices_along(x, x.ndim() - 1), 64 - bits});
}

// In [0, 1), with as many bits as `dtype` holds exactly, so that one device's f64 has the very same values. The result
// has the arithmetic type.
ValueRef uniform_draws(const ValueRef& x, const ValueRef& key, DType dtype) {
  return convert_to(random_bits(x, key, info_of(dtype).digits), arithmetic_type(dtype)) * unit_roundoff(dtype);
}

DType drawn_type(const Call& call, const ValueRef& x) {
  const DType dtype = call.has("dtype") ? call.dtype("dtype") : x.dtype();
  if (is_arithmetic_float(dtype)) return dtype;
  call.reject(call.has("dtype") ? "dtype" : "x",
              fmt::format("{} draws floats of 16 bits or more, and {} is not one", call.operation.name, name_of(dtype)),
              fmt::format("write {}({}, dtype={})", call.operation.name, call.text(call.argument("x").span),
                          name_of(call.builder.default_float)),
              ErrorCode::kWrongType);
}

Object rand_like(Call& call) {
  const ValueRef x = placed_argument(call);
  const DType dtype = drawn_type(call, x);
  return as_maths_sees_it(call, convert_to(uniform_draws(x, call.memory.random_key, dtype), dtype));
}

// The Box-Muller transform, in f32 for the 16-bit types too.
Object randn_like(Call& call) {
  using enum ElementwiseOp;
  const ValueRef x = placed_argument(call);
  const DType dtype = drawn_type(call, x);
  const auto uniform = [&](int stream) {
    return uniform_draws(x, map(kRandomBits, {call.memory.random_key, stream, 0}), arithmetic_type(dtype));
  };
  const ValueRef radius = map(kSqrt, {-2 * map(kLog, {1 - uniform(0)})});
  const ValueRef cosine = map(kCos, {2 * std::numbers::pi * uniform(1)});
  return as_maths_sees_it(call, convert_to(radius * cosine, dtype));
}

Object dropout(Call& call) {
  const double p = call.real("p", 0.5);
  if (!(p >= 0 && p <= 1))
    call.reject("p", fmt::format("p is a probability, but it is {}", p), "give a number from 0 to 1");
  if (!call.flag("training", true) || p == 0) return as_maths_sees_it(call, call.tensor("x"));
  const ValueRef x = placed_argument(call);
  if (!is_float(x.dtype())) {
    const Span span = call.argument("x").span;
    DiagnosticBuilder(call.builder, ErrorCode::kWrongType,
                      fmt::format("dropout needs floats, but {} is {}", call.text(span), name_of(x.dtype())))
        .remedy("cast first",
                {{span, fmt::format("cast({}, {})", call.text(span), name_of(call.builder.default_float))}})
        .raise();
  }
  // Integers decide, so the mask is the same in every type, and no rounding can change it.
  constexpr int kBits = 53;
  const auto threshold = static_cast<int64_t>(std::ldexp(p, kBits));
  const ValueRef keeps = map(ElementwiseOp::kGreaterEqual, {random_bits(x, call.memory.random_key, kBits), threshold});
  // A product, as in PyTorch, so an infinity that is dropped gives NaN.
  const ValueRef kept = as_maths_sees_it(call, x) * as_maths_sees_it(call, keeps);
  return p == 1 ? kept : kept * (1 / (1 - p));
}

}  // namespace

Family random_family() {
  return {"Random",
          Family::kRandom,
          {
              {"rand_like",
               "x, dtype=none",
               "Draws uniform random numbers from [0, 1), in the shape of x. However x is sharded, the values are the "
               "same as on a single device.",
               {"rand_like(x)", "rand_like(k, dtype=f64)"},
               rand_like},
              {"randn_like",
               "x, dtype=none",
               "Draws standard normal random numbers, in the shape of x. However x is sharded, the values are the same "
               "as on a single device.",
               {"x + randn_like(x)"},
               randn_like},
              {"dropout",
               "x, p=0.5, training=true",
               "Sets each element to zero with probability p, and divides the other elements by 1 - p.",
               {"dropout(x, 0.25)", "dropout(t)", "dropout(x, training=false)"},
               dropout},
          }};
}

}  // namespace spmdrun

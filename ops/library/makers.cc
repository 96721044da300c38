#include <algorithm>
#include <utility>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

DType made_type(const Call& call, DType otherwise) { return call.has("dtype") ? call.dtype("dtype") : otherwise; }

template <int kValue>
Object filled(Call& call) {
  Layout layout = Layout::replicated(call.mesh(), {});
  for (const Extent& size : call.extents("shape")) {
    if (std::ranges::min(size.entries()) < 0) call.reject("shape", "a size cannot be negative");
    layout.dims.emplace_back(size);
  }
  return fill(call.builder, kValue, made_type(call, call.builder.default_float), std::move(layout));
}

Object eye(Call& call) {
  const ValueRef positions = iota(call.builder, call.count("n"));
  return convert_to(equal(unsqueeze(positions, 1), positions), made_type(call, call.builder.default_float));
}

Object zeros_like(Call& call) {
  const ValueRef x = call.tensor("x");
  return fill(call.builder, 0, made_type(call, x.dtype()), x.layout());
}

}  // namespace

Family maker_family() {
  return {
      "Creating tensors",
      Family::kMaths,
      {
          {"zeros",
           "shape, dtype=none",
           "Creates a replicated tensor of zeros. It may be added to a partial value.",
           {"zeros([5, 7]) + x", "zeros([2], dtype=i32)"},
           filled<0>},
          {"ones", "shape, dtype=none", "Creates a replicated tensor of ones.", {"ones([2, 3])"}, filled<1>},
          {"eye", "n, dtype=none", "Creates the identity matrix with n rows and n columns.", {"eye(3)"}, eye},
          {"arange",
           "n, dtype=i64",
           "Creates a vector of the numbers from 0 to n - 1.",
           {"arange(4)", "arange(7) * x"},
           [](Call& call) { return convert_to(iota(call.builder, call.count("n")), made_type(call, DType::kI64)); }},
          {"zeros_like",
           "x, dtype=none",
           "Creates zeros with the shape and placement of x.",
           {"zeros_like(x)"},
           zeros_like},
      }};
}

}  // namespace spmdrun

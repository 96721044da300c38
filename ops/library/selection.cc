#include <fmt/core.h>

#include <algorithm>
#include <functional>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

ValueRef leading_indices(const Call& call, const ValueRef& x, int dim, const Extent& count) {
  const Extent missing = combine(call.mesh(), count, x.dim(dim).whole, std::minus<>());
  if (std::ranges::max(missing.entries()) > 0) {
    call.reject("k", fmt::format("dimension {} of shape {} has too few entries", dim, x.layout().shape_text()),
                "ask for no more than it has", ErrorCode::kIndexOutOfRange);
  }
  return top_indices(x, dim, count);
}

Object topk(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  const int dim = call.dim("dim", x.ndim(), -1);
  const ValueRef indices = leading_indices(call, x, dim, call.count("k"));
  return Object::list({scalar_if(given, take_along(x, indices, dim)), scalar_if(given, indices)});
}

Object argmax(Call& call) {
  const ValueRef given = call.tensor("x");
  for (int d = 0; d < given.ndim() && !call.has("dim"); ++d) require_whole(given, d);
  const ValueRef x = call.has("dim") ? at_least_1d(given) : flatten(given);
  const int dim = call.dim("dim", x.ndim());
  ValueRef index = leading_indices(call, x, dim, 1);
  if (!call.flag("keepdim", false)) return squeeze(index, {dim});
  while (index.ndim() < given.ndim()) index = unsqueeze(index, 0);
  return scalar_if(given, index);
}

Object cumsum(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(is_float(given.dtype()) ? given : convert_to(given, DType::kI64));
  return scalar_if(given, build(op::Scan{call.dim("dim", x.ndim())}, {x}));
}

void require_same_ndim(const Call& call, const ValueRef& x, std::string_view name, const ValueRef& other) {
  if (x.ndim() == other.ndim()) return;
  call.reject(name,
              fmt::format("{} has shape {}, but needs as many dimensions as shape {}", name,
                          other.layout().shape_text(), x.layout().shape_text()),
              "add the missing ones with unsqueeze", ErrorCode::kShapeMismatch);
}

Object take_along_dim(Call& call) {
  const ValueRef given = call.tensor("x");
  ValueRef indices = call.indices("indices");
  require_same_ndim(call, given, "indices", indices);
  const ValueRef x = at_least_1d(given);
  indices = at_least_1d(indices);
  const int dim = call.dim("dim", x.ndim());
  require_whole(x, dim);
  require_whole(indices, dim);
  std::vector<int> factors = consecutive(x.ndim());
  factors[dim] = kOwnDimension;
  Aligned aligned = align(call.builder, {{.value = indices, .factors = factors, .is_linear = false}, {x, factors}},
                          Linearity::kProduct, Broadcast::kYes);
  aligned.factors.resize(x.ndim());
  for (ValueRef& operand : aligned.operands) {
    aligned.factors[dim] = operand.dim(dim);
    operand = expand(operand, aligned.factors);
  }
  return scalar_if(given, take_along(aligned.operands[1], aligned.operands[0], dim));
}

Object index_add(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  const int dim = call.dim("dim", x.ndim());
  const ValueRef indices = at_least_1d(call.indices("indices"));
  if (indices.ndim() != 1)
    call.reject("indices",
                fmt::format("the indices must be a vector, but have shape {}", indices.layout().shape_text()),
                "reshape them to [-1]", ErrorCode::kShapeMismatch);
  ValueRef source = call.tensor("source");
  require_same_ndim(call, given, "source", source);
  source = at_least_1d(source);
  require_whole(x, dim);
  require_whole(source, dim);
  require_whole(indices, 0);
  const DType dtype = promoted_type({x, source});
  const ValueRef added =
      scatter_add(convert_to(source, dtype), indices, {.dim = dim, .limit = x.dim(dim).whole}, x.dim(dim));
  // Unlike +, this does not broadcast.
  const Aligned aligned =
      align(call.builder, {{x, consecutive(x.ndim())}, {added, consecutive(x.ndim())}}, Linearity::kSum);
  return scalar_if(given, aligned.operands[0] + aligned.operands[1]);
}

Object tril(Call& call) {
  const ValueRef x = call.tensor("x");
  const int rows = call.dim("", x.ndim(), -2);
  require_whole(x, rows);
  require_whole(x, rows + 1);
  const ValueRef last_kept = unsqueeze(iota(call.builder, x.dim(rows).whole), 1) + call.number("diagonal", 0);
  const ValueRef zero = x.dtype() == DType::kBool ? ValueRef(call.builder, Scalar::truth(false)) : ValueRef(0);
  return where(iota(call.builder, x.dim(rows + 1).whole) > last_kept, zero, x);
}

}  // namespace

Family selection_family() {
  return {"Selection",
          Family::kMaths,
          {
              {"topk",
               "x, k, dim=-1",
               "The k largest values, and their indices. Of equal values, the earlier comes first.",
               {"topk(x, 2)[0]", "topk(t, 3, dim=1)[1]"},
               topk},
              {"argmax",
               "x, dim=all, keepdim=false",
               "The index of the largest value.",
               {"argmax(x, 1)", "argmax(t)", "argmax(x, keepdim=true)"},
               argmax},
              {"cumsum", "x, dim", "Running sums.", {"cumsum(x, 1)", "cumsum(k > 0, dim=0)"}, cumsum},
              {"take_along_dim",
               "x, indices, dim",
               "The entries at the indices.",
               {"take_along_dim(x, cols, 1)", "take_along_dim(t, unsqueeze(cols, 0), -1)"},
               take_along_dim},
              {"index_add",
               "x, dim, indices, source",
               "x, with entry i of source added at indices[i].",
               {"index_add(transpose(x) @ y, 0, ids, p)", "index_add(zeros([2, 7, 7]), 1, ids, t)"},
               index_add},
              {"tril", "x, diagonal=0", "Zeros above the diagonal.", {"tril(x)", "tril(t, -1)", "tril(k > 0)"}, tril},
          }};
}

}  // namespace spmdrun

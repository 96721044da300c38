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
                "make k no larger than the size of that dimension", ErrorCode::kIndexOutOfRange);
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

// TopK puts NaN first, and the earlier of equal values. So the rising order is its order for the reversed x, read
// backwards. Negating x instead would misplace NaN, and the least integer.
ValueRef sorting_indices(const Call& call, const ValueRef& x, int dim) {
  call.flag("stable", true);  // only checked, since either answer allows a stable order
  require_complete(x);
  const Extent& count = x.dim(dim).whole;
  if (call.flag("descending", false)) return top_indices(x, dim, count);
  return number(call.builder, count) - 1 - flip(top_indices(flip(x, dim), dim, count), dim);
}

Object sort(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  const int dim = call.dim("dim", x.ndim(), -1);
  const ValueRef indices = sorting_indices(call, x, dim);
  return Object::list({scalar_if(given, take_along(x, indices, dim)), scalar_if(given, indices)});
}

Object argsort(Call& call) {
  const ValueRef given = call.tensor("x");
  const ValueRef x = at_least_1d(given);
  return scalar_if(given, sorting_indices(call, x, call.dim("dim", x.ndim(), -1)));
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
              "add the missing dimensions with unsqueeze", ErrorCode::kShapeMismatch);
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

// Zeros where the column `is_dropped` in comparison with the diagonal's.
Object triangle(Call& call, ElementwiseOp is_dropped) {
  const ValueRef x = call.tensor("x");
  const int rows = call.dim("", x.ndim(), -2);
  const ValueRef diagonal = unsqueeze(positions_along(x, rows), 1) + call.number("diagonal", 0);
  const ValueRef zero = x.dtype() == DType::kBool ? ValueRef(call.builder, Scalar::truth(false)) : ValueRef(0);
  return where(map(is_dropped, {positions_along(x, rows + 1), diagonal}), zero, x);
}

Object bincount(Call& call) {
  const ValueRef x = at_least_1d(call.indices("x"));
  require_complete(x);
  const Extent bins = call.count("n");
  if (!call.has("weights"))
    return scatter_add(fill(call.builder, 1, DType::kI64, x.layout()), x, {.limit = bins}, bins);
  const ValueRef weights = at_least_1d(call.tensor("weights"));
  require_same_ndim(call, x, "weights", weights);
  if (!is_float(weights.dtype())) return scatter_add(convert_to(weights, DType::kI64), x, {.limit = bins}, bins);
  return convert_to(scatter_add(widened(weights), x, {.limit = bins}, bins), weights.dtype());
}

}  // namespace

ValueRef positions_along(const ValueRef& x, int dim) {
  const ValueRef all = iota(x.builder(), x.dim(dim).whole);
  return x.dim(dim).cuts.empty() ? all : cut_locally(all, 0, x.dim(dim));
}

Family selection_family() {
  return {"Selection",
          Family::kMaths,
          {
              {"topk",
               "x, k, dim=-1",
               "Gives the k largest values along dim, and their indices. If two values are equal, the earlier one "
               "comes first.",
               {"topk(x, 2)[0]", "topk(t, 3, dim=1)[1]"},
               topk},
              {"argmax",
               "x, dim=all, keepdim=false",
               "Gives the index of the largest value along dim.",
               {"argmax(x, 1)", "argmax(t)", "argmax(x, keepdim=true)"},
               argmax},
              {"sort",
               "x, dim=-1, descending=false, stable=false",
               "Gives the values sorted along dim, and their indices. NaN counts as the largest value, and the sort is "
               "always stable.",
               {"sort(x)[0]", "sort(t, dim=1, descending=true)[0]", "sort(k, 0)[1]"},
               sort},
              {"argsort",
               "x, dim=-1, descending=false, stable=false",
               "Gives the indices that sort x along dim.",
               {"argsort(x)", "argsort(k, 0, descending=true)"},
               argsort},
              {"bincount",
               "x, n, weights=none",
               "Counts how often each integer from 0 to n - 1 occurs in x, or adds up the weights of its occurrences. "
               "If x is sharded, each rank gets a partial sum.",
               {"bincount(ids, 7)", "bincount(cols, 9)", "bincount(k + 9, 19, weights=x)"},
               bincount},
              {"cumsum",
               "x, dim",
               "Computes the cumulative sum along dim.",
               {"cumsum(x, 1)", "cumsum(k > 0, dim=0)"},
               cumsum},
              {"take_along_dim",
               "x, indices, dim",
               "Picks the entries of x at the given indices along dim, as torch.take_along_dim does.",
               {"take_along_dim(x, cols, 1)", "take_along_dim(t, unsqueeze(cols, 0), -1)"},
               take_along_dim},
              {"index_add",
               "x, dim, indices, source",
               "Gives a copy of x in which entry i of source is added to entry indices[i], along dim.",
               {"index_add(transpose(x) @ y, 0, ids, p)", "index_add(zeros([2, 7, 7]), 1, ids, t)"},
               index_add},
              {"tril",
               "x, diagonal=0",
               "Sets the elements above the diagonal to zero.",
               {"tril(x)", "tril(t, -1)", "tril(k > 0)"},
               [](Call& call) { return triangle(call, ElementwiseOp::kGreater); }},
              {"triu",
               "x, diagonal=0",
               "Sets the elements below the diagonal to zero.",
               {"triu(x)", "triu(t, 1)", "triu(k > 0, -2)"},
               [](Call& call) { return triangle(call, ElementwiseOp::kLess); }},
          }};
}

}  // namespace spmdrun

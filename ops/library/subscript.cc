// Basic indexing, x[i, a:b:c, None, ...], written with `select` and `narrow`. An index arrives as a number, as the word
// "None" or "...", or as a list of the three parts of a slice, each a number or the word "None".
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "ops/library/families.h"
#include "ops/library/slice_bounds.h"

namespace spmdrun {
namespace {

bool is_ellipsis(const Argument& index) { return index.value.kind() == Object::kWord && index.value.text() == "..."; }
bool takes_dimension(const Argument& index) { return index.value.kind() != Object::kWord; }

// `select` or `narrow`, as a part of this call, so that its refusals point at the index.
ValueRef take_part(const Call& call, std::string_view name, const ValueRef& x, int dim, Span index,
                   const std::vector<ValueRef>& numbers) {
  std::vector<Argument> arguments = {{x, call.argument("x").span}, {number(call.builder, dim), index}};
  for (const ValueRef& each : numbers) arguments.push_back({each, index});
  Call part(call.builder, *find_operation(name), std::move(arguments), call.memory);
  return part.operation.build(part).term();
}

// Entries 0, step, 2 * step, .. of a whole dimension: the first column, when it is laid out in rows of `step`.
ValueRef every_nth(const ValueRef& x, int dim, int64_t step, const Extent& count) {
  Builder& builder = x.builder();
  const ValueRef padded =
      dynamic_slice(x, {dim}, number(builder, 0), combine(builder.mesh(), count, step, std::multiplies<>()));
  std::vector<Dim> dims = padded.layout().dims;
  dims[dim] = count;
  dims.insert(dims.begin() + dim + 1, Dim(step));
  return squeeze(dynamic_slice(view(padded, std::move(dims)), {dim + 1}, number(builder, 0), Dim(1)), {dim + 1});
}

ValueRef take_slice(const Call& call, const ValueRef& whole, int dim, const Argument& slice) {
  const Mesh& mesh = call.mesh();
  const std::vector<Object>& parts = slice.value.items();
  const int64_t step = parts[2].is_number() ? to_integer(parts[2], slice.span, "a slice's step") : 1;
  if (step <= 0) {
    refuse(ErrorCode::kBadArgument, slice.span, fmt::format("a slice of a tensor cannot have the step {}", step),
           step < 0 ? "as in PyTorch, the step must be positive; flip(x, dim) reverses a dimension"
                    : "give a positive step");
  }
  AxisSet varying = 0;
  for (const ValueRef& part : slice.value.terms()) varying |= part.varying_axes();
  ValueRef x = as_varying(whole, varying);
  const Extent size = x.dim(dim).whole;

  ValueRef start;
  std::optional<Extent> length;
  if (parts[0].is_number() && parts[1].is_number() && !parts[0].term().is_known()) {
    start = parts[0].term();
    length = constant_length(start, parts[1].term(), size);
  }
  if (!length) {
    const auto bound = [&](const Object& part) {
      return part.is_number() ? std::optional(to_extent(part, slice.span, "a slice's bound")) : std::nullopt;
    };
    const std::optional<Extent> from = bound(parts[0]);
    const std::optional<Extent> to = bound(parts[1]);
    const auto range_on = [&](int rank) {
      return clamp_slice(from ? from->at(rank) : 0, to ? to->at(rank) : size.at(rank), 1, size.at(rank));
    };
    const AxisSet axes = varying | size.axes();
    start = number(call.builder,
                   Extent::tabulate(mesh, axes, [&](int rank) { return range_on(rank).first; }).simplified(mesh));
    length = Extent::tabulate(mesh, axes, [&](int rank) { return range_on(rank).count; }).simplified(mesh);
    if (step == 1 && length->equals(mesh, size)) return x;
  }

  const Extent count = combine(mesh, *length, step, [](int64_t a, int64_t b) { return (a + b - 1) / b; });
  const Extent covered = combine(mesh, count, step, [](int64_t a, int64_t b) { return a == 0 ? 0 : (a - 1) * b + 1; });
  ValueRef part = take_part(call, "narrow", x, dim, slice.span, {start, number(call.builder, covered)});
  return covered.equals(mesh, count) ? part : every_nth(part, dim, step, count);
}

Object subscript(Call& call) {
  call.builder.subject.name = "this index";
  ValueRef x = call.tensor("x");
  const std::vector<Argument> indices = call.variadic();
  const auto taken = static_cast<int>(std::ranges::count_if(indices, takes_dimension));
  if (taken > x.ndim()) {
    call.reject(
        "", fmt::format("there are too many indices for {}, which has shape {}", text_of(x), x.layout().shape_text()),
        "give at most one number or slice for each dimension", ErrorCode::kIndexOutOfRange);
  }
  const auto ellipses = std::ranges::count_if(indices, is_ellipsis);
  if (ellipses > 1)
    call.reject("", "an index may have at most one `...`", "write `:` for each of the other dimensions");
  // From the last to the first, so that a message numbers the dimensions as the program does.
  const int skipped = x.ndim() - taken;
  int dim = ellipses == 0 ? taken : x.ndim();
  for (size_t i = indices.size(); i-- > 0;) {
    const Argument& index = indices[i];
    if (is_ellipsis(index)) {
      dim -= skipped;
    } else if (!takes_dimension(index)) {
      x = unsqueeze(x, dim);
    } else if (index.value.is_number()) {
      x = take_part(call, "select", x, --dim, index.span, {index.value.term()});
    } else {
      x = take_slice(call, x, --dim, index);
    }
  }
  return x;
}

}  // namespace

Family subscript_family() {
  return {"Indexing",
          Family::kMaths,
          {
              {"[]",
               "x, indices...",
               "Indexes a tensor as PyTorch does. A number acts like select, a slice acts like narrow, None inserts a "
               "dimension, and ... stands for all the other dimensions.",
               {"t[1, :, 2:5]", "x[-1]", "x[1::2, None]", "t[..., ::3]", "x[:, -3:99]", "t[None, ..., 0]", "x.T[1:]"},
               subscript},
          }};
}

}  // namespace spmdrun

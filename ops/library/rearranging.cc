// Operations that reverse, rotate, repeat or split the entries along a dimension.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

Object flip_dims(Call& call) {
  ValueRef x = call.tensor("x");
  for (const int dim : call.dims("dims", x.ndim())) x = flip(x, dim);
  return x;
}

// A window on two copies of x. So the shift may be a number that only the run knows.
ValueRef rolled(const ValueRef& x, int dim, const ValueRef& shift) {
  const ValueRef twice = as_varying(concat({x, x}, dim), shift.varying_axes());
  const ValueRef length = map(ElementwiseOp::kMaximum, {number(x.builder(), x.dim(dim).whole), 1});
  return dynamic_slice(twice, {dim}, length - map(ElementwiseOp::kMod, {shift, length}), x.dim(dim).whole);
}

Object roll(Call& call) {
  ValueRef x = call.tensor("x");
  const Argument& given = call.argument("shifts");
  std::vector<ValueRef> shifts;
  for (const Object& shift : given.value.kind() == Object::kList ? given.value.items() : std::vector{given.value}) {
    const bool is_whole = shift.is_number() && is_integer(shift.term().dtype());
    shifts.push_back(is_whole ? shift.term() : number(call.builder, to_extent(shift, given.span, "a shift")));
  }
  const size_t count = call.has("dims") ? call.integers("dims").size() : 1;
  if (shifts.size() != count) {
    call.reject("shifts",
                fmt::format("roll needs one shift for each dimension in dims, but the counts are {} and {}",
                            shifts.size(), count),
                "write it like roll(x, 1, 0) or roll(x, [1, 2], [0, 1])");
  }
  const std::vector<int> dims = call.dims("dims", x.ndim());
  for (const int dim : dims) require_whole(x, dim);
  if (call.has("dims")) {
    for (size_t i = 0; i < dims.size(); ++i) x = rolled(x, dims[i], shifts[i]);
    return x;
  }
  return view(rolled(flatten(x), 0, shifts[0]), x.layout().dims);
}

// Each rank repeats the entries of its own block, which makes a block of the result.
ValueRef repeat_evenly(const Call& call, const ValueRef& x, int dim) {
  const Extent repeats = call.count("repeats");
  if (x.ndim() == kMaxDims) {
    call.reject("x", fmt::format("repeat_interleave takes at most {} dimensions", kMaxDims - 1),
                "merge some dimensions with reshape", ErrorCode::kTooBig);
  }
  std::vector<Dim> dims = x.layout().dims;
  dims.insert(dims.begin() + dim + 1, repeats);
  const ValueRef copies = expand(unsqueeze(as_varying(x, repeats.axes()), dim + 1), dims);
  dims.erase(dims.begin() + dim + 1);
  const auto stretched = [&](const Extent& size) { return combine(call.mesh(), size, repeats, std::multiplies<>()); };
  dims[dim].whole = stretched(dims[dim].whole);
  for (Cut& cut : dims[dim].cuts) cut = {cut.axis, stretched(cut.size), stretched(cut.offset)};
  return view(copies, std::move(dims));
}

// Entry j of the result comes from the entry whose number is how many runs have ended by j. Counts that are negative,
// or do not add up to output_size, lead to an index out of range.
ValueRef repeat_by_counts(const Call& call, const ValueRef& x, int dim) {
  ValueRef counts = at_least_1d(call.indices("repeats"));
  if (!call.has("output_size")) {
    call.reject("repeats", "the repeats are a tensor, so the length of the result is not known before the run",
                "give it as output_size=, or make repeats one number");
  }
  if (counts.ndim() != 1 || !(counts.dim(0).is_unit() || counts.dim(0).whole.equals(call.mesh(), x.dim(dim).whole))) {
    call.reject("repeats",
                fmt::format("the repeats have shape {}, which does not match dimension {} of shape {}",
                            counts.layout().shape_text(), dim, x.layout().shape_text()),
                "give one count for each entry of that dimension", ErrorCode::kShapeMismatch);
  }
  require_whole(x, dim);
  require_whole(counts, 0);
  const Extent total = call.count("output_size");
  const Extent places = combine(call.mesh(), total, 1, std::plus<>());
  counts = expand(take(iota(call.builder, places), counts, 0), {x.dim(dim).whole});
  const ValueRef ends = build(op::Scan{0}, {counts});
  const ValueRef ended =
      scatter_add(fill(call.builder, 1, DType::kI64, ends.layout()), ends, {.limit = places}, places);
  return take(x, build(op::Scan{0}, {dynamic_slice(ended, {0}, number(call.builder, 0), total)}), dim);
}

Object repeat_interleave(Call& call) {
  const ValueRef x = call.has("dim") ? at_least_1d(call.tensor("x")) : flatten(call.tensor("x"));
  const int dim = call.dim("dim", x.ndim());
  if (call.argument("repeats").value.is_tensor()) return repeat_by_counts(call, x, dim);
  const ValueRef result = repeat_evenly(call, x, dim);
  if (call.has("output_size") && !call.count("output_size").equals(call.mesh(), result.dim(dim).whole)) {
    call.reject("output_size",
                fmt::format("output_size does not match the result, which has shape {}", result.layout().shape_text()),
                "leave output_size out", ErrorCode::kShapeMismatch);
  }
  return result;
}

// The gradient of each part is as large as the whole, so very many parts would take long.
constexpr int64_t kMaxParts = 10'000;

void check_part_count(const Call& call, std::string_view name, int64_t count) {
  if (count <= kMaxParts) return;
  call.reject(name, fmt::format("this would make {} parts, but the limit is {}", count, kMaxParts),
              "use reshape, which keeps the parts in one tensor", ErrorCode::kTooBig);
}

// Parts of `size` entries, until `whole` runs out. An empty dimension gives `if_empty` parts.
std::vector<Extent> equal_parts(const Call& call, std::string_view name, const Extent& whole, const Extent& size,
                                int64_t if_empty) {
  const Extent count = combine(call.mesh(), whole, size, [&](int64_t entries, int64_t each) {
    if (entries > 0 && each == 0) call.reject(name, fmt::format("parts of size 0 cannot hold {} entries", entries));
    return entries == 0 ? if_empty : (entries + each - 1) / each;
  });
  if (count.axes() != 0) {
    const auto [fewest, most] = std::ranges::minmax(count.entries());
    call.reject(name, fmt::format("this would make {} parts on one rank and {} on another", fewest, most),
                "give split a list of sizes, of which some may be 0", ErrorCode::kDiffersByRank);
  }
  check_part_count(call, name, count.at(0));
  std::vector<Extent> sizes;
  for (int64_t i = 0; i < count.at(0); ++i) {
    sizes.push_back(combine(call.mesh(), whole, size,
                            [i](int64_t entries, int64_t each) { return std::min(each, entries - i * each); }));
  }
  return sizes;
}

Object parts_along(const ValueRef& x, int dim, const std::vector<Extent>& sizes) {
  require_whole(x, dim);
  std::vector<Object> parts;
  Extent start = 0;
  for (const Extent& size : sizes) {
    const ValueRef source = as_varying(x, start.axes() | size.axes());
    parts.emplace_back(dynamic_slice(source, {dim}, number(x.builder(), start), size));
    start = combine(x.builder().mesh(), start, size, std::plus<>());
  }
  return Object::list(std::move(parts));
}

Object split(Call& call) {
  constexpr std::string_view kSizes = "split_size_or_sections";
  const ValueRef x = call.tensor("x");
  const int dim = call.dim("dim", x.ndim());
  const Extent& whole = x.dim(dim).whole;
  if (call.argument(kSizes).value.kind() != Object::kList)
    return parts_along(x, dim, equal_parts(call, kSizes, whole, call.count(kSizes), 1));
  const std::vector<Extent> sizes = call.extents(kSizes);
  check_part_count(call, kSizes, std::ssize(sizes));
  const auto reject_sizes = [&] {
    call.reject(kSizes, fmt::format("these sizes do not match dimension {} of shape {}", dim, x.layout().shape_text()),
                "the sizes must add up to the length of that dimension, and none may be negative",
                ErrorCode::kShapeMismatch);
  };
  Extent left = whole;
  for (const Extent& size : sizes) {
    left = combine(call.mesh(), left, size, std::minus<>());
    if (std::ranges::min(size.entries()) < 0 || std::ranges::min(left.entries()) < 0) reject_sizes();
  }
  if (std::ranges::max(left.entries()) > 0) reject_sizes();
  return parts_along(x, dim, sizes);
}

Object chunk(Call& call) {
  const ValueRef x = call.tensor("x");
  const int dim = call.dim("dim", x.ndim());
  const int64_t chunks = call.integer("chunks", 1);
  if (chunks < 1) call.reject("chunks", fmt::format("chunks must be at least 1, but it is {}", chunks));
  const Extent& whole = x.dim(dim).whole;
  const Extent size = combine(call.mesh(), whole, chunks, [](int64_t n, int64_t k) { return (n + k - 1) / k; });
  return parts_along(x, dim, equal_parts(call, "chunks", whole, size, chunks));
}

}  // namespace

ValueRef flip(const ValueRef& x, int dim) {
  require_whole(x, dim);
  const Extent& length = x.dim(dim).whole;
  return take(x, number(x.builder(), length) - 1 - iota(x.builder(), length), dim);
}

Family rearranging_family() {
  return {"Splitting and reordering",
          Family::kMaths,
          {
              {"split",
               "x, split_size_or_sections, dim=0",
               "Splits x into a list of parts along dim, which must not be sharded. Give either one size, in which "
               "case the last part may be smaller, or a list of sizes.",
               {"split(x, 2)[2]", "split(t, [4, 0, 3], dim=-1)[2]", "concat(split(x, 3, 1), 1)"},
               split},
              {"chunk",
               "x, chunks, dim=0",
               "Splits the n entries of dim, which must not be sharded, into a list of parts of ceil(n / chunks) "
               "entries. The last part may be smaller, and there may be fewer parts than chunks.",
               {"chunk(x, 2, dim=1)[1]", "chunk(t, 4, 1)[-1]"},
               chunk},
              {"flip",
               "x, dims",
               "Reverses the order of the entries along dims, which must not be sharded.",
               {"flip(x, [1])", "flip(t, [0, -1])"},
               flip_dims},
              {"roll",
               "x, shifts, dims=none",
               "Shifts the entries along dims, which must not be sharded. Entries that pass the end wrap around to the "
               "start. Without dims, x is rolled as if it were flattened.",
               {"roll(x, 2, 1)", "roll(t, [1, -9], [0, 2])", "roll(x, 3)"},
               roll},
              {"repeat_interleave",
               "x, repeats, dim=none, output_size=none",
               "Repeats each entry along dim, keeping the copies next to each other. Without dim, x is flattened "
               "first. If repeats is a tensor, output_size must be given.",
               {"repeat_interleave(x, 2, dim=0)", "repeat_interleave(t, 3, -1)", "repeat_interleave(x, 2)",
                "repeat_interleave(x, arange(5), 0, output_size=10)"},
               repeat_interleave},
          }};
}

}  // namespace spmdrun

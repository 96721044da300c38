// `attention`, with the meaning of PyTorch's scaled_dot_product_attention.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// All have equally many dimensions.
struct AttentionArguments {
  ValueRef q;
  ValueRef k;
  ValueRef v;
  std::optional<ValueRef> mask;

  int heads_dim() const { return q.ndim() - 3; }
  int rows_dim() const { return q.ndim() - 2; }
};

const Dim& from_end(const ValueRef& x, int count) { return x.dim(x.ndim() - count); }

void require_same_size(Call& call, std::string_view name, const ValueRef& a, const ValueRef& b, int count,
                       std::string_view what) {
  if (from_end(a, count).whole.equals(call.mesh(), from_end(b, count).whole)) return;
  call.reject(name,
              fmt::format("{} has shape {} and {} has shape {}, so their {} differ", text_of(a),
                          a.layout().shape_text(), text_of(b), b.layout().shape_text(), what),
              "q is [..., heads, queries, width], and k and v are [..., heads, keys, width]",
              ErrorCode::kShapeMismatch);
}

ValueRef checked_mask(Call& call, const ValueRef& q, const ValueRef& k) {
  ValueRef mask = call.tensor("mask");
  if (mask.dtype() != DType::kBool && !is_float(mask.dtype())) {
    call.reject(
        "mask",
        fmt::format("a mask must hold bools, or floats to add to the scores, but this is {}", name_of(mask.dtype())),
        fmt::format("write {} != 0 to attend where it is not zero", text_of(mask)), ErrorCode::kWrongType);
  }
  if (mask.dtype() != DType::kF32 || !is_half(q.dtype())) promoted_type({q, mask});
  require_complete(mask);
  if (mask.ndim() > 0) require_whole(mask, mask.ndim() - 1);
  for (int count = 1; count <= std::min(2, mask.ndim()); ++count) {
    const Dim& own = from_end(mask, count);
    if (own.is_unit() || own.whole.equals(call.mesh(), from_end(count == 1 ? k : q, 2).whole)) continue;
    call.reject(
        "mask",
        fmt::format("the mask has shape {}, which does not fit the queries of shape {} and the keys of shape {}",
                    mask.layout().shape_text(), q.layout().shape_text(), k.layout().shape_text()),
        "the last two dimensions of the mask must be [queries, keys], and either may be 1", ErrorCode::kShapeMismatch);
  }
  if (mask.ndim() >= 3 && q.ndim() >= 3 && !from_end(mask, 3).is_unit() && !from_end(q, 3).is_unit() &&
      !from_end(mask, 3).whole.equals(call.mesh(), from_end(q, 3).whole)) {
    call.reject("mask",
                fmt::format("the mask has shape {}, which does not fit the heads of the queries, of shape {}",
                            mask.layout().shape_text(), q.layout().shape_text()),
                fmt::format("for one mask that all heads share, write unsqueeze({}, -3)", text_of(mask)),
                ErrorCode::kShapeMismatch);
  }
  return mask;
}

// PyTorch has the mask fourth, so what stands there may have been meant for another parameter.
bool is_causal(Call& call) {
  if (!call.has("causal")) return false;
  const Argument& given = call.argument("causal");
  if (!given.value.is_tensor()) {
    const double number = call.real("causal", 0);
    if (number == 0 || number == 1) return number == 1;
  }
  const char* meant = given.value.is_tensor() ? "mask" : "scale";
  DiagnosticBuilder error(call.builder, ErrorCode::kBadArgument,
                          fmt::format("causal must be true or false, but this is {}", call.text(given.span)));
  if (given.keyword.empty()) {
    error.because("the fourth argument is causal")
        .remedy(fmt::format("if this is meant as the {}, pass it by keyword", meant),
                {{given.span, fmt::format("{}={}", meant, call.text(given.span))}});
  } else {
    error.help(fmt::format("if it is the {0}, pass it as {0}=", meant));
  }
  error.raise();
}

// Gathering would fix the placement, and leave attention over the heads if the dimensions are in the wrong order.
void require_whole_keys(const ValueRef& x) try { require_whole(x, x.ndim() - 2); } catch (Refusal& refusal) {
  Diagnostic& error = refusal.diagnostics.front();
  if (x.ndim() > 3) {
    error.help = fmt::format(
        "the sequence must be the second-to-last dimension: if the heads are there, use transpose(x, -3, -2) on q, k "
        "and v, and on the result. If it is the sequence that is sharded, {}",
        error.help);
    error.fix.clear();
  }
  throw;
}

AttentionArguments checked_arguments(Call& call) {
  for (const char* name : {"q", "k", "v"}) {
    const ValueRef x = call.tensor(name);
    if (!is_float(x.dtype())) {
      call.reject(name, fmt::format("attention needs floats, but this is {}", name_of(x.dtype())),
                  fmt::format("cast it first, as in cast({}, f32)", text_of(x)), ErrorCode::kWrongType);
    }
    if (x.ndim() < 2) {
      call.reject(
          name, fmt::format("attention needs at least two dimensions, but this has shape {}", x.layout().shape_text()),
          "the last two dimensions are the sequence and the width", ErrorCode::kShapeMismatch);
    }
    require_complete(x);
    require_whole(x, x.ndim() - 1);
  }
  AttentionArguments given{call.tensor("q"), call.tensor("k"), call.tensor("v")};
  auto& [q, k, v, mask] = given;
  promoted_type({q, k, v});
  require_whole_keys(k);
  require_whole_keys(v);
  require_same_size(call, "k", q, k, 1, "widths");
  require_same_size(call, "v", k, v, 2, "numbers of keys");
  if (call.has("mask")) mask = checked_mask(call, q, k);
  const int ndim = std::max({q.ndim(), k.ndim(), v.ndim(), mask ? mask->ndim() : 0});
  for (ValueRef* x : {&q, &k, &v, mask ? &*mask : &q}) {
    while (x->ndim() < ndim) *x = unsqueeze(*x, 0);
  }
  return given;
}

// x with its dimensions [dim, dim + count) replaced.
ValueRef with_sizes(const ValueRef& x, int dim, int count, const std::vector<Extent>& replacement) {
  std::vector<Extent> sizes;
  for (const Dim& own : x.layout().dims) sizes.push_back(own.whole);
  sizes.insert(sizes.erase(sizes.begin() + dim, sizes.begin() + dim + count), replacement.begin(), replacement.end());
  return reshape(x, sizes);
}

// How many query heads share each head of k or v. It is 1 where plain broadcasting will do.
Extent group_size(Call& call, std::string_view name, const ValueRef& q, const ValueRef& x) {
  if (from_end(q, 3).is_unit() || from_end(x, 3).is_unit()) return 1;
  return combine(
      call.mesh(), from_end(q, 3).whole, from_end(x, 3).whole, [&](int64_t queries, int64_t keys) -> int64_t {
        if (queries == keys) return 1;
        if (keys > 0 && queries % keys == 0) return queries / keys;
        call.reject(name, fmt::format("q has {} heads, which is not a multiple of the {} of {}", queries, keys, name),
                    "the heads are the third dimension from the end; if the sequence is there, transpose it",
                    ErrorCode::kShapeMismatch);
      });
}

bool is_one(const Extent& size) { return size.axes() == 0 && size.at(0) == 1; }

bool has_whole_groups(const Dim& heads, const Extent& group) {
  return std::ranges::all_of(heads.cuts, [&](const Cut& cut) {
    return group.axes() == 0 && group.at(0) > 0 &&
           std::ranges::all_of(cut.size.entries(), [&](int64_t size) { return size % group.at(0) == 0; });
  });
}

// As PyTorch's repeat_interleave.
ValueRef repeat_heads(const ValueRef& x, const Extent& group) {
  if (is_one(group)) return x;
  const int dim = x.ndim() - 3;
  const ValueRef once = unsqueeze(x, dim + 1);
  std::vector<Dim> dims = once.layout().dims;
  dims[dim + 1] = group;
  return with_sizes(expand(once, dims), dim, 2,
                    {combine(x.builder().mesh(), x.dim(dim).whole, group, std::multiplies<>())});
}

// Gives each group of query heads a dimension of its own, along which k and v broadcast, and returns whether it did.
// Where the ranks cut through a group, it repeats k and v instead.
bool split_groups(Call& call, AttentionArguments& given) {
  auto& [q, k, v, mask] = given;
  const int dim = given.heads_dim();
  if (dim < 0) return false;
  const Extent of_keys = group_size(call, "k", q, k);
  const Extent of_values = group_size(call, "v", q, v);
  const bool has_mask_heads = mask && !mask->dim(dim).is_unit();
  const bool can_split =
      !is_one(of_keys) && of_keys.equals(call.mesh(), of_values) && has_whole_groups(q.dim(dim), of_keys) &&
      (!has_mask_heads ||
       (mask->dim(dim).whole.equals(call.mesh(), q.dim(dim).whole) && has_whole_groups(mask->dim(dim), of_keys)));
  if (!can_split) {
    k = repeat_heads(k, of_keys);
    v = repeat_heads(v, of_values);
    return false;
  }
  const std::vector<Extent> groups = {k.dim(dim).whole, of_keys};
  q = with_sizes(q, dim, 1, groups);
  if (mask) mask = has_mask_heads ? with_sizes(*mask, dim, 1, groups) : unsqueeze(*mask, dim + 1);
  k = unsqueeze(k, dim + 1);
  v = unsqueeze(v, dim + 1);
  return true;
}

void add_causal_mask(AttentionArguments& given) {
  Builder& builder = given.q.builder();
  const int rows = given.rows_dim();
  ValueRef is_later = iota(builder, given.k.dim(rows).whole) > unsqueeze(positions_along(given.q, rows), 1);
  while (is_later.ndim() < given.q.ndim()) is_later = unsqueeze(is_later, 0);
  if (!given.mask) {
    given.mask = equal(is_later, 0);
  } else {
    const ValueRef hidden = is_float(given.mask->dtype()) ? ValueRef(kHidden) : ValueRef(builder, Scalar::truth(false));
    given.mask = where(is_later, hidden, *given.mask);
  }
}

// The same with the other primitives, which have gradients of every order and for every operand.
ValueRef spelt_out(const AttentionArguments& given, const ValueRef& scale) {
  const int rows = given.rows_dim();
  std::vector<int> transposed = consecutive(rows + 2);
  std::swap(transposed[rows], transposed[rows + 1]);
  ValueRef scores = matrix_product(widened(given.q), permute(widened(given.k), transposed)) * scale;
  if (given.mask)
    scores = is_float(given.mask->dtype()) ? scores + widened(*given.mask) : where(*given.mask, scores, kHidden);
  const ValueRef top = pass_through(reduce(scores, ReduceOp::kMax, {rows + 1}), op::View::kDetach);
  const ValueRef is_hidden_row = equal(top, kHidden);
  const ValueRef weights = map(ElementwiseOp::kExp, {scores - where(is_hidden_row, 0, top)});
  const ValueRef total = where(is_hidden_row, 1, reduce(weights, ReduceOp::kSum, {rows + 1}));
  return convert_to(matrix_product(weights / total, widened(given.v)), given.q.dtype());
}

}  // namespace

Object scaled_dot_product_attention(Call& call) {
  AttentionArguments given = checked_arguments(call);
  const Extent width = from_end(given.q, 1).whole;
  const Extent heads = given.heads_dim() < 0 ? 1 : from_end(given.q, 3).whole;
  const ValueRef scale = call.number(
      "scale", map(ElementwiseOp::kRsqrt, {map(ElementwiseOp::kMaximum, {number(call.builder, width), 1})}));
  const bool is_grouped = split_groups(call, given);

  const bool spells_out = call.builder.spells_out_attention || std::ranges::min(width.entries()) == 0;
  const int rows = given.rows_dim();
  // The kernels count a rank's queries from 0.
  const bool cuts_queries = !given.q.dim(rows).cuts.empty() || (given.mask && !given.mask->dim(rows).cuts.empty());
  AttentionOptions options{.is_causal = is_causal(call)};
  if (options.is_causal && (spells_out || cuts_queries)) {
    add_causal_mask(given);
    options.is_causal = false;
  }
  ValueRef result;
  if (spells_out) {
    result = spelt_out(given, scale);
  } else {
    const double constant = scale.is_known() && scale.varying_axes() == 0 ? scale.known().at(0).as_real() : 0;
    const bool is_constant = constant > 0 && std::isfinite(constant);
    if (is_constant) options.scale = constant;
    std::vector<ValueRef> operands = {is_constant ? given.q : given.q * scale, given.k, given.v};
    if (given.mask) operands.push_back(*given.mask);
    result = attention(options, operands);
  }
  return is_grouped ? with_sizes(result, rows - 2, 2, {heads}) : result;
}

}  // namespace spmdrun

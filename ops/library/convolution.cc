// conv2d as im2col: one Take collects the windows, and one product applies the weight. So the number of instructions
// does not depend on the size of the kernel.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

// How the kernel moves along the height or the width.
struct SlidingWindow {
  Extent kernel;
  int64_t stride = 1;
  int64_t dilation = 1;
  Extent before;  // zeros in front of the image
  Extent padded;  // the image with the zeros on both sides
  Extent count;   // of the kernel's positions
};

// Keeps the products of these options with sizes far from overflow.
constexpr int64_t kMaxWindowOption = 1 << 20;

// For the height and the width.
std::array<int64_t, 2> pair_option(const Call& call, std::string_view name, int64_t least) {
  const Shape given = call.has(name) ? call.integers(name) : Shape{least};
  if (given.empty() || given.size() > 2)
    call.reject(name, fmt::format("{} must be one number, or a list of two for the height and the width", name));
  for (const int64_t value : given) {
    if (value < least || value > kMaxWindowOption)
      call.reject(name, fmt::format("{} must be from {} to {}, but it is {}", name, least, kMaxWindowOption, value));
  }
  return {given.front(), given.back()};
}

SlidingWindow sliding_window(const Call& call, const ValueRef& x, const ValueRef& weight, int side) {
  const Mesh& mesh = call.mesh();
  SlidingWindow window{weight.dim(2 + side).whole, pair_option(call, "stride", 1)[side],
                       pair_option(call, "dilation", 1)[side]};
  for (const int64_t size : window.kernel.entries()) {
    if (size < 1 || size > kMaxWindowOption) {
      call.reject("weight", fmt::format("a kernel's side must be from 1 to {}, but it is {}", kMaxWindowOption, size),
                  "the weight is [out channels, in channels / groups, height, width]", ErrorCode::kShapeMismatch);
    }
  }
  // From the first entry that the kernel reads to the last.
  const Extent reach = combine(mesh, window.kernel, window.dilation, [](int64_t k, int64_t d) { return (k - 1) * d; });
  Extent zeros = 0;
  if (!call.has("padding") || call.argument("padding").value.kind() != Object::kWord) {
    zeros = 2 * pair_option(call, "padding", 0)[side];
  } else if (call.choice("padding", {"valid", "same"}) == "same") {
    if (window.stride != 1) call.reject("padding", "padding=same needs a stride of 1", "give the padding as a number");
    zeros = reach;
  }
  window.before = combine(mesh, zeros, 2, std::divides<>());
  window.padded = combine(mesh, x.dim(x.ndim() - 2 + side).whole, zeros, std::plus<>());
  window.count = combine(mesh, window.padded, reach, [&](int64_t size, int64_t span) {
    if (size > span) return (size - span - 1) / window.stride + 1;
    call.reject("weight",
                fmt::format("the kernel spans {} entries of the {}, but the image has only {} with its padding",
                            span + 1, side == 0 ? "height" : "width", size),
                "use a smaller kernel or more padding", ErrorCode::kShapeMismatch);
  });
  return window;
}

// Whether each result comes from the one pixel in its own place.
bool is_pointwise(const SlidingWindow& window) {
  return Dim(window.kernel).is_unit() && window.stride == 1 && std::ranges::max(window.before.entries()) == 0;
}

int64_t checked_groups(const Call& call, const ValueRef& x, const ValueRef& weight) {
  constexpr std::string_view kShapes =
      "x is [batch, channels, height, width], perhaps without the batch, and the weight is [out channels, channels / "
      "groups, height, width]";
  const auto reject = [&](std::string_view name, const std::string& message) {
    call.reject(name, message, std::string(kShapes), ErrorCode::kShapeMismatch);
  };
  if (x.ndim() != 3 && x.ndim() != 4)
    reject("x", fmt::format("x must have 3 or 4 dimensions, but it has shape {}", x.layout().shape_text()));
  if (weight.ndim() != 4)
    reject("weight",
           fmt::format("the weight must have 4 dimensions, but it has shape {}", weight.layout().shape_text()));
  const int64_t groups = call.integer("groups", 1);
  if (groups < 1) call.reject("groups", fmt::format("groups must be at least 1, but it is {}", groups));
  for (const int64_t outputs : weight.dim(0).whole.entries()) {
    if (outputs % groups != 0)
      reject("groups",
             fmt::format("the weight's {} out channels cannot be split into {} equal groups", outputs, groups));
  }
  combine(call.mesh(), x.dim(x.ndim() - 3).whole, weight.dim(1).whole, [&](int64_t channels, int64_t per_group) {
    if (channels % groups != 0 || channels / groups != per_group) {
      reject("weight", fmt::format("x has {} channels, but a weight of shape {} takes {}{}", channels,
                                   weight.layout().shape_text(), per_group,
                                   groups > 1 ? fmt::format(" in each of {} groups", groups) : ""));
    }
    return channels;
  });
  if (!call.has("bias")) return groups;
  const ValueRef bias = call.tensor("bias");
  if (bias.ndim() != 1 || !bias.dim(0).whole.equals(call.mesh(), weight.dim(0).whole)) {
    call.reject("bias",
                fmt::format("the bias has shape {}, which does not match the weight of shape {}",
                            bias.layout().shape_text(), weight.layout().shape_text()),
                "give the bias one entry for each out channel", ErrorCode::kShapeMismatch);
  }
  return groups;
}

void require_whole_groups(const ValueRef& x, int dim, int64_t per_group) {
  for (const Cut& cut : x.dim(dim).cuts) {
    if (std::ranges::all_of(cut.size.entries(), [&](int64_t size) { return size == 0 || size % per_group == 0; }))
      continue;
    DiagnosticBuilder(
        x.builder(), ErrorCode::kReshapeSplitsBlocks,
        fmt::format("{}, and its shards are not whole groups of {} channels", describe(x, cut.axis), per_group))
        .because("a shard ends partway through a group")
        .trace(x, cut.axis)
        .remedy_by_replicating("gather first", x, only_axis(cut.axis))
        .or_else("choose a number of groups that is divisible by the number of ranks")
        .raise();
  }
}

// A tensor with a letter for each dimension: n for the batch, g for the groups, c and o for the in and out channels of
// a group, y and x for the image, and i and j for the kernel.
struct Lettered {
  ValueRef value;
  std::string letters;

  int dim(char letter) const { return static_cast<int>(letters.find(letter)); }

  std::vector<int> factors() const {
    std::vector<int> all;
    for (const char letter : letters) all.push_back(static_cast<int>(std::string_view("ngcoyxij").find(letter)));
    return all;
  }

  std::vector<Extent> sizes() const {
    std::vector<Extent> all;
    for (const Dim& each : value.layout().dims) all.push_back(each.whole);
    return all;
  }

  void split_into_groups(char channels, int64_t groups) {
    const int at = dim(channels);
    std::vector<Extent> shape = sizes();
    shape[at] = combine(value.builder().mesh(), shape[at], groups, std::divides<>());
    require_whole_groups(value, at, shape[at].at(0));
    shape.insert(shape.begin() + at, groups);
    value = reshape(value, shape);
    letters.insert(at, "g");
  }

  // `order` may have letters that this tensor lacks.
  void reorder(std::string order) {
    std::erase_if(order, [&](char letter) { return dim(letter) < 0; });
    std::vector<int> dims;
    for (const char letter : order) dims.push_back(dim(letter));
    value = permute(value, dims);
    letters = std::move(order);
  }
};

// [count, kernel]: the entries of the padded image that each position of the kernel reads.
ValueRef entries_read(Builder& builder, const SlidingWindow& window) {
  return unsqueeze(iota(builder, window.count) * window.stride, 1) + iota(builder, window.kernel) * window.dilation;
}

bool is_inside_recompute(Builder& builder) {
  const std::vector<Scope>& scopes = builder.graph.scopes;
  for (int at = builder.scope().parent; at != 0; at = scopes[at].parent) {
    if (scopes[at].kind == Scope::kRecompute) return true;
  }
  return false;
}

// Adds the kernel's dimensions. The channels go last, so that each index moves a run of them.
Lettered windows_of(Lettered image, const SlidingWindow& rows, const SlidingWindow& columns) {
  Builder& builder = image.value.builder();
  const ValueRef row_starts = entries_read(builder, rows) * number(builder, columns.padded);
  const ValueRef pixels = unsqueeze(unsqueeze(row_starts, 1), 3) + unsqueeze(entries_read(builder, columns), 1);
  // The windows are many times the image, so the backward pass collects them again.
  std::optional<Builder::ScopeGuard> recomputed;
  if (!is_inside_recompute(builder)) recomputed.emplace(builder, Scope::kRecompute, "recompute");
  builder.has_recompute = true;

  image.reorder("gnyxc");
  const int at = image.dim('y');
  for (const auto& [dim, window] : {std::pair{at, &rows}, {at + 1, &columns}}) {
    if (window->padded.equals(builder.mesh(), image.value.dim(dim).whole)) continue;
    image.value = dynamic_slice(image.value, {dim}, -number(builder, window->before), window->padded);
  }
  std::vector<Dim> dims = image.value.layout().dims;
  dims[at] = combine(builder.mesh(), rows.padded, columns.padded, std::multiplies<>());
  dims.erase(dims.begin() + at + 1);
  return {take(view(image.value, std::move(dims)), pixels, at), image.letters.insert(at + 2, "ij")};
}

// The groups and the channels in each become one dimension again.
ValueRef merge_groups(const Lettered& result, const Extent& channels) {
  const int at = result.dim('g');
  std::vector<Extent> shape = result.sizes();
  shape.erase(shape.begin() + at);
  shape[at] = channels;
  return reshape(result.value, shape);
}

}  // namespace

Object conv2d(Call& call) {
  const ValueRef x = call.tensor("x");
  const ValueRef weight = call.tensor("weight");
  const int64_t groups = checked_groups(call, x, weight);
  const SlidingWindow rows = sliding_window(call, x, weight, 0);
  const SlidingWindow columns = sliding_window(call, x, weight, 1);
  const bool pointwise = is_pointwise(rows) && is_pointwise(columns);
  for (const int side : {0, 1}) {
    if (!pointwise) require_whole(x, x.ndim() - 2 + side);
    require_whole(weight, 2 + side);
  }

  std::vector<Lettered> tensors = {{x, x.ndim() == 4 ? "ncyx" : "cyx"}, {weight, "ocij"}};
  if (call.has("bias")) tensors.push_back({call.tensor("bias"), "o"});
  const DType dtype = promoted_type({x, weight, tensors.back().value});
  if (dtype == DType::kBool)
    call.reject("x", "bools cannot be convolved", "cast them first, as in cast(mask, f32)", ErrorCode::kWrongType);
  std::vector<Operand> operands;
  for (Lettered& tensor : tensors) {
    if (groups > 1) tensor.split_into_groups(operands.empty() ? 'c' : 'o', groups);
    operands.push_back({.value = tensor.value, .factors = tensor.factors(), .is_linear = operands.size() < 2});
  }
  // Placements are settled here, so that a refusal speaks of the arguments' own dimensions.
  const Aligned aligned = align(call.builder, std::move(operands), Linearity::kProduct);
  for (size_t i = 0; i < tensors.size(); ++i) tensors[i].value = convert_to(aligned.operands[i], dtype);

  Lettered& image = tensors[0];
  Lettered& filters = tensors[1];
  std::string out = image.letters;
  out[image.dim('c')] = 'o';
  if (pointwise) {
    filters.value = squeeze(filters.value, {filters.dim('i'), filters.dim('j')});
    filters.letters.resize(filters.dim('i'));
  } else {
    image = windows_of(image, rows, columns);
    filters.reorder("goijc");
  }
  Lettered result{dot_general(filters.value, image.value, {filters.letters, image.letters, out}), out};
  if (call.has("bias")) {
    // One term of a partial result takes the bias.
    const ValueRef bias = as_partial(tensors[2].value, partial_axes_of(result.value));
    result.value = result.value + unsqueeze(unsqueeze(bias, bias.ndim()), bias.ndim() + 1);
  }
  return groups > 1 ? merge_groups(result, weight.dim(0).whole) : result.value;
}

}  // namespace spmdrun

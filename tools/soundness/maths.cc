#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numeric>

#include "tools/soundness/moves.h"

namespace spmdrun::soundness {
namespace {

// `formula` with X for the tensor and Y for `other`.
std::string filled(const std::string& formula, const Tensor& h, const std::string& other = "") {
  std::string text;
  for (const char letter : formula) text += letter == 'X' ? h.name : letter == 'Y' ? other : std::string(1, letter);
  return text;
}

int some_dim(Draft& draft, const Tensor& h) { return draft.rng.between(0, h.ndim() - 1); }

// A dimension that is whole, of a tensor that is not partial.
int prepared_dim(Draft& draft, Tensor& h) {
  const int dim = some_dim(draft, h);
  draft.finish_sums(h);
  draft.make_whole(h, dim);
  return dim;
}

// An input that broadcasts against `h`.
std::string partner(Draft& draft, const Tensor& h) {
  Tensor other{"", h.shape, draft.replicated()};
  for (int64_t& size : other.shape) size = draft.rng.one_in(4) ? 1 : size;
  for (size_t axis = 0; axis < h.placements.size(); ++axis) {
    const Placement place = h.placements[axis];
    const bool fits =
        place.kind == Placement::kOn || (place.kind == Placement::kSharded && other.shape[place.index] > 1);
    if (fits && draft.rng.one_in(2)) other.placements[axis] = place;
  }
  if (other.cutter(0) < 0 && draft.rng.one_in(3)) other.remove_dim(0);
  return draft.float_input(other.shape, other.placements);
}

void unary(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  draft.update(h, filled(draft.rng.pick({"exp(tanh(X))",
                                         "log(abs(X) + 0.5)",
                                         "sqrt(abs(X) + 0.25)",
                                         "rsqrt(abs(X) + 0.5)",
                                         "sign(X) - X / 2",
                                         "round(3 * X) / 4 + X / 4",
                                         "sin(X)",
                                         "cos(2 * X)",
                                         "tanh(X)",
                                         "sigmoid(X)",
                                         "relu(X)",
                                         "silu(X)",
                                         "gelu(X)",
                                         "gelu(X, approximate=tanh)",
                                         "clamp(X, -0.5, 1)",
                                         "tanh(X) ** 2",
                                         "2 ** tanh(X)",
                                         "(abs(X) + 0.5) ** 0.7",
                                         "X - detach(X) / 2",
                                         "X + 100 - 100",
                                         "X % 1.5",
                                         "X // 0.75 / 4 + X / 4",
                                         "where(X > 0.1, X, zeros_like(X))",
                                         "cast(tanh(cast(X, f32)), like=X)"}),
                         h));
}

void binary(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  const std::string formula = draft.rng.pick(
      {"X + Y", "X - Y", "tanh(X) * Y", "X / (abs(Y) + 1)", "maximum(X, Y)", "minimum(X, Y)", "where(X < Y, X, -Y)",
       "where(Y >= 0, X, 1)", "X * (X <= Y)", "X + (X == Y)", "X * (Y != 0)", "(abs(Y) + 0.5) ** tanh(X)"});
  draft.update(h, filled(formula, h, partner(draft, h)));
}

// These take a partial too.
void linear(Draft& draft, Tensor& h) {
  const std::string formula =
      draft.rng.pick({"-X", "X * tanh(Y)", "X / (2 + sin(Y))", "X * 0.3 + X", "where(Y > 0, X, 0)",
                      "cast(cast(X * cos(Y), bf16), like=X)", "cast(cast(X * cos(Y), f64), like=X)"});
  const bool has_partner = formula.find('Y') != std::string::npos;
  draft.update(h, filled(formula, h, has_partner ? draft.float_input(h.shape, draft.replicated()) : ""));
}

void product(Draft& draft, Tensor& h) {
  const int last = h.ndim() - 1;
  const int64_t terms = h.shape[last];
  Placements weight = draft.replicated();
  bool is_split = false;
  for (size_t axis = 0; axis < weight.size(); ++axis) {
    Placement& place = h.placements[axis];
    if (place == Placement::sharded(last)) {
      if (draft.rng.one_in(2)) weight[axis] = Placement::sharded(0);
      place = Placement::partial();
    } else if (place.kind == Placement::kReplicated && !is_split && draft.rng.one_in(2)) {
      weight[axis] = Placement::sharded(1);
      place = Placement::sharded(last);
      is_split = true;
    }
  }
  h.shape[last] = draft.some_size();
  const std::string w = draft.float_input({terms, h.shape[last]}, weight, 1 / std::sqrt(terms));
  const std::string kept = std::string("ab").substr(0, last);
  const std::string einsum = fmt::format("einsum(\"{0}k,kn->{0}n\", X, Y)", kept);
  draft.update(h, filled(draft.rng.one_in(3) ? einsum : draft.rng.pick({"X @ Y", "matmul(X, Y)"}), h, w));
}

// A bias starts at zero.
void bias(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  draft.update(h, h.name + " + " + draft.zero_input({h.shape.back()}));
}

void reduction(Draft& draft, Tensor& h) {
  const int dim = some_dim(draft, h);
  const std::string step = draft.rng.pick({"sum", "mean", "max", "min", "var", "logsumexp"});
  const bool is_sum = step == "sum" || step == "mean";
  if (!is_sum) draft.finish_sums(h);
  if (step == "var" || step == "logsumexp") draft.make_whole(h, dim);
  Tensor total = h;
  total.shape[dim] = 1;
  const int axis = h.cutter(dim);
  if (axis >= 0) total.placements[axis] = Placement::partial();
  const std::string options = step == "var" && h.shape[dim] == 1 ? ", correction=0" : "";
  const std::string scale = step == "sum" ? fmt::format(" / sqrt({})", h.shape[dim]) : "";
  const std::string operand = step == "var"          ? "tanh(" + h.name + ")"
                              : axis >= 0 && !is_sum ? "detach(" + h.name + ")"
                                                     : h.name;
  const bool drops = h.ndim() > 1 && draft.rng.one_in(2);
  draft.update(total, fmt::format("{}({}, dim={}, keepdim={}{}){}", step, operand, dim, !drops, options, scale));
  if (axis >= 0 && !(drops && is_sum))
    draft.move(total, "all_reduce", axis, is_sum ? "" : ", op=" + step, Placement::replicated());
  if (drops) {
    total.remove_dim(dim);
    h = total;
  } else {
    draft.update(h, h.name + " - " + total.name);
  }
}

void normalisation(Draft& draft, Tensor& h) {
  const int last = h.ndim() - 1;
  if (draft.rng.one_in(2)) {
    const int dim = prepared_dim(draft, h);
    return draft.update(h, fmt::format("{}({}, dim={})", draft.rng.pick({"softmax", "log_softmax"}), h.name, dim));
  }
  draft.finish_sums(h);
  draft.make_whole(h, last);
  draft.update(h, fmt::format("{}({}, eps=0.01)", draft.rng.pick({"layer_norm", "rms_norm"}), h.name));
}

void permutation(Draft& draft, Tensor& h) {
  const int a = some_dim(draft, h);
  const int b = some_dim(draft, h);
  Shape order(h.ndim());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[a], order[b]);
  std::swap(h.shape[a], h.shape[b]);
  for (Placement& place : h.placements) {
    if (place.kind == Placement::kSharded) place.index = static_cast<int>(order[place.index]);
  }
  draft.update(h, draft.rng.one_in(2) ? fmt::format("transpose({}, {}, {})", h.name, a, b)
                                      : fmt::format("permute({}, {})", h.name, to_string(order)));
}

void reshaping(Draft& draft, Tensor& h) {
  if (h.ndim() == 3) {
    while (h.cutter(1) >= 0 || h.cutter(2) >= 0) draft.make_replicated(h, std::max(h.cutter(1), h.cutter(2)));
    if (h.shape[0] == 1 || h.shape[1] * h.shape[2] > 200) return;
    h.shape = {h.shape[0], h.shape[1] * h.shape[2]};
    return draft.update(h, fmt::format("reshape({0}, [shape({0}, 0), -1])", h.name));
  }
  const int dim = draft.rng.between(0, h.ndim());
  h.insert_dim(dim, 2);
  draft.update(
      h, filled(draft.rng.one_in(2) ? fmt::format("stack([X, -0.5 * X], dim={})", dim)
                                    : fmt::format("concat([unsqueeze(X, {0}), unsqueeze(X / 3, {0})], dim={0})", dim),
                h));
}

void slicing(Draft& draft, Tensor& h) {
  const int dim = some_dim(draft, h);
  const int start = draft.rng.between(0, h.shape[dim] - 1);
  if (h.ndim() > 1 && draft.rng.one_in(3)) {
    const int axis = h.cutter(dim);
    if (axis >= 0)
      h.placements[axis] = Placement::on(static_cast<int>(start / ((h.shape[dim] - 1) / draft.mesh.size(axis) + 1)));
    h.remove_dim(dim);
    return draft.update(h, axis >= 0 || draft.rng.one_in(2)
                               ? fmt::format("select({}, {}, {})", h.name, dim, start)
                               : fmt::format("squeeze(narrow({0}, {1}, {2}, 1), {1})", h.name, dim, start));
  }
  draft.make_whole(h, dim);
  const int length = draft.rng.between(1, h.shape[dim] - start);
  const int before = draft.rng.between(0, 3);
  const int after = draft.rng.between(1, 3);
  h.shape[dim] = before + length + after;
  draft.update(
      h, fmt::format("pad(narrow({0}, {1}, {2}, {3}), {1}, {4}, {5})", h.name, dim, start, length, before, after));
}

void selection(Draft& draft, Tensor& h) {
  const int dim = prepared_dim(draft, h);
  const int64_t size = h.shape[dim];
  const int way = draft.rng.between(0, 4);
  if (way == 0) {
    const std::string values = draft.fresh_name();
    draft.results.push_back({draft.fresh_name()});
    h.shape[dim] = draft.rng.between(std::min<int64_t>(2, size), size);
    draft.write(
        fmt::format("- {}, {}: topk({}, {}, dim={})", values, draft.results.back().name, h.name, h.shape[dim], dim));
    h.name = values;
  } else if (way == 1) {
    draft.update(h, filled(fmt::format("X - take_along_dim(X, unsqueeze(argmax(X, {0}), {0}), {0})", dim), h));
  } else if (way == 2) {
    draft.update(h, fmt::format("cumsum({}, {}) / sqrt({})", h.name, dim, size));
  } else if (way == 3) {
    draft.update(h, filled(fmt::format("index_add(X, {}, Y, X) / 2", dim), h, draft.index_input({size}, size)));
  } else if (dim == h.ndim() - 1) {
    const std::string hot = fmt::format("one_hot({}, {})", draft.index_input({1}, size), size);
    draft.update(h, filled(fmt::format("X + select(Y, 0, 0) - arange({0}) / {0} + zeros([{0}])", size), h, hot));
  }
}

void lookup(Draft& draft, Tensor& h) {
  if (h.ndim() != 2) return;
  const int64_t count = draft.some_size();
  draft.update(h, fmt::format("embedding({}, {})", draft.index_input({count}, h.shape[0]), h.name));
  if (h.cutter(0) >= 0) h.placements[h.cutter(0)] = Placement::partial();
  h.shape[0] = count;
}

// An output on the side, of an integer type.
void integers(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  const std::string type = draft.rng.pick({"i64", "i32", "i8", "u8", "bool"});
  const std::string whole = draft.bind(fmt::format("cast(round(9 * abs(tanh({}))), {})", h.name, type));
  const std::string formula =
      type == "bool" ? "sum(Y)" : draft.rng.pick({"Y * Y - 3", "Y // 2 + Y % 3", "sum(Y, dim=0)", "max(Y)", "Y > 4"});
  draft.add_reduced_output(draft.bind(filled(formula, h, whole)),
                           formula == "max(Y)" ? ReduceOp::kMax : ReduceOp::kSum);
}

void loop(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  const std::string other = partner(draft, h);
  draft.update(h, h.name + " * 0.5");
  draft.write(fmt::format("- repeat: {}", draft.rng.between(1, 6)));
  draft.write("  as: n");
  draft.write("  steps:");
  draft.write(filled(draft.rng.one_in(2) ? "- X: sin(X + Y * 0.9 ** n)" : "- X: recompute(tanh(X * Y) + X / (n + 2))",
                     h, other),
              1);
}

constexpr std::array<Move, 20> kMoves = {unary,         unary,       binary,    binary,    linear,
                                         product,       product,     attention, reduction, reduction,
                                         normalisation, permutation, reshaping, slicing,   selection,
                                         lookup,        integers,    loop,      bias,      masked_reduction};

}  // namespace

std::span<const Move> maths_moves() { return kMoves; }

}  // namespace spmdrun::soundness

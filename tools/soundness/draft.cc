#include "tools/soundness/draft.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/hash.h"

namespace spmdrun::soundness {
namespace {

void append_item(std::string& list, const std::string& item) { list += (list.empty() ? "" : ", ") + item; }

std::string flow_map(const std::map<std::string, std::string>& entries) {
  std::string items;
  for (const auto& [key, value] : entries) append_item(items, fmt::format("{}: {}", key, value));
  return "{" + items + "}";
}

}  // namespace

int Rng::between(int64_t low, int64_t high) {
  const uint64_t bits = splitmix64(state_ += kSplitMix64Gamma);
  return static_cast<int>(low + static_cast<int64_t>(bits >> 33) % (high - low + 1));
}

std::string Rng::pick(std::initializer_list<const char*> words) {
  return words.begin()[between(0, std::ssize(words) - 1)];
}

int Tensor::cutter(int dim) const {
  const auto found = std::find(placements.begin(), placements.end(), Placement::sharded(dim));
  return found == placements.end() ? -1 : static_cast<int>(found - placements.begin());
}

void Tensor::insert_dim(int dim, int64_t size) {
  shape.insert(shape.begin() + dim, size);
  for (Placement& placement : placements) {
    if (placement.kind == Placement::kSharded && placement.index >= dim) ++placement.index;
  }
}

void Tensor::remove_dim(int dim) {
  shape.erase(shape.begin() + dim);
  for (Placement& placement : placements) {
    if (placement.kind == Placement::kSharded && placement.index > dim) --placement.index;
  }
}

Draft::Draft(uint64_t seed) : rng(seed) {
  const int count = rng.one_in(2) ? 1 : rng.between(2, 3);
  std::vector<MeshAxis> axes;
  for (const char* name : {"dp", "tp", "pp"}) {
    if (std::ssize(axes) < count) axes.push_back({name, rng.between(1, count == 1 ? 8 : 6 - count)});
  }
  mesh = Mesh(std::move(axes));
  dtype = rng.pick({"f32", "f32", "f64", "bf16", "bf16", "f16"});
  input_seed_ = rng.between(0, 9999);
  inputs_follow_size_ = rng.one_in(3);
}

int64_t Draft::some_size() { return rng.one_in(10) ? rng.between(14, 40) : rng.between(2, 13); }

std::string Draft::placement_map(const Placements& placements) const {
  std::string items;
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    append_item(items, fmt::format("{}: {}", mesh.name(axis), placements[axis].to_string()));
  }
  return "{" + items + "}";
}

std::string Draft::claim(const Placements& placements) const {
  std::string keywords;
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    keywords += fmt::format(", {}={}", mesh.name(axis), placements[axis].to_string());
  }
  return keywords;
}

std::string Draft::declare_input(char prefix, const std::string& shape, const std::string& source,
                                 const Placements& placements) {
  std::string name = fmt::format("{}{}", prefix, ++names_);
  inputs_ += fmt::format("  {}: {{shape: {}, {}, placement: {}}}\n", name, shape, source, placement_map(placements));
  return name;
}

std::string Draft::random_input(const std::string& shape, const Placements& placements, double deviation) {
  // Small integers make exact ties and exact cancellation, which normal values never do.
  if (deviation == 1 && rng.one_in(8)) {
    return "(" + declare_input('w', shape, "init: randint, low: -2, high: 3", placements) + " * 0.5)";
  }
  return weights.emplace_back(declare_input('w', shape, fmt::format("std: {:.3f}", deviation), placements));
}

std::string Draft::float_input(const Shape& shape, const Placements& placements, double deviation) {
  return random_input(to_string(shape), placements, deviation);
}

std::string Draft::index_input(const Shape& shape, int64_t limit) {
  return declare_input('i', to_string(shape), fmt::format("init: randint, high: {}", limit), replicated());
}

std::string Draft::zero_input(const Shape& shape) {
  return weights.emplace_back(declare_input('w', to_string(shape), "init: zeros", replicated()));
}

std::string Draft::batch_rows(int axis) {
  if (!inputs_follow_size_) return std::to_string(mesh.size(axis) * rng.between(1, 4));
  const int each = rng.between(2, 8);
  const std::string ranks = size_call(axis);
  return param(fmt::format("B{}", ++names_), fmt::format("{} * {}", each, ranks));
}

std::string Draft::batch_input(const std::string& rows, int64_t width, int axis) {
  Placements by_rows = replicated();
  by_rows[axis] = Placement::sharded(0);
  return random_input(fmt::format("[{}, {}]", rows, width), by_rows, 1);
}

std::string Draft::param(const std::string& name, const std::string& expression) {
  params_.try_emplace(name, expression);
  return name;
}

std::string Draft::size_call(int axis) {
  return mesh.axis_count() == 1 && rng.one_in(2) ? "size()" : "size(" + mesh.name(axis) + ")";
}

std::string Draft::divided_by_size(const std::string& factor, int axis) {
  const std::string ranks = size_call(axis);
  if (inputs_follow_size_ || rng.one_in(3)) return factor + " / " + ranks;
  if (rng.one_in(2)) return factor + " / " + param("N_" + mesh.name(axis), ranks);
  return factor + " * " + param("scale_" + mesh.name(axis), "1 / " + ranks);
}

void Draft::add_output(Tensor tensor, const std::string& formula) {
  const auto is_partial = [](Placement place) { return place.kind == Placement::kPartial; };
  if (rng.one_in(3)) {
    for (int axis = 0; axis < mesh.axis_count(); ++axis) {
      if (is_partial(tensor.placements[axis])) make_replicated(tensor, axis);
    }
  }
  results.push_back({tensor.name, formula});
  if (std::any_of(tensor.placements.begin(), tensor.placements.end(), is_partial)) {
    results.back().expect["placement"] = placement_map(tensor.placements);
  }
}

void Draft::add_reduced_output(const std::string& name, ReduceOp op) {
  results.push_back({bind(fmt::format("all_reduce({0}, axis=partial_axes({0}), op={1})", name, name_of(op)))});
}

std::string Draft::fresh_name() { return fmt::format("v{}", ++names_); }

void Draft::write(const std::string& step, int depth) {
  steps_ += std::string(2 + 4 * static_cast<size_t>(depth), ' ') + step + "\n";
}

std::string Draft::bind(const std::string& expression) {
  std::string name = fresh_name();
  write(fmt::format("- {}: {}", name, expression));
  return name;
}

void Draft::move(Tensor& tensor, const char* step, int axis, const std::string& options, Placement result) {
  update(tensor, fmt::format("{}({}, axis={}{})", step, tensor.name, mesh.name(axis), options));
  tensor.placements[axis] = result;
}

int Draft::free_dim(const Tensor& tensor) {
  const int start = rng.between(0, tensor.ndim() - 1);
  for (int i = 0; i < tensor.ndim(); ++i) {
    if (const int dim = (start + i) % tensor.ndim(); tensor.cutter(dim) < 0 && tensor.shape[dim] > 1) return dim;
  }
  return -1;
}

void Draft::finish_sums(Tensor& tensor) {
  for (int axis = 0; axis < mesh.axis_count(); ++axis) {
    if (tensor.placements[axis].kind != Placement::kPartial) continue;
    const int way = rng.between(0, 3);
    if (const int dim = free_dim(tensor); way == 0 && dim >= 0) {
      move(tensor, "reduce_scatter", axis, fmt::format(", dim={}", dim), Placement::sharded(dim));
    } else if (way == 1) {
      const int root = some_index(axis);
      move(tensor, "reduce", axis, fmt::format(", root={}", root), Placement::on(root));
    } else {
      move(tensor, "all_reduce", axis, "", Placement::replicated());
    }
  }
}

void Draft::make_whole(Tensor& tensor, int dim) {
  const int axis = tensor.cutter(dim);
  if (axis < 0) return;
  const int way = rng.between(0, 3);
  if (const int other = free_dim(tensor); way == 0 && other >= 0) {
    move(tensor, "all_to_all", axis, fmt::format(", dim={}", other), Placement::sharded(other));
  } else if (way == 1) {
    const int root = some_index(axis);
    move(tensor, "gather", axis, fmt::format(", root={}", root), Placement::on(root));
  } else {
    move(tensor, "all_gather", axis, "", Placement::replicated());
  }
}

void Draft::make_replicated(Tensor& tensor, int axis) {
  const Placement::Kind kind = tensor.placements[axis].kind;
  if (kind == Placement::kReplicated) return;
  move(tensor,
       kind == Placement::kSharded ? "all_gather"
       : kind == Placement::kOn    ? "broadcast"
                                   : "all_reduce",
       axis, "", Placement::replicated());
}

void Draft::make_all_replicated(Tensor& tensor) {
  for (int axis = 0; axis < mesh.axis_count(); ++axis) make_replicated(tensor, axis);
}

std::string Draft::text() const {
  std::string axes;
  for (const MeshAxis& axis : mesh.axes()) append_item(axes, fmt::format("{}: {}", axis.name, axis.size));
  std::string outputs;
  std::string expect;
  for (const Result& result : results) {
    if (result.is_listed) append_item(outputs, result.name);
    if (!result.expect.empty()) expect += fmt::format("  {}: {}\n", result.name, flow_map(result.expect));
  }
  std::string text = fmt::format("mesh: {{{}}}\ndtype: {}\nseed: {}\n", axes, dtype, input_seed_);
  if (!params_.empty()) text += "params: " + flow_map(params_) + "\n";
  text += fmt::format("inputs:\n{}steps:\n{}", inputs_, steps_);
  if (!outputs.empty()) text += "outputs: [" + outputs + "]\n";
  if (!expect.empty()) text += "expect:\n" + expect;
  return text;
}

}  // namespace spmdrun::soundness

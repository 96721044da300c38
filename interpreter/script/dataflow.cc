#include "interpreter/script/dataflow.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "interpreter/verify/cause/trail.h"

namespace spmdrun::script {
namespace {

struct RankValue {
  int rank = 0;
  int value = 0;
};

class GraphBuilder {
 public:
  GraphBuilder(const Runs& runs, const std::vector<Compared>& compared) : runs_(runs) {
    for (const ProcessRecording& process : runs.ranks) {
      node_of_.emplace_back(process.values.size(), kNone);
      match_of_.emplace_back(process.calls.size(), nullptr);
    }
    for (const Match& match : runs.matches) {
      for (const RankCall at : match) match_of_[at.rank][at.call] = &match;
    }
    for (const Compared& each : compared) {
      const int node = add_node();
      nodes_[node].on_one_device = each.on_one_device;
      for (int rank = 0; rank < std::ssize(each.on_ranks); ++rank) {
        if (each.on_ranks[rank] != kNone) put({rank, each.on_ranks[rank]}, node);
      }
    }
    while (!pending_.empty()) {
      const RankValue at = pending_.back();
      pending_.pop_back();
      link(at);
    }
    for (int at = 0; at < std::ssize(runs.one_device.values); ++at) {
      const auto found = by_key_.find(runs.one_device.values[at].key);
      if (found != by_key_.end()) nodes_[found->second].on_one_device = at;
    }
  }

  // Puts each node after its operands, and otherwise keeps the ranks' own order. Where ranks do things in opposite
  // orders, the edge that closes the cycle is dropped.
  std::vector<Node> sorted(std::vector<std::vector<int>>& node_of) {
    std::vector<int> roots(nodes_.size());
    std::iota(roots.begin(), roots.end(), 0);
    std::erase_if(roots, [&](int node) { return std::ranges::max(nodes_[node].on_ranks) == kNone; });
    for (const int node : roots) {
      const std::vector<int>& values = nodes_[node].on_ranks;
      nodes_[node].first_rank =
          static_cast<int>(std::ranges::find_if(values, [](int value) { return value != kNone; }) - values.begin());
    }
    const auto time = [&](int node) { return nodes_[node].on_ranks[nodes_[node].first_rank]; };
    std::ranges::stable_sort(roots, {}, time);
    std::vector<Node> order;
    std::vector<int> position(nodes_.size(), kNone);
    std::vector<bool> is_seen(nodes_.size());
    for (const int root : roots) {
      for (std::vector<int> stack = {root}; !stack.empty();) {
        const int node = stack.back();
        if (!is_seen[node]) {
          is_seen[node] = true;
          std::ranges::copy_if(nodes_[node].operands, std::back_inserter(stack),
                               [&](int each) { return !is_seen[each]; });
          continue;
        }
        stack.pop_back();
        if (position[node] != kNone) continue;
        Node& placed = order.emplace_back(nodes_[node]);
        for (int& operand : placed.operands) operand = position[operand];
        std::erase(placed.operands, kNone);
        std::ranges::sort(placed.operands);
        placed.operands.erase(std::unique(placed.operands.begin(), placed.operands.end()), placed.operands.end());
        position[node] = static_cast<int>(order.size()) - 1;
      }
    }
    node_of = node_of_;
    for (std::vector<int>& nodes : node_of) {
      for (int& node : nodes) node = node == kNone ? kNone : position[node];
    }
    return order;
  }

 private:
  int add_node() {
    nodes_.push_back({std::vector(runs_.ranks.size(), kNone)});
    return static_cast<int>(nodes_.size()) - 1;
  }

  void put(RankValue at, int node) {
    nodes_[node].on_ranks[at.rank] = at.value;
    node_of_[at.rank][at.value] = node;
    pending_.push_back(at);
  }

  void link(RankValue at) {
    const auto add_operands = [&](int rank, const std::vector<int>& values) {
      for (const int value : values) {
        if (node_of_[rank].at(value) == kNone) {
          const auto [entry, is_new] = by_key_.try_emplace(runs_.ranks[rank].values[value].key, kNone);
          if (is_new) entry->second = add_node();
          put({rank, value}, entry->second);
        }
        nodes_[node_of_[at.rank][at.value]].operands.push_back(node_of_[rank][value]);
      }
    };
    const Value& value = runs_.ranks[at.rank].values[at.value];
    add_operands(at.rank, value.operands);
    const Match* match = value.call == kNone ? nullptr : match_of_[at.rank].at(value.call);
    if (match == nullptr) return;
    for (const RankCall peer : *match) add_operands(peer.rank, runs_.ranks[peer.rank].calls[peer.call].operands);
  }

  const Runs& runs_;
  std::vector<Node> nodes_;
  std::vector<std::vector<int>> node_of_;
  std::vector<std::vector<const Match*>> match_of_;
  std::unordered_map<std::string, int> by_key_;
  std::vector<RankValue> pending_;
};

bool takes_extreme(const Value& value, const Call* call) {
  const std::string& name = call != nullptr ? call->op : value.name;
  return name == "max" || name == "min" || name == "amax" || name == "amin";
}

std::string when_text(const Value& value) {
  if (value.role == Value::kInitial) return " before step 1";
  if (value.role == Value::kWeights) return fmt::format(" after step {}", value.step + 1);
  const std::string step = value.step == 0 ? "" : fmt::format("step {}", value.step + 1);
  if (value.is_backward) return " in the backward pass" + (step.empty() ? "" : " of " + step);
  return step.empty() ? "" : " in " + step;
}

}  // namespace

Dataflow::Dataflow(const Runs& runs, const Mesh& mesh, const std::vector<Compared>& compared)
    : runs_(runs), mesh_(mesh) {
  nodes_ = GraphBuilder(runs, compared).sorted(node_of_);
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    const auto has_followed = [&](int at) { return follows_backward_pass_[at] && value(at).step == value(node).step; };
    follows_backward_pass_.push_back(value(node).is_backward ||
                                     std::ranges::any_of(nodes_[node].operands, has_followed));
  }
}

bool Dataflow::exchanges_activations() const {
  return std::ranges::any_of(runs_.ranks[0].calls,
                             [](const Call& call) { return call.is_message() || call.name == "all_to_all"; });
}

int Dataflow::node_of(const Compared& compared) const {
  for (size_t rank = 0; rank < compared.on_ranks.size(); ++rank) {
    if (compared.on_ranks[rank] != kNone) return node_of_[rank][compared.on_ranks[rank]];
  }
  return kNone;
}

const Join* Dataflow::join(int node) const {
  if (nodes_[node].on_one_device == kNone) return nullptr;
  const std::optional<Join>& join = runs_.one_device.values[nodes_[node].on_one_device].join;
  return join ? &*join : nullptr;
}

const Call* Dataflow::call(int node) const {
  return value(node).call == kNone ? nullptr : &process(node).calls[value(node).call];
}

std::vector<LocalTensor> Dataflow::load(int node) const {
  std::vector<LocalTensor> tensors(runs_.ranks.size());
  for (size_t rank = 0; rank < tensors.size(); ++rank) {
    if (const int at = nodes_[node].on_ranks[rank]; at != kNone) tensors[rank] = runs_.ranks[rank].load(at);
  }
  return tensors;
}

AxisSet Dataflow::unequal_axes(int node) const {
  const std::vector<LocalTensor> tensors = load(node);
  AxisSet axes = 0;
  for (int rank = 0; rank < mesh_.ranks(); ++rank) {
    for (const int axis : axes_in(mesh_.all_axes() & ~axes)) {
      const LocalTensor& first = tensors[mesh_.with_index(rank, axis, 0)];
      if ((first.cells || tensors[rank].cells) && !cause::are_close(tensors[rank], first)) axes |= only_axis(axis);
    }
  }
  return axes;
}

bool Dataflow::has_whole_shape(int node) const {
  if (nodes_[node].on_one_device == kNone) return false;
  const std::optional<StoredTensor>& whole = runs_.one_device.values[nodes_[node].on_one_device].tensor;
  const std::optional<StoredTensor>& own = value(node).tensor;
  return whole && own && whole->shape == own->shape;
}

std::vector<int> Dataflow::ancestors(int node, const std::function<bool(int)>& goes_on) const {
  std::vector<bool> is_reached(node + 1);
  is_reached[node] = true;
  std::vector<int> found;
  for (int at = node; at >= 0; --at) {
    if (!is_reached[at] || (at != node && !goes_on(at))) continue;
    found.push_back(at);
    for (const int operand : nodes_[at].operands) is_reached[operand] = true;
  }
  return found;
}

cause::Relation Dataflow::relation_of(int node) const {
  if (nodes_[node].on_one_device == kNone || !value(node).tensor) return {};
  const LocalTensor whole = runs_.one_device.load(nodes_[node].on_one_device);
  if (!whole.cells || whole.cells->empty()) return {};
  const bool takes = takes_extreme(value(node), call(node));
  const cause::Relation relation =
      cause::relate(mesh_, load(node), whole, takes ? cause::Extremes::kTaken : cause::Extremes::kNotTaken);
  // The order and the padding in DDP's and FSDP's buffers are PyTorch's own affair.
  return value(node).is_plumbing && relation.kind < cause::Relation::kInterleaved ? cause::Relation() : relation;
}

cause::Recording Dataflow::relate(int wrong, SourceMap& sources) const {
  cause::Recording recording{mesh_, std::vector<cause::RecordedValue>(wrong + 1)};
  std::vector<int> nodes = ancestors(wrong, [](int) { return true; });
  std::ranges::reverse(nodes);
  const bool has_messages = std::ranges::any_of(runs_.ranks[0].calls, &Call::is_message);
  for (const int node : nodes) {
    const Value& own = value(node);
    const Call* collective = call(node) != nullptr && call(node)->members.size() > 1 ? call(node) : nullptr;
    const bool reduces = collective != nullptr && !collective->op.empty();
    cause::RecordedValue recorded{.role = own.is_compared() ? cause::RecordedValue::kOutput
                                          : own.is_backward ? cause::RecordedValue::kGradient
                                                            : cause::RecordedValue::kTensor,
                                  .name = own.name,
                                  .when = when_text(own),
                                  .span = sources.span(process(node), own.site),
                                  .operands = nodes_[node].operands,
                                  .effects = {.moves = !own.is_compared() && !own.computes && collective == call(node),
                                              .computes = own.computes || reduces,
                                              .communicates = collective != nullptr,
                                              .reduces = reduces},
                                  .relation = relation_of(node)};
    const StoredTensor tensor = own.tensor.value_or(StoredTensor());
    recorded.ndim = static_cast<int>(tensor.shape.size());
    recorded.dtype = tensor.is_float ? DType::kF64 : DType::kI64;
    // A ring goes on after one device has its result.
    recorded.is_only_on_ranks = has_messages && nodes_[node].on_one_device == kNone && !own.is_plumbing;
    const cause::Relation& relation = recorded.relation;
    // Which rows a rank takes is its own choice.
    recorded.uses_rank_or_size = !own.is_trained && own.reads_part && relation.kind == cause::Relation::kRearranged;
    const auto is_wrongly_scaled = [&](int operand) {
      const cause::RecordedValue& before = recording.values[operand];
      return before.relation.factor != 1 && before.is_factor_meant == false;
    };
    // The gradient of a mean starts as one number, which is the same on all ranks.
    const AxisSet divided = relation.is_constant ? mesh_.all_axes() : relation.parts | relation.terms;
    bool is_size_of_group = false;
    for (AxisSet axes = 1; axes <= mesh_.all_axes(); ++axes)
      is_size_of_group |= (axes & ~divided) == 0 && relation.factor == mesh_.group_size(axes);
    const bool is_of_local_mean = own.is_backward && is_size_of_group && !(reduces && own.is_plumbing);
    // A rank's count of its own rows or labels is a fraction of one device's.
    const bool is_count = relation.is_constant && relation.factor < 1 && !own.is_trained;
    recorded.is_factor_meant = is_count || ((is_of_local_mean || cause::is_average(relation, mesh_)) &&
                                            std::ranges::none_of(recorded.operands, is_wrongly_scaled));
    recording.values[node] = std::move(recorded);
  }
  return recording;
}

}  // namespace spmdrun::script

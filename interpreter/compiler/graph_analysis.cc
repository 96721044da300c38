#include "interpreter/compiler/graph_analysis.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ops/ir/elision.h"
#include "support/saturating.h"

namespace spmdrun {

GraphAnalysis::GraphAnalysis(const Graph& graph, std::vector<ValueId> outputs, std::vector<bool> probed)
    : graph(graph), outputs(std::move(outputs)), probed(std::move(probed)) {
  find_holders();
  find_reads();
  count_positions();
}

void GraphAnalysis::find_reads() {
  std::vector<ValueId> wanted;
  for (int i = 0; i < std::ssize(probed); ++i) {
    const Instruction& instruction = graph.instructions[i];
    if (probed[i]) wanted.push_back((instruction.results.empty() ? instruction.operands : instruction.results).at(0));
  }
  skipped = skipped_values(graph, wanted);
  // A loop carries every name that its body binds. The second pass leaves out the carries that the first found unread.
  std::vector<int> first_pass;
  const auto is_unread = [&](ValueId value) { return !first_pass.empty() && first_pass[value] == kNeverRead; };
  const auto is_unread_carry = [&](const Instruction& instruction, size_t position) {
    const bool is_end = std::holds_alternative<op::Yield>(instruction.op);
    if (!is_end && !std::holds_alternative<op::For>(instruction.op)) return false;
    // A carried value that is passed on keeps its own buffer.
    if (std::holds_alternative<op::For>(graph.definer(instruction.operands[position]).op)) return false;
    const Instruction& loop = graph.instructions[graph.body(instruction).begin];
    return is_unread(loop.results[position + 1]) && (!is_end || is_unread(instruction.results[position]));
  };
  for (int pass = 0; pass < (graph.regions.size() > 1 ? 2 : 1); ++pass) {
    first_pass = std::exchange(last_read, std::vector<int>(graph.values.size(), kNeverRead));
    for (int i = 0; i < graph.size(); ++i) {
      const Instruction& instruction = graph.instructions[i];
      if (is_skipped(instruction, skipped) || (std::holds_alternative<op::Probe>(instruction.op) && !is_probed(i)))
        continue;
      for (size_t k = 0; k < instruction.operands.size(); ++k) {
        const ValueId operand = instruction.operands[k];
        if (!skipped[operand] && !is_unread_carry(instruction, k)) last_read[operand] = i;
      }
      if (!is_probed(i)) continue;
      for (const ValueId result : instruction.results) last_read[result] = i + 1;
    }
    for (const ValueId output : outputs) last_read[output] = graph.size();
  }
}

void GraphAnalysis::find_holders() {
  holder_sets.emplace_back();
  std::map<std::pair<Holders, RankSet>, int> ids;
  for (const Value& value : graph.values) {
    const Layout& layout = value.type->layout;
    if (value.type->is_number || (layout.axes_where(Placement::kOn) == 0 && layout.ranks.is_all())) {
      value_holders.push_back(0);
      continue;
    }
    const auto [entry, is_new] =
        ids.try_emplace({holders_of(layout), layout.ranks}, static_cast<int>(holder_sets.size()));
    if (is_new) holder_sets.push_back(layout.holders(graph.mesh));
    value_holders.push_back(entry->second);
  }
  for (const Instruction& instruction : graph.instructions) {
    const Op& op = instruction.op;
    if (std::holds_alternative<op::Probe>(op)) {
      runners.push_back(value_holders[instruction.operands[0]]);
      continue;
    }
    const bool involves_others = std::holds_alternative<op::Collective>(op) || std::holds_alternative<op::For>(op) ||
                                 closes_region(op) || instruction.results.empty();
    runners.push_back(involves_others ? 0 : value_holders[instruction.results[0]]);
  }
}

void GraphAnalysis::count_positions() {
  positions.push_back(0);
  // A branch that is skipped takes its positions too.
  std::vector<int64_t> passes = {1};
  for (size_t i = 1; i < graph.regions.size(); ++i) {
    const Region& region = graph.regions[i];
    passes.push_back(saturating_multiply(passes[region.parent], region.is_branch ? 1 : graph.loop(region).count));
  }
  int64_t total = 1;
  for (const Instruction& instruction : graph.instructions) {
    const bool exchanges = std::holds_alternative<op::Collective>(instruction.op);
    const int64_t taken = 1 + (exchanges ? std::ssize(instruction.operands) : 0);
    positions.push_back(positions.back() + taken);
    // A back edge adds the For's position to the body's.
    const auto* loop = std::get_if<op::For>(&instruction.op);
    total =
        saturating_add(total, saturating_multiply(passes[loop != nullptr ? loop->body : instruction.region], taken));
  }
  length = total;
}

const PerRank<std::vector<int>>& GraphAnalysis::readers(const op::Collective& shift) {
  const auto [entry, is_new] = readers_.try_emplace(&shift);
  if (!is_new) return entry->second;
  const Mesh& mesh = graph.mesh;
  const AxisSet axes = shift.axes | shift.source.axes();
  std::vector<std::vector<int>> lists(mesh.group_size(axes));
  for (const int rank : mesh.group(0, axes)) {
    const auto source = static_cast<int>(shift.source.at(rank));
    if (source < 0) continue;
    lists[mesh.index_in_group(mesh.member(rank, shift.axes, source), axes)].push_back(
        mesh.index_in_group(rank, shift.axes));
  }
  entry->second = PerRank<std::vector<int>>::tabulate(
      mesh, axes, [&](int rank) { return std::move(lists[mesh.index_in_group(rank, axes)]); });
  return entry->second;
}

bool only_expands(const Graph& graph, const Instruction& instruction) {
  const auto* elementwise = std::get_if<op::Elementwise>(&instruction.op);
  if (elementwise == nullptr || elementwise->formula != ElementwiseOp::kCopy) return false;
  const Type& operand = graph.type(instruction.operands[0]);
  return !operand.is_number && elementwise->arithmetic == arithmetic_type(operand.dtype) &&
         operand.dtype == graph.type(instruction.results[0]).dtype;
}

RankView::RankView(GraphAnalysis& analysis, int rank) : analysis_(analysis), rank_(rank) {
  for (const RankSet& holders : analysis.holder_sets) is_holder_.push_back(holders.contains(rank));
}

std::vector<Bucket> RankView::buckets_of(const Instruction& instruction) const {
  std::vector<Bucket> buckets;
  const bool is_ragged = std::get<op::Collective>(instruction.op).kind == CollectiveKind::kRaggedAllToAll;
  for (int i = 0; i < (is_ragged ? 1 : std::ssize(instruction.operands)); ++i) {
    const ValueId operand = instruction.operands[i];
    const ValueId result = instruction.results[i];
    if (!holds(operand) && !holds(result)) continue;
    const AxisSet axes = crossed_axes(std::get<op::Collective>(instruction.op), graph().layout(operand));
    if (!is_among(holders_of(graph().layout(result), ~axes), mesh(), rank_)) continue;
    Bucket::Route route{graph().type(operand).dtype, axes, holders_of(graph().layout(operand), axes),
                        holders_of(graph().layout(result), axes)};
    auto bucket = std::ranges::find(buckets, route, &Bucket::route);
    if (bucket == buckets.end()) bucket = buckets.insert(bucket, {std::move(route), i});
    if (holds(operand)) bucket->sent.push_back({operand, result});
    if (holds(result)) bucket->received.push_back({result, operand});
  }
  return buckets;
}

}  // namespace spmdrun

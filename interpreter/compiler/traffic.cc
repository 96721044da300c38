#include "interpreter/compiler/traffic.h"

#include <functional>
#include <map>
#include <tuple>

#include "interpreter/compiler/routes.h"
#include "interpreter/compiler/table_ids.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// Counts the elements that must cross between ranks. It visits only the axes along which the count can change.
class ElementCounter {
 public:
  explicit ElementCounter(const Mesh& mesh) : mesh_(mesh) {}

  int64_t count(const op::Collective& collective, const Layout& operand, const Layout& result) {
    if (is_reduction(collective.kind)) return reduced(collective, operand);
    if (collective.kind == CollectiveKind::kShift) return shifted(collective, result);
    const int64_t wanted = held(result, holders_of(result));
    return wanted == kSaturated ? wanted : wanted - already_there(collective.axes, operand, result);
  }

 private:
  enum Measure { kHeld, kShifted, kAlreadyThere };

  // A sum over some ranks. Two with the same key have the same value.
  struct Sum {
    Holders ranks;
    AxisSet varies = 0;
    std::vector<int64_t> key;
  };

  Sum start(Measure measure, Holders ranks) const {
    Sum sum{std::move(ranks), 0, {measure}};
    sum.key.insert(sum.key.end(), sum.ranks.begin(), sum.ranks.end());
    return sum;
  }

  void depend_on(Sum& sum, const Extent& extent) {
    sum.varies |= extent.axes();
    sum.key.push_back(extent.axes());
    sum.key.push_back(extent.axes() == 0 ? extent.at(0) : tables_.id(extent));
  }

  void depend_on_sizes(Sum& sum, const Layout& layout) {
    for (const Dim& dim : layout.dims) depend_on(sum, dim.local());
  }

  int64_t total(const Sum& sum, const std::function<int64_t(int rank)>& term) {
    const auto [known, is_new] = totals_.try_emplace(sum.key, 0);
    if (!is_new) return known->second;
    int first = 0;
    AxisSet free = 0;
    for (int axis = 0; axis < mesh_.axis_count(); ++axis) {
      if (sum.ranks[axis] == kEveryIndex) {
        free |= only_axis(axis);
      } else {
        first = mesh_.with_index(first, axis, sum.ranks[axis]);
      }
    }
    int64_t count = 0;
    for (const int rank : mesh_.group(first, free & sum.varies)) count = saturating_add(count, term(rank));
    return known->second = saturating_multiply(count, mesh_.group_size(free & ~sum.varies));
  }

  int64_t held(const Layout& layout, Holders ranks) {
    Sum sum = start(kHeld, std::move(ranks));
    depend_on_sizes(sum, layout);
    return total(sum, [&](int rank) { return saturating_count(layout.local_shape(rank)); });
  }

  int64_t reduced(const op::Collective& collective, const Layout& operand) {
    Holders one_of_each_group = holders_of(operand);
    for (const int axis : axes_in(collective.axes)) one_of_each_group[axis] = 0;
    const int64_t passes = collective.kind == CollectiveKind::kAllReduce ? 2 : 1;
    return saturating_multiply(held(operand, std::move(one_of_each_group)),
                               passes * (mesh_.group_size(collective.axes) - 1));
  }

  int64_t shifted(const op::Collective& shift, const Layout& result) {
    Sum sum = start(kShifted, holders_of(result));
    sum.varies = shift.axes;
    sum.key.push_back(shift.axes);
    depend_on(sum, shift.source);
    depend_on_sizes(sum, result);
    return total(sum, [&](int rank) {
      const int64_t source = shift.source.at(rank);
      const bool crosses = source >= 0 && source != mesh_.index_in_group(rank, shift.axes);
      return crosses ? saturating_count(result.local_shape(rank)) : 0;
    });
  }

  int64_t already_there(AxisSet axes, const Layout& operand, const Layout& result) {
    Holders both = holders_of(operand);
    for (const int axis : axes_in(result.axes_where(Placement::kOn))) {
      if (both[axis] != kEveryIndex && both[axis] != result.placements[axis].index) return 0;
      both[axis] = result.placements[axis].index;
    }
    Sum sum = start(kAlreadyThere, std::move(both));
    const bool nested = is_nested(mesh_, operand, result, axes);
    sum.key.push_back(nested ? 1 : 0);
    for (const Layout* layout : {&operand, &result}) {
      depend_on_sizes(sum, *layout);
      for (const Dim& dim : layout->dims) {
        if (!nested) depend_on(sum, dim.offset());
      }
    }
    return total(sum, [&](int rank) { return saturating_count(intersect(operand.box(rank), result.box(rank)).size); });
  }

  const Mesh& mesh_;
  TableIds tables_;
  std::map<std::vector<int64_t>, int64_t> totals_;
};

class Rows {
 public:
  explicit Rows(const Graph& graph) : graph_(graph), counter_(graph.mesh) {}

  void add(int index, const op::Collective& collective, int64_t executions) {
    const Instruction& instruction = graph_.instructions[index];
    const size_t place = row_of(graph_.location(instruction), collective.kind);
    TrafficRow& row = rows[place];
    row.axes |= collective.axes;
    row.calls = saturating_add(row.calls, executions);
    row.instructions.push_back(index);
    std::vector<int64_t>& once = row.operand_bytes.emplace_back();
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const Type& operand = graph_.type(instruction.operands[i]);
      const int64_t elements = counter_.count(collective, operand.layout, graph_.layout(instruction.results[i]));
      once.push_back(saturating_multiply(elements, byte_size(operand.dtype)));
      const int64_t bytes = saturating_multiply(once.back(), executions);
      row.bytes = saturating_add(row.bytes, bytes);
      if (i >= collective.labels.size()) continue;
      const auto [entry, is_new] = tensor_places_.try_emplace({place, collective.labels[i]}, row.tensors.size());
      if (is_new) row.tensors.emplace_back(collective.labels[i], 0);
      row.tensors[entry->second].second = saturating_add(row.tensors[entry->second].second, bytes);
    }
  }

  std::vector<TrafficRow> rows;

 private:
  size_t row_of(const Location& location, CollectiveKind kind) {
    const Span& span = location.span;
    const auto [entry, is_new] =
        row_places_.try_emplace({span.source, span.begin, span.end, location.backward, kind}, rows.size());
    if (is_new) rows.push_back({location, kind});
    return entry->second;
  }

  const Graph& graph_;
  ElementCounter counter_;
  std::map<std::tuple<int, uint32_t, uint32_t, bool, CollectiveKind>, size_t> row_places_;
  std::map<std::pair<size_t, std::string>, size_t> tensor_places_;
};

}  // namespace

std::vector<TrafficRow> count_traffic(const Graph& graph) {
  Rows rows(graph);
  std::vector<int64_t> executions = {1};
  for (int i = 0; i < static_cast<int>(graph.instructions.size()); ++i) {
    const Op& op = graph.instructions[i].op;
    if (const auto* collective = std::get_if<op::Collective>(&op)) {
      rows.add(i, *collective, executions.back());
    } else if (const auto* loop = std::get_if<op::For>(&op)) {
      executions.push_back(saturating_multiply(executions.back(), loop->count));
    } else if (std::holds_alternative<op::Yield>(op)) {
      executions.pop_back();
    }
  }
  return std::move(rows.rows);
}

}  // namespace spmdrun

#include "interpreter/perf/traffic.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <span>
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
    if (collective.kind == CollectiveKind::kBarrier) return 0;
    if (collective.kind == CollectiveKind::kRaggedAllToAll) {
      const int64_t most = std::min(held(operand, holders_of(operand)), held(result, holders_of(result)));
      return mesh_.group_size(collective.axes) == 1 ? 0 : most;
    }
    if (reduces(collective.kind)) return reduced(collective, operand);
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
    depend_on(sum, layout.ranks.table());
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
    return total(
        sum, [&](int rank) { return layout.ranks.contains(rank) ? saturating_count(layout.local_shape(rank)) : 0; });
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
      const bool crosses =
          source >= 0 && result.ranks.contains(rank) && source != mesh_.index_in_group(rank, shift.axes);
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
    return total(sum, [&](int rank) {
      return result.ranks.contains(rank) ? saturating_count(intersect(operand.box(rank), result.box(rank)).size) : 0;
    });
  }

  const Mesh& mesh_;
  TableIds tables_;
  std::map<std::vector<int64_t>, int64_t> totals_;
};

}  // namespace

std::string_view TrafficRow::level_name() const {
  constexpr std::array<std::string_view, 6> kNames = {"step", "tensor", "axis", "iteration", "call", "compute"};
  return kNames.at(level);
}

std::string TrafficRow::axes_text() const { return fmt::format("{}", fmt::join(axes, "+")); }

std::optional<double> TrafficRow::bus_bandwidth() const {
  return bytes > 0 && bus_seconds > 0 ? std::optional(bus_bytes / bus_seconds) : std::nullopt;
}

std::vector<std::string> axis_names(const Mesh& mesh, AxisSet axes) {
  std::vector<std::string> names;
  for (const int axis : axes_in(axes)) names.push_back(mesh.name(axis));
  return names;
}

bool is_ragged(const Instruction& instruction) {
  const auto* collective = std::get_if<op::Collective>(&instruction.op);
  return collective != nullptr && collective->kind == CollectiveKind::kRaggedAllToAll;
}

int64_t bytes_of_executions(const Graph& graph, int instruction, int64_t each, int64_t first, int64_t count) {
  const auto measured = graph.ragged_bytes.find(instruction);
  if (measured == graph.ragged_bytes.end() || each == 0) return saturating_multiply(each, count);
  const auto executions = std::span(measured->second).subspan(first, count);
  return std::accumulate(executions.begin(), executions.end(), int64_t{0});
}

std::vector<Diagnostic> warnings_of_upper_bounds(const Graph& graph, bool counts_time) {
  std::vector<Diagnostic> warnings;
  if (const auto ragged = std::ranges::find_if(graph.instructions, is_ragged); ragged != graph.instructions.end()) {
    warnings.push_back({.code = ErrorCode::kUpperBound,
                        .message = "only a run shows how many rows this sends, so the counts are upper bounds",
                        .span = graph.location(*ragged).span,
                        .help = "every row that fits in the capacity is counted as sent; run the program for the "
                                "counts on its inputs",
                        .severity = Diagnostic::kWarning});
  }
  const auto communicates = [](const Instruction& inner) { return std::holds_alternative<op::Collective>(inner.op); };
  for (const Region& region : graph.regions) {
    if (!region.has_unknown_outcomes) continue;
    const auto first = graph.instructions.begin() + region.begin;
    if (!counts_time && std::none_of(first, graph.instructions.begin() + region.end, communicates)) continue;
    warnings.push_back(
        {.code = ErrorCode::kUpperBound,
         .message = "only a run shows how often this condition holds, so the counts are upper bounds",
         .span = graph.location(*first).span,
         .help = "each such branch is counted as if it always ran; run the program for the counts on its inputs",
         .severity = Diagnostic::kWarning});
    break;
  }
  return warnings;
}

std::vector<TrafficRow> count_traffic(const Graph& graph) {
  ElementCounter counter(graph.mesh);
  std::vector<TrafficRow> rows;
  struct StepIndex {
    size_t row = 0;
    AxisSet axes = 0;
    std::map<std::string_view, size_t> tensors;
  };
  std::map<std::tuple<Span, bool, CollectiveKind>, StepIndex> steps;
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    const auto* collective = std::get_if<op::Collective>(&instruction.op);
    if (collective == nullptr) continue;
    const Location& location = graph.location(instruction);
    // A ragged all-to-all is one step with the exchange of its counts.
    const CollectiveKind kind = is_ragged(instruction) ? CollectiveKind::kAllToAll : collective->kind;
    StepIndex& step = steps.try_emplace({location.span, location.backward, kind}, StepIndex{rows.size()}).first->second;
    if (step.row == rows.size())
      rows.push_back({location.span, std::string(name_of(collective->kind)), location.backward});
    TrafficRow& row = rows[step.row];
    row.axes = axis_names(graph.mesh, step.axes |= collective->axes);
    row.calls = saturating_add(row.calls, graph.executions(instruction));
    row.instructions.push_back(at);
    std::vector<int64_t>& once = row.operand_bytes.emplace_back();
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      const Type& operand = graph.type(instruction.operands[i]);
      const int64_t elements = i > 0 && is_ragged(instruction)
                                   ? 0
                                   : counter.count(*collective, operand.layout, graph.layout(instruction.results[i]));
      once.push_back(saturating_multiply(elements, byte_size(operand.dtype)));
      const int64_t bytes = bytes_of_executions(graph, at, once.back(), 0, graph.executions(instruction));
      row.bytes = saturating_add(row.bytes, bytes);
      if (i >= collective->labels.size() || collective->kind == CollectiveKind::kBarrier) continue;
      const auto [entry, is_new] = step.tensors.try_emplace(collective->labels[i], row.tensors.size());
      if (is_new) row.tensors.emplace_back(collective->labels[i], 0);
      row.tensors[entry->second].second = saturating_add(row.tensors[entry->second].second, bytes);
    }
  }
  return rows;
}

}  // namespace spmdrun

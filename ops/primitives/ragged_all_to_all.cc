// The all-to-all whose counts are tensors: its placement rule, gradient and f64 evaluation.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ops/primitives/call_matcher.h"
#include "ops/primitives/primitives.h"
#include "ops/primitives/rules.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

std::vector<int64_t> counts_in(const eval::Cells& cells) {
  std::vector<int64_t> counts;
  counts.reserve(cells.size());
  for (const eval::Cell cell : cells) counts.push_back(cell.integer);
  return counts;
}

int64_t total_of(std::span<const int64_t> counts) {
  return std::accumulate(counts.begin(), counts.end(), int64_t{0}, [](int64_t total, int64_t count) {
    return saturating_add(total, std::max<int64_t>(0, count));
  });
}

}  // namespace

ValueRef ragged_all_to_all(op::Collective collective, const ValueRef& rows, const ValueRef& sent,
                           const ValueRef& received, const Extent& capacity) {
  collective.kind = CollectiveKind::kRaggedAllToAll;
  const std::string label = std::move(collective.labels.at(0));
  collective.labels.clear();
  const ValueRef own = as_varying(rows, collective.axes | sent.varying_axes() | capacity.axes());
  Layout target = own.layout();
  target.dims[0] = capacity;
  return communicate(
      std::move(collective),
      {{own, std::move(target), label}, {sent, sent.layout(), label}, {received, received.layout(), label}})[0];
}

ValueRef ragged_all_to_all_vjp(const op::Collective& collective, const BackwardOperand& rows, const ValueRef& sent,
                               const ValueRef& received) {
  Builder& builder = sent.builder();
  const Extent count = rows.before.dims[0].local();
  RankCall call{.axes = collective.axes,
                .name = "all_to_all in the backward pass",
                .shapes = RankCall::kEqualButOne,
                .operands = {rows.gradient, received, sent, number(builder, count)}};
  call.emit = [axes = collective.axes, label = rows.label](std::vector<ValueRef> own) {
    Location location = own[0].builder().location();
    location.reason = "each row's gradient goes back to the rank that it came from";
    own[0].builder().set_location(location);
    const Mesh& mesh = own[0].builder().mesh();
    const PerRank<Scalar>& known = own[3].known();
    const auto capacity = Extent::tabulate(mesh, known.axes(), [&](int rank) { return known.at(rank).as_integer(); });
    const ValueRef gradient = ragged_all_to_all({.axes = axes, .labels = {label}}, own[0], own[1], own[2], capacity);
    location.reason.clear();
    own[0].builder().set_location(std::move(location));
    return std::vector{gradient};
  };
  return on_active_ranks(builder.matcher->call(std::move(call))[0]);
}

std::optional<Diagnostic> fault_in_counts(std::span<const int64_t> sent, std::span<const int64_t> received,
                                          int64_t rows, int64_t capacity) {
  if (const auto least = std::ranges::min_element(sent); *least < 0) {
    return Diagnostic{
        .code = ErrorCode::kIndexOutOfRange,
        .message = fmt::format("the count for member {} of the group is {}", least - sent.begin(), *least),
        .help = "a count of rows cannot be negative"};
  }
  if (total_of(sent) > rows) {
    return Diagnostic{
        .code = ErrorCode::kIndexOutOfRange,
        .message = fmt::format("the counts add up to {} rows, but there are only {}", total_of(sent), rows),
        .help =
            "count the rows that this rank sends to each rank of the group, as bincount(destinations, size()) does"};
  }
  if (total_of(received) <= capacity) return std::nullopt;
  return Diagnostic{.code = ErrorCode::kIndexOutOfRange,
                    .message = fmt::format("{} rows arrive, but the capacity is {}", total_of(received), capacity),
                    .help = "increase capacity; the total number of rows in the group is always enough"};
}

std::vector<eval::PerRankTensor> evaluate_ragged_all_to_all(const op::Collective& collective, const eval::Work& work) {
  const Mesh& mesh = work.graph.mesh;
  const Layout& from = work.graph.layout(work.instruction.operands[0]);
  const Layout& to = work.result().layout;
  const eval::PerRankTensor& rows = *work.operands[0];
  const eval::PerRankTensor& sent = *work.operands[1];
  const eval::PerRankTensor& received = *work.operands[2];
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!to.is_held_by(mesh, rank)) continue;
    std::optional<Diagnostic> fault = fault_in_counts(counts_in(*sent[rank]), counts_in(*received[rank]),
                                                      from.local_shape(rank)[0], to.local_shape(rank)[0]);
    if (!fault) continue;
    fault->span = work.span();
    throw Refusal(on_rank(rank, std::move(*fault)));
  }
  eval::PerRankTensor result(mesh.ranks());
  std::vector<int64_t> next_row(mesh.ranks());  // of each sender; its receivers come in order
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    if (!to.is_held_by(mesh, rank)) continue;
    const Shape shape = to.local_shape(rank);
    const int64_t width = element_count({shape.begin() + 1, shape.end()});
    eval::Cells cells(element_count(shape), eval::Cell{});
    const int own = mesh.index_in_group(rank, collective.axes);
    int64_t filled = 0;
    for (const int sender : mesh.group(rank, collective.axes)) {
      const int64_t count = (*sent[sender])[own].integer;
      std::copy_n(rows[sender]->data() + next_row[sender] * width, count * width, cells.data() + filled * width);
      next_row[sender] += count;
      filled += count;
    }
    result[rank] = eval::share(std::move(cells));
  }
  return {std::move(result), sent, received};
}

}  // namespace spmdrun

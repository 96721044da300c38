#include "ops/cuda/sort.h"

#include <algorithm>

namespace spmdrun::cuda {
namespace {

// The scratch has five regions of `capacity` indices. A sort's passes go back and forth between the first two.
class SortPlanner {
 public:
  SortPlanner(std::span<std::byte> scratch, std::vector<Call>& calls)
      : scratch_(reinterpret_cast<int64_t*>(scratch.data())),
        capacity_(static_cast<int64_t>(scratch.size() / sizeof(int64_t) / 5)),
        calls_(calls) {}

  // Calls `visit` with segments that cover `whole`, of each of which the best k fit in a region. One that is only a
  // part of its line has no other line.
  template <class Visit>
  void for_each_segment(const SortSegment& whole, int64_t k, const Visit& visit) const {
    const int64_t span = std::min<int64_t>(whole.length, SortTilesBody::kSpan);
    const int64_t width = std::min(k, span);
    const int64_t tiles = ceil_div(whole.length, span);
    // A merge may list a run more than there is, and so up to twice as many indices.
    const int64_t room = std::max<int64_t>(1, capacity_ / (2 * width));
    const int64_t lines = std::max<int64_t>(1, room / tiles);
    SortSegment segment = whole;
    for (segment.first_line = 0; segment.first_line < whole.line_count; segment.first_line += lines) {
      segment.line_count = std::min(lines, whole.line_count - segment.first_line);
      for (segment.begin = 0; segment.begin < whole.length; segment.begin += room * span) {
        segment.length = std::min(room * span, whole.length - segment.begin);
        visit(segment);
      }
    }
  }

  // Lists the best k of each line, or all if it has fewer.
  void sort(const SortSegment& segment, int64_t k, const Listing& result) {
    int pass = 0;
    const auto runs_of = [&](int64_t span) {
      const int64_t count = ceil_div(segment.length, span);
      const int64_t width = std::min({k, span, segment.length});
      return SortedRuns{count, span, width, count == 1 ? result : Listing{region(pass++ % 2), count * width}};
    };
    SortedRuns runs = runs_of(SortTilesBody::kSpan);
    if (segment.length <= RankBody::kMaxLength)
      return add({segment.line_count * segment.length, RankBody{segment, runs}});
    constexpr int kThreads = SortTilesBody::kThreads;
    add({segment.line_count * runs.count * kThreads, SortTilesBody{segment, runs}, kThreads});
    while (runs.count > 1) {
      const SortedRuns merged = runs_of(runs.span * 2);
      add({segment.line_count * runs.count * runs.width, MergeBody{segment, runs, merged}});
      runs = merged;
    }
  }

  Listing sort_into_scratch(const SortSegment& segment, int64_t k) {
    const Listing sorted{region(2), std::min(k, segment.length)};
    sort(segment, k, sorted);
    return sorted;
  }

  // `result` lists the best of the earlier segments. An index of it can only move towards the end, so those move first.
  void merge_into(const SortSegment& segment, const Listing& result) {
    const Listing fresh = sort_into_scratch(segment, result.length);
    const int64_t held = std::min(result.length, segment.begin);
    auto* const fresh_moves = reinterpret_cast<Move*>(region(3));
    auto* const held_moves = reinterpret_cast<Move*>(region(0));
    add({fresh.length, FindMovesBody{segment, fresh, 0, result, held, fresh_moves}});
    for (int64_t end = held; end > 0; end -= capacity_) {
      const int64_t count = std::min(end, capacity_);
      add({count, FindMovesBody{segment, result, end - count, fresh, fresh.length, held_moves}});
      add({count, MakeMovesBody{held_moves, result}});
    }
    add({fresh.length, MakeMovesBody{fresh_moves, result}});
  }

 private:
  int64_t* region(int number) const { return scratch_ + number * capacity_; }
  void add(const Launch& launch) { calls_.emplace_back(launch); }

  int64_t* scratch_;
  int64_t capacity_;
  std::vector<Call>& calls_;
};

SortSegment all_of(DType dtype, const Lines& lines, const void* in) {
  return {dtype, lines, in, 0, lines.outer * lines.inner, 0, lines.length};
}

}  // namespace

void plan_topk(const TopKKernel& top, std::span<std::byte> scratch, std::vector<Call>& calls) {
  if (top.k == 0) return;
  SortPlanner planner(scratch, calls);
  planner.for_each_segment(all_of(top.dtype, top.lines, top.in), top.k, [&](const SortSegment& segment) {
    const Listing result{top.out, top.k, top.lines.inner, segment.first_line};
    segment.begin == 0 ? planner.sort(segment, top.k, result) : planner.merge_into(segment, result);
  });
}

// The segments of a line are added one after another, which keeps the entries' order too.
void plan_sorted_add(const ScatterAddKernel& scatter, std::span<std::byte> scratch, const FaultReporter& faults,
                     std::vector<Call>& calls) {
  const Lines& table = scatter.table;
  const Lines lines =
      scatter.per_element ? Lines{table.outer, scatter.entries, table.inner} : Lines{1, scatter.entries, 1};
  SortPlanner planner(scratch, calls);
  planner.for_each_segment(all_of(DType::kI64, lines, scatter.indices), lines.length, [&](const SortSegment& segment) {
    const Listing order = planner.sort_into_scratch(segment, lines.length);
    const int64_t count = scatter.per_element ? segment.line_count : table.outer * table.inner;
    calls.emplace_back(Launch{count * order.length, SortedAddBody{scatter, segment.first_line, count, order, faults}});
  });
}

}  // namespace spmdrun::cuda

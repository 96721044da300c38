// topk as a merge sort that keeps only the first k of each run. The same sort puts index_add's entries in order.
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/cuda/element_bodies.h"
#include "ops/cuda/quads.h"
#include "ops/ir/element.h"

namespace spmdrun::cuda {

// An entry of a line. Comparing two gives the order of ranks_before(), whatever their type.
struct RankedEntry {
  int64_t key;
  int64_t index;

  SPMDRUN_ANYWHERE bool comes_before(const RankedEntry& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

// The bits of negative floats grow as the floats fall, so their magnitudes are negated. That also makes -0 equal to 0.
template <class Bits, class Float>
SPMDRUN_ANYWHERE int64_t sort_key_of(Float value) {
  if (value != value) return INT64_MAX;
  const int64_t magnitude = same_bits<Bits>(std::fabs(value));
  return value < 0 ? -magnitude : magnitude;
}

// The entries [begin, begin + length) of some lines of a tensor, which are sorted together.
struct SortSegment {
  DType dtype = DType::kF32;
  Lines lines;
  const void* in = nullptr;
  int64_t first_line = 0;  // of outer * inner. The `line` that a function takes counts from here
  int64_t line_count = 1;
  int64_t begin = 0;
  int64_t length = 0;

  SPMDRUN_ANYWHERE int64_t start_of(int64_t line) const {
    return flat_index(lines, line_index_of(first_line + line, 1, lines.inner), 0);
  }
  SPMDRUN_ANYWHERE RankedEntry entry(int64_t line_start, int64_t index) const {
    const int64_t at = line_start + index * lines.inner;
    if (dtype == DType::kF64) return {sort_key_of<int64_t>(load_as<double, DType::kF64>(in, at)), index};
    if (is_float(dtype)) return {sort_key_of<int32_t>(load_one(dtype, in, at)), index};
    return {load_element<int64_t>(dtype, in, at), index};
  }
};

// Indices of entries, as [outer, length, inner].
struct Listing {
  int64_t* indices = nullptr;
  int64_t length = 0;
  int64_t inner = 1;
  int64_t first_line = 0;

  struct Line {
    int64_t* start;
    int64_t stride;
    SPMDRUN_ANYWHERE int64_t& operator[](int64_t place) const { return start[place * stride]; }
  };
  SPMDRUN_ANYWHERE Line line(int64_t line, int64_t first_place = 0) const {
    return {indices + flat_index({1, length, inner}, line_index_of(first_line + line, 1, inner), first_place), inner};
  }
};

// Each line of a segment is cut into `count` runs of `span` entries. The best `width` of each are listed in order.
struct SortedRuns {
  int64_t count = 1;
  int64_t span = 0;
  int64_t width = 0;
  Listing listing;

  SPMDRUN_ANYWHERE int64_t listed(const SortSegment& segment, int64_t run) const {
    const int64_t left = segment.length - run * span;
    if (left < 0) return 0;
    return left < width ? left : width;
  }
  SPMDRUN_ANYWHERE Listing::Line run(int64_t line, int64_t run) const { return listing.line(line, run * width); }
};

// How many of the first `count` of a sorted list come before an entry, by binary search.
SPMDRUN_ANYWHERE int64_t count_before(const SortSegment& segment, int64_t line, const Listing::Line& sorted,
                                      int64_t count, int64_t index) {
  const int64_t start = segment.start_of(line);
  const RankedEntry own = segment.entry(start, index);
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = (low + high) / 2;
    if (segment.entry(start, sorted[middle]).comes_before(own)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Sorts short lines into one run. A thread for each entry counts those that come before it.
struct RankBody {
  static constexpr int64_t kMaxLength = 64;

  SortSegment segment;
  SortedRuns runs;

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    const int64_t line = thread / segment.length;
    const int64_t start = segment.start_of(line);
    const RankedEntry own = segment.entry(start, segment.begin + thread % segment.length);
    int64_t place = 0;
    SPMDRUN_NOT_UNROLLED
    for (int64_t i = 0; i < segment.length && place < runs.width; ++i) {
      place += segment.entry(start, segment.begin + i).comes_before(own) ? 1 : 0;
    }
    if (place < runs.width) runs.run(line, 0)[place] = own.index;
  }
};

// A block for each run sorts it with CUB.
struct SortTilesBody {
  static constexpr int kThreads = 128;
  static constexpr int kSpan = 1024;

  SortSegment segment;
  SortedRuns runs;
};

// Merges pairs of runs. A thread for each listed index counts those that come before it in the other run.
struct MergeBody {
  SortSegment segment;
  SortedRuns from;
  SortedRuns to;

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    const auto [line, own, place] = line_index_of(thread, from.count, from.width);
    if (place >= from.listed(segment, own)) return;
    const int64_t index = from.run(line, own)[place];
    const int64_t merged =
        place + count_before(segment, line, from.run(line, own ^ 1), from.listed(segment, own ^ 1), index);
    if (merged < to.width) to.run(line, own / 2)[merged] = index;
  }
};

// A line that is too long for the scratch is sorted in segments, each of which is merged into the result in place. A
// first launch finds the merged place of some listed indices, and a second puts them there.
struct Move {
  int64_t index;
  int64_t place;
};

struct FindMovesBody {
  SortSegment segment;
  Listing own;
  int64_t first_place = 0;
  Listing other;
  int64_t other_count = 0;
  Move* moves = nullptr;

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    const int64_t index = own.line(0, first_place)[thread];
    moves[thread] = {index, first_place + thread + count_before(segment, 0, other.line(0), other_count, index)};
  }
};

struct MakeMovesBody {
  const Move* moves = nullptr;
  Listing result;

  SPMDRUN_ANYWHERE void operator()(int64_t thread) const {
    const Move move = moves[thread];
    if (move.place < result.length) result.line(0)[move.place] = move.index;
  }
};

// Adds entries that are sorted by their index, and then by their place. There is a thread for each in each of some
// lines of the table. The first of those with one index adds them all, so the order is the entries' own.
struct SortedAddBody {
  IndexKernel scatter;
  int64_t first_line = 0;
  int64_t line_count = 1;
  Listing order;  // for each of those lines if the indices are per element, and otherwise for all
  FaultReporter faults;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex line = line_index_of(first_line + thread % line_count, 1, scatter.table.inner);
    const Lines entries{scatter.table.outer, scatter.entries, scatter.table.inner};
    const Listing::Line sorted = order.line(scatter.per_element ? thread % line_count : 0);
    const auto row_at = [&](int64_t place) {
      return table_row(scatter, flat_index(entries, line, sorted[place]), sorted[place], faults);
    };
    int64_t place = thread / line_count;
    const int64_t row = row_at(place);
    if (row < 0 || row >= scatter.table.length || (place > 0 && row_at(place - 1) == row)) return;
    const int64_t to = flat_index(scatter.table, line, row);
    T sum = load_element<T>(scatter.dtype, scatter.out, to);
    do {
      const int64_t from = flat_index(entries, line, sorted[place]);
      sum = apply(ElementwiseOp::kAdd, sum, load_element<T>(scatter.dtype, scatter.in, from));
    } while (++place < order.length && row_at(place) == row);
    store_element(scatter.dtype, scatter.out, to, sum);
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(scatter.dtype, *this, thread); }
};

}  // namespace spmdrun::cuda

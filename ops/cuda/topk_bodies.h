// topk as a merge sort that keeps only the first k of each run.
#pragma once

#include <cstdint>

#include "ops/cuda/element_bodies.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun::cuda {

// Each line is cut into `count` runs of `span` elements. `indices`, [outer, count, width, inner], lists the best of
// each run in order.
struct SortedRuns {
  int64_t count = 1;
  int64_t span = 0;
  int64_t width = 0;
  int64_t* indices = nullptr;

  SPMDRUN_ANYWHERE int64_t listed(const Lines& lines, int64_t run) const {
    const int64_t left = lines.length - run * span;
    if (left < 0) return 0;
    return left < width ? left : width;
  }
  SPMDRUN_ANYWHERE int64_t& at(const Lines& lines, const LineIndex& line, int64_t run, int64_t place) const {
    return indices[((line.outer * count + run) * width + place) * lines.inner + line.inner];
  }
};

template <class T>
SPMDRUN_ANYWHERE bool comes_before(const TopKKernel& top, const LineIndex& line, int64_t a, int64_t b) {
  return ranks_before(load_element<T>(top.dtype, top.in, flat_index(top.lines, line, a)), a,
                      load_element<T>(top.dtype, top.in, flat_index(top.lines, line, b)), b);
}

// A thread for each run, with a heap whose root is the worst index kept so far.
struct SelectBody {
  TopKKernel top;
  SortedRuns runs;

  SPMDRUN_ANYWHERE int64_t& heap(const LineIndex& run, int64_t place) const {
    return runs.at(top.lines, run, run.along, place);
  }

  template <class T>
  SPMDRUN_ANYWHERE void sink(const LineIndex& run, int64_t size, int64_t place, int64_t index) const {
    for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size && comes_before<T>(top, run, heap(run, child), heap(run, child + 1))) ++child;
      if (!comes_before<T>(top, run, index, heap(run, child))) break;
      heap(run, place) = heap(run, child);
      place = child;
    }
    heap(run, place) = index;
  }

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, runs.count, top.lines.inner);
    const int64_t begin = position.along * runs.span;
    const int64_t size = runs.listed(top.lines, position.along);
    for (int64_t place = size - 1; place >= 0; --place) sink<T>(position, size, place, begin + place);
    for (int64_t i = begin + size; i < begin + runs.span && i < top.lines.length; ++i) {
      if (comes_before<T>(top, position, i, heap(position, 0))) sink<T>(position, size, 0, i);
    }
    for (int64_t last = size - 1; last > 0; --last) {
      const int64_t displaced = heap(position, last);
      heap(position, last) = heap(position, 0);
      sink<T>(position, last, 0, displaced);
    }
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(top.dtype, *this, thread); }
};

// Merges pairs of runs. A thread for each listed index counts those that come before it in the other run.
struct MergeBody {
  TopKKernel top;
  SortedRuns from;
  SortedRuns to;

  template <class T>
  SPMDRUN_ANYWHERE void run(int64_t thread) const {
    const LineIndex position = line_index_of(thread, from.count * from.width, top.lines.inner);
    const int64_t own = position.along / from.width;
    const int64_t place = position.along % from.width;
    if (place >= from.listed(top.lines, own)) return;
    const int64_t index = from.at(top.lines, position, own, place);
    int64_t low = 0;
    for (int64_t high = from.listed(top.lines, own ^ 1); low < high;) {
      const int64_t middle = (low + high) / 2;
      if (comes_before<T>(top, position, from.at(top.lines, position, own ^ 1, middle), index)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    if (place + low < to.width) to.at(top.lines, position, own / 2, place + low) = index;
  }
  SPMDRUN_ANYWHERE void operator()(int64_t thread) const { run_as(top.dtype, *this, thread); }
};

}  // namespace spmdrun::cuda

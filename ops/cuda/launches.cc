#include "ops/cuda/launches.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace spmdrun::cuda {
namespace {

// Fewer elements than this are not worth a thread of their own in a launch that is followed by another.
constexpr int64_t kShortStretch = 32;
constexpr int64_t kMaxScatterAddParts = 64;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
int64_t line_count(const Lines& lines) { return lines.outer * lines.inner; }

struct LaunchPlanner {
  std::byte* half;
  std::byte* other_half;
  FaultReporter faults;
  bool wide;
  std::vector<Launch> launches;

  void add(int64_t threads, const Body& body) {
    if (threads > 0) launches.push_back({threads, body});
  }

  // The half of the scratch that the previous launch did not write.
  std::byte* next_scratch() {
    std::swap(half, other_half);
    return half;
  }

  template <class Chosen>
  void operator()(const Chosen& kernel) {
    const SimpleBody<Chosen> body{kernel};
    add(body.threads(), body);
  }

  void operator()(const FusedKernel&) { throw std::logic_error("no fused kernel"); }
  void operator()(const AttentionKernel&) { throw std::logic_error("no attention kernel"); }
  void operator()(const AttentionGradKernel&) { throw std::logic_error("no attention kernel"); }

  void operator()(ElementwiseKernel map) {
    merge_dimensions(map);  // each dimension costs every thread a division
    int64_t elements = 1;
    for (int d = 0; d < map.ndim; ++d) elements *= map.shape[d];
    if (map.arithmetic == DType::kF32) return add(elements, ElementwiseBody<float>{map, faults});
    if (map.arithmetic == DType::kF64) return add(elements, ElementwiseBody<double>{map, faults});
    add(elements, ElementwiseBody<int64_t>{map, faults});
  }

  void add_pass(const ReduceKernel& pass, int64_t parts) {
    const int64_t results = line_count(pass.lines) * parts;
    if (const WideReduceBody body{pass, parts}; wide && body.is_possible()) return add(results / kQuad, body);
    add(results, ReduceBody{pass, parts});
  }

  // Long rows go in batches, so that the scratch has room for enough parts of each to keep wide loads possible.
  void operator()(const ReduceKernel& reduce) {
    constexpr int64_t kMaxRows = kScratchHalfElements / (2 * kQuad);
    const Lines& lines = reduce.lines;
    if (lines.inner != 1 || lines.length < kQuad * kShortStretch) return add_passes(reduce);
    for (int64_t row = 0; row < lines.outer; row += kMaxRows) {
      ReduceKernel some = reduce;
      some.lines.outer = std::min(kMaxRows, lines.outer - row);
      some.in = static_cast<const std::byte*>(reduce.in) + row * lines.length * byte_size(reduce.dtype);
      some.out = static_cast<std::byte*>(reduce.out) + row * byte_size(reduce.out_dtype);
      add_passes(some);
    }
  }

  void add_passes(ReduceKernel rest) {
    const int64_t lines = line_count(rest.lines);
    while (lines > 0) {
      int64_t parts = std::min(rest.lines.length / kShortStretch, kScratchHalfElements / lines);
      if (parts < 2) break;
      if (parts > kQuad) parts -= parts % kQuad;
      ReduceKernel pass = rest;
      rest.in = pass.out = next_scratch();
      rest.dtype = pass.out_dtype = arithmetic_type(pass.dtype);
      rest.lines.length = parts;
      add_pass(pass, parts);
    }
    add_pass(rest, 1);
  }

  void operator()(const TakeKernel& take) { add(line_count(take.table) * take.entries, TakeBody{take, faults}); }

  void operator()(const ScatterAddKernel& scatter) {
    const int64_t lines = line_count(scatter.table);
    if (lines == 0) return;
    (*this)(ElementwiseKernel{.arithmetic = arithmetic_type(scatter.dtype),
                              .ndim = 1,
                              .shape = {lines * scatter.table.length},
                              .out = scatter.out,
                              .out_dtype = scatter.dtype,
                              .out_strides = {1}});
    const int64_t useful =
        std::min({scatter.entries / kShortStretch, scatter.table.length, kScratchHalfElements / lines});
    const int64_t parts = std::clamp<int64_t>(useful, 1, kMaxScatterAddParts);
    add(lines * parts, ScatterAddBody{scatter, parts, ceil_div(scatter.table.length, parts), faults});
  }

  void operator()(const ScanKernel& scan) {
    const int64_t lines = line_count(scan.lines);
    if (lines == 0) return;
    // A thread adds the totals before its stretch, then the stretch: the square root balances the two.
    const auto balanced = static_cast<int64_t>(std::sqrt(static_cast<double>(scan.lines.length)));
    const int64_t parts =
        std::max<int64_t>(1, std::min({balanced, scan.lines.length / kShortStretch, kScratchHalfElements / lines}));
    const int64_t stretch = ceil_div(scan.lines.length, parts);
    if (parts > 1)
      add(lines * parts,
          ScanBody{.scan = scan, .parts = parts, .stretch = stretch, .totals = half, .totals_only = true});
    add(lines * parts, ScanBody{scan, parts, stretch, half});
  }

  SortedRuns runs_of(const TopKKernel& top, int64_t count, int64_t span) {
    if (count == 1) return {1, span, top.k, top.out};
    return {count, span, std::min(top.k, span), reinterpret_cast<int64_t*>(next_scratch())};
  }

  void operator()(const TopKKernel& top) {
    const int64_t lines = line_count(top.lines);
    if (lines * top.k == 0) return;
    const int64_t length = top.lines.length;
    auto count = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(ceil_div(length, kShortStretch))));
    while (count > 1 && lines * count * std::min(top.k, ceil_div(length, count)) > kScratchHalfElements) count /= 2;
    SortedRuns runs = runs_of(top, count, ceil_div(length, count));
    add(lines * count, SelectBody{top, runs});
    while (runs.count > 1) {
      const SortedRuns merged = runs_of(top, runs.count / 2, runs.span * 2);
      add(lines * runs.count * runs.width, MergeBody{top, runs, merged});
      runs = merged;
    }
  }
};

}  // namespace

std::vector<Launch> plan_launches(const Kernel& kernel, std::byte* scratch, const FaultReporter& faults, bool wide) {
  LaunchPlanner planner{scratch, scratch + kScratchBytes / 2, faults, wide};
  std::visit(planner, kernel);
  return std::move(planner.launches);
}

}  // namespace spmdrun::cuda

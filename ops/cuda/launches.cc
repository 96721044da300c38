#include "ops/cuda/launches.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "ops/cuda/attention.h"
#include "ops/cuda/sort.h"
#include "ops/cuda/unfuse.h"

namespace spmdrun::cuda {
namespace {

static_assert(kMaxUnfusedValues * kMaxFusedRowLength * sizeof(int64_t) <= kScratchBytes);

// Fewer elements than this are not worth a thread of their own in a launch that is followed by another.
constexpr int64_t kShortStretch = 32;
// Likewise for a block.
constexpr int64_t kShortBlockStretch = 8192;
// More threads than this gain nothing.
constexpr int64_t kMaxPartialResults = int64_t{1} << 20;
constexpr int64_t kMinBlockScanLength = 256;
constexpr int64_t kMinTransposedSide = 16;

int64_t line_count(const Lines& lines) { return lines.outer * lines.inner; }

// Moves a dimension to the end.
void make_last(ElementwiseKernel& copy, int dim) {
  for (int64_t* sizes : {copy.shape, copy.operands[0].strides, copy.out_strides}) {
    std::rotate(sizes + dim, sizes + dim + 1, sizes + copy.ndim);
  }
}

std::optional<Launch> as_transpose(ElementwiseKernel copy) {
  if (copy.formula != ElementwiseOp::kCopy || copy.operands[0].data == nullptr) return std::nullopt;
  const auto contiguous_dim = [&](const int64_t* strides) {
    const auto dim = static_cast<int>(std::find(strides, strides + copy.ndim, 1) - strides);
    return dim < copy.ndim && copy.shape[dim] >= kMinTransposedSide ? dim : -1;
  };
  const int read = contiguous_dim(copy.operands[0].strides);
  const int written = contiguous_dim(copy.out_strides);
  if (read < 0 || written < 0 || read == written || copy.operands[0].strides[written] == 0) return std::nullopt;
  make_last(copy, read);
  make_last(copy, written > read ? written - 1 : written);
  int64_t tiles = 1;
  for (int d = 0; d < copy.ndim; ++d) tiles *= ceil_div(copy.shape[d], d + 2 >= copy.ndim ? TransposeBody::kSide : 1);
  return Launch{tiles * TransposeBody::kThreads, TransposeBody{copy}, TransposeBody::kThreads};
}

struct CallPlanner {
  std::span<std::byte> scratch;
  FaultReporter faults;
  bool wide;
  std::vector<Call> calls;
  int passes = 0;

  void add(int64_t threads, const Body& body, int block_threads = kBlockThreads) {
    if (threads > 0) calls.emplace_back(Launch{threads, body, block_threads});
  }

  int64_t most_partial_results() const {
    return std::min(kMaxPartialResults, static_cast<int64_t>(scratch.size() / 2 / sizeof(int64_t)));
  }

  // The half of the scratch that the previous launch did not write.
  std::byte* next_scratch() { return scratch.data() + passes++ % 2 * (scratch.size() / 2); }

  template <class Chosen>
  void operator()(const Chosen& kernel) {
    const SimpleBody<Chosen> body{kernel};
    add(body.threads(), body);
  }

  void operator()(const ElementwiseKernel& map) {
    const Launch launch = launch_of(map, faults, wide);
    add(launch.threads, launch.body, launch.block_threads);
  }

  void operator()(const FusedKernel& fused) {
    for (const Kernel& plain : unfuse(fused, scratch)) {
      const auto* map = std::get_if<ElementwiseKernel>(&plain);
      map != nullptr ? (*this)(*map) : (*this)(std::get<ReduceKernel>(plain));
    }
  }

  void operator()(const AttentionKernel& attention) { plan_attention(attention, false, scratch, wide, calls); }
  void operator()(const AttentionGradKernel& gradient) { plan_attention(gradient, true, scratch, wide, calls); }
  void operator()(const TopKKernel& top) { plan_topk(top, scratch, calls); }

  // Makes `rest` the reduction of `parts` partial results of each line, and returns the pass that gives them.
  ReduceKernel split_off_pass(ReduceKernel& rest, int64_t parts) {
    ReduceKernel pass = rest;
    rest.in = pass.out = next_scratch();
    rest.dtype = pass.out_dtype = arithmetic_type(pass.dtype);
    rest.lines.length = parts;
    return pass;
  }

  void add_row_pass(const ReduceKernel& pass, int64_t parts, int64_t span) {
    const RowThreads threads = row_threads(span);
    const bool is_wide = wide && is_float(pass.dtype) && fits_in_quads(pass.dtype) &&
                         starts_a_quad(pass.dtype, pass.in) &&
                         (pass.lines.outer == 1 || pass.lines.length % kQuad == 0);
    add(threads.for_rows(pass.lines.outer * parts), RowReduceBody{pass, parts, span, threads, is_wide},
        threads.in_block);
  }

  // A row that a fused kernel could take is never split, since that would change the order.
  void add_row_passes(ReduceKernel rest) {
    while (rest.lines.length > kMaxFusedRowLength) {
      const int64_t most = most_partial_results() / rest.lines.outer;
      if (most < 2) break;
      const int64_t span = round_up(ceil_div(rest.lines.length, most), kShortBlockStretch);
      const int64_t parts = ceil_div(rest.lines.length, span);
      add_row_pass(split_off_pass(rest, parts), parts, span);
    }
    add_row_pass(rest, 1, rest.lines.length);
  }

  void add_column_pass(const ReduceKernel& pass, int64_t parts) {
    const int64_t results = line_count(pass.lines) * parts;
    if (const WideReduceBody body{pass, parts}; wide && body.is_possible()) return add(results / kQuad, body);
    add(results, ReduceBody{pass, parts});
  }

  void operator()(ReduceKernel rest) {
    const int64_t lines = line_count(rest.lines);
    if (lines == 0) return;
    if (rest.lines.inner == 1) return add_row_passes(rest);
    while (true) {
      int64_t parts = std::min(rest.lines.length / kShortStretch, most_partial_results() / lines);
      if (parts < 2) break;
      if (parts > kQuad) parts -= parts % kQuad;
      add_column_pass(split_off_pass(rest, parts), parts);
    }
    add_column_pass(rest, 1);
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
    if (scatter.entries <= kShortStretch) return add(lines, ScatterAddBody{scatter, faults});
    plan_sorted_add(scatter, scratch, faults, calls);
  }

  void operator()(const ScanKernel& scan) {
    const int64_t lines = line_count(scan.lines);
    const int64_t length = scan.lines.length;
    if (lines == 0) return;
    const bool has_blocks = scan.lines.inner == 1 && length >= kMinBlockScanLength;
    // A thread adds the totals before its stretch, then the stretch: the square root balances the two.
    const auto balanced = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    const int64_t useful =
        has_blocks ? std::min({length / kShortBlockStretch, kMaxBlocks / lines, int64_t{BlockScanBody::kTile}})
                   : std::min(balanced, length / kShortStretch);
    const int64_t parts = std::max<int64_t>(1, std::min(useful, most_partial_results() / lines));
    const int64_t stretch = ceil_div(length, parts);
    for (const bool totals_only : {true, false}) {
      if (totals_only && parts == 1) continue;
      const ScanBody pass{scan, parts, stretch, scratch.data(), totals_only};
      constexpr int kThreads = BlockScanBody::kThreads;
      has_blocks ? add(lines * parts * kThreads, BlockScanBody{pass}, kThreads) : add(lines * parts, pass);
    }
  }
};

}  // namespace

Grid Launch::grid() const {
  const bool has_block_body = std::visit([]<class OneBody>(const OneBody&) { return BlockBody<OneBody>; }, body);
  const int64_t blocks = ceil_div(threads, block_threads);
  return {has_block_body ? blocks : std::min(blocks, kMaxBlocks), block_threads};
}

Launch launch_of(ElementwiseKernel map, const FaultReporter& faults, bool wide) {
  merge_dimensions(map);  // each dimension costs every thread a division
  const int64_t elements = std::accumulate(map.shape, map.shape + map.ndim, int64_t{1}, std::multiplies());
  if (std::optional<Launch> transpose = as_transpose(map)) return *transpose;
  if (const WideElementwiseBody body{map}; wide && elements <= INT32_MAX && body.is_possible()) {
    return {elements / kQuad, body};
  }
  if (map.arithmetic == DType::kF32) return {elements, ElementwiseBody<float>{map, faults}};
  if (map.arithmetic == DType::kF64) return {elements, ElementwiseBody<double>{map, faults}};
  return {elements, ElementwiseBody<int64_t>{map, faults}};
}

std::vector<Call> plan_calls(const Kernel& kernel, std::span<std::byte> scratch, const FaultReporter& faults,
                             bool wide) {
  CallPlanner planner{scratch, faults, wide};
  std::visit(planner, kernel);
  return std::move(planner.calls);
}

}  // namespace spmdrun::cuda

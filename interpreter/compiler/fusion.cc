#include "interpreter/compiler/fusion.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <type_traits>

namespace spmdrun {
namespace {

// In bytes of one tensor. A smaller tensor stays in the cache anyway, and a larger tile does not.
constexpr int64_t kMinTiledBytes = 128 << 10;
constexpr int64_t kMaxTileBytes = 512 << 10;
// Elements in the three matrices of one product. A larger one gains nothing from the cache.
constexpr int64_t kMaxTiledProduct = int64_t{1} << 18;
// Bounds the time that the dependence test takes.
constexpr size_t kMaxLoopAccesses = 32;
// The index of a kernel's result, after those of its operands.
constexpr int kResult = 3;

// Calls visit(index, pointer, type, strides) for each operand, and for the result. A number has strides of 0.
void for_each_operand(auto& kernel, const auto& visit) {
  for (int i = 0; i < operand_count(kernel.formula); ++i) {
    visit(i, kernel.operands[i].data, kernel.operands[i].dtype, kernel.operands[i].strides);
  }
  visit(kResult, kernel.out, kernel.out_dtype, kernel.out_strides);
}

int64_t matrix_extent(const MatrixOperand& matrix, int64_t rows, int64_t columns) {
  return matrix.transposed ? (columns - 1) * matrix.leading + rows : (rows - 1) * matrix.leading + columns;
}

// Calls visit(index, pointer, step, extent), in bytes, for each tensor of a kernel that has several tiles. Returns the
// field that counts them.
auto& for_each_tiled_tensor(auto& kernel, const auto& visit) {
  const auto in_bytes = [&](int index, auto& data, DType dtype, int64_t step, int64_t extent) {
    visit(index, data, step * byte_size(dtype), extent * byte_size(dtype));
  };
  if (auto* elementwise = std::get_if<ElementwiseKernel>(&kernel)) {
    for_each_operand(*elementwise, [&](int index, auto& data, DType dtype, const int64_t* strides) {
      int64_t extent = 1;
      for (int d = 1; d < elementwise->ndim; ++d) extent += (elementwise->shape[d] - 1) * strides[d];
      in_bytes(index, data, dtype, strides[0], extent);
    });
    return elementwise->shape[0];
  }
  if (auto* reduce = std::get_if<ReduceKernel>(&kernel)) {
    auto& lines = reduce->lines;
    in_bytes(0, reduce->in, reduce->dtype, lines.length * lines.inner, lines.length * lines.inner);
    in_bytes(kResult, reduce->out, reduce->out_dtype, lines.inner, lines.inner);
    return lines.outer;
  }
  auto& product = std::get<MatmulKernel>(kernel);
  in_bytes(0, product.a.data, product.dtype, product.a.batch_stride, matrix_extent(product.a, product.m, product.k));
  in_bytes(1, product.b.data, product.dtype, product.b.batch_stride, matrix_extent(product.b, product.k, product.n));
  in_bytes(kResult, product.out, product.dtype, product.m * product.n, product.m * product.n);
  return product.batch;
}

int64_t offset_of(const ArenaOffsets& offsets, int index) { return index == kResult ? offsets.out : offsets.in[index]; }

}  // namespace

int64_t tile_count(const Kernel& kernel) {
  if (const auto* elementwise = std::get_if<ElementwiseKernel>(&kernel)) {
    // A transpose is fastest in squares, which thin tiles would spoil.
    const bool transposes = elementwise->formula == ElementwiseOp::kCopy && elementwise->ndim == 2 &&
                            (elementwise->operands[0].strides[1] > 1 || elementwise->out_strides[1] > 1);
    return elementwise->ndim == 0 || can_fault(kernel) || transposes ? 1 : elementwise->shape[0];
  }
  if (const auto* reduce = std::get_if<ReduceKernel>(&kernel)) {
    return reduce->lines.length > 0 ? reduce->lines.outer : 1;
  }
  if (const auto* product = std::get_if<MatmulKernel>(&kernel)) {
    const int64_t elements = product->m * product->n + product->k * (product->m + product->n);
    return product->k > 0 && elements <= kMaxTiledProduct ? product->batch : 1;
  }
  return 1;
}

Kernel some_tiles(const Kernel& kernel, int64_t first, int64_t count) {
  Kernel some = kernel;
  for_each_tiled_tensor(some, [&]<class Void>(int /*index*/, Void*& data, int64_t step, int64_t /*extent*/) {
    data = static_cast<std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>*>(data) + first * step;
  }) = count;
  return some;
}

int64_t largest_tensor_bytes(const Kernel& kernel) {
  int64_t in_a_tile = 1;
  const int64_t tiles = for_each_tiled_tensor(kernel, [&](int /*index*/, auto /*data*/, int64_t step, int64_t extent) {
    in_a_tile = std::max(in_a_tile, std::min(step, extent));
  });
  return in_a_tile * tiles;
}

bool is_worth_tiling(const Kernel& kernel) {
  return tile_count(kernel) > 1 && largest_tensor_bytes(kernel) >= kMinTiledBytes;
}

bool Fuser::ElementAccess::has_same_elements(const ElementAccess& other) const {
  return start == other.start && dtype == other.dtype && is_exact && other.is_exact && dims == other.dims;
}

Fuser::TileAccess Fuser::TileAccess::joined_into(int64_t fewer) const {
  return {fewer, start, step * (tiles / fewer), end_of_first(tiles / fewer) - start, writes};
}

// Whether each tile lies past all of the other's tiles that come before it. Both sides are linear, so two tests do.
bool Fuser::TileAccess::stays_ahead_of(const TileAccess& other) const {
  const auto holds_for = [&](int64_t tile) { return other.end_of_first(tile) <= start + tile * step; };
  return holds_for(1) && holds_for(tiles - 1);
}

Fusion Fuser::add(const Kernel& kernel, const ArenaOffsets& offsets) {
  const Fusion::Link loop = add_to_loop_group(kernel, offsets);
  const Fusion::Link tile = add_to_tile_group(kernel, offsets);
  return {loop, tile, tile_group_.tiles};
}

// A kernel joins unless one of its tensors overlaps one of the group's in a different way, and either is written.
Fusion::Link Fuser::add_to_loop_group(const Kernel& kernel, const ArenaOffsets& offsets) {
  const auto* elementwise = std::get_if<ElementwiseKernel>(&kernel);
  if (elementwise == nullptr || can_fault(kernel)) {
    loop_elements_ = 0;
    return Fusion::kAlone;
  }
  const int64_t* shape = elementwise->shape;
  const int64_t elements = std::accumulate(shape, shape + elementwise->ndim, int64_t{1}, std::multiplies());
  bool joins = elements == loop_elements_ && loop_accesses_.size() < kMaxLoopAccesses;
  std::array<ElementAccess, kResult + 1> own;
  size_t count = 0;
  for_each_operand(*elementwise, [&](int index, const void* /*data*/, DType dtype, const int64_t* strides) {
    const int64_t start = offset_of(offsets, index);
    if (start == ArenaOffsets::kNone) return;
    const int64_t slack = index == 0 ? offsets.slack : 0;
    ElementAccess& access = own[count++];
    access = {start, start + byte_size(dtype) + slack, dtype, {}, slack == 0, index == kResult};
    for (int d = elementwise->ndim - 1, last = -1; d >= 0; --d) {
      if (shape[d] == 1) continue;
      access.end += (shape[d] - 1) * strides[d] * byte_size(dtype);
      if (last < 0 || strides[d] != access.dims[last][0] * access.dims[last][1]) access.dims[++last] = {1, strides[d]};
      access.dims[last][0] *= shape[d];
    }
    joins = joins && std::ranges::none_of(loop_accesses_, [&](const ElementAccess& earlier) {
              return (earlier.writes || access.writes) && earlier.start < access.end && start < earlier.end &&
                     !earlier.has_same_elements(access);
            });
  });
  if (!joins) loop_accesses_.clear();
  loop_elements_ = elements;
  for (const ElementAccess& access : std::span(own).first(count)) {
    const auto same = std::ranges::find_if(loop_accesses_, [&](const auto& a) { return a.has_same_elements(access); });
    if (same == loop_accesses_.end()) {
      loop_accesses_.push_back(access);
    } else {
      same->writes |= access.writes;
    }
  }
  return joins ? Fusion::kJoins : Fusion::kStarts;
}

// Tiling runs a later kernel's first tiles before an earlier kernel's last ones. On several threads it may also run
// its last tiles before the other's first. What is in order stays so when tiles are joined, so the group's own pairs
// need no second look.
Fusion::Link Fuser::link_to_tile_group(const std::vector<TileAccess>& accesses, int64_t tiles) const {
  Fusion::Link link = Fusion::kJoins;
  for (size_t i = 0; i < tile_group_.accesses.size(); ++i) {
    const TileAccess earlier = tile_group_.accesses[i].joined_into(tiles);
    for (const TileAccess& access : accesses) {
      const TileAccess later = access.joined_into(tiles);
      if (!earlier.writes && !later.writes) continue;
      if (earlier.end_of_first(tiles) <= later.start || later.end_of_first(tiles) <= earlier.start) continue;
      if (!earlier.stays_ahead_of(later)) return Fusion::kStarts;
      if (i >= tile_group_.first_unordered && !later.stays_ahead_of(earlier)) link = Fusion::kJoinsInOrder;
    }
  }
  return link;
}

Fusion::Link Fuser::add_to_tile_group(const Kernel& kernel, const ArenaOffsets& offsets) {
  TileGroup& group = tile_group_;
  const int64_t own_tiles = tile_count(kernel);
  if (own_tiles < 2 || (group.kernels == 0 && !is_worth_tiling(kernel))) {
    group = {};
    return Fusion::kAlone;
  }
  std::vector<TileAccess> own;
  for_each_tiled_tensor(kernel, [&](int index, const void* /*data*/, int64_t step, int64_t extent) {
    const int64_t start = offset_of(offsets, index);
    if (start == ArenaOffsets::kNone) return;
    own.push_back({own_tiles, start, step, extent + (index == 0 ? offsets.slack : 0), index == kResult});
  });
  const int64_t tiles = std::gcd(group.tiles, own_tiles);
  const int64_t bytes = largest_tensor_bytes(kernel);
  const bool fits = group.kernels > 0 && group.kernels < kMaxTileGroup && tiles > 1 &&
                    std::max(group.largest_bytes, bytes) / tiles <= kMaxTileBytes;
  const Fusion::Link link = fits ? link_to_tile_group(own, tiles) : Fusion::kStarts;
  if (link == Fusion::kStarts) group = {};
  if (link == Fusion::kStarts && bytes < kMinTiledBytes) return Fusion::kAlone;
  if (link == Fusion::kJoinsInOrder) group.first_unordered = group.accesses.size();
  ++group.kernels;
  group.tiles = std::gcd(group.tiles, own_tiles);
  group.largest_bytes = std::max(group.largest_bytes, bytes);
  group.accesses.insert(group.accesses.end(), own.begin(), own.end());
  return link;
}

}  // namespace spmdrun

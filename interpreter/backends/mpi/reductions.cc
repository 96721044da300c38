#include <algorithm>
#include <array>
#include <utility>

#include "interpreter/backends/mpi/library.h"
#include "ops/cpu/tiles.h"

namespace spmdrun::mpi {
namespace {

constexpr int kOpCount = 3;

template <class T>
void combine_as(DType dtype, ReduceOp op, const void* terms, void* totals, int64_t count) {
  const cpu::TileLoop<T> loop = cpu::loop_for<T>(formula_of(op));
  cpu::Tile<T> left;
  cpu::Tile<T> right;
  for (int64_t start = 0; start < count; start += cpu::kTileLength) {
    const int64_t length = std::min(cpu::kTileLength, count - start);
    std::byte* out = cpu::element_at(totals, dtype, start);
    loop(cpu::load_tile(dtype, cpu::element_at(terms, dtype, start), 1, length, left.data()),
         cpu::load_tile(dtype, out, 1, length, right.data()), nullptr, right.data(), length);
    cpu::convert_to(dtype, out, 1, length, right.data());
  }
}

void combine(DType dtype, ReduceOp op, const void* terms, void* totals, int64_t count) {
  cpu::with_arithmetic(dtype, [&](auto zero) { combine_as<decltype(zero)>(dtype, op, terms, totals, count); });
}

// MPI passes no context, so each pair of a type and an operation needs a function of its own.
template <int... kPair>
constexpr std::array<UserFunction, sizeof...(kPair)> user_functions(std::integer_sequence<int, kPair...> /*pairs*/) {
  return {[](void* terms, void* totals, int* count, void* /*datatype*/) {
    combine(static_cast<DType>(kPair / kOpCount), static_cast<ReduceOp>(kPair % kOpCount), terms, totals, *count);
  }...};
}

}  // namespace

UserFunction user_function_for(DType dtype, ReduceOp op) {
  static constexpr auto kAll = user_functions(std::make_integer_sequence<int, kDTypeCount * kOpCount>());
  return kAll.at(static_cast<int>(dtype) * kOpCount + static_cast<int>(op));
}

}  // namespace spmdrun::mpi

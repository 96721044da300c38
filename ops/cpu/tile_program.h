// Elementwise and fused kernels run as a list of steps, each of which is one loop over a tile. All the steps are run on
// one block of rows before the next, so what they pass to one another stays in the cache.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/cpu/layout.h"
#include "ops/cpu/threads.h"
#include "ops/ir/kernels.h"

namespace spmdrun::cpu {

// A FusedKernel or an ElementwiseKernel, in memory that the caller holds.
struct NodeGraph {
  int64_t elements;
  int64_t row_length;  // 0 unless it reduces rows
  std::span<const FusedComputation::Node> nodes;
  std::span<const Layout> inputs;  // a per-row tensor's lacks the last dimension
  std::span<const Layout> outputs;
  const FusedKernel::Number* numbers;
};

// It is made anew at every launch, so its arrays are neither allocated nor cleared.
struct TileProgram {
  // What a value's address, and the elements that a step works on, depend on.
  enum Index : uint8_t {
    kFixed,
    kElement,  // the tile's first
    kRow,      // the block's first
    kColumn,   // the tile's first, in a row that is longer than a tile
    kTile,     // its number in such a row
    kIndexCount,
  };
  enum Extent : uint8_t {
    kWhole,    // an element for each of the tile's
    kPerRow,   // one for each row of the block
    kUniform,  // kUniformLength copies of one
    kExtentCount,
  };

  struct Value {
    std::byte* memory;  // null: the thread's scratch memory
    int64_t offset;
    int pitch;  // in bytes, for each unit of the index
    Index index;
    Extent extent;
    DType dtype;
  };

  struct Step {
    enum Kind : uint8_t {
      kNumber,   // number `argument`, or its reciprocal if the formula is kDiv
      kGather,   // from input `argument`
      kScatter,  // to output `argument`
      kWiden,    // from any type
      kNarrow,   // to any type
      kRound,    // f32 values to the 16-bit type `argument`
      kRepeat,   // a per-row value along its rows
      kMap,      // `argument` says which operands are uniform
      kFold,     // each row, or one tile of a long row, with the ReduceOp `argument`
      kCombine,  // the folds of a long row
    };
    Kind kind;
    Extent extent;
    DType arithmetic;
    ElementwiseOp formula;
    uint8_t argument;
    int16_t out;  // -1 where there is none
    std::array<int16_t, 3> in;
  };

  // A node takes at most three steps for each operand, and three of its own.
  static constexpr int kMaxSteps = 12 * kMaxFusedNodes;

  // A block is one row if that is longer than a tile.
  int64_t rows;
  int64_t row_length;
  int64_t block_rows;
  int64_t scratch_bytes = 0;
  // The first are run once by each thread, and the others for each block.
  int16_t constant_count = 0;
  int16_t step_count = 0;
  int16_t value_count = 0;
  std::array<Step, 3 * kMaxFusedNodes> constants;
  std::array<Step, kMaxSteps> steps;
  std::array<Value, kMaxSteps> values;
};

void compile(const NodeGraph& graph, TileProgram& program);
KernelFault interpret(const NodeGraph& graph, Threads& threads);

}  // namespace spmdrun::cpu

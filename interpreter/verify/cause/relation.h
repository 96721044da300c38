// How the tensors that the ranks hold at some point relate to the tensor that one device holds there. It is found from
// the values alone, so it also works where no placement is known.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::cause {

// Its elements are f64, whatever the value's type. They are null for a rank that holds nothing.
struct LocalTensor {
  Shape shape;
  eval::Piece cells;
};

struct Relation {
  // From the weakest to the strongest.
  enum Kind : uint8_t {
    kUnknown,      // there was nothing to compare with, or the mesh has too many axes
    kNone,         // none of those below holds
    kRearranged,   // the `parts` have one device's elements between them, in no order that is recognised
    kSomeBlocks,   // each rank has a block of one device's tensor, and some blocks are on no rank
    kOffset,       // each rank has one device's whole numbers less a number of its own, as a local index is
    kAllBlocks,    // each rank has a block, and every block is on some rank, but not where a sharding would put it
    kInterleaved,  // the `parts` are shards of a dimension that a reshape has merged with others, or split
    kPlaced,       // the `parts` are shards along `dims`
    kZero,         // both sides are zero, but for rounding
  };
  Kind kind = kUnknown;
  AxisSet unequal = 0;  // the axes along which the ranks hold different tensors
  AxisSet parts = 0;
  AxisSet terms = 0;
  ReduceOp op = ReduceOp::kSum;  // that combines the terms
  std::vector<int> dims;         // for each mesh axis
  double factor = 1;             // put together, they are one device's tensor times this
  bool is_uneven = false;        // the ranks have tensors of different shapes
  bool is_padded = false;        // put together, they have further entries at the end of a dimension
  bool is_replicated = false;    // all ranks hold one tensor of one device's shape, whether or not it is right
  bool is_constant = false;      // every element on every rank is the same, so a match may be chance
};

// Two numbers that differ always have one of them as their maximum, so that counts only where the program took one.
enum class Extremes : uint8_t { kNotTaken, kTaken };

// If `whole` is given and the relation is kPlaced or kInterleaved, it gets the ranks' tensor as put together.
Relation relate(const Mesh& mesh, const std::vector<LocalTensor>& ranks, const LocalTensor& one_device,
                Extremes extremes, LocalTensor* whole = nullptr);

// Whether they differ by no more than the rounding of a few steps in f64.
bool are_close(const LocalTensor& got, const LocalTensor& want);

}  // namespace spmdrun::cause

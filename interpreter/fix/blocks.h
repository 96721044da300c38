// Whether a program's tensors divide evenly among its ranks. Many right programs are right only if they do.
#pragma once

#include <set>

#include "ops/ir/graph.h"

namespace spmdrun::fix {

struct Blocks {
  std::set<Span> uneven;  // the inputs and expressions whose ranks have blocks of different sizes
  bool has_empty = false;

  // Whether no block is uneven or empty here that is not so in `original`.
  bool are_as_even_as(const Blocks& original) const;
};

Blocks blocks_of(const Graph& graph);

}  // namespace spmdrun::fix

// Forwards to ops/ir/cursor.h until its users have moved.
#pragma once

#include "ops/ir/cursor.h"

namespace spmdrun::plain {

using spmdrun::Cursor;
using spmdrun::last_uses;
using spmdrun::site_of_probe;

inline std::vector<double> execution_counts(const Graph& graph) {
  std::vector<double> counts;
  for (const Instruction& one : graph.instructions) counts.push_back(static_cast<double>(graph.executions(one)));
  return counts;
}

}  // namespace spmdrun::plain

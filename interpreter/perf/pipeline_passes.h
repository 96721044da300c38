// Finds the passes of a pipeline that a program spells out with sends, by following each micro-batch's data.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/perf/pipeline_diagram.h"

namespace spmdrun {

// What the stages do, in the order of the program. The passes have no times yet.
struct PassOrder {
  struct Entry {
    // One stage for a pass. Several stages wait for each other in a collective, such as a barrier.
    std::vector<int> stages;
    std::optional<PipelineDiagram::Pass> pass;
  };

  PipelineDiagram diagram;  // without passes
  std::vector<Entry> entries;
};

// Whether every member needs every other's data, so that none finishes before all have started.
constexpr bool joins_all_members(CollectiveKind kind) {
  using enum CollectiveKind;
  return kind == kAllReduce || kind == kAllGather || kind == kReduceScatter || kind == kBarrier;
}

// Nothing unless every micro-batch takes the same way through the ranks, and each rank on the way computes.
std::optional<PassOrder> find_passes(const Graph& graph);

}  // namespace spmdrun

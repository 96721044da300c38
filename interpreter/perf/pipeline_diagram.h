// The usual diagram of a pipeline's schedule, with a box for each pass of a micro-batch through a stage. The order of
// the passes comes from the program. Their times are those of the textbook model, so no measurement enters it.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun {

struct PipelineDiagram {
  struct Pass {
    bool backward = false;
    int64_t micro_batch = 0;
    int chunk = 0;
    int instruction = -1;  // one of those that the pass computes, if that is known
    // A forward pass takes 1 and a backward pass 2, and a message takes no time.
    double begin = 0;
    double end = 0;
  };

  std::vector<int> ranks;                 // of each stage, in the order in which a micro-batch visits them
  std::vector<std::vector<Pass>> passes;  // of each stage, in order
  int chunks = 1;                         // how often a micro-batch visits each stage
  int64_t micro_batches = 0;
  bool follows_schedule_key = false;  // the order is that of a repeat's `schedule`, which a run does not follow
};

// Of the first pipeline in the program, up to the update of its weights. Nothing if there is none, or if it is too
// long.
std::optional<PipelineDiagram> draw_pipeline(const Graph& graph);

}  // namespace spmdrun

// What each rank did when, in one run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/source.h"

namespace spmdrun {

struct Timeline {
  struct Activity {
    enum Kind : uint8_t {
      kCompute,
      kPack,    // copies into or out of an exchange's buffers
      kPost,    // starts an exchange
      kFinish,  // waits for the peers, and moves data
    };

    Kind kind = kCompute;
    Span span;  // the call or operator; for a backward step, the forward one
    Span step;  // the whole step that contains it
    bool backward = false;
    std::string collective;  // empty for kCompute
  };

  // In nanoseconds since the run began. A rank's slices are in order, never overlap, and last at least 2.
  struct Slice {
    int activity = 0;
    int64_t execution = 0;  // counts the passes through a loop that was not written out
    int64_t begin = 0;
    int64_t end = 0;
    int64_t waiting = 0;  // how much of it went on waiting for a peer
  };

  // From a post to the finish of a rank that its data goes to; in a ring, the next.
  struct Arrow {
    int from_rank = 0;
    int from_slice = 0;
    int to_rank = 0;
    int to_slice = 0;
  };

  std::vector<Activity> activities;
  std::vector<std::vector<Slice>> ranks;
  std::vector<Arrow> arrows;
  bool is_cut = false;  // it ends before the run did
};

}  // namespace spmdrun

// An output with a `rel_error` is held to that bound alone, in every comparison.
#pragma once

#include <optional>

#include "interpreter/verify/subject.h"

namespace spmdrun::verification {

struct BoundedComparison {
  double error = 0;
  Side want;
  const char* against = "";  // in words, unless it is the first comparison
  bool is_held_to_one_device = false;
};

// The first comparison that the run fails, or else the first of all: with its expectation, among its replicas, and with
// one device. `expected` and `one_device` are cut as `got` is, and have no replicas where there is none.
BoundedComparison compare_within_rel_error(const Output& output, const Side& got, const Side& expected,
                                           const Side& one_device);

}  // namespace spmdrun::verification

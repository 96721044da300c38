// The checks that every back end's transport must pass. Call them within a doctest case.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "interpreter/runtime/backend.h"
#include "placement/mesh.h"

namespace spmdrun {

// One back end is open at a time.
using OpenBackend = std::function<std::unique_ptr<Backend>(const Mesh&)>;

constexpr std::array<int, 5> kSuiteRanks = {1, 2, 3, 4, 7};

// Each kind of Exchange, posted by hand: every root, type and reduction, with uneven and empty blocks.
void check_exchanges(const OpenBackend& open, int ranks);
// Each collective, through run_job(): every root and dimension, uneven and empty blocks, strided operands and buckets.
void check_collectives(const OpenBackend& open, int ranks);
// The same within groups, and over several axes at once.
void check_collectives_on_several_axes(const OpenBackend& open);

inline void run_transport_suite(const OpenBackend& open) {
  for (const int ranks : kSuiteRanks) {
    check_exchanges(open, ranks);
    check_collectives(open, ranks);
  }
  check_collectives_on_several_axes(open);
}

}  // namespace spmdrun

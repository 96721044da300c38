// Finds which of one device's parameters each rank's is, and which of its elements the rank holds.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/script/runs.h"

namespace spmdrun::script {

struct Shard {
  int rank = 0;
  int parameter = 0;  // in that rank's recording
  // For each element, its index on one device, or kNone for padding. Nothing, if the rank has the whole tensor.
  std::optional<std::vector<int64_t>> positions;
};

struct PairedParameter {
  std::vector<Shard> shards;
  bool fits = true;  // false if no way was found in which they make up one device's tensor
};

struct Pairing {
  std::vector<PairedParameter> parameters;  // in one device's order
  std::optional<Shard> stray;               // the first of the ranks' that one device does not have
};

Pairing pair_parameters(const Runs& runs, const Mesh& mesh);

}  // namespace spmdrun::script

// How long one step of a rank's plan takes.
#pragma once

#include <map>

#include "interpreter/compiler/plan.h"
#include "interpreter/perf/hardware.h"

namespace spmdrun {

struct KernelCost {
  double seconds = 0;
  double product_operations = 0;
  double other_operations = 0;
};

class CostModel {
 public:
  CostModel(const Hardware& hardware, const Mesh& mesh);

  double launch_seconds() const { return turns_ * hardware_.launch_seconds; }
  // A launch, and then the longer of its arithmetic and its reading and writing.
  KernelCost kernel(const Kernel& kernel) const;
  // From when the last member has arrived.
  double exchange_seconds(const step::Post& post, int rank);

 private:
  int node_of(int rank) const { return rank / ranks_per_node_; }
  // The most nodes that any one group over `axes` lies on.
  int nodes_spanned(AxisSet axes);
  double ring_seconds(const step::Post& post);
  double transfer_seconds(const step::Post& post, const std::vector<Transfer>& transfers, int rank);

  const Hardware& hardware_;
  const Mesh& mesh_;
  int ranks_per_node_;
  double turns_;  // how many ranks share a device
  std::map<AxisSet, int> nodes_spanned_;
};

}  // namespace spmdrun

// Groups a tensor's elements by magnitude, so that a mask of -1e30 has no say in how the other elements are checked.
#pragma once

#include <vector>

#include "interpreter/verify/compare/side.h"

namespace spmdrun::verification {

// A new cluster starts wherever the sorted magnitudes jump by a factor of about 256. Zeros are in the first.
class MagnitudeClusters {
 public:
  MagnitudeClusters(const plain::Cells& cells, bool is_real);

  size_t count() const { return starts_.size() + 1; }
  size_t of(double magnitude) const;
  // The magnitude from which elements are taken for masks: that of a cluster from 8,192 up, beside smaller elements.
  // Infinite if there is none.
  double least_mask() const;

 private:
  std::vector<double> starts_;  // of each cluster but the first
};

bool has_masks(const Side& side);
// `side`, with zeros where `want` has masks. The two have the same shapes.
Side without_masks(const Side& side, const Side& want);

}  // namespace spmdrun::verification

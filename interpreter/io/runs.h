#pragma once

#include <cstdint>

#include "placement/shape.h"

namespace spmdrun {

// A box within a row-major tensor, as runs of equal length that are contiguous in both.
class Runs {
 public:
  Runs(const Shape& whole, const Box& box);

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  // The index, in the whole, of the run's first element. In the box it is run * length().
  int64_t start(int64_t run) const;

 private:
  Shape sizes_;  // of the box's dimensions that lie outside a run
  Shape strides_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  int64_t length_ = 1;
};

Box whole_box(const Shape& shape);

}  // namespace spmdrun

#pragma once

#include <cstdint>

#include "placement/shape.h"

namespace spmdrun {

// A box within a row-major tensor, as runs of equal length that are contiguous in both.
class Runs {
 public:
  Runs(const Shape& whole, const Box& box) {
    if (element_count(box.size) == 0) return;
    sizes_ = box.size;
    strides_ = row_major_strides(whole);
    for (size_t d = 0; d < whole.size(); ++d) first_ += box.offset[d] * strides_[d];
    while (!sizes_.empty() && strides_[sizes_.size() - 1] == length_) {
      length_ *= sizes_.back();
      sizes_.pop_back();
    }
    count_ = element_count(sizes_);
  }

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  // The index, in the whole, of the run's first element. In the box it is run * length().
  int64_t start(int64_t run) const {
    int64_t index = first_;
    for (size_t d = sizes_.size(); d-- > 1; run /= sizes_[d]) index += run % sizes_[d] * strides_[d];
    return sizes_.empty() ? index : index + run * strides_[0];
  }

 private:
  Shape sizes_;  // of the box's dimensions that lie outside a run
  Shape strides_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  int64_t length_ = 1;
};

inline Box whole_box(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

}  // namespace spmdrun

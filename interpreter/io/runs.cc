#include "interpreter/io/runs.h"

namespace spmdrun {

Runs::Runs(const Shape& whole, const Box& box) {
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

int64_t Runs::start(int64_t run) const {
  int64_t index = first_;
  for (size_t d = sizes_.size(); d-- > 1; run /= sizes_[d]) index += run % sizes_[d] * strides_[d];
  return sizes_.empty() ? index : index + run * strides_[0];
}

Box whole_box(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

}  // namespace spmdrun

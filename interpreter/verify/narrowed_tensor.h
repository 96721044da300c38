// A value of the f64 evaluation, held in half the memory until it is needed.
#pragma once

#include <vector>

#include "ops/primitives/evaluation.h"

namespace spmdrun::eval {

class NarrowedTensor {
 public:
  // Whether f32 holds each of its floats exactly, and no other value shares its pieces.
  static bool can_take(const PerRankTensor& tensor);

  // These two free each piece once it is converted. Ranks that shared a piece share it again.
  explicit NarrowedTensor(PerRankTensor tensor);
  PerRankTensor widen() &&;

 private:
  struct SharedPiece {
    std::vector<size_t> ranks;
    std::vector<float, ZerosAllocator<float>> elements;
  };

  size_t ranks_;
  std::vector<SharedPiece> pieces_;
};

}  // namespace spmdrun::eval

// A tensor as text for the page, seen as a matrix whose columns are its last dimension.
//   "2 3 = 1 2 3 4 5 nan"  rows, columns, and every element
//   "2 3 ~ 7.5 0Az3!^"     rows and columns of a sample, its largest magnitude, and a character for each cell: the
//                          magnitude from 0 to z, ! for NaN, or ^ for an infinity
#pragma once

#include <cstdint>
#include <string>

#include "ops/ir/host_tensor.h"

namespace spmdrun::page {

struct Detail {
  int64_t most_numbers = 0;  // a piece with more elements is sampled
  int64_t side = 0;          // the cells along each side of the whole
  int digits = 6;
  bool keeps_extremes = false;  // a cell is the largest element that it covers, and not the first
};

// `piece` is part of a tensor of shape `whole`, and gets its share of the cells.
std::string picture_of(const HostTensor& piece, const Shape& whole, const Detail& detail);
// About the length of that.
int64_t picture_bytes(const Shape& piece, const Shape& whole, const Detail& detail);

}  // namespace spmdrun::page

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spmdrun {

using Shape = std::vector<int64_t>;

// What a program may write. An operation may use one more dimension inside.
constexpr int kMaxDims = 8;

int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
std::string to_string(const Shape& shape);

// A rectangular part of a tensor.
struct Box {
  Shape offset;
  Shape size;
  bool operator==(const Box&) const = default;
};

// Where they do not meet, some size is 0.
Box intersect(const Box& a, const Box& b);

}  // namespace spmdrun

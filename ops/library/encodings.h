// The arithmetic of the lossy codecs.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "ops/ir/value_ref.h"

namespace spmdrun {

// Each part has one row for each rank whose message it holds.
using Message = std::array<ValueRef, 2>;

struct Encoding {
  // Of one row of floats.
  std::function<Message(const ValueRef& row)> encode;
  // The sum of what the rows stand for, `length` floats in all.
  std::function<ValueRef(const Message& message, const Extent& length)> decode_sum;
};

Encoding int8_encoding();
Encoding sign_encoding();
Encoding topk_encoding(double fraction);

// x as [first dimension, the rest], if two factors of that rank are smaller.
std::optional<ValueRef> as_compressible_matrix(const ValueRef& x, int64_t rank);
// A right factor that looks random, and is the same on every rank.
ValueRef starting_factor(const ValueRef& matrix, int64_t rank);
// A column that has become zero would stay zero for good.
ValueRef with_dead_columns_from(const ValueRef& factor, const ValueRef& fresh);
// A column that depends on the earlier ones becomes zero.
ValueRef orthonormal_columns(const ValueRef& matrix);

}  // namespace spmdrun

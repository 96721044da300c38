// The arithmetic of the lossy codecs.
#pragma once

#include <array>
#include <functional>
#include <optional>

#include "ops/ir/value_ref.h"

namespace spmdrun {

// Each part has one row for each rank whose message it holds.
using Message = std::array<Term, 2>;

struct Encoding {
  // Of one row of floats.
  std::function<Message(const Term& row)> encode;
  // The sum of what the rows stand for, `length` floats in all.
  std::function<Term(const Message& message, const Extent& length)> decode_sum;
};

Encoding int8_encoding();
Encoding sign_encoding();
Encoding topk_encoding(double fraction);

// x as [first dimension, the rest], if two factors of that rank are smaller.
std::optional<Term> as_compressible_matrix(const Term& x, int64_t rank);
// A right factor that looks random, and is the same on every rank.
Term starting_factor(const Term& matrix, int64_t rank);
// A column that has become zero would stay zero for good.
Term with_dead_columns_from(const Term& factor, const Term& fresh);
// A column that depends on the earlier ones becomes zero.
Term orthonormal_columns(const Term& matrix);

}  // namespace spmdrun

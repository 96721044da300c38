#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ops/ir/dtype.h"
#include "ops/ir/host_tensor.h"
#include "ops/ir/scalar.h"
#include "placement/layout.h"
#include "support/source.h"

namespace spmdrun {

// Numbers written out in the program, row-major.
struct WrittenTensor {
  Shape shape;
  std::vector<Scalar> values;
  Span span;
};

// One entry for each rank; nothing stands for `null`.
using WrittenPieces = std::vector<std::optional<WrittenTensor>>;

// A tensor within a file whose header has been read and checked.
struct StoredTensor {
  std::string path;
  Shape shape;
  DType dtype = DType::kF32;  // the language's type that holds its values
  int element_bytes = 4;      // in the file, which may hold a type that the language lacks (i16, u32)
  bool is_unsigned = false;
  uint64_t offset = 0;
  bool column_major = false;
  bool big_endian = false;
  Span span;
  std::string key;  // none in a .npy file
};

// Each rank's own dump, or nothing where a rank holds nothing.
using StoredPieces = std::vector<std::optional<StoredTensor>>;

// Each element is a function of the seed, the input's name and the element's index in the whole. Along partial and
// varying axes, the rank's index is mixed in too.
struct GeneratedTensor {
  enum Kind { kNormal, kUniform, kRandint, kZeros, kOnes, kArange };
  Kind kind = kNormal;
  uint64_t seed = 0;
  Scalar low;
  Scalar high;
  double deviation = 1;
};

// Where an input's values come from, and where they start on the real mesh.
struct InputSource {
  std::string name;  // "ws[2]" or "layers[3].up" for a leaf of a list or a record
  Span span;         // of the name under `inputs`, which all the leaves share
  DType dtype = DType::kF32;
  Layout layout;
  // A pointer is to the whole value, which the caller of the library owns.
  std::variant<GeneratedTensor, StoredTensor, std::shared_ptr<const WrittenTensor>,
               std::shared_ptr<const WrittenPieces>, std::shared_ptr<const StoredPieces>, const HostTensor*>
      values;

  bool is_given_in_pieces() const {
    return std::holds_alternative<std::shared_ptr<const WrittenPieces>>(values) ||
           std::holds_alternative<std::shared_ptr<const StoredPieces>>(values);
  }
};

}  // namespace spmdrun

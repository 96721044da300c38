#include "interpreter/io/formats.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/diagnostic.h"

namespace spmdrun {

bool set_element_type(StoredTensor& stored, std::string_view name, std::string_view DTypeInfo::*format) {
  for (const DTypeInfo& row : kDTypes) {
    if (name.empty() || name != row.*format) continue;
    stored.dtype = row.type;
    stored.element_bytes = row.bytes;
    stored.is_unsigned = row.kind == DTypeInfo::kUnsigned;
    return true;
  }
  // Integers of a type that the language lacks are widened. NumPy counts bytes, and safetensors bits.
  for (const int bytes : {2, 4, 8}) {
    const bool is_npy = format == &DTypeInfo::npy;
    const std::string size = std::to_string(is_npy ? bytes : 8 * bytes);
    stored.dtype = signed_type_wider_than(bytes);
    stored.element_bytes = bytes;
    stored.is_unsigned = name == (is_npy ? "u" : "U") + size;
    if (stored.is_unsigned || name == (is_npy ? "i" : "I") + size) return true;
  }
  return false;
}

uint64_t checked_byte_count(const OpenFile& file, const StoredTensor& stored) {
  if (stored.shape.size() > kMaxDims) {
    refuse(
        ErrorCode::kOverLimit, file.span(),
        fmt::format("the tensor in {} has more than the {} dimensions that a tensor may have", file.path(), kMaxDims),
        "reshape it before saving");
  }
  // A size of 0 does not excuse the others, from which strides are computed.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t product = 1;
  for (const int64_t size : stored.shape) {
    if (size > kMaxElements / product) {
      file.reject(fmt::format("claims a tensor of shape {}, which no file can hold", to_string(stored.shape)));
    }
    product *= std::max<int64_t>(size, 1);
  }
  return static_cast<uint64_t>(element_count(stored.shape) * stored.element_bytes);
}

}  // namespace spmdrun

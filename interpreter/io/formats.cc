#include "interpreter/io/formats.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/diagnostic.h"

namespace spmdrun {

bool set_element_type(StoredTensor& stored, char kind, uint64_t bytes) {
  struct Holder {
    char kind;
    uint64_t bytes;
    DType dtype;
  };
  constexpr auto kHolders = std::to_array<Holder>({
      {'f', 8, DType::kF64},
      {'f', 4, DType::kF32},
      {'f', 2, DType::kF16},
      {'i', 8, DType::kI64},
      {'i', 4, DType::kI32},
      {'i', 2, DType::kI32},
      {'i', 1, DType::kI8},
      {'u', 8, DType::kI64},
      {'u', 4, DType::kI64},
      {'u', 2, DType::kI32},
      {'u', 1, DType::kU8},
      {'b', 1, DType::kBool},
  });
  for (const Holder& holder : kHolders) {
    if (holder.kind != kind || holder.bytes != bytes) continue;
    stored.dtype = holder.dtype;
    stored.element_bytes = static_cast<int>(bytes);
    stored.is_unsigned = kind == 'u';
    return true;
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

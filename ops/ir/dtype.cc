#include "ops/ir/dtype.h"

#include <algorithm>

namespace spmdrun {

std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeInfo& row : kDTypes) {
    if (!name.empty() && std::ranges::find(row.names, name) != row.names.end()) return row.type;
  }
  return std::nullopt;
}

DType signed_type_wider_than(int bytes) {
  DType narrowest = DType::kI64;
  for (const DTypeInfo& row : kDTypes) {
    if (row.kind == DTypeInfo::kSigned && row.bytes > bytes && row.bytes < byte_size(narrowest)) narrowest = row.type;
  }
  return narrowest;
}

}  // namespace spmdrun

#include "ops/ir/dtype.h"

#include <array>

namespace spmdrun {
namespace {

constexpr std::array<std::array<std::string_view, 3>, kDTypeCount> kNames = {{
    {"f64", "float64", "double"},
    {"f32", "float32", "fp32"},
    {"bf16", "bfloat16"},
    {"f16", "float16", "fp16"},
    {"i64", "int64", "long"},
    {"i32", "int32"},
    {"i8", "int8"},
    {"u8", "uint8"},
    {"bool"},
}};

}  // namespace

std::string_view name_of(DType type) { return kNames[static_cast<int>(type)][0]; }

std::optional<DType> dtype_named(std::string_view name) {
  for (int type = 0; type < kDTypeCount; ++type) {
    for (const std::string_view known : kNames[type]) {
      if (!known.empty() && known == name) return static_cast<DType>(type);
    }
  }
  return std::nullopt;
}

}  // namespace spmdrun

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace spmdrun {

// A bool is one byte, 0 or 1.
enum class DType : uint8_t { kF64, kF32, kBF16, kF16, kI64, kI32, kI8, kU8, kBool };
constexpr int kDTypeCount = 9;

constexpr bool is_float(DType type) { return type <= DType::kF16; }
constexpr bool is_half(DType type) { return type == DType::kBF16 || type == DType::kF16; }
constexpr bool is_integer(DType type) { return !is_float(type) && type != DType::kBool; }

constexpr int byte_size(DType type) {
  if (type == DType::kF64 || type == DType::kI64) return 8;
  if (type == DType::kF32 || type == DType::kI32) return 4;
  return is_half(type) ? 2 : 1;
}

// The type that arithmetic on `type` is done in: f64, f32 or i64.
constexpr DType arithmetic_type(DType type) {
  if (!is_float(type)) return DType::kI64;
  return type == DType::kF64 ? DType::kF64 : DType::kF32;
}

std::string_view name_of(DType type);
// Takes PyTorch's and NumPy's names too ("float32", "bfloat16", "long").
std::optional<DType> dtype_named(std::string_view name);

}  // namespace spmdrun

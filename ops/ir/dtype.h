// The element types. Their properties come from one table, and code that needs a type's storage goes through
// visit_dtype().
#pragma once

#include <array>
#include <cfloat>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#ifdef __CUDACC__
#define SPMDRUN_ANYWHERE __host__ __device__ __forceinline__
#else
#define SPMDRUN_ANYWHERE [[gnu::always_inline]] inline
#endif

namespace spmdrun {

enum class DType : uint8_t { kF64, kF32, kBF16, kF16, kI64, kI32, kI8, kU8, kBool, kF8E4M3, kF8E5M2 };

struct DTypeInfo {
  enum Kind : uint8_t { kFloat, kSigned, kUnsigned, kBool };  // a bool is one byte, 0 or 1

  DType type;
  Kind kind;
  int bytes;
  int digits;                             // binary digits of precision, as in std::numeric_limits
  double largest;                         // finite value, of a float type
  std::array<std::string_view, 3> names;  // the language's own, then PyTorch's and NumPy's
  std::string_view safetensors;
  std::string_view npy;  // without the byte order; empty if NumPy lacks the type

  // Of any type but a float.
  constexpr int64_t max_integer() const { return INT64_MAX >> (63 - digits); }
  constexpr int64_t min_integer() const { return kind == kSigned ? -max_integer() - 1 : 0; }
};

inline constexpr auto kDTypes = std::to_array<DTypeInfo>({
    {DType::kF64, DTypeInfo::kFloat, 8, 53, DBL_MAX, {"f64", "float64", "double"}, "F64", "f8"},
    {DType::kF32, DTypeInfo::kFloat, 4, 24, FLT_MAX, {"f32", "float32", "fp32"}, "F32", "f4"},
    {DType::kBF16, DTypeInfo::kFloat, 2, 8, 0x1.fep127, {"bf16", "bfloat16"}, "BF16", ""},
    {DType::kF16, DTypeInfo::kFloat, 2, 11, 0x1.ffcp15, {"f16", "float16", "fp16"}, "F16", "f2"},
    {DType::kI64, DTypeInfo::kSigned, 8, 63, 0, {"i64", "int64", "long"}, "I64", "i8"},
    {DType::kI32, DTypeInfo::kSigned, 4, 31, 0, {"i32", "int32"}, "I32", "i4"},
    {DType::kI8, DTypeInfo::kSigned, 1, 7, 0, {"i8", "int8"}, "I8", "i1"},
    {DType::kU8, DTypeInfo::kUnsigned, 1, 8, 0, {"u8", "uint8"}, "U8", "u1"},
    {DType::kBool, DTypeInfo::kBool, 1, 1, 0, {"bool"}, "BOOL", "b1"},
    {DType::kF8E4M3, DTypeInfo::kFloat, 1, 4, 448, {"f8e4m3", "float8_e4m3fn"}, "F8_E4M3", ""},
    {DType::kF8E5M2, DTypeInfo::kFloat, 1, 3, 57344, {"f8e5m2", "float8_e5m2"}, "F8_E5M2", ""},
});
constexpr int kDTypeCount = kDTypes.size();

constexpr const DTypeInfo& info_of(DType type) { return kDTypes[static_cast<int>(type)]; }

// A bit for each row of `table` for which `holds`. GPU code cannot index the host's tables, but can test such a mask.
template <class Table, class Predicate>
constexpr uint64_t rows_where(const Table& table, Predicate holds) {
  static_assert(std::tuple_size_v<Table> <= 64);
  uint64_t mask = 0;
  for (size_t row = 0; row < table.size(); ++row) mask |= uint64_t{holds(table[row])} << row;
  return mask;
}

static_assert(rows_where(kDTypes, [](const DTypeInfo& row) { return &info_of(row.type) != &row; }) == 0,
              "the rows must be in the order of the enum");

constexpr uint64_t kFloatTypes =
    rows_where(kDTypes, [](const DTypeInfo& row) { return row.kind == DTypeInfo::kFloat; });
constexpr uint64_t kOneByteTypes = rows_where(kDTypes, [](const DTypeInfo& row) { return row.bytes == 1; });
constexpr uint64_t kTwoByteTypes = rows_where(kDTypes, [](const DTypeInfo& row) { return row.bytes == 2; });

// GPU code may call these.
constexpr bool is_float(DType type) { return (kFloatTypes >> static_cast<int>(type) & 1) != 0; }
constexpr bool is_half(DType type) { return ((kFloatTypes & kTwoByteTypes) >> static_cast<int>(type) & 1) != 0; }
// These are for storage and traffic. A program casts, moves, selects and compares them, but does no arithmetic in them.
constexpr bool is_float8(DType type) { return ((kFloatTypes & kOneByteTypes) >> static_cast<int>(type) & 1) != 0; }
// Whether a program's default float type may be this one.
constexpr bool is_arithmetic_float(DType type) { return is_float(type) && !is_float8(type); }
// It has no infinity, so what is too large for it becomes its largest value.
constexpr bool saturates(DType type) { return type == DType::kF8E4M3; }
constexpr bool is_integer(DType type) { return !is_float(type) && type != DType::kBool; }
// The type that arithmetic on `type` is done in: f64, f32 or i64.
constexpr DType arithmetic_type(DType type) {
  if (!is_float(type)) return DType::kI64;
  return type == DType::kF64 ? DType::kF64 : DType::kF32;
}

constexpr int byte_size(DType type) { return info_of(type).bytes; }
constexpr std::string_view name_of(DType type) { return info_of(type).names[0]; }
constexpr double largest_finite(DType type) { return info_of(type).largest; }
// The most that rounding to a float type changes a value, relative to it.
constexpr double unit_roundoff(DType type) { return 1 / static_cast<double>(uint64_t{1} << info_of(type).digits); }

// Takes PyTorch's and NumPy's names too ("float32", "bfloat16", "long").
std::optional<DType> dtype_named(std::string_view name);
// The narrowest signed type of more than `bytes`, or i64 if there is none.
DType signed_type_wider_than(int bytes);

// Calls `visit` with `type` as a std::integral_constant, so that it is compiled once for each type.
template <int kRow = 0, class Visit>
SPMDRUN_ANYWHERE auto visit_dtype(DType type, const Visit& visit) {
  constexpr auto kType = static_cast<DType>(kRow);
  if constexpr (kRow + 1 < kDTypeCount) {
    if (type != kType) return visit_dtype<kRow + 1>(type, visit);
  }
  return visit(std::integral_constant<DType, kType>());
}

}  // namespace spmdrun

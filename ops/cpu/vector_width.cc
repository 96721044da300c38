#include "ops/cpu/vector_width.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace spmdrun::cpu {
namespace {

Width processors_width() {
#ifdef __x86_64__
  __builtin_cpu_init();  // this may run before the constructor that would call it
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (!has_avx2) return Width::kPlain;
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return has_avx512 ? Width::kAvx512 : Width::kAvx2;
#else
  return Width::kPlain;
#endif
}

Width allowed_width() {
  const char* setting = std::getenv("SPMDRUN_VECTORS");
  const std::string_view name = setting == nullptr ? "" : setting;
  return name == "plain" ? Width::kPlain : name == "avx2" ? Width::kAvx2 : Width::kAvx512;
}

}  // namespace

Width vector_width() {
  static const Width kWidth = std::min(processors_width(), allowed_width());
  return kWidth;
}

bool has_bf16_instructions() {
#ifdef __x86_64__
  return vector_width() == Width::kAvx512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_fast_bf16_vectors() {
#ifdef __x86_64__
  return has_bf16_instructions() && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace spmdrun::cpu

#include "ops/cpu/wide.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace spmdrun::cpu {
namespace {

Width processors_width() {
#ifdef __x86_64__
  __builtin_cpu_init();  // this may run before the constructor that would call it
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Width::kPlain;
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

}  // namespace spmdrun::cpu

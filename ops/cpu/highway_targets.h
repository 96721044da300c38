// Highway compiles a file once for each Width. Such a file includes this before any header of Highway's.
// The choice among them is made here: Highway's own needs libhwy.so, and the command must run on hosts without it.
#pragma once

#include "ops/cpu/vector_width.h"

#define HWY_DISABLED_TARGETS \
  (HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#define HWY_DISABLE_PCLMUL_AES
// So every compiler has the same fallback, with one lane.
#define HWY_BROKEN_EMU128 1

// The address of a function in HWY_NAMESPACE, as compiled for vector_width().
#define SPMDRUN_WIDEST(function)                                    \
  ::spmdrun::cpu::widest<decltype(&HWY_STATIC_DISPATCH(function))>( \
      &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

namespace spmdrun::cpu {

template <class Function>
Function widest(Function plain, Function avx2, Function avx512) {
  const Width width = vector_width();
  const Function chosen = width == Width::kAvx512 ? avx512 : width == Width::kAvx2 ? avx2 : nullptr;
  return chosen != nullptr ? chosen : plain;
}

}  // namespace spmdrun::cpu

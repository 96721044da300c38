#include "tools/soundness/runs.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "ops/ir/element.h"
#include "ops/ir/verifier.h"

namespace spmdrun::soundness {
namespace {

constexpr double kVisibleChange = 1e-3;
// What is zero but for rounding has no relative error.
constexpr double kMinChange = 1e-10;

// Element by element, since in a norm one mask would hide all the others.
bool differs(const HostTensor& mutated, const HostTensor& original) {
  if (mutated.shape != original.shape) return true;
  const auto is_unchanged = [](double got, double want) {
    return got == want || (std::isfinite(want) && std::abs(got - want) <= kVisibleChange * std::abs(want) + kMinChange);
  };
  return !std::ranges::equal(elements_of(mutated), elements_of(original), is_unchanged);
}

}  // namespace

Program compile_in(std::optional<DType> dtype, const ProgramFile& program) {
  return Program::compile(program, {.dtype = dtype}, verify_graph);
}

Report verify_in(std::optional<DType> dtype, const ProgramFile& program, FixSearch search) {
  return compile_in(dtype, program).verify({.fix_search = search});
}

Report run_unverified(const ProgramFile& program, std::optional<DType> dtype) {
  return compile_in(dtype, program).run({.whole_outputs = true});
}

Report run_all_in_f64(const std::string& path, std::string text) {
  for (const std::string_view narrow : {", bf16)", ", f16)", ", f32)"}) {
    for (size_t at = text.find(narrow); at != std::string::npos; at = text.find(narrow, at)) {
      text.replace(at, narrow.size(), ", f64)");
    }
  }
  return run_unverified({path, std::move(text)}, DType::kF64);
}

std::vector<double> elements_of(const HostTensor& tensor) {
  std::vector<double> elements(element_count(tensor.shape));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    elements[i] = load_element<double>(tensor.dtype, tensor.bytes.data(), i);
  }
  return elements;
}

bool has_changed(const Report& mutant, const Report& original) {
  for (size_t i = 0; i < original.values.size(); ++i) {
    const Pieces& got = mutant.values[i].pieces;
    const Pieces& want = original.values[i].pieces;
    // The terms of a sum can change without it.
    if ((original.values[i].placement + mutant.values[i].placement).find("partial") != std::string::npos) {
      const std::optional<HostTensor>& whole = mutant.values[i].whole;
      const std::optional<HostTensor>& wanted = original.values[i].whole;
      if (whole && wanted && differs(*whole, *wanted)) return true;
      continue;
    }
    const auto holder = std::find_if(want.begin(), want.end(), [](const auto& piece) { return piece.has_value(); });
    for (size_t rank = 0; rank < got.size(); ++rank) {
      const std::optional<HostTensor>& piece = got[rank];
      const std::optional<HostTensor>& wanted = want[rank] ? want[rank] : *holder;
      if (piece && wanted && differs(*piece, *wanted)) return true;
    }
  }
  return false;
}

}  // namespace spmdrun::soundness

#include "tools/soundness/runs.h"

#include <string_view>
#include <utility>

#include "ops/ir/element.h"
#include "ops/ir/verifier.h"

namespace spmdrun::soundness {

Program compile_in(std::optional<DType> dtype, const ProgramFile& program) {
  return Program::compile(program, {.dtype = dtype}, verify_graph);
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

}  // namespace spmdrun::soundness

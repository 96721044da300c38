// In place of dlopen: the libraries are in this binary, all but NVRTC.
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "interpreter/backends/cuda/nvidia_library.h"
#include "support/diagnostic.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

namespace spmdrun::cuda {

NvidiaLibrary::NvidiaLibrary(std::string file_name, const char* variable, const std::string& remedy)
    : file_name_(std::move(file_name)) {
  if (const char* file = std::getenv(variable); file != nullptr && !std::filesystem::exists(file)) {
    fail(ErrorCode::kBackendUnavailable, {}, "the stand-in pretends that " + file_name_ + " did not load", remedy);
  }
}

void* NvidiaLibrary::address_of(const char* symbol) const {
  if (file_name_.starts_with("libnvrtc")) {
    if (void* address = stand_in::find_nvrtc_symbol(symbol)) return address;
    fail(ErrorCode::kBackendUnavailable, {}, "the stand-in did not find the toolkit's " + file_name_);
  }
  return file_name_.starts_with("libnccl") ? stand_in::find_nccl_symbol(symbol) : stand_in::find_cublas_symbol(symbol);
}

}  // namespace spmdrun::cuda

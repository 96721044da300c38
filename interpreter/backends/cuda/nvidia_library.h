#pragma once

#include <string>

#include "support/dynamic_library.h"

namespace spmdrun::cuda {

// One of NVIDIA's libraries, loaded for the life of the process. Its errors are the Failure `backend-unavailable`.
class NvidiaLibrary {
 public:
  // Loads the file that the environment's `variable` names. Without one, looks for `file_name` where the system does,
  // then in the CUDA Toolkit, then in the wheels that come with PyTorch. `remedy` is for when it is missing.
  NvidiaLibrary(std::string file_name, const char* variable, const std::string& remedy);

  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string file_name_;
  DynamicLibrary library_{{}};
};

}  // namespace spmdrun::cuda

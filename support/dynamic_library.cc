#include "support/dynamic_library.h"

#include <dlfcn.h>

namespace spmdrun {

DynamicLibrary::DynamicLibrary(const std::vector<std::string>& files, Scope scope) {
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_LAZY | (scope == kGlobal ? RTLD_GLOBAL : RTLD_LOCAL));
    if (is_loaded()) return;
    error_ = dlerror();
  }
}

void* DynamicLibrary::address_of(const char* name) const { return is_loaded() ? dlsym(handle_, name) : nullptr; }

}  // namespace spmdrun

#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

namespace spmdrun {

// A shared library that is loaded for the life of the process, so that the product starts where it is not installed.
class DynamicLibrary {
 public:
  enum Scope { kLocal, kGlobal };  // kGlobal is for a library whose plug-ins look up its symbols

  // Loads the first of `files` that loads.
  explicit DynamicLibrary(const std::vector<std::string>& files, Scope scope = kLocal) {
    for (const std::string& file : files) {
      handle_ = dlopen(file.c_str(), RTLD_LAZY | (scope == kGlobal ? RTLD_GLOBAL : RTLD_LOCAL));
      if (is_loaded()) return;
      error_ = dlerror();
    }
  }

  bool is_loaded() const { return handle_ != nullptr; }
  // The loader's message about the last file that did not load.
  const std::string& error() const { return error_; }

  // Null if the library is not loaded, or lacks the symbol.
  template <class Symbol>
  Symbol* find(const char* name) const {
    return is_loaded() ? reinterpret_cast<Symbol*>(dlsym(handle_, name)) : nullptr;
  }

 private:
  void* handle_ = nullptr;
  std::string error_;
};

// Declares a member that points to `function` in the member `library`, with the type that its header gives it.
#define SPMDRUN_IMPORT(function) decltype(&::function) function = library.find<decltype(::function)>(#function)

}  // namespace spmdrun

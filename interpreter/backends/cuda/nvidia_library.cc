#include "interpreter/backends/cuda/nvidia_library.h"

#include <glob.h>

#include <cstdlib>
#include <sstream>
#include <utility>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes = {environment("VIRTUAL_ENV"), environment("CONDA_PREFIX")};
  std::istringstream path(environment("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) prefixes.push_back(folder + "/..");
  }
  prefixes.push_back(environment("HOME") + "/.local");
  // A relative prefix would load code from whichever folder the user happens to be in.
  std::erase_if(prefixes, [](const std::string& prefix) { return !prefix.starts_with('/'); });
  return prefixes;
}

std::vector<std::string> likely_files(const std::string& file_name) {
  std::vector<std::string> patterns;
  if (const std::string home = environment("CUDA_HOME"); !home.empty()) patterns.push_back(home + "/lib*/");
  patterns.emplace_back("/usr/local/cuda/lib*/");
  for (const std::string& prefix : python_prefixes()) {
    patterns.push_back(prefix + "/lib/python3*/*-packages/nvidia/*/lib/");
  }
  std::vector<std::string> files = {file_name};
  for (const std::string& pattern : patterns) {
    glob_t found{};
    if (glob((pattern + file_name).c_str(), 0, nullptr, &found) == 0) {
      files.insert(files.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    }
    globfree(&found);
  }
  return files;
}

}  // namespace

NvidiaLibrary::NvidiaLibrary(std::string file_name, const char* variable, const std::string& remedy)
    : file_name_(std::move(file_name)) {
  const std::string chosen = environment(variable);
  library_ = DynamicLibrary({chosen.empty() ? file_name_ : chosen});
  if (!library_.is_loaded() && chosen.empty()) library_ = DynamicLibrary(likely_files(file_name_));
  if (library_.is_loaded()) return;
  fail(ErrorCode::kBackendUnavailable, {},
       "the cuda back end needs " + file_name_ + ", which did not load: " + library_.error(),
       std::string("set ") + variable + " to the library's file, or " + remedy);
}

void* NvidiaLibrary::address_of(const char* symbol) const {
  if (void* address = library_.find<void>(symbol)) return address;
  fail(ErrorCode::kBackendUnavailable, {}, "the " + file_name_ + " that was loaded has no " + symbol,
       "install a newer one, or use --backend cpu");
}

}  // namespace spmdrun::cuda

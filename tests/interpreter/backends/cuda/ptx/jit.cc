#include "tests/interpreter/backends/cuda/ptx/jit.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "support/dynamic_library.h"
#include "tests/interpreter/backends/cuda/ptx/emulator.h"

namespace spmdrun::ptx {

void load_module(const std::string& ptx) {
  namespace fs = std::filesystem;
  std::string name = fs::temp_directory_path() / "spmdrun-ptx-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Fault("no folder could be made to translate PTX in");
  const fs::path folder = name;
  for (const auto& [path, text] : translator_files()) {
    fs::create_directories((folder / path).parent_path());
    std::ofstream(folder / path) << text;
  }
  std::ofstream(folder / "module.ptx") << ptx;
  // The system's Python comes first, since a wrapper on the PATH may take longer to start than the translation takes.
  const std::string command = fmt::format(
      "cd '{}' && export PATH=/usr/bin:$PATH && {{ python3 -BS tests/interpreter/backends/cuda/ptx/translate.py "
      "module.ptx module.c && cc {} -shared -fPIC -I. module.c -o module.so -lm; }} >log 2>&1",
      name, SPMDRUN_PTX_C_FLAGS);
  std::string error;
  if (std::system(command.c_str()) != 0) {
    std::ifstream log(folder / "log");
    error = "PTX could not be translated: " + std::string(std::istreambuf_iterator<char>(log), {});
  } else if (const DynamicLibrary module({(folder / "module.so").string()}); !module.is_loaded()) {
    error = module.error();
  }
  fs::remove_all(folder);
  if (!error.empty()) throw Fault(error);
}

}  // namespace spmdrun::ptx

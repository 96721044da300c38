// NVRTC needs no GPU, so the toolkit's own compiles the generated kernels. The emulator cannot run machine code, and so
// the PTX that it was made from is handed out in its place.
#include <nvrtc.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "support/dynamic_library.h"
#include "tests/interpreter/backends/cuda/stand_in/machine.h"

namespace spmdrun::stand_in {
namespace {

struct RealNvrtc {
  std::string name = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
  DynamicLibrary library{{SPMDRUN_TOOLKIT "/lib64/" + name, SPMDRUN_TOOLKIT "/lib/" + name, name}};
  SPMDRUN_IMPORT(nvrtcVersion);
  SPMDRUN_IMPORT(nvrtcCompileProgram);
  SPMDRUN_IMPORT(nvrtcGetCUBINSize);
  SPMDRUN_IMPORT(nvrtcGetCUBIN);
};

const RealNvrtc& real_nvrtc() {
  static const RealNvrtc loaded;
  return loaded;
}

nvrtcResult pretend_version(int* major, int* minor) {
  const nvrtcResult status = real_nvrtc().nvrtcVersion(major, minor);
  *minor += machine().settings.nvrtc_is_newer ? 1 : 0;
  return status;
}

nvrtcResult compile_and_count(nvrtcProgram program, int count, const char* const* options) {
  const int number = ++machine().calls["nvrtcCompileProgram"];
  const nvrtcResult status = real_nvrtc().nvrtcCompileProgram(program, count, options);
  size_t size = 0;
  const char* const folder = std::getenv("SPMDRUN_STAND_IN_CUBINS");
  if (folder != nullptr && real_nvrtc().nvrtcGetCUBINSize(program, &size) == NVRTC_SUCCESS) {
    std::string cubin(size, '\0');
    real_nvrtc().nvrtcGetCUBIN(program, cubin.data());
    std::ofstream(std::string(folder) + "/" + std::to_string(number) + ".cubin", std::ios::binary) << cubin;
  }
  return status;
}

}  // namespace

void* find_nvrtc_symbol(const std::string& name) {
  if (!real_nvrtc().library.is_loaded()) return nullptr;
  if (name == "nvrtcVersion") return reinterpret_cast<void*>(&pretend_version);
  if (name == "nvrtcCompileProgram") return reinterpret_cast<void*>(&compile_and_count);
  const std::string cubin = "nvrtcGetCUBIN";
  return real_nvrtc().library.find<void>(
      (name.starts_with(cubin) ? "nvrtcGetPTX" + name.substr(cubin.size()) : name).c_str());
}

}  // namespace spmdrun::stand_in

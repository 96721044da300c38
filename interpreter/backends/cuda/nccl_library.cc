#include "interpreter/backends/cuda/nccl_library.h"

#include <fmt/core.h>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

// The minimum that docs/gpu.md states.
constexpr int kOldestVersion = NCCL_VERSION(2, 22, 0);
constexpr const char* kWithoutNccl = "run on one GPU with CUDA_VISIBLE_DEVICES=0";

int version_of(const NvidiaLibrary& library) {
  int code = 0;
  library.find<decltype(ncclGetVersion)>("ncclGetVersion")(&code);
  return code;
}

// Up to 2.8, the minor version had one digit of the code.
std::string nccl_version_text(int code) {
  const int major_unit = code < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", code / major_unit, code % major_unit / 100, code % 100);
}

NvidiaLibrary load_library() {
  NvidiaLibrary library("libnccl.so.2", "SPMDRUN_NCCL", kWithoutNccl);
  if (const int version = version_of(library); version < kOldestVersion) {
    fail(ErrorCode::kBackendUnavailable, {},
         fmt::format("the cuda back end needs NCCL {} or later, and the one that loaded is {}",
                     nccl_version_text(kOldestVersion), nccl_version_text(version)),
         fmt::format("set SPMDRUN_NCCL to the file of a newer libnccl.so.2, or {}", kWithoutNccl));
  }
  return library;
}

}  // namespace

const Nccl& nccl() {
  static const Nccl loaded{load_library()};
  return loaded;
}

std::string nccl_version() { return nccl_version_text(version_of(nccl().library)); }

std::string new_nccl_id() {
  ncclUniqueId id;
  check_nccl(nccl().ncclGetUniqueId(&id), "ncclGetUniqueId");
  return {id.internal, sizeof id.internal};
}

void check_nccl(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess) return;
  fail(ErrorCode::kDeviceError, {}, fmt::format("NCCL failed in {}: {}", doing, nccl().ncclGetErrorString(result)),
       kNcclHelp);
}

}  // namespace spmdrun::cuda

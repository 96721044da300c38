#include "interpreter/backends/cuda/generated_kernels.h"

#include <algorithm>
#include <utility>

#include "interpreter/backends/cuda/nvrtc_library.h"
#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

// What one more plain kernel costs, by an H100's data sheet.
constexpr double kSecondsForLaunch = 2e-6;
constexpr double kSecondsForElement = 4e-12;
// Compiling takes tens of times as long, but the cache spreads that over many runs.
constexpr double kMinSecondsToSave = 2e-3;
constexpr int kMaxLibraries = 2048;

double seconds_saved_by_fusing(const FusedComputation& computation) {
  using Node = FusedComputation::Node;
  double seconds = -kSecondsForLaunch;
  double passes = -1;
  for (const Node& node : computation.nodes) {
    if (node.kind == Node::kLoad || node.kind == Node::kNumber) continue;
    seconds += kSecondsForLaunch;
    passes += node.kind == Node::kReduce || !node.is_per_row ? 1 : 0;
  }
  return seconds + std::max(passes, 0.0) * static_cast<double>(computation.elements()) * kSecondsForElement;
}

bool has_nvrtc() {
  static const bool loads = [] {
    try {
      return !nvrtc_version().empty();
    } catch (const Failure&) {
      return false;
    }
  }();
  return loads;
}

}  // namespace

GeneratedKernels::GeneratedKernels(Stream& stream, const Features& features) : stream_(stream), features_(features) {
  stream.check(cudaGetDeviceProperties(&gpu_, stream.gpu()), "describing itself");
}

// CUDA's runtime can load code from 12.8 on.
#if CUDART_VERSION >= 12080

GeneratedKernels::~GeneratedKernels() {
  if (libraries_ == 0 || !stream_.can_clean_up()) return;
  for (const auto& [text, module] : modules_) {
    if (module.library != nullptr) cudaLibraryUnload(module.library);
  }
}

void GeneratedKernels::load(Module& module, const FusedSource& source) {
  if (source.uses_maths_library && !nvrtc_matches_build()) return;
  const std::string image = compile_for(gpu_, source.text);
  stream_.wait_for_gpu();  // or loading would, with no deadline
  stream_.select();
  const char* const doing = "loading a generated kernel";
  stream_.check(cudaLibraryLoadData(&module.library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), doing);
  ++libraries_;
  cudaKernel_t function = nullptr;
  stream_.check(cudaLibraryGetKernel(&function, module.library, kGeneratedKernelName), doing);
  stream_.load_kernel(function);
  if (const int bytes = source.grid.shared_bytes; bytes > 0) {
    stream_.check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), doing);
  }
  module.function = function;
}

#else

GeneratedKernels::~GeneratedKernels() = default;
void GeneratedKernels::load(Module& /*module*/, const FusedSource& /*source*/) {}

#endif

void GeneratedKernels::forget_expired() {
  if (prepared_.size() <= 2 * prepared_after_sweep_) return;
  std::erase_if(prepared_, [](const auto& entry) { return entry.second.computation.expired(); });
  prepared_after_sweep_ = prepared_.size();
}

void GeneratedKernels::prepare(const FusedKernel& kernel, int64_t executions) {
  if (!features_.fusion) return;
  forget_expired();
  Prepared& prepared = prepared_[kernel.computation.get()];
  FusedSource source =
      generate_source(*kernel.computation, features_.wide_loads, static_cast<int>(gpu_.sharedMemPerBlockOptin));
  Module& module = modules_[source.text];
  module.seconds_to_save += static_cast<double>(executions) * seconds_saved_by_fusing(*kernel.computation);
  const auto is_worth_it = [&] {
    return module.seconds_to_save >= kMinSecondsToSave && libraries_ < kMaxLibraries &&
           Deadline::clock::now() < stream_.deadline() && has_nvrtc();
  };
  if (!module.was_tried && (features_.always_generates || is_worth_it())) {
    try {
      load(module, source);
    } catch (const QueuedFailure&) {
      throw;
    } catch (const PeerFailure&) {
      throw;
    } catch (const Failure&) {
      if (features_.always_generates) throw;
    }
    module.was_tried = true;
  }
  source.text = std::string();
  prepared = {kernel.computation, std::move(source), &module};
}

std::optional<GeneratedLaunch> GeneratedKernels::launch_of(const FusedKernel& kernel) const {
  const auto entry = prepared_.find(kernel.computation.get());
  if (entry == prepared_.end()) return std::nullopt;
  const auto& [computation, source, module] = entry->second;
  if (computation.expired() || module->function == nullptr || !source.suits(kernel)) return std::nullopt;
  return GeneratedLaunch{module->function, source.grid, source.arguments_for(kernel)};
}

}  // namespace spmdrun::cuda

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "interpreter/backends/cuda/features.h"
#include "interpreter/backends/cuda/stream.h"
#include "ops/cuda/fused_source.h"

struct CUlib_st;

namespace spmdrun::cuda {

// The kernels that NVRTC has made for one GPU. A FusedKernel that has none runs as plain kernels, with the same bits.
class GeneratedKernels {
 public:
  GeneratedKernels(Stream& stream, const Features& features);
  ~GeneratedKernels();
  GeneratedKernels(const GeneratedKernels&) = delete;
  GeneratedKernels& operator=(const GeneratedKernels&) = delete;

  // As Device::prepare. It compiles and loads the kernel once that seems worth its cost.
  void prepare(const FusedKernel& kernel, int64_t executions);
  std::optional<GeneratedLaunch> launch_of(const FusedKernel& kernel) const;

 private:
  // One for all the computations that have the same source, as the layers of a model and its ranks do.
  struct Module {
    double seconds_to_save = 0;
    bool was_tried = false;
    CUlib_st* library = nullptr;
    const void* function = nullptr;
  };
  struct Prepared {
    std::weak_ptr<const FusedComputation> computation;  // once it expires, another may have its address
    FusedSource source;                                 // without the text
    const Module* module = nullptr;
  };

  void load(Module& module, const FusedSource& source);
  void forget_expired();

  Stream& stream_;
  Features features_;
  cudaDeviceProp gpu_{};
  std::map<std::string, Module> modules_;  // by source
  std::map<const FusedComputation*, Prepared> prepared_;
  size_t prepared_after_sweep_ = 0;
  int libraries_ = 0;
};

}  // namespace spmdrun::cuda

#pragma once

namespace spmdrun::cuda {

// The ways of going faster. Each can be switched off, to measure it or to rule it out as the cause of a fault.
struct Features {
  bool fusion = true;
  bool wide_loads = true;
  bool tensor_cores = true;
  bool graphs = true;
  bool overlap = true;
  bool queueing = true;

  // Every fused kernel is generated, however small, and it is an error if one cannot be.
  bool always_generates = false;
};

// All but those that SPMDRUN_GPU_OFF lists. Throws a Refusal if it lists anything else. SPMDRUN_GPU_GENERATE=always
// sets `always_generates`.
Features features_from_environment();

}  // namespace spmdrun::cuda

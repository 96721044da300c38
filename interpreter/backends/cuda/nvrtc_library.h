#pragma once

#include <string>

struct cudaDeviceProp;

namespace spmdrun::cuda {

// All of these load NVRTC, or throw a Failure.
std::string nvrtc_version();
// Whether it is of the build's release of CUDA, and so has the maths library that the plain kernels have.
bool nvrtc_matches_build();
// Compiles a FusedSource's text into what CUDA can load on that GPU, unless the KernelCache has the result.
std::string compile_for(const cudaDeviceProp& gpu, const std::string& source);

}  // namespace spmdrun::cuda

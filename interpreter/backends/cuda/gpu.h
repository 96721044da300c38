#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/clock.h"
#include "interpreter/backends/cuda/comm_stream.h"
#include "interpreter/backends/cuda/generated_kernels.h"
#include "interpreter/backends/cuda/launch_queue.h"
#include "interpreter/backends/cuda/memory.h"
#include "interpreter/backends/cuda/stream.h"

namespace spmdrun::cuda {

// What the ranks on one GPU share.
struct Gpu {
  Gpu(int index, Deadline opened, size_t scratch_bytes = kScratchBytes)
      : stream(index, features.overlap),
        memory(stream),
        blas(stream, memory, features.tensor_cores),
        clock(stream, opened),
        scratch(memory.allocate(scratch_bytes), scratch_bytes) {
    stream.load_kernels();
  }

  Features features = features_from_environment();
  Stream stream;
  Memory memory;
  Blas blas;
  Clock clock;
  GeneratedKernels generated{stream, features};
  std::span<std::byte> scratch;
  LaunchQueue launch_queue{stream, blas, clock, generated, scratch, features};
  CommStream comm_stream{stream};
  std::byte* order_keys = nullptr;  // for the exchanges, once the GPU is in a communicator
};

// Neighbouring ranks share a GPU, in blocks whose sizes differ by one at most.
struct Gpus {
  int ranks = 0;
  std::vector<Gpu*> all;

  int count() const { return static_cast<int>(all.size()); }
  int position_of(int rank) const { return static_cast<int>(int64_t{rank} * count() / ranks); }
  Gpu& of(int rank) const { return *all[position_of(rank)]; }
};

}  // namespace spmdrun::cuda

#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <variant>
#include <vector>

#include "interpreter/backends/cuda/blas.h"
#include "interpreter/backends/cuda/clock.h"
#include "interpreter/backends/cuda/features.h"

namespace spmdrun::cuda {

// Kernels that one rank launched in a row.
struct Batch {
  int rank = 0;
  std::vector<Kernel> kernels;
  std::vector<FaultReporter> reporters;  // one for each kernel, with its instruction

  int instruction(size_t kernel) const { return reporters[kernel].instruction; }
};

// One call of CUDA or cuBLAS. It computes the batch's kernels [first, end), or a part of one.
struct Command {
  std::variant<Launch, MatmulKernel> work;
  size_t first = 0;
  size_t end = 0;
};

class CommandGraph;

// Defers a rank's kernels, to launch a loop group as one kernel, and a batch that repeats as a CUDA graph. Any other
// use of the stream starts them first, so work runs in the order in which it was asked for.
class LaunchQueue {
 public:
  LaunchQueue(Stream& stream, Blas& blas, Clock& clock, std::byte* scratch, const Features& features);
  ~LaunchQueue();

  void add(int rank, const Kernel& kernel, const FaultReporter& reporter);
  // As Clock::stamp. Kernels that run as one share their time equally.
  void stamp(int rank, double* seconds);
  // Call before memory that they use is freed.
  void forget_graphs();

 private:
  struct Stamp {
    size_t kernels_before = 0;
    double* seconds = nullptr;
  };

  bool belongs(int rank, const Kernel& kernel, int instruction) const;
  void begin_batch(int rank);
  void issue(const Command& command);
  bool replay(std::span<const Command> commands);
  void start_and_stamp(std::span<const Command> commands);

  Stream& stream_;
  Blas& blas_;
  Clock& clock_;
  std::byte* scratch_;
  Features features_;
  Batch batch_;  // current only while the stream has deferred work
  std::vector<Stamp> stamps_;
  // By a batch's rank, first instruction and length. Null if it has been seen only once.
  std::map<std::tuple<int, int, size_t>, std::unique_ptr<CommandGraph>> graphs_;
  int graph_count_ = 0;
};

}  // namespace spmdrun::cuda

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
#include "interpreter/backends/cuda/generated_kernels.h"

namespace spmdrun::cuda {

// Kernels that one rank launched in a row.
struct Batch {
  int rank = 0;
  std::vector<Kernel> kernels;
  std::vector<FaultReporter> reporters;  // one for each kernel, with its instruction

  int instruction(size_t kernel) const { return reporters[kernel].instruction; }
};

// One call of CUDA or cuBLAS. It computes one of the batch's kernels, or a part of one.
struct Command {
  std::variant<Launch, GeneratedLaunch, Product> work;
  size_t kernel = 0;
};

class CommandGraph;

// Defers a rank's kernels, to launch a batch that repeats as a CUDA graph. Any other use of the stream starts them
// first, so work runs in the order in which it was asked for.
class LaunchQueue {
 public:
  LaunchQueue(Stream& stream, Blas& blas, Clock& clock, const GeneratedKernels& generated, std::span<std::byte> scratch,
              const Features& features);
  ~LaunchQueue();

  void add(int rank, const Kernel& kernel, const FaultReporter& reporter);
  // As Clock::stamp. The commands of a graph share its time equally.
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
  std::vector<Command> commands() const;
  void issue(const Command& command);
  void end_step(size_t kernel);
  bool replay(std::span<const Command> commands);
  void start_and_stamp(std::span<const Command> commands);

  Stream& stream_;
  Blas& blas_;
  Clock& clock_;
  const GeneratedKernels& generated_;
  std::span<std::byte> scratch_;
  Features features_;
  Batch batch_;  // current only while the stream has deferred work
  std::vector<Stamp> stamps_;
  // By a batch's rank, first instruction and length. Null if it has been seen only once.
  std::map<std::tuple<int, int, size_t>, std::unique_ptr<CommandGraph>> graphs_;
  int graph_count_ = 0;
};

}  // namespace spmdrun::cuda

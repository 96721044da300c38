#pragma once

#include <functional>
#include <span>
#include <variant>
#include <vector>

#include "interpreter/backends/cuda/stream.h"

namespace spmdrun::cuda {

// Kernels that one rank launched in a row.
struct Batch {
  int rank = 0;
  std::vector<Kernel> kernels;
  std::vector<FaultReporter> reporters;  // one for each kernel, with its instruction
  std::vector<Fusion::Link> loop_links;  // likewise

  int instruction(size_t kernel) const { return reporters[kernel].instruction; }
};

// One call of CUDA or cuBLAS. It computes the batch's kernels [first, end), or a part of one.
struct Command {
  std::variant<Launch, MatmulKernel> work;
  size_t first = 0;
  size_t end = 0;
};

// A batch's commands as a CUDA graph, which one call launches.
class CommandGraph {
 public:
  // Fewer gain nothing. More might make the stream wait for room while it is being captured.
  static constexpr size_t kMinCommands = 3;
  static constexpr size_t kMaxCommands = 256;

  // `issue` puts a command on the stream. Nothing runs yet.
  CommandGraph(Stream& stream, const Batch& batch, std::span<const Command> commands,
               const std::function<void(const Command&)>& issue);
  ~CommandGraph();
  CommandGraph(const CommandGraph&) = delete;
  CommandGraph& operator=(const CommandGraph&) = delete;

  // Whether the graph can stand for these commands. Its kernels can take other arguments, but not its products.
  bool suits(const Batch& batch, std::span<const Command> commands) const;
  void launch(const Batch& batch, std::span<const Command> commands);

 private:
  struct Node {
    size_t first = 0;
    size_t end = 0;
    const void* function = nullptr;  // null for a product
    cudaGraphNode_t handle = nullptr;
  };

  explicit CommandGraph(Stream& stream) : stream_(stream) {}
  void check(cudaError_t status) const;
  cudaGraphNode_t last_captured() const;

  Stream& stream_;
  Batch batch_;  // whose arguments the nodes have
  std::vector<Node> nodes_;
  cudaGraph_t graph_ = nullptr;  // kept, since the nodes' handles belong to it
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace spmdrun::cuda

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "interpreter/backends/cuda/batch.h"
#include "interpreter/backends/cuda/stream.h"

namespace spmdrun::cuda {

// A batch's commands as a CUDA graph, which one call launches.
class CommandGraph {
 public:
  // Fewer gain nothing. More might make the stream wait for room while it is being captured.
  static constexpr size_t kFewestCommands = 3;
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

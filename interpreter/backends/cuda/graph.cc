#include "interpreter/backends/cuda/graph.h"

#include <utility>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

const void* function_of(const Command& command) {
  const auto* launch = std::get_if<Launch>(&command.work);
  return launch == nullptr ? nullptr : entry_for(launch->body.index());
}

}  // namespace

// Having delegated, this constructor runs the destructor if it throws.
CommandGraph::CommandGraph(Stream& stream, const Batch& batch, std::span<const Command> commands,
                           const std::function<void(const Command&)>& issue)
    : CommandGraph(stream) {
  batch_ = batch;
  // A stream cannot be asked for its progress during a capture, and instantiating may allocate.
  stream.wait_for_gpu();
  stream.select();
  check(cudaStreamBeginCapture(stream.handle(), cudaStreamCaptureModeThreadLocal));  // NCCL's threads go on
  try {
    for (const Command& command : commands) {
      issue(command);
      const void* function = function_of(command);
      nodes_.push_back({command.first, command.end, function, function == nullptr ? nullptr : last_captured()});
    }
  } catch (...) {
    cudaStreamEndCapture(stream.handle(), &graph_);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream.handle(), &graph_));
  check(cudaGraphInstantiate(&executable_, graph_, 0));
}

CommandGraph::~CommandGraph() {
  if (!stream_.can_clean_up()) return;
  if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
  if (graph_ != nullptr) cudaGraphDestroy(graph_);
}

void CommandGraph::check(cudaError_t status) const { stream_.check(status, "making or launching a CUDA graph"); }

cudaGraphNode_t CommandGraph::last_captured() const {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  const cudaGraphNode_t* nodes = nullptr;
  size_t count = 0;
#if CUDART_VERSION >= 13000
  const cudaGraphEdgeData* edges = nullptr;
  check(cudaStreamGetCaptureInfo(stream_.handle(), &status, nullptr, nullptr, &nodes, &edges, &count));
#else
  check(cudaStreamGetCaptureInfo(stream_.handle(), &status, nullptr, nullptr, &nodes, &count));
#endif
  if (status != cudaStreamCaptureStatusActive || count != 1) {
    fail(ErrorCode::kDeviceError, {}, "CUDA did not capture a kernel as one node of a graph", kDeviceErrorHelp);
  }
  return nodes[0];
}

bool CommandGraph::suits(const Batch& batch, std::span<const Command> commands) const {
  if (batch.rank != batch_.rank || commands.size() != nodes_.size()) return false;
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const auto& [first, end, function, handle] = nodes_[i];
    if (commands[i].first != first || commands[i].end != end || function_of(commands[i]) != function) return false;
    if (batch.instruction(first) != batch_.instruction(first)) return false;
    if (function == nullptr && batch.kernels[first] != batch_.kernels[first]) return false;
  }
  return true;
}

void CommandGraph::launch(const Batch& batch, std::span<const Command> commands) {
  stream_.throttle(nodes_.size());
  const std::vector<Node> nodes = std::exchange(nodes_, {});  // so that it suits nothing if an update throws
  bool has_changed = false;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    bool differs = can_fault(batch.kernels[node.first]);  // its reporter has a new number every time
    for (size_t k = node.first; k < node.end; ++k) differs = differs || batch.kernels[k] != batch_.kernels[k];
    if (!differs) continue;
    const KernelCall call(std::get<Launch>(commands[i].work),
                          stream_.breadcrumb(batch.rank, batch.instruction(node.first)));
    check(cudaGraphExecKernelNodeSetParams(executable_, node.handle, &call.parameters()));
    has_changed = true;
  }
  if (has_changed) batch_ = batch;
  nodes_ = nodes;
  check(cudaGraphLaunch(executable_, stream_.handle()));
}

}  // namespace spmdrun::cuda

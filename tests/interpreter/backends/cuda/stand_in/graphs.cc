// The CUDA runtime's calls for graphs that are captured from one stream.
#include <algorithm>
#include <utility>

#include "tests/interpreter/backends/cuda/stand_in/machine.h"

using namespace spmdrun::stand_in;

struct CUgraphNode_st {
  std::function<void()> run;
  const void* function = nullptr;
};

struct CUgraph_st {
  int gpu = 0;
  int frees = 0;  // on its GPU, before the capture
  std::vector<std::shared_ptr<CUgraphNode_st>> nodes;
  cudaGraphNode_t last = nullptr;
};

struct CUgraphExec_st {
  int gpu = 0;
  int frees = 0;
  std::vector<std::weak_ptr<CUgraphNode_st>> origins;
  std::vector<CUgraphNode_st> nodes;
  int unfinished = 0;  // launches
};

namespace {

cudaGraph_t captured = nullptr;

template <class Body>
cudaError_t in_capture(cudaStream_t stream, Body body) {
  return on_gpu_even_in_capture([&](PretendGpu& /*gpu*/) {
    require_stream(stream, current_gpu());
    require(machine().capturing == stream, "a stream that is not being captured");
    body();
    return cudaSuccess;
  });
}

}  // namespace

void spmdrun::stand_in::enqueue_kernel(cudaStream_t stream, std::function<void()> run, const void* function) {
  if (machine().capturing != stream) return enqueue(stream, std::move(run));
  captured->nodes.push_back(std::make_shared<CUgraphNode_st>(CUgraphNode_st{std::move(run), function}));
  captured->last = captured->nodes.back().get();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return on_gpu([&](PretendGpu& gpu) {
    require_stream(stream, current_gpu());
    require(mode == cudaStreamCaptureModeThreadLocal, "a capture that restricts other threads, or checks nothing");
    machine().capturing = stream;
    captured = new CUgraph_st{current_gpu(), gpu.frees};
    ++machine().handles;
    ++machine().launches.captures;
    return cudaSuccess;
  });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** nodes,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* graph, const cudaGraphNode_t** nodes, size_t* count) {
#endif
  return in_capture(stream, [&] {
    require(id == nullptr && graph == nullptr, "a question about a capture that the stand-in cannot answer");
    *status = cudaStreamCaptureStatusActive;
    *nodes = &captured->last;
    *count = captured->last == nullptr ? 0 : 1;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return in_capture(stream, [&] {
    machine().capturing = nullptr;
    *pGraph = std::exchange(captured, nullptr);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(graph->gpu == current_gpu() && flags == 0, "a graph of another GPU, or with flags");
    require(!has_collective(graph->gpu), "instantiating a graph, which may allocate, behind a collective");
    *pGraphExec = new CUgraphExec_st{graph->gpu, graph->frees, {graph->nodes.begin(), graph->nodes.end()}};
    for (const auto& node : graph->nodes) (*pGraphExec)->nodes.push_back(*node);
    ++machine().handles;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecKernelNodeSetParams(cudaGraphExec_t hGraphExec, cudaGraphNode_t node,
                                             const cudaKernelNodeParams* pNodeParams) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(hGraphExec->gpu == current_gpu(), "a graph of another GPU");
    const auto& origins = hGraphExec->origins;
    const auto origin =
        std::find_if(origins.begin(), origins.end(), [&](const auto& one) { return one.lock().get() == node; });
    require(node != nullptr && origin != origins.end(), "a node of another graph, or of one that is destroyed");
    CUgraphNode_st& own = hGraphExec->nodes[origin - origins.begin()];
    require(own.function == pNodeParams->func, "changing a node's function, or a library's node");
    own.run = bind_kernel(hGraphExec->gpu, *pNodeParams);
    ++machine().launches.changed_nodes;
    return cudaSuccess;
  });
}

// Later changes to the nodes do not reach this launch.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return on_gpu([&](PretendGpu& gpu) {
    require_stream(stream, current_gpu());
    require(graphExec->gpu == current_gpu(), "a graph of another GPU");
    require(graphExec->frees == gpu.frees, "a graph whose memory may have been freed");
    for (const CUgraphNode_st& node : graphExec->nodes) enqueue(stream, node.run);
    enqueue(stream, [graphExec] { --graphExec->unfinished; });
    ++graphExec->unfinished;
    ++machine().launches.graphs;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    require(graphExec->unfinished == 0, "destroying a graph that is still queued");
    require(!has_collective(graphExec->gpu), "destroying a graph, which may free memory, behind a collective");
    delete graphExec;
    --machine().handles;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return on_gpu([&](PretendGpu& /*gpu*/) {
    delete graph;
    --machine().handles;
    return cudaSuccess;
  });
}

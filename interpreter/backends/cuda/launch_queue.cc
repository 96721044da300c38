#include "interpreter/backends/cuda/launch_queue.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr size_t kMaxKernels = 128;
// A batch of light kernels ends where the instruction's number passes a multiple of this. If it ended after a count of
// kernels, one early end would shift all the later ones, and no batch of a long loop would be like an earlier one.
constexpr int kInstructionsInBatch = 64;
constexpr int kMaxGraphs = 512;
constexpr size_t kMaxRemembered = size_t{1} << 16;
// A few microseconds of a recent GPU, by its data sheet.
constexpr double kMaxLightElements = 1 << 20;
constexpr double kMultiplicationsPerElement = 128;

double work_of(const Lines& lines) { return 1.0 * lines.outer * lines.length * lines.inner; }
double work_of(const ElementwiseKernel& kernel) {
  return std::accumulate(kernel.shape, kernel.shape + kernel.ndim, 1.0, std::multiplies());
}
double work_of(const IotaKernel& iota) { return iota.count; }
double work_of(const IndexKernel& index) {
  return work_of(Lines{index.table.outer, index.table.length + index.entries, index.table.inner});
}
double work_of(const MatmulKernel& product) {
  const double m = product.m;
  const double n = product.n;
  const double k = product.k;
  return product.batch * std::max({m * n, m * k, k * n, m * n * k / kMultiplicationsPerElement});
}
double work_of(const FusedKernel& fused) { return fused.computation->elements(); }
double work_of(const AttentionKernel& attention) {
  const AttentionProblem& problem = *attention.problem;
  return 1.0 * problem.heads() * problem.group() * problem.queries * problem.keys;
}
auto work_of(const auto& kernel) -> decltype(work_of(kernel.lines)) { return work_of(kernel.lines); }

// Whether launching it takes about as long as running it.
bool is_light(const Kernel& kernel) {
  return std::visit([](const auto& one) { return work_of(one); }, kernel) <= kMaxLightElements;
}

std::vector<Command> commands_for(const Batch& batch, std::byte* scratch, const Features& features) {
  std::vector<Command> commands;
  commands.reserve(batch.kernels.size());
  for (size_t first = 0, end = 0; first < batch.kernels.size(); first = end) {
    end = first + 1;
    const Kernel& kernel = batch.kernels[first];
    if (const auto* product = std::get_if<MatmulKernel>(&kernel); product != nullptr && Blas::takes(*product)) {
      commands.push_back({*product, first, end});
      continue;
    }
    for (const Launch& launch : plan_launches(kernel, scratch, batch.reporters[first], features.wide_loads)) {
      commands.push_back({launch, first, end});
    }
  }
  return commands;
}

// Names the step that a failure is about, which is earlier than the one at which it is found.
template <class Work>
auto attributing_to(int rank, int instruction, const Work& work) {
  try {
    return work();
  } catch (const QueuedFailure&) {
    throw;
  } catch (const PeerFailure&) {
    throw;
  } catch (const Failure& failure) {
    throw QueuedFailure(failure.diagnostics.front(), rank, instruction);
  }
}

// Entry k is how many commands it takes to compute k kernels, with a fused one counted in equal parts.
std::vector<double> progress_through(std::span<const Command> commands, size_t kernels) {
  std::vector<double> progress(kernels + 1);
  for (size_t i = 0; i < commands.size(); ++i) {
    const size_t first = commands[i].first;
    const size_t count = commands[i].end - first;
    for (size_t k = 1; k <= count; ++k) progress[first + k] = i + static_cast<double>(k) / count;
  }
  for (size_t k = 1; k <= kernels; ++k) progress[k] = std::max(progress[k], progress[k - 1]);
  return progress;
}

const void* function_of(const Command& command) {
  const auto* launch = std::get_if<Launch>(&command.work);
  return launch == nullptr ? nullptr : entry_for(launch->body.index());
}

}  // namespace

// A batch's commands as a CUDA graph, which one call launches.
class CommandGraph {
 public:
  // Fewer gain nothing. More might make the stream wait for room while it is being captured.
  static constexpr size_t kMinCommands = 3;
  static constexpr size_t kMaxCommands = 256;

  // `issue` puts a command on the stream. Nothing runs yet.
  // Having delegated, this constructor runs the destructor if it throws.
  CommandGraph(Stream& stream, const Batch& batch, std::span<const Command> commands,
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

  ~CommandGraph() {
    if (!stream_.can_clean_up()) return;
    if (executable_ != nullptr) cudaGraphExecDestroy(executable_);
    if (graph_ != nullptr) cudaGraphDestroy(graph_);
  }

  CommandGraph(const CommandGraph&) = delete;
  CommandGraph& operator=(const CommandGraph&) = delete;

  // Whether the graph can stand for these commands. Its kernels can take other arguments, but not its products.
  bool suits(const Batch& batch, std::span<const Command> commands) const {
    if (batch.rank != batch_.rank || commands.size() != nodes_.size()) return false;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const auto& [first, end, function, handle] = nodes_[i];
      if (commands[i].first != first || commands[i].end != end || function_of(commands[i]) != function) return false;
      if (batch.instruction(first) != batch_.instruction(first)) return false;
      if (function == nullptr && batch.kernels[first] != batch_.kernels[first]) return false;
    }
    return true;
  }

  void launch(const Batch& batch, std::span<const Command> commands) {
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
      check(cudaGraphExecKernelNodeSetParams(executable_, node.handle, &call.parameters));
      has_changed = true;
    }
    if (has_changed) batch_ = batch;
    nodes_ = nodes;
    check(cudaGraphLaunch(executable_, stream_.handle()));
  }

 private:
  struct Node {
    size_t first = 0;
    size_t end = 0;
    const void* function = nullptr;  // null for a product
    cudaGraphNode_t handle = nullptr;
  };

  explicit CommandGraph(Stream& stream) : stream_(stream) {}

  void check(cudaError_t status) const { stream_.check(status, "making or launching a CUDA graph"); }

  cudaGraphNode_t last_captured() const {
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

  Stream& stream_;
  Batch batch_;  // whose arguments the nodes have
  std::vector<Node> nodes_;
  cudaGraph_t graph_ = nullptr;  // kept, since the nodes' handles belong to it
  cudaGraphExec_t executable_ = nullptr;
};

LaunchQueue::LaunchQueue(Stream& stream, Blas& blas, Clock& clock, std::byte* scratch, const Features& features)
    : stream_(stream), blas_(blas), clock_(clock), scratch_(scratch), features_(features) {}
LaunchQueue::~LaunchQueue() = default;

bool LaunchQueue::belongs(int rank, const Kernel& kernel, int instruction) const {
  if (rank != batch_.rank || batch_.kernels.size() == kMaxKernels) return false;
  const Kernel& first = batch_.kernels.front();
  return is_light(first) && is_light(kernel) &&
         instruction / kInstructionsInBatch == batch_.instruction(0) / kInstructionsInBatch;
}

void LaunchQueue::begin_batch(int rank) {
  batch_.rank = rank;
  batch_.kernels.clear();
  batch_.reporters.clear();
  stamps_.clear();
  stream_.defer([this] {
    attributing_to(batch_.rank, batch_.instruction(0),
                   [&] { start_and_stamp(commands_for(batch_, scratch_, features_)); });
  });
}

void LaunchQueue::add(int rank, const Kernel& kernel, const FaultReporter& reporter) {
  if (stream_.has_deferred() && !belongs(rank, kernel, reporter.instruction)) stream_.flush_deferred();
  if (!stream_.has_deferred()) begin_batch(rank);
  batch_.kernels.push_back(kernel);
  batch_.reporters.push_back(reporter);
  if (!features_.graphs || !is_light(kernel)) stream_.flush_deferred();
}

void LaunchQueue::stamp(int rank, double* seconds) {
  if (stream_.has_deferred() && rank == batch_.rank) return stamps_.push_back({batch_.kernels.size(), seconds});
  stream_.flush_deferred();
  clock_.stamp({Clock::Share{seconds, 1}});
}

void LaunchQueue::forget_graphs() {
  stream_.wait_for_gpu();
  graphs_.clear();
  graph_count_ = 0;
}

void LaunchQueue::issue(const Command& command) {
  const int instruction = batch_.instruction(command.first);
  attributing_to(batch_.rank, instruction, [&] {
    if (const auto* product = std::get_if<MatmulKernel>(&command.work)) return blas_.multiply(*product);
    stream_.launch(std::get<Launch>(command.work), stream_.breadcrumb(batch_.rank, instruction));
  });
}

// The first time, a batch is launched plainly. That also lets cuBLAS load its kernels outside a capture.
bool LaunchQueue::replay(std::span<const Command> commands) {
  if (!features_.graphs || !is_light(batch_.kernels.front()) || commands.size() < CommandGraph::kMinCommands ||
      commands.size() > CommandGraph::kMaxCommands) {
    return false;
  }
  const std::tuple key(batch_.rank, batch_.instruction(0), batch_.kernels.size());
  const auto entry = graphs_.find(key);
  if (entry == graphs_.end()) {
    if (graphs_.size() < kMaxRemembered) graphs_.emplace(key, nullptr);
    return false;
  }
  std::unique_ptr<CommandGraph>& graph = entry->second;
  if (graph == nullptr && graph_count_ < kMaxGraphs && blas_.has_run(batch_.kernels)) {
    graph = std::make_unique<CommandGraph>(stream_, batch_, commands, [this](const Command& one) { issue(one); });
    ++graph_count_;
  }
  if (graph == nullptr || !graph->suits(batch_, commands)) return false;
  graph->launch(batch_, commands);
  return true;
}

void LaunchQueue::start_and_stamp(std::span<const Command> commands) {
  const std::vector<double> progress = progress_through(commands, batch_.kernels.size());
  auto stamp = stamps_.begin();
  double timed = 0;
  const auto stamp_up_to = [&](double started) {
    std::vector<Clock::Share> shares;
    for (; stamp != stamps_.end() && progress[stamp->kernels_before] <= started; ++stamp) {
      shares.push_back(
          {stamp->seconds, started > timed ? (progress[stamp->kernels_before] - timed) / (started - timed) : 1});
    }
    if (shares.empty()) return;
    clock_.stamp(std::move(shares));
    timed = started;
  };
  if (!replay(commands)) {
    for (size_t i = 0; i < commands.size(); ++i) {
      issue(commands[i]);
      stamp_up_to(i + 1.0);
    }
  }
  stamp_up_to(commands.size());
}

}  // namespace spmdrun::cuda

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

// Null for a product.
const void* function_of(const Command& command) {
  if (const auto* launch = std::get_if<Launch>(&command.work)) return entry_for(launch->body.index());
  const auto* generated = std::get_if<GeneratedLaunch>(&command.work);
  return generated == nullptr ? nullptr : generated->function;
}

KernelCall kernel_call_of(const Command& command) {
  const auto* launch = std::get_if<Launch>(&command.work);
  return launch != nullptr ? KernelCall(*launch) : KernelCall(std::get<GeneratedLaunch>(command.work));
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
        nodes_.push_back({command.kernel, function, function == nullptr ? nullptr : last_captured()});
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
      const auto& [kernel, function, handle] = nodes_[i];
      if (commands[i].kernel != kernel || function_of(commands[i]) != function) return false;
      if (batch.instruction(kernel) != batch_.instruction(kernel)) return false;
      if (function == nullptr && batch.kernels[kernel] != batch_.kernels[kernel]) return false;
    }
    return true;
  }

  void launch(const Batch& batch, std::span<const Command> commands) {
    stream_.throttle(nodes_.size());
    const std::vector<Node> nodes = std::exchange(nodes_, {});  // so that it suits nothing if an update throws
    bool has_changed = false;
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node& node = nodes[i];
      const Kernel& kernel = batch.kernels[node.kernel];
      // The reporter of one that can fault has a new number every time.
      if (!can_fault(kernel) && kernel == batch_.kernels[node.kernel]) continue;
      const KernelCall call = kernel_call_of(commands[i]);
      check(cudaGraphExecKernelNodeSetParams(executable_, node.handle, &call.parameters));
      has_changed = true;
    }
    if (has_changed) batch_ = batch;
    nodes_ = nodes;
    check(cudaGraphLaunch(executable_, stream_.handle()));
  }

 private:
  struct Node {
    size_t kernel = 0;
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

LaunchQueue::LaunchQueue(Stream& stream, Blas& blas, Clock& clock, const GeneratedKernels& generated,
                         std::span<std::byte> scratch, const Features& features)
    : stream_(stream), blas_(blas), clock_(clock), generated_(generated), scratch_(scratch), features_(features) {}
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
  stream_.defer([this] { attributing_to(batch_.rank, batch_.instruction(0), [&] { start_and_stamp(commands()); }); });
}

void LaunchQueue::add(int rank, const Kernel& kernel, const FaultReporter& reporter) {
  if (stream_.has_deferred() && !belongs(rank, kernel, reporter.instruction)) stream_.flush_deferred();
  if (!stream_.has_deferred()) begin_batch(rank);
  batch_.kernels.push_back(kernel);
  batch_.reporters.push_back(reporter);
  if (!features_.graphs || !features_.queueing || !is_light(kernel)) stream_.flush_deferred();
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

std::vector<Command> LaunchQueue::commands() const {
  std::vector<Command> commands;
  commands.reserve(batch_.kernels.size());
  for (size_t i = 0; i < batch_.kernels.size(); ++i) {
    const Kernel& kernel = batch_.kernels[i];
    const auto* product = std::get_if<MatmulKernel>(&kernel);
    const auto* fused = std::get_if<FusedKernel>(&kernel);
    if (product != nullptr && Blas::takes(*product)) {
      commands.push_back({Product{*product}, i});
    } else if (auto generated = fused != nullptr ? generated_.launch_of(*fused) : std::nullopt) {
      commands.push_back({*std::move(generated), i});
    } else {
      const auto plan = [&] { return plan_calls(kernel, scratch_, batch_.reporters[i], features_.wide_loads); };
      for (const Call& call : attributing_to(batch_.rank, batch_.instruction(i), plan)) {
        std::visit([&](const auto& one) { commands.push_back({one, i}); }, call);
      }
    }
  }
  return commands;
}

void LaunchQueue::issue(const Command& command) {
  attributing_to(batch_.rank, batch_.instruction(command.kernel), [&] {
    if (const auto* product = std::get_if<Product>(&command.work)) return blas_.multiply(*product);
    stream_.launch(kernel_call_of(command));
  });
}

void LaunchQueue::end_step(size_t kernel) {
  stream_.end_step(batch_.rank, batch_.instruction(kernel));
  if (!features_.queueing) stream_.wait(stream_.deadline());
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
  const auto is_loaded = [&](const Command& command) {
    const auto* product = std::get_if<Product>(&command.work);
    return product == nullptr || blas_.has_run(*product);
  };
  if (graph == nullptr && graph_count_ < kMaxGraphs && std::ranges::all_of(commands, is_loaded)) {
    graph = std::make_unique<CommandGraph>(stream_, batch_, commands, [this](const Command& one) { issue(one); });
    ++graph_count_;
  }
  if (graph == nullptr || !graph->suits(batch_, commands)) return false;
  graph->launch(batch_, commands);
  end_step(0);
  return true;
}

void LaunchQueue::start_and_stamp(std::span<const Command> commands) {
  const auto commands_before = [&](const Stamp& stamp) -> double {
    return std::ranges::lower_bound(commands, stamp.kernels_before, {}, &Command::kernel) - commands.begin();
  };
  auto stamp = stamps_.begin();
  double timed = 0;
  const auto stamp_up_to = [&](double started) {
    std::vector<Clock::Share> shares;
    for (; stamp != stamps_.end() && commands_before(*stamp) <= started; ++stamp) {
      shares.push_back({stamp->seconds, started > timed ? (commands_before(*stamp) - timed) / (started - timed) : 1});
    }
    if (shares.empty()) return;
    clock_.stamp(std::move(shares));
    timed = started;
  };
  if (!replay(commands)) {
    for (size_t i = 0; i < commands.size(); ++i) {
      issue(commands[i]);
      if (i + 1 == commands.size() || commands[i + 1].kernel != commands[i].kernel) end_step(commands[i].kernel);
      stamp_up_to(i + 1.0);
    }
  }
  stamp_up_to(commands.size());
}

}  // namespace spmdrun::cuda

#include "interpreter/backends/cuda/launch_queue.h"

#include <algorithm>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr size_t kMaxKernels = 128;
// A batch of light kernels ends where the instruction's number passes a multiple of this. If it ended after a count of
// kernels, one early end would shift all the later ones, and no batch of a long loop would be like an earlier one.
constexpr int kInstructionsInBatch = 64;
constexpr int kMaxGraphs = 512;
constexpr size_t kMaxRemembered = size_t{1} << 16;

// The step at which a failure comes to light is later than the one that it is about.
template <class Work>
auto blaming(int rank, int instruction, const Work& work) {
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

}  // namespace

bool LaunchQueue::belongs(int rank, const Kernel& kernel, int instruction) const {
  if (rank != batch_.rank || batch_.kernels.size() == kMaxKernels) return false;
  const Kernel& first = batch_.kernels.front();
  if (is_light(first) != is_light(kernel)) return false;
  if (is_light(kernel)) return instruction / kInstructionsInBatch == batch_.instruction(0) / kInstructionsInBatch;
  return std::holds_alternative<ElementwiseKernel>(kernel);
}

void LaunchQueue::add(int rank, const Kernel& kernel, const FaultReporter& reporter) {
  if (!batch_.kernels.empty() && !belongs(rank, kernel, reporter.instruction)) stream_.start_held_back();
  if (batch_.kernels.empty()) stream_.hold_back([this] { start(); });
  batch_.rank = rank;
  batch_.kernels.push_back(kernel);
  batch_.reporters.push_back(reporter);
  const bool may_fuse = features_.fusion && std::holds_alternative<ElementwiseKernel>(kernel);
  const bool may_replay = features_.graphs && is_light(kernel);
  if (!may_fuse && !may_replay) stream_.start_held_back();
}

void LaunchQueue::stamp(int rank, double* seconds) {
  if (!batch_.kernels.empty() && rank == batch_.rank) return stamps_.push_back({batch_.kernels.size(), seconds});
  stream_.start_held_back();
  const Clock::Share whole{seconds, 1};
  clock_.stamp({&whole, 1});
}

void LaunchQueue::forget_graphs() {
  stream_.wait_for_gpu();
  graphs_.clear();
  graph_count_ = 0;
}

void LaunchQueue::issue(const Command& command) {
  const int instruction = batch_.instruction(command.first);
  blaming(batch_.rank, instruction, [&] {
    if (const auto* launch = std::get_if<Launch>(&command.work))
      return stream_.launch(*launch, batch_.rank, instruction);
    blas_.multiply(std::get<MatmulKernel>(command.work));
  });
}

// The first time, a batch is launched plainly. That also lets cuBLAS load its kernels outside a capture.
bool LaunchQueue::replay(std::span<const Command> commands) {
  if (!features_.graphs || !is_light(batch_.kernels.front()) || commands.size() < CommandGraph::kFewestCommands ||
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
  std::vector<Clock::Share> shares;
  const auto stamp_up_to = [&](double started) {
    shares.clear();
    for (; stamp != stamps_.end() && progress[stamp->kernels_before] <= started; ++stamp) {
      shares.push_back(
          {stamp->seconds, started > timed ? (progress[stamp->kernels_before] - timed) / (started - timed) : 1});
    }
    if (shares.empty()) return;
    clock_.stamp(shares);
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

void LaunchQueue::start() {
  const auto clear = [&] {
    batch_.kernels.clear();
    batch_.reporters.clear();
    stamps_.clear();
  };
  try {
    blaming(batch_.rank, batch_.instruction(0), [&] { start_and_stamp(commands_for(batch_, scratch_, features_)); });
  } catch (...) {
    clear();
    throw;
  }
  clear();
}

}  // namespace spmdrun::cuda

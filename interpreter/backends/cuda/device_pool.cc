#include "interpreter/backends/cuda/device_pool.h"

#include <algorithm>
#include <string>

#include "interpreter/backends/cuda/nccl_library.h"

namespace spmdrun::cuda {
namespace {

// After a whole run nothing is left. A replay that was dropped may leave an exchange or two.
constexpr Seconds kDrainTime(1);

std::vector<int> indices_of(const std::vector<Gpu*>& gpus) {
  std::vector<int> indices;
  for (const Gpu* gpu : gpus) indices.push_back(gpu->stream.gpu());
  return indices;
}

}  // namespace

// A program that ends in an error may leave an exchange half made, even where every stream is idle. The other processes
// always leave a program by an exception, so only rank 0 can tell.
DevicePool::Lease::~Lease() {
  const bool leads = pool_.peers_ == nullptr || pool_.peers_->rank() == 0;
  pool_.has_passed_barrier_ = false;
  pool_.watchdog_.set_last_resort(nullptr);
  try {
    pool_.is_reusable_ = !leads || std::uncaught_exceptions() == exceptions_;
    if (pool_.is_reusable_) pool_.drain();
  } catch (const DiagnosedError&) {
    pool_.is_reusable_ = false;
  }
}

void DevicePool::drain() {
  const Deadline deadline = deadline_after(kDrainTime);
  for (auto& [index, gpu] : gpus_) {
    gpu.stream.set_deadline(deadline);
    gpu.stream.wait_for_gpu();
    gpu.clock.collect(deadline);
    gpu.comm_stream.take_joined();
    gpu.stream.set_deadline(Deadline::max());
  }
}

bool DevicePool::is_reusable_everywhere() {
  if (peers_ != nullptr) {
    const bool is_reusable_here = std::exchange(is_reusable_, false);
    const std::vector<std::string> all = peers_->all_gather(is_reusable_here ? "reusable" : "");
    is_reusable_ = std::ranges::count(all, "") == 0;
  }
  has_passed_barrier_ = true;
  return is_reusable_;
}

// The communicators end as one group, because ending one frees memory, and so waits for the collectives of any that has
// not been told yet.
DevicePool::~DevicePool() {
  std::vector<ncclComm_t> handles;
  for (const auto& [members, communicator] : communicators_) {
    std::ranges::copy(communicator.handles(), std::back_inserter(handles));
  }
  std::erase(handles, nullptr);
  if (!handles.empty() && !is_cuda_stuck()) {
    const bool is_quiet = is_reusable_ && (peers_ == nullptr || has_passed_barrier_);
    const auto end = is_quiet ? nccl().ncclCommDestroy : nccl().ncclCommAbort;
    NcclWatchdog::run_or_abandon([handles, end, gpu = gpus_.begin()->first] {
      cudaSetDevice(gpu);  // or NCCL would start CUDA on GPU 0, which may be another process's
      nccl().ncclGroupStart();
      for (ncclComm_t handle : handles) end(handle);
      nccl().ncclGroupEnd();
    });
  }
  // Freeing on one GPU may wait for the others, so if one hangs they are all left to the end of the process.
  if (std::ranges::all_of(gpus_, [](auto& entry) { return entry.second.stream.can_clean_up(); })) return;
  for (auto& [index, gpu] : gpus_) gpu.stream.give_up();
}

// One GPU may be waiting, in an exchange, for another that has failed. So a wait for any of them looks at all.
void DevicePool::observe_wait(Stream::WaitState state) {
  for (auto& [index, gpu] : gpus_) {
    const CommStream::Origin* exchange = gpu.comm_stream.oldest_unfinished();
    if (state == Stream::WaitState::kLate) gpu.comm_stream.fail_if_exchanging();
    if (state != Stream::WaitState::kWaiting || peers_ == nullptr) continue;
    if (exchange != nullptr) peers_->publish(exchange->sequence, exchange->step);  // the host is further on
    try {
      peers_->check();
    } catch (const Failure& failure) {
      throw PeerFailure(failure);
    }
  }
}

Gpu& DevicePool::open(const GpuInfo& gpu) try {
  const auto [entry, is_new] = gpus_.try_emplace(gpu.index, gpu.index, opened_);
  if (is_new) entry->second.stream.observe_waits([this](Stream::WaitState state) { observe_wait(state); });
  return entry->second;
} catch (Failure& failure) {
  failure.diagnostics.front().code = ErrorCode::kBackendUnavailable;  // another process has the GPU, or all its memory
  throw;
}

void DevicePool::connect(const std::vector<Gpu*>& gpus) {
  if (communicators_.contains(indices_of(gpus))) return;
  const std::string id = new_nccl_id();
  communicators_.try_emplace(indices_of(gpus), gpus, 0, gpus.size(), watchdog_).first->second.connect(id);
}

Communicator& DevicePool::communicator_among(const std::vector<Gpu*>& gpus) {
  const auto entry = communicators_.find(indices_of(gpus));
  if (entry == communicators_.end())
    fail(ErrorCode::kInternalError, {}, "these GPUs were not connected before the run");
  return entry->second;
}

Communicator& DevicePool::join(Gpu& gpu, const Mesh& mesh, AxisSet axes) {
  const int rank = peers_->rank();
  const int index = mesh.index_in_group(rank, axes);
  const auto [entry, is_new] =
      communicators_.try_emplace(mesh.group(0, axes), std::vector{&gpu}, index, mesh.group_size(axes), watchdog_);
  if (is_new) {
    nccl();  // a process that cannot load it must fail before the others block in connecting
    entry->second.connect(peers_->all_gather(index == 0 ? new_nccl_id() : "").at(mesh.member(rank, axes, 0)));
  }
  return entry->second;
}

}  // namespace spmdrun::cuda

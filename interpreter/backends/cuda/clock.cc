#include "interpreter/backends/cuda/clock.h"

#include <chrono>
#include <utility>

namespace spmdrun::cuda {

constexpr size_t kMaxPending = 1024;

Clock::Clock(Stream& stream, Deadline origin) : stream_(stream) {
  record(0);
  collected_seconds_ = std::chrono::duration<double>(Deadline::clock::now() - origin).count();
}

Clock::~Clock() {
  if (!stream_.can_clean_up()) return;
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
}

void Clock::record(size_t event) {
  stream_.throttle();
  if (event == events_.size()) {
    cudaEvent_t made = nullptr;
    stream_.check(cudaEventCreate(&made), "making a timer");
    events_.push_back(made);
  }
  stream_.check(cudaEventRecord(events_[event], stream_.handle()), "starting a timer");
}

void Clock::stamp(std::span<const Share> shares) {
  if (pending_.size() == kMaxPending) collect(stream_.deadline());
  record(pending_.size() + 1);
  shares_.insert(shares_.end(), shares.begin(), shares.end());
  pending_.push_back(shares_.size());
}

void Clock::collect(Deadline deadline) {
  stream_.wait(deadline);
  stream_.select();
  for (size_t i = 0, share = 0; i < pending_.size(); ++i) {
    float milliseconds = 0;
    stream_.check(cudaEventElapsedTime(&milliseconds, events_[i], events_[i + 1]), "reading a timer");
    const double seconds = 1e-3 * milliseconds;
    for (; share < pending_[i]; ++share)
      *shares_[share].seconds = collected_seconds_ + shares_[share].fraction * seconds;
    collected_seconds_ += seconds;
  }
  std::swap(events_[0], events_[pending_.size()]);
  pending_.clear();
  shares_.clear();
}

}  // namespace spmdrun::cuda

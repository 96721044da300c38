#include "interpreter/backends/cuda/clock.h"

#include <utility>

namespace spmdrun::cuda {

constexpr size_t kMaxPending = 1024;

Clock::Clock(Stream& stream, Deadline origin) : stream_(stream) {
  record(0);
  collected_seconds_ = Seconds(Deadline::clock::now() - origin).count();
}

Clock::~Clock() {
  if (!stream_.can_clean_up()) return;
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
}

void Clock::record(size_t event) {
  stream_.throttle();
  if (event == events_.size()) events_.push_back(stream_.make_timer());
  stream_.check(cudaEventRecord(events_[event], stream_.handle()), "starting a timer");
}

void Clock::stamp(std::vector<Share> shares) {
  if (pending_.size() == kMaxPending) collect(stream_.deadline());
  record(pending_.size() + 1);
  pending_.push_back(std::move(shares));
}

void Clock::collect(Deadline deadline) {
  stream_.wait(deadline);
  stream_.select();
  for (size_t i = 0; i < pending_.size(); ++i) {
    const double seconds = stream_.seconds_between(events_[i], events_[i + 1]);
    for (const Share& share : pending_[i]) *share.seconds = collected_seconds_ + share.fraction * seconds;
    collected_seconds_ += seconds;
  }
  std::swap(events_[0], events_[pending_.size()]);
  pending_.clear();
}

}  // namespace spmdrun::cuda

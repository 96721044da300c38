#include "interpreter/runtime/distributed/clock.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace spmdrun::distributed {

Clock& Clock::real() {
  static Clock* const clock = new Clock;  // never destroyed, since timers may run while the process exits
  return *clock;
}

Clock::Timer Clock::repeat(Seconds pause, std::function<bool()> task) {
  return std::make_shared<std::jthread>([pause, task = std::move(task)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any stopping;
    while (!stopping.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) {
      if (!task()) return;
    }
  });
}

}  // namespace spmdrun::distributed

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "interpreter/cli/suite.h"

namespace spmdrun {
namespace {

using Clock = std::chrono::steady_clock;

class TestRunner {
 public:
  TestRunner(const std::vector<PlannedTest>& tests, const Options& options, const std::optional<Hardware>& hardware)
      : tests_(tests), options_(options), hardware_(hardware), results_(tests.size()), done_(tests.size()) {}

  std::vector<TestResult> run(int jobs, const std::function<void(const TestResult&)>& finished) {
    std::vector<std::jthread> workers(std::min<size_t>(jobs, tests_.size()));
    for (std::jthread& worker : workers) worker = std::jthread([this] { work(); });
    for (size_t i = 0; i < tests_.size(); ++i) {
      std::unique_lock lock(mutex_);
      one_is_done_.wait(lock, [&]() -> bool { return done_[i]; });
      lock.unlock();
      finished(results_[i]);
    }
    for (std::jthread& worker : workers) has_stuck_worker_ ? worker.detach() : worker.join();
    return std::move(results_);
  }

 private:
  void work() {
    for (size_t i = next_++; i < tests_.size(); i = next_++) {
      const Clock::time_point start = Clock::now();
      Options options = options_;
      options.on_stuck = [=, this](Report report) { take_over(i, start, std::move(report)); };
      const Program program = Program::compile(*tests_[i].file, tests_[i].overrides);
      record(i, start, hardware_ ? program.predict(*hardware_, options) : program.verify(options));
    }
  }

  // The thread that found a worker stuck does the rest of its tests, so that the suite still has its report.
  [[noreturn]] void take_over(size_t i, Clock::time_point start, Report report) {
    has_stuck_worker_ = true;
    work();
    record(i, start, std::move(report));  // last, since the runner may be gone once every test is done
    while (true) pause();
  }

  void record(size_t i, Clock::time_point start, Report report) {
    // All results stay until the end, so they keep only what is reported.
    for (OutputValue& value : report.values) value.pieces.clear();
    report.steps = std::vector<StepRow>();
    report.accounts.reset();
    const PlannedTest& test = tests_[i];
    const std::chrono::duration<double> taken = Clock::now() - start;
    results_[i] = {test.options,  test.expected.verdict, test.expected.error,
                   taken.count(), std::move(report),     hardware_.has_value()};
    const std::lock_guard lock(mutex_);
    done_[i] = true;
    one_is_done_.notify_one();
  }

  const std::vector<PlannedTest>& tests_;
  const Options& options_;
  const std::optional<Hardware>& hardware_;
  std::vector<TestResult> results_;
  std::vector<bool> done_;
  std::mutex mutex_;
  std::condition_variable one_is_done_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> has_stuck_worker_ = false;
};

}  // namespace

std::vector<TestResult> run_tests(const std::vector<PlannedTest>& tests, const Options& options,
                                  const std::optional<Hardware>& hardware, int jobs,
                                  const std::function<void(const TestResult&)>& finished) {
  return TestRunner(tests, options, hardware).run(jobs, finished);
}

}  // namespace spmdrun

#include "support/coroutine.h"

#include <utility>

namespace spmdrun {

Coroutine::~Coroutine() {
  if (!thread_.joinable()) return;
  is_cancelled_ = true;
  if (!has_ended_) switch_to(/*body=*/true);
  thread_.join();
}

void Coroutine::switch_to(bool body) {
  std::unique_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
  body_runs_ = body;
  turn_.notify_one();
  turn_.wait(lock, [&] { return body_runs_ != body; });
}

void Coroutine::run() {
  { const std::lock_guard started(mutex_); }
  try {
    body_();
  } catch (...) {
    error_ = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  body_runs_ = false;
  turn_.notify_one();
}

bool Coroutine::resume() {
  switch_to(/*body=*/true);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  return has_ended_;
}

void Coroutine::yield() {
  switch_to(/*body=*/false);
  if (is_cancelled_) throw Cancelled();
}

}  // namespace spmdrun

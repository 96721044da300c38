#pragma once

#include <array>
#include <csetjmp>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <vector>

#include "tests/interpreter/backends/cuda/ptx/race_detector.h"

namespace spmdrun::ptx {

// Runs the threads of a block as fibers, each until it waits for others at a barrier, a shuffle or a vote.
class BlockScheduler {
 public:
  struct Wait {
    enum Kind : uint8_t { kBlockBarrier, kWarpBarrier, kShuffle, kVote };
    Kind kind = kBlockBarrier;
    int line = 0;
    uint32_t mask = 0;  // the lanes that take part, except in a block barrier
    uint32_t value = 0;
  };

  struct Release {
    uint32_t sum = 0;                          // after a block barrier, of all the threads' values
    uint32_t lanes = 0;                        // otherwise, those that took part,
    std::array<uint32_t, kWarpSize> values{};  // and what each of them gave
  };

  struct Deadlock {
    uint32_t thread = 0;
    int line = 0;
  };

  BlockScheduler(uint32_t threads, RaceDetector& races);

  // Passes on what a thread throws.
  std::optional<Deadlock> run(const std::function<void(uint32_t thread)>& run_thread);
  // For the thread that is running. The result holds until it next waits.
  const Release& wait(const Wait& wait);

 private:
  struct Fiber {
    enum State : uint8_t { kReady, kWaiting, kExited };
    std::jmp_buf* resumption = nullptr;
    State state = kReady;
    Wait wait;
    Release release;
  };

  // Stacks last for the process, since making one takes system calls.
  struct Stack;
  static Stack& stack_of(uint32_t thread);
  static void enter_fiber();
  void resume_running();
  bool release_warp_of(uint32_t thread);
  bool release_block();

  RaceDetector& races_;
  std::vector<Fiber> fibers_;
  std::jmp_buf scheduler_{};
  uint32_t running_ = 0;
  const std::function<void(uint32_t)>* run_thread_ = nullptr;
  std::exception_ptr thrown_;
};

}  // namespace spmdrun::ptx

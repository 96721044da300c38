#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <utility>

#include "interpreter/runtime/device.h"
#include "ops/cuda/fused_source.h"
#include "ops/cuda/launches.h"

namespace spmdrun::cuda {

constexpr const char* kDeviceErrorHelp =
    "see the GPU's state with nvidia-smi, run the plainest code with SPMDRUN_GPU_OFF=all, or use --backend cpu";

// Of a kernel that NVRTC made.
struct GeneratedLaunch {
  const void* function = nullptr;
  Grid grid;
  GeneratedArguments arguments;
};

// A launch in the form that CUDA takes. It points into the launch.
struct KernelCall {
  explicit KernelCall(const Launch& launch);
  explicit KernelCall(const GeneratedLaunch& launch);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  cudaKernelNodeParams parameters{};

 private:
  KernelCall(const void* function, const Grid& grid);

  // A number may be passed in each of the three arithmetic types.
  std::array<void*, kMaxKernelInputs + kMaxKernelOutputs + 3 * kMaxFusedNumbers> arguments_{};
};

// The queue of a GPU's kernels, shared by all the ranks on it, or the second queue that it may own.
class Stream {
 public:
  Stream(int gpu, bool has_second);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  int gpu() const { return gpu_; }
  cudaStream_t handle() const { return handle_; }
  // The second stream, or else this one.
  Stream& for_exchanges() { return second_ != nullptr ? *second_ : *this; }

  // Throws a Failure unless `status` is success. `doing` completes "GPU 0 failed while ...".
  void check(cudaError_t status, const char* doing) const;
  // Makes this GPU the calling thread's.
  void select() const;

  // The limit of the waits that are given none.
  void set_deadline(Deadline deadline) { deadline_ = for_exchanges().deadline_ = deadline; }
  Deadline deadline() const { return deadline_; }

  // Otherwise each loads at its first launch, which waits with no deadline for any collective in flight.
  void load_kernels() const;
  void load_kernel(const void* function) const;

  // `start` is called once, before anything else is queued or waited for.
  void defer(std::function<void()> start) { deferred_ = std::move(start); }
  bool has_deferred() const { return deferred_ != nullptr; }
  void flush_deferred();

  // Call before queueing anything on handle(). It flushes what was deferred, and waits if too much is queued.
  void throttle(size_t launches = 1);
  void launch(const KernelCall& call);
  void launch(const Launch& plain) { launch(KernelCall(plain)); }
  // The work queued since the last call began with this step. A failure of the GPU is attributed to the first step that
  // the host has not seen end. Not during a capture.
  void end_step(int rank, int instruction);
  void copy(std::byte* to, const std::byte* from, size_t bytes);
  void zero(void* memory, size_t bytes);
  // To or from the host. Returns when it is done.
  void transfer(void* to, const void* from, size_t bytes, cudaMemcpyKind direction, Deadline deadline);

  // A timer is a CUDA event with timing on. The caller destroys it. Select the GPU before calling these two.
  cudaEvent_t make_timer() const;
  double seconds_between(cudaEvent_t from, cudaEvent_t to) const;

  // A fence stands for the work queued so far.
  uint64_t record_fence();
  // Whether that work has run, whatever was queued after it. Never blocks.
  bool reached(uint64_t fence);
  // What is queued from now on waits, on the GPU, for the work that the other stream's fence stands for.
  void wait_for_fence(const Stream& other, uint64_t fence);
  void wait(Deadline deadline);
  enum class WaitState : uint8_t { kWaiting, kFinished, kLate };
  // It is called at each poll of every wait for this GPU, and may throw to end the wait.
  void observe_waits(const std::function<void(WaitState)>& observer) {
    wait_observer_ = for_exchanges().wait_observer_ = observer;
  }
  // These two include the second stream.
  void wait_for_fences();
  void wait_for_gpu();

  // For destructors: selects the GPU and says whether it is idle, after a short wait. Freeing anything on a GPU that
  // hangs would hang too, so that is left to the end of the process.
  bool can_clean_up() noexcept;
  void give_up() { given_up_ = for_exchanges().given_up_ = true; }

 private:
  struct Fence {
    uint64_t number = 0;  // how many things had been queued
    cudaEvent_t event = nullptr;
  };

  struct Step {
    uint64_t fence = 0;
    int rank = 0;
    int instruction = 0;
  };

  explicit Stream(const Stream* first);
  uint64_t record_event();
  cudaEvent_t event_of(uint64_t fence) const;
  bool is_done(cudaError_t queried) const;
  bool is_idle();
  void wait_until(Deadline deadline, const std::function<bool()>& is_done) const;
  [[noreturn]] void fail_at_unfinished_step(Diagnostic diagnostic) const;

  int gpu_;
  cudaStream_t handle_ = nullptr;
  const Stream* first_ = this;
  std::unique_ptr<Stream> second_;
  Deadline deadline_ = Deadline::max();
  std::function<void()> deferred_;
  std::function<void(WaitState)> wait_observer_;
  uint64_t queued_ = 0;
  uint64_t finished_ = 0;
  std::deque<Fence> fences_;  // rising, so those that have been reached come first, and are used again
  uint64_t last_fence_ = 0;   // that record_fence() gave
  std::deque<Step> steps_;
  bool given_up_ = false;
};

}  // namespace spmdrun::cuda

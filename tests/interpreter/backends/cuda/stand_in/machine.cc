#include "tests/interpreter/backends/cuda/stand_in/machine.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

namespace spmdrun::stand_in {
namespace {

// About where a real driver starts to block.
constexpr size_t kLongestQueue = 1000;

int setting(const char* name, int otherwise) {
  const char* text = std::getenv((std::string("SPMDRUN_STAND_IN_") + name).c_str());
  return text == nullptr ? otherwise : std::stoi(text);
}

void start(Machine& fresh, const Settings& settings) {
  fresh = Machine{settings};
  for (int gpu = 0; gpu < settings.devices; ++gpu) fresh.gpus.emplace_back(settings.memory_bytes);
}

void expose_only(const std::vector<cudaStream_t>& streams) {
  for (int gpu = 0; gpu < machine().settings.devices; ++gpu) {
    const auto is_here = [&](cudaStream_t stream) { return stream->gpu == gpu; };
    machine().gpus[gpu].memory.expose(std::any_of(streams.begin(), streams.end(), is_here));
  }
}

bool run_until(cudaStream_t stream, const std::function<bool()>& is_enough) {
  while (machine().gpus[stream->gpu].fault == cudaSuccess) {
    if (is_enough()) return true;
    const std::shared_ptr<Work> work = stream->queue.front();
    if (work->hangs) return false;
    if (const auto& first = work->follows; first && !run_until(first->streams[0], [&] { return first->has_run; }))
      return false;
    for (cudaStream_t other : work->streams) {
      if (!run_until(other, [&] { return other->queue.front() == work; })) return false;
    }
    expose_only(work->streams);
    if (work->is_ready && !work->is_ready()) return false;
    work->run();
    work->has_run = true;
    for (cudaStream_t other : work->streams) other->queue.pop_front();
  }
  return false;
}

}  // namespace

Settings settings_from_environment() {
  Settings settings;
  settings.devices = setting("DEVICES", settings.devices);
  settings.memory_bytes = static_cast<size_t>(setting("MEMORY_MIB", static_cast<int>(settings.memory_bytes >> 20)))
                          << 20;
  settings.faulty_kernel = setting("FAULTY_KERNEL", 0);
  settings.hung_collective = setting("HUNG_COLLECTIVE", 0);
  settings.failed_collective = setting("FAILED_COLLECTIVE", 0);
  settings.blocked_group = setting("BLOCKED_GROUP", 0);
  settings.nccl_version = setting("NCCL_VERSION", settings.nccl_version);
  settings.cublas_fails = setting("CUBLAS_FAILS", 0) != 0;
  settings.products_vary = setting("PRODUCTS_VARY", 0) != 0;
  settings.nvrtc_is_newer = setting("NVRTC_IS_NEWER", 0) != 0;
  settings.abort_hangs = setting("ABORT_HANGS", 0) != 0;
  return settings;
}

Machine& machine() {
  static Machine only;
  [[maybe_unused]] static const bool started = (start(only, settings_from_environment()), true);
  return only;
}

int& current_gpu() {
  thread_local int gpu = -1;
  return gpu;
}

void reset(const Settings& settings) {
  start(machine(), settings);
  current_gpu() = -1;
}

std::vector<std::string> take_violations() { return std::exchange(machine().violations, {}); }

int kernels_run() { return machine().kernels_run; }

int live_objects() {
  int count = machine().handles + static_cast<int>(machine().streams.size());
  for (const PretendGpu& gpu : machine().gpus) count += gpu.memory.blocks();
  return count;
}

const std::map<std::string, int>& calls() { return machine().calls; }

const Launches& launches() { return machine().launches; }

void violate(const char* violation) {
  machine().violations.emplace_back(violation);
  throw Violation();
}

const char* last_violation() { return machine().violations.empty() ? "misuse" : machine().violations.back().c_str(); }

void require_stream(cudaStream_t stream, int gpu) {
  const auto& streams = machine().streams;
  require(std::any_of(streams.begin(), streams.end(), [&](const auto& known) { return known.get() == stream; }),
          "an unknown stream, or the default one");
  require(stream->gpu == gpu, "a stream of another GPU");
}

void require_no_capture() { require(machine().capturing == nullptr, "a call that is not allowed during a capture"); }

void require_device_range(int gpu, const void* memory, size_t bytes, size_t alignment) {
  require(machine().gpus[gpu].memory.holds(memory, bytes), "a buffer that is not within one allocation of this GPU");
  require(reinterpret_cast<uintptr_t>(memory) % alignment == 0, "a misaligned buffer");
}

bool has_collective(int gpu) {
  return std::any_of(machine().streams.begin(), machine().streams.end(), [&](const auto& stream) {
    const auto is_collective = [](const auto& work) { return work->communicator != nullptr; };
    return stream->gpu == gpu && std::any_of(stream->queue.begin(), stream->queue.end(), is_collective);
  });
}

void require_no_collective() {
  require_no_capture();
  for (const auto& stream : machine().streams) {
    require(!has_collective(stream->gpu), "allocating or freeing while a collective is in flight");
  }
}

bool overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  return a < static_cast<const std::byte*>(b) + b_bytes && b < static_cast<const std::byte*>(a) + a_bytes;
}

void enqueue(const std::shared_ptr<Work>& work) {
  require_no_capture();
  for (cudaStream_t stream : work->streams) {
    stream->queue.push_back(work);
    stream->was_asked = false;
  }
}

void enqueue(cudaStream_t stream, std::function<void()> run) {
  require(stream->queue.size() < kLongestQueue, "a queue so long that the driver would block");
  enqueue(std::make_shared<Work>(Work{{stream}, std::move(run)}));
}

bool advance(cudaStream_t stream, const std::function<bool()>& is_enough) {
  const bool finished = run_until(stream, is_enough);
  expose_only({});
  return finished;
}

}  // namespace spmdrun::stand_in

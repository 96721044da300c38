#include "tests/interpreter/backends/cuda/ptx/emulator.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "tests/interpreter/backends/cuda/ptx/block_scheduler.h"
#include "tests/interpreter/backends/cuda/ptx/race_detector.h"

namespace spmdrun::ptx {
namespace {

using Wait = BlockScheduler::Wait;

constexpr std::array kAccessNames = {"read", "write", "atomic operation"};
constexpr std::array kSpaceNames = {"generic", "global", "shared", "local", "parameter"};
constexpr uint8_t kUndefinedByte = 0xff;  // NaN in every float type

std::map<std::string, const PtxKernel*>& kernels() {
  static std::map<std::string, const PtxKernel*> registered;
  return registered;
}

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(abi::__cxa_demangle(name, nullptr, nullptr, nullptr),
                                                          std::free);
  return plain ? plain.get() : name;
}

bool holds(const PtxRange& range, uint64_t address, uint32_t size) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(range.begin);
  return offset < range.size && size <= range.size - offset;
}

void set_index(uint32_t (&index)[3], uint64_t flat, const std::array<uint32_t, 3>& sizes) {
  for (int d = 0; d < 3; flat /= sizes[d++]) index[d] = flat % sizes[d];
}

class Grid;

struct Thread : PtxThread {
  Grid* grid = nullptr;
  uint32_t index = 0;  // in its block
};

// One launch, while it runs.
class Grid {
 public:
  Grid(const Launch& launch, const FindAllocation& find_allocation)
      : launch_(launch),
        module_(*launch.kernel->module),
        find_allocation_(find_allocation),
        threads_(size_t{launch.block[0]} * launch.block[1] * launch.block[2]) {
    for (uint32_t index = 0; index < threads_.size(); ++index) {
      Thread& thread = threads_[index];
      set_index(thread.tid, index, launch.block);
      std::copy(launch.block.begin(), launch.block.end(), thread.ntid);
      std::copy(launch.grid.begin(), launch.grid.end(), thread.nctaid);
      thread.laneid = index % kWarpSize;
      thread.parameters = {launch.parameters.data(), launch.parameters.size()};
      thread.grid = this;
      thread.index = index;
    }
    if (launch.kernel->synchronizes) scheduler_.emplace(threads_.size(), races_);
  }

  Profile run() {
    const uint64_t blocks = uint64_t{launch_.grid[0]} * launch_.grid[1] * launch_.grid[2];
    for (uint64_t block = 0; block < blocks; ++block) run_block(block);
    return {std::any_of(threads_.begin(), threads_.end(), [](const Thread& one) { return one.moved_vectors; }),
            global_bytes_};
  }

  [[noreturn]] void fail(const Thread& thread, int line, const std::string& problem) const {
    throw Fault(fmt::format("{}, at line {} of the PTX, in thread {} of block ({}, {}, {}) of {}", problem, line,
                            thread.index, thread.ctaid[0], thread.ctaid[1], thread.ctaid[2],
                            demangled(launch_.kernel->name)));
  }

  void* access(const Thread& thread, int line, PtxSpace space, PtxAccess access, uint64_t address, uint32_t size) {
    if (space == kPtxGeneric) space = resolve_generic(thread, address);
    const auto described = [&] {
      return fmt::format("{}-byte {} at {} address {:#x}", size, kAccessNames[access], kSpaceNames[space], address);
    };
    void* memory = locate(thread, space, access, address, size);
    if ((address & (size - 1)) != 0) fail(thread, line, "a misaligned " + described());
    if (memory == nullptr) fail(thread, line, "an out-of-bounds " + described());
    if (space != kPtxGlobal && space != kPtxShared) return memory;
    if (space == kPtxGlobal) global_bytes_ += size;
    if (const auto conflict = races_.note_access(space == kPtxShared, thread.index, line, access, address, size)) {
      fail(thread, line,
           fmt::format("a race between another {}'s {} at line {} and a {}",
                       conflict->is_in_another_block ? "block" : "thread", kAccessNames[conflict->access],
                       conflict->line, described()));
    }
    return memory;
  }

  const BlockScheduler::Release& wait(const Thread& thread, const Wait& wait) {
    if (wait.kind != Wait::kBlockBarrier && (wait.mask >> thread.laneid & 1) == 0) {
      fail(thread, wait.line, "a warp operation whose mask leaves out the thread itself");
    }
    return scheduler_->wait(wait);
  }

 private:
  void run_block(uint64_t block) {
    races_.begin_block(threads_.size());
    shared_.assign(module_.shared_count, {});
    set_index(threads_[0].ctaid, block, launch_.grid);
    for (Thread& thread : std::span(threads_).subspan(1)) std::copy_n(threads_[0].ctaid, 3, thread.ctaid);
    if (!scheduler_) {
      for (Thread& thread : threads_) launch_.kernel->run_thread(&thread);
    } else if (const auto stuck = scheduler_->run([&](uint32_t i) { launch_.kernel->run_thread(&threads_[i]); })) {
      fail(threads_[stuck->thread], stuck->line, "a deadlock: other threads wait somewhere else");
    }
  }

  static bool is_local(const Thread& thread, uint64_t address, uint32_t size) {
    for (const PtxLocal* local = thread.locals; local != nullptr; local = local->next) {
      if (holds(local->range, address, size)) return true;
    }
    return false;
  }

  static PtxSpace resolve_generic(const Thread& thread, uint64_t& address) {
    if (is_local(thread, address, 1)) return kPtxLocal;
    if (address >> 32 != kPtxSharedWindow >> 32) return kPtxGlobal;
    address -= kPtxSharedWindow;
    return kPtxShared;
  }

  // Null if the bytes are not all within one variable or allocation of that space.
  void* locate(const Thread& thread, PtxSpace space, PtxAccess access, uint64_t address, uint32_t size) {
    if (space == kPtxShared) return locate_shared(static_cast<uint32_t>(address), size);
    bool is_valid = access == kPtxRead && holds(thread.parameters, address, size);
    if (space != kPtxParam) is_valid = space == kPtxLocal ? is_local(thread, address, size) : is_global(address, size);
    return is_valid ? reinterpret_cast<void*>(address) : nullptr;
  }

  bool is_global(uint64_t address, uint32_t size) {
    const auto has_it = [&](const PtxRange& range) { return holds(range, address, size); };
    if (std::any_of(allocations_.begin(), allocations_.end(), has_it)) return true;
    const PtxRange allocation = find_allocation_(reinterpret_cast<const void*>(address));
    if (has_it(allocation)) allocations_.push_back(allocation);
    return has_it(allocation) || std::any_of(module_.globals, module_.globals + module_.global_count, has_it);
  }

  void* locate_shared(uint32_t address, uint32_t size) {
    const uint64_t variable = address / kPtxSharedSpacing - 1;
    const uint64_t offset = address % kPtxSharedSpacing;
    if (variable >= shared_.size()) return nullptr;
    std::vector<uint8_t>& bytes = shared_[variable];
    bytes.resize(variable == 0 ? launch_.dynamic_shared_bytes : module_.shared_sizes[variable], kUndefinedByte);
    return offset + size <= bytes.size() ? bytes.data() + offset : nullptr;
  }

  const Launch& launch_;
  const PtxModule& module_;
  const FindAllocation& find_allocation_;
  std::vector<Thread> threads_;               // of the block that is running
  std::vector<std::vector<uint8_t>> shared_;  // its variables, each empty until it is used
  std::vector<PtxRange> allocations_;         // that the launch has used
  int64_t global_bytes_ = 0;
  RaceDetector races_;
  std::optional<BlockScheduler> scheduler_;
};

const Thread& thread_of(const PtxThread* thread) { return static_cast<const Thread&>(*thread); }

const BlockScheduler::Release& wait_for_others(const PtxThread* thread, const Wait& wait) {
  return thread_of(thread).grid->wait(thread_of(thread), wait);
}

}  // namespace

const PtxKernel* find_kernel(const std::string& name) {
  const auto found = kernels().find(name);
  return found == kernels().end() ? nullptr : found->second;
}

std::vector<uint8_t> pack_parameters(const PtxKernel& kernel, void** arguments) {
  std::vector<uint8_t> packed;
  for (const PtxParameter& parameter : std::span(kernel.parameters, kernel.parameter_count)) {
    packed.resize(parameter.offset + parameter.size);
    std::memcpy(packed.data() + parameter.offset, *arguments++, parameter.size);
  }
  return packed;
}

Profile run(const Launch& launch, const FindAllocation& find_allocation) { return Grid(launch, find_allocation).run(); }

extern "C" {

void ptx_register(const PtxKernel* kernel) { kernels()[kernel->name] = kernel; }

void* ptx_access(PtxThread* thread, int line, PtxSpace space, PtxAccess access, uint64_t address, uint32_t size) {
  return thread_of(thread).grid->access(thread_of(thread), line, space, access, address, size);
}

void ptx_trap(PtxThread* thread, int line) { thread_of(thread).grid->fail(thread_of(thread), line, "a trap"); }

uint32_t ptx_sync_block(PtxThread* thread, int line, bool predicate) {
  return wait_for_others(thread, {Wait::kBlockBarrier, line, 0, predicate}).sum;
}

void ptx_sync_warp(PtxThread* thread, int line, uint32_t mask) {
  wait_for_others(thread, {Wait::kWarpBarrier, line, mask});
}

// A lane that takes no part gives an undefined value, which a kernel may fetch as long as it does not use it.
uint32_t ptx_shuffle(PtxThread* thread, int line, uint32_t mask, uint32_t value, uint32_t source_lane) {
  const BlockScheduler::Release& warp = wait_for_others(thread, {Wait::kShuffle, line, mask, value});
  return (warp.lanes >> source_lane & 1) != 0 ? warp.values[source_lane] : UINT32_MAX;
}

uint32_t ptx_ballot(PtxThread* thread, int line, uint32_t mask, bool predicate) {
  const BlockScheduler::Release& warp = wait_for_others(thread, {Wait::kVote, line, mask, predicate});
  uint32_t ballot = 0;
  for (uint32_t lane = 0; lane < kWarpSize; ++lane) ballot |= warp.values[lane] << lane;
  return ballot;
}

}  // extern "C"

}  // namespace spmdrun::ptx

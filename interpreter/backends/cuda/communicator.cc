#include "interpreter/backends/cuda/communicator.h"

#include <fmt/core.h>
#include <nccl.h>

#include "interpreter/backends/cuda/nccl_log.h"
#include "interpreter/backends/cuda/shared_library.h"
#include "ops/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr const char* kNcclHelp =
    "run with NCCL_DEBUG=WARN for NCCL's account, or on one GPU with CUDA_VISIBLE_DEVICES=0";

struct Nccl {
  SharedLibrary library{"libnccl.so.2", "SPMDRUN_NCCL", "run on one GPU with CUDA_VISIBLE_DEVICES=0"};
  SPMDRUN_IMPORT(ncclGetVersion);
  SPMDRUN_IMPORT(ncclGetErrorString);
  SPMDRUN_IMPORT(ncclGetUniqueId);
  SPMDRUN_IMPORT(ncclCommInitRankConfig);
  SPMDRUN_IMPORT(ncclCommGetAsyncError);
  SPMDRUN_IMPORT(ncclCommAbort);
  SPMDRUN_IMPORT(ncclGroupStart);
  SPMDRUN_IMPORT(ncclGroupEnd);
  SPMDRUN_IMPORT(ncclBroadcast);
  SPMDRUN_IMPORT(ncclReduce);
  SPMDRUN_IMPORT(ncclAllReduce);
  SPMDRUN_IMPORT(ncclAllGather);
  SPMDRUN_IMPORT(ncclReduceScatter);
  SPMDRUN_IMPORT(ncclSend);
  SPMDRUN_IMPORT(ncclRecv);
};

Nccl load_nccl() {
  send_nccl_log_to_standard_error();
  return {};
}

const Nccl& nccl() {
  static const Nccl loaded = load_nccl();
  return loaded;
}

// The communicators never block, so any call may be still in progress.
void check(ncclResult_t result, const char* doing) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail("device-error", {}, fmt::format("NCCL failed in {}: {}", doing, nccl().ncclGetErrorString(result)), kNcclHelp);
}

ncclDataType_t data_type(DType type) {
  switch (type) {
    case DType::kF64:
      return ncclFloat64;
    case DType::kF32:
      return ncclFloat32;
    case DType::kBF16:
      return ncclBfloat16;
    case DType::kF16:
      return ncclFloat16;
    case DType::kI64:
      return ncclInt64;
    case DType::kI32:
      return ncclInt32;
    case DType::kI8:
      return ncclInt8;
    default:
      return ncclUint8;
  }
}

ncclRedOp_t operation(ReduceOp op) {
  if (op == ReduceOp::kSum) return ncclSum;
  return op == ReduceOp::kMax ? ncclMax : ncclMin;
}

}  // namespace

std::string nccl_version() {
  int code = 0;
  check(nccl().ncclGetVersion(&code), "ncclGetVersion");
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

std::string new_nccl_id() {
  ncclUniqueId id;
  check(nccl().ncclGetUniqueId(&id), "ncclGetUniqueId");
  return {id.internal, sizeof id.internal};
}

void Communicator::connect() { connect(new_nccl_id(), static_cast<int>(streams_.size()), 0); }

void Communicator::connect(const std::string& id, int members, int first) {
  ncclUniqueId unique = {};
  id.copy(unique.internal, sizeof unique.internal);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  group([&] {
    for (int gpu = 0; gpu < static_cast<int>(streams_.size()); ++gpu) {
      streams_[gpu]->select();
      check(nccl().ncclCommInitRankConfig(&handles_[gpu], members, unique, first + gpu, &config),
            "ncclCommInitRankConfig");
    }
  });
}

bool Communicator::is_ready() const {
  bool ready = true;
  for (ncclComm_t handle : handles_) {
    ncclResult_t state = ncclSuccess;
    check(nccl().ncclCommGetAsyncError(handle, &state), "ncclCommGetAsyncError");
    check(state, "an exchange between GPUs");
    ready = ready && state == ncclSuccess;
  }
  return ready;
}

void Communicator::check_health() const { is_ready(); }

void Communicator::group(const std::function<void()>& calls) {
  check(nccl().ncclGroupStart(), "ncclGroupStart");
  try {
    calls();
  } catch (...) {
    nccl().ncclGroupEnd();  // or this thread's next calls would join the broken group
    throw;
  }
  check(nccl().ncclGroupEnd(), "ncclGroupEnd");
  if (streams_.front()->wait_until(streams_.front()->deadline(), [&] { return is_ready(); })) return;
  fail("timeout", {}, "NCCL was still connecting the GPUs when the time ran out", kNcclHelp);
}

void Communicator::together(const std::function<void()>& calls) {
  for (Stream* stream : streams_) stream->make_room();
  group(calls);
}

void Communicator::broadcast(int gpu, const std::byte* send, std::byte* receive, size_t bytes, int root) {
  check(nccl().ncclBroadcast(send, receive, bytes, ncclUint8, root, handles_[gpu], streams_[gpu]->handle()),
        "ncclBroadcast");
}

void Communicator::reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how, int root) {
  check(nccl().ncclReduce(send, receive, count, data_type(how.dtype), operation(how.op), root, handles_[gpu],
                          streams_[gpu]->handle()),
        "ncclReduce");
}

void Communicator::all_reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how) {
  check(nccl().ncclAllReduce(send, receive, count, data_type(how.dtype), operation(how.op), handles_[gpu],
                             streams_[gpu]->handle()),
        "ncclAllReduce");
}

void Communicator::all_gather(int gpu, const std::byte* send, std::byte* receive, size_t block_bytes) {
  check(nccl().ncclAllGather(send, receive, block_bytes, ncclUint8, handles_[gpu], streams_[gpu]->handle()),
        "ncclAllGather");
}

void Communicator::reduce_scatter(int gpu, const std::byte* send, std::byte* receive, int64_t block_count,
                                  Reduction how) {
  check(nccl().ncclReduceScatter(send, receive, block_count, data_type(how.dtype), operation(how.op), handles_[gpu],
                                 streams_[gpu]->handle()),
        "ncclReduceScatter");
}

void Communicator::send(int from, const std::byte* send, int to, std::byte* receive, size_t bytes) {
  send_to(from, send, bytes, to);
  receive_from(to, receive, bytes, from);
}

void Communicator::send_to(int gpu, const std::byte* send, size_t bytes, int peer) {
  check(nccl().ncclSend(send, bytes, ncclUint8, peer, handles_[gpu], streams_[gpu]->handle()), "ncclSend");
}

void Communicator::receive_from(int gpu, std::byte* receive, size_t bytes, int peer) {
  check(nccl().ncclRecv(receive, bytes, ncclUint8, peer, handles_[gpu], streams_[gpu]->handle()), "ncclRecv");
}

void Communicators::connect(const std::vector<Stream*>& streams) {
  const auto [entry, is_new] = connected_.try_emplace(streams, streams);
  if (!is_new) return;
  try {
    entry->second.connect();
  } catch (...) {
    abort_all();
    throw;
  }
}

Communicator& Communicators::among(const std::vector<Stream*>& streams) {
  const auto entry = connected_.find(streams);
  if (entry == connected_.end()) fail("internal-error", {}, "these GPUs were not connected before the run");
  return entry->second;
}

Communicator& Communicators::join(Stream& stream, const std::string& id, int members, int index) {
  joined_.emplace_back(std::vector{&stream}).connect(id, members, index);
  return joined_.back();
}

// Idle communicators are aborted too, since ncclCommDestroy may wait with no deadline. It is one group because an abort
// frees memory, and so waits for the collectives of any communicator that has not been told yet.
void Communicators::abort_all() noexcept {
  bool grouped = false;
  const auto abort = [&](const Communicator& communicator) {
    for (ncclComm_t handle : communicator.handles_) {
      if (handle == nullptr) continue;
      grouped = grouped || nccl().ncclGroupStart() == ncclSuccess;
      nccl().ncclCommAbort(handle);
    }
  };
  for (const auto& entry : connected_) abort(entry.second);
  for (const Communicator& communicator : joined_) abort(communicator);
  if (grouped) nccl().ncclGroupEnd();
  connected_.clear();
  joined_.clear();
}

}  // namespace spmdrun::cuda

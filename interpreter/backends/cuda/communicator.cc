#include "interpreter/backends/cuda/communicator.h"

#include <algorithm>
#include <utility>

#include "interpreter/backends/cuda/nccl_library.h"

namespace spmdrun::cuda {
namespace {

// A longer maximum or minimum goes in turns, so that its memory need not be planned.
constexpr int64_t kKeyBytes = int64_t{4} << 20;

bool would_drop_nan(Reduction how) { return is_float(how.dtype) && how.op != ReduceOp::kSum; }

ncclDataType_t nccl_type(DType type) {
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

Communicator::Communicator(std::vector<Gpu*> gpus, int first, int members, NcclWatchdog& watchdog)
    : gpus_(std::move(gpus)), first_(first), members_(members), watchdog_(watchdog), handles_(gpus_.size()) {}

void Communicator::connect(const std::string& id) {
  for (Gpu* gpu : gpus_) {
    if (gpu->order_keys == nullptr) gpu->order_keys = gpu->memory.allocate(kKeyBytes);
  }
  ncclUniqueId unique = {};
  id.copy(unique.internal, sizeof unique.internal);
  try {
    group({}, [&] {
      for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        stream_of(gpu).select();
        check_nccl(nccl().ncclCommInitRank(&handles_[gpu], members_, unique, first_ + gpu), "ncclCommInitRank");
      }
    });
  } catch (...) {
    handles_.assign(handles_.size(), nullptr);  // NCCL ends the communicators of a group that failed
    throw;
  }
}

void Communicator::check_health() const {
  for (ncclComm_t handle : handles_) {
    ncclResult_t state = ncclSuccess;
    check_nccl(nccl().ncclCommGetAsyncError(handle, &state), "ncclCommGetAsyncError");
    check_nccl(state, "an exchange between GPUs");
  }
}

void Communicator::group(Span step, const std::function<void()>& calls) {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) stream_of(gpu).make_room();
  watchdog_.watch(stream_of(0).deadline(), step, [&] {
    check_nccl(nccl().ncclGroupStart(), "ncclGroupStart");
    try {
      calls();
    } catch (...) {
      nccl().ncclGroupEnd();  // or this thread's next calls would join the broken group
      throw;
    }
    check_nccl(nccl().ncclGroupEnd(), "ncclGroupEnd");
  });
}

void Communicator::together(Span step, const std::function<void()>& calls) {
  extrema_.assign(gpus_.size(), {});
  group(step, calls);
  for (size_t extremum = 0; extremum < extrema_[0].size(); ++extremum) reduce_as_keys(step, extremum);
}

void Communicator::reduce_as_keys(Span step, size_t extremum) {
  const Extremum& common = extrema_[0][extremum];
  const DType dtype = common.how.dtype;
  const Reduction of_keys{order_key_type(dtype), common.how.op};
  const int64_t turn = kKeyBytes / byte_size(of_keys.dtype);
  for (int64_t first = 0; first < common.count; first += turn) {
    const int64_t count = std::min(turn, common.count - first);
    const int64_t offset = first * byte_size(dtype);
    const auto convert = [&](int gpu, OrderKeyBody::Direction direction, const void* in, void* out) {
      stream_of(gpu).launch({count, OrderKeyBody{direction, of_keys.op, dtype, in, out}});
    };
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
      convert(gpu, OrderKeyBody::kToKeys, extrema_[gpu][extremum].send + offset, gpus_[gpu]->order_keys);
    }
    group(step, [&] {
      for (int gpu = 0; gpu < gpu_count(); ++gpu) {
        std::byte* keys = gpus_[gpu]->order_keys;
        common.root ? reduce(gpu, keys, keys, count, of_keys, *common.root)
                    : all_reduce(gpu, keys, keys, count, of_keys);
      }
    });
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
      if (common.root.value_or(first_ + gpu) != first_ + gpu) continue;
      convert(gpu, OrderKeyBody::kFromKeys, gpus_[gpu]->order_keys, extrema_[gpu][extremum].receive + offset);
    }
  }
}

void Communicator::broadcast(int gpu, const std::byte* send, std::byte* receive, size_t bytes, int root) {
  check_nccl(nccl().ncclBroadcast(send, receive, bytes, ncclUint8, root, handles_[gpu], stream_of(gpu).handle()),
             "ncclBroadcast");
}

void Communicator::reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how, int root) {
  if (would_drop_nan(how)) return extrema_[gpu].push_back({send, receive, count, how, root});
  check_nccl(nccl().ncclReduce(send, receive, count, nccl_type(how.dtype), operation(how.op), root, handles_[gpu],
                               stream_of(gpu).handle()),
             "ncclReduce");
}

void Communicator::all_reduce(int gpu, const std::byte* send, std::byte* receive, int64_t count, Reduction how) {
  if (would_drop_nan(how)) return extrema_[gpu].push_back({send, receive, count, how});
  check_nccl(nccl().ncclAllReduce(send, receive, count, nccl_type(how.dtype), operation(how.op), handles_[gpu],
                                  stream_of(gpu).handle()),
             "ncclAllReduce");
}

void Communicator::all_gather(int gpu, const std::byte* send, std::byte* receive, size_t block_bytes) {
  check_nccl(nccl().ncclAllGather(send, receive, block_bytes, ncclUint8, handles_[gpu], stream_of(gpu).handle()),
             "ncclAllGather");
}

void Communicator::reduce_scatter(int gpu, const std::byte* send, std::byte* receive, int64_t block_count,
                                  Reduction how) {
  if (would_drop_nan(how)) {
    const int64_t block_bytes = block_count * byte_size(how.dtype);
    for (int root = 0; root < members_; ++root) reduce(gpu, send + root * block_bytes, receive, block_count, how, root);
    return;
  }
  check_nccl(nccl().ncclReduceScatter(send, receive, block_count, nccl_type(how.dtype), operation(how.op),
                                      handles_[gpu], stream_of(gpu).handle()),
             "ncclReduceScatter");
}

void Communicator::send(int from, const std::byte* send, int to, std::byte* receive, size_t bytes) {
  send_to(from, send, bytes, to);
  receive_from(to, receive, bytes, from);
}

void Communicator::send_to(int gpu, const std::byte* send, size_t bytes, int peer) {
  check_nccl(nccl().ncclSend(send, bytes, ncclUint8, peer, handles_[gpu], stream_of(gpu).handle()), "ncclSend");
}

void Communicator::receive_from(int gpu, std::byte* receive, size_t bytes, int peer) {
  check_nccl(nccl().ncclRecv(receive, bytes, ncclUint8, peer, handles_[gpu], stream_of(gpu).handle()), "ncclRecv");
}

}  // namespace spmdrun::cuda

#include "interpreter/backends/cuda/communicator.h"

#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "interpreter/backends/cuda/nccl_library.h"

namespace spmdrun::cuda {
namespace {

// A reduction in another type goes in chunks of this size, so that its memory need not be planned.
constexpr int64_t kConversionBytes = int64_t{4} << 20;

// Found by the type's traits, so a new one needs no entry: if NCCL lacks it, it is reduced in its arithmetic type.
std::optional<ncclDataType_t> nccl_type(DType type) {
  using enum DTypeInfo::Kind;
  static const std::map<std::tuple<DTypeInfo::Kind, int, int>, ncclDataType_t> by_kind_bytes_and_digits = {
      {{kFloat, 8, 53}, ncclFloat64}, {{kFloat, 4, 24}, ncclFloat32},   {{kFloat, 2, 11}, ncclFloat16},
      {{kFloat, 2, 8}, ncclBfloat16}, {{kSigned, 8, 63}, ncclInt64},    {{kSigned, 4, 31}, ncclInt32},
      {{kSigned, 1, 7}, ncclInt8},    {{kUnsigned, 4, 32}, ncclUint32}, {{kUnsigned, 1, 8}, ncclUint8},
      {{kBool, 1, 1}, ncclUint8}};
  const DTypeInfo& info = info_of(type);
  const auto found = by_kind_bytes_and_digits.find({info.kind, info.bytes, info.digits});
  return found == by_kind_bytes_and_digits.end() ? std::nullopt : std::optional(found->second);
}

// NCCL's max and min of floats drop a NaN, so those reduce integer keys of the same order.
bool needs_order_keys(DType type, ReduceOp op) { return is_float(type) && op != ReduceOp::kSum; }

// The type to reduce in, if NCCL cannot use the exchange's own.
std::optional<DType> conversion_for(const Exchange& exchange) {
  const Exchange::Kind kind = exchange.kind;
  if (kind != Exchange::kReduce && kind != Exchange::kAllReduce && kind != Exchange::kReduceScatter) return {};
  if (needs_order_keys(exchange.dtype, exchange.op)) return order_key_type(exchange.dtype);
  return nccl_type(exchange.dtype) ? std::nullopt : std::optional(arithmetic_type(exchange.dtype));
}

// `call` has the exchange's own type.
void convert(Stream& stream, const LibraryCall& call, OrderKeyBody::Direction direction, const std::byte* in,
             std::byte* out, int64_t count) {
  if (needs_order_keys(call.dtype, call.op)) {
    return stream.launch({count, OrderKeyBody{direction, call.op, call.dtype, in, out}});
  }
  const DType wide = arithmetic_type(call.dtype);
  const auto [from, to] =
      direction == OrderKeyBody::kToKeys ? std::pair(call.dtype, wide) : std::pair(wide, call.dtype);
  const ElementwiseKernel cast = {ElementwiseOp::kCopy, wide, 1, {count}, {{in, from, {1}}}, out, to, {1}};
  stream.launch(launch_of(cast));
}

void call_nccl(const LibraryCall& call, ncclComm_t comm, cudaStream_t stream) {
  const auto [kind, send, receive, count, peer, dtype, reduce_op, counts] = call;
  const size_t bytes = count * byte_size(dtype);
  const ncclDataType_t type = nccl_type(dtype).value_or(ncclUint8);  // only reductions use it
  const ncclRedOp_t op = reduce_op == ReduceOp::kSum ? ncclSum : (reduce_op == ReduceOp::kMax ? ncclMax : ncclMin);
  switch (kind) {
    case LibraryCall::kBroadcast:
      return check_nccl(nccl().ncclBroadcast(send, receive, bytes, ncclUint8, peer, comm, stream), "ncclBroadcast");
    case LibraryCall::kReduce:
      return check_nccl(nccl().ncclReduce(send, receive, count, type, op, peer, comm, stream), "ncclReduce");
    case LibraryCall::kAllReduce:
      return check_nccl(nccl().ncclAllReduce(send, receive, count, type, op, comm, stream), "ncclAllReduce");
    case LibraryCall::kAllGather:
      return check_nccl(nccl().ncclAllGather(send, receive, bytes, ncclUint8, comm, stream), "ncclAllGather");
    case LibraryCall::kReduceScatter:
      return check_nccl(nccl().ncclReduceScatter(send, receive, count, type, op, comm, stream), "ncclReduceScatter");
    case LibraryCall::kSend:
      return check_nccl(nccl().ncclSend(send, bytes, ncclUint8, peer, comm, stream), "ncclSend");
    case LibraryCall::kReceive:
      return check_nccl(nccl().ncclRecv(receive, bytes, ncclUint8, peer, comm, stream), "ncclRecv");
  }
}

}  // namespace

Communicator::Communicator(std::vector<Gpu*> gpus, int first, int members, NcclWatchdog& watchdog)
    : gpus_(std::move(gpus)), first_(first), members_(members), watchdog_(watchdog), handles_(gpus_.size()) {}

void Communicator::connect(const std::string& id) {
  for (Gpu* gpu : gpus_) {
    if (gpu->order_keys == nullptr) gpu->order_keys = gpu->memory.allocate(kConversionBytes);
  }
  ncclUniqueId unique = {};
  id.copy(unique.internal, sizeof unique.internal);
  try {
    in_group({}, [&] {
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

void Communicator::in_group(Span step, const std::function<void()>& calls) {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) stream_of(gpu).throttle();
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

void Communicator::queue_calls(Span step, const Calls& calls) {
  in_group(step, [&] {
    for (int gpu = 0; gpu < gpu_count(); ++gpu) {
      for (const LibraryCall& call : calls[gpu]) call_nccl(call, handles_[gpu], stream_of(gpu).handle());
    }
  });
}

void Communicator::queue(std::span<const Exchange> parts) {
  const std::optional<DType> converted = conversion_for(parts[0]);
  const LibraryLimits limits = converted ? LibraryLimits{kConversionBytes / byte_size(*converted)} : LibraryLimits();
  Calls calls;
  for (int gpu = 0; gpu < gpu_count(); ++gpu) calls.push_back(library_calls(parts[gpu], first_ + gpu, limits));
  if (!converted) return queue_calls(parts[0].step, calls);
  for (size_t index = 0; index < calls[0].size(); ++index) reduce_converted(parts[0].step, calls, index, *converted);
}

// Each GPU converts its terms into its buffer, NCCL reduces those in place, and each converts its result back.
void Communicator::reduce_converted(Span step, const Calls& calls, size_t index, DType converted) {
  Calls in_place;
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    LibraryCall call = calls[gpu][index];
    const bool scatters = call.kind == LibraryCall::kReduceScatter;
    std::byte* buffer = gpus_[gpu]->order_keys;
    convert(stream_of(gpu), call, OrderKeyBody::kToKeys, call.send, buffer, call.count * (scatters ? members_ : 1));
    call.dtype = converted;
    call.send = buffer;
    call.receive = buffer + (scatters ? (first_ + gpu) * call.count * byte_size(converted) : 0);
    in_place.push_back({call});
  }
  queue_calls(step, in_place);
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    const LibraryCall& call = calls[gpu][index];
    if (call.receive == nullptr) continue;
    convert(stream_of(gpu), call, OrderKeyBody::kFromKeys, in_place[gpu][0].receive, call.receive, call.count);
  }
}

}  // namespace spmdrun::cuda

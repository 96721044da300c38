// NCCL's calls, for blocking communicators that one thread drives.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "interpreter/runtime/distributed/launcher.h"
#include "tests/interpreter/backends/cuda/stand_in/nccl_group.h"
#include "tests/interpreter/backends/cuda/stand_in/nccl_processes.h"

using namespace spmdrun;
using namespace spmdrun::stand_in;

// What the ranks of one communicator share.
struct World {
  std::vector<int> gpus;  // -1 until that rank joins
  std::vector<std::vector<NcclCall>> calls;
  ncclResult_t error = ncclSuccess;
  bool is_ending = false;
  std::shared_ptr<DistantRanks> distant;  // under a launcher, where only one of the ranks is here
};

namespace {

constexpr std::chrono::milliseconds kBetweenPolls(1);

struct Group {
  int depth = 0;
  std::map<std::string, std::shared_ptr<World>> joining;  // by unique id
  std::vector<std::shared_ptr<World>> called;
};
thread_local Group group;

}  // namespace

struct ncclComm {
  std::shared_ptr<World> world;
  int rank = 0;
  size_t collectives = 0;
};

namespace {

DType dtype_of(ncclDataType_t type) {
  static const std::map<ncclDataType_t, const char*> names = {
      {ncclFloat64, "f64"}, {ncclFloat32, "f32"}, {ncclBfloat16, "bf16"}, {ncclFloat16, "f16"}, {ncclInt64, "i64"},
      {ncclInt32, "i32"},   {ncclInt8, "i8"},     {ncclUint32, "u32"},    {ncclUint8, "u8"}};
  const std::optional<DType> dtype = names.contains(type) ? dtype_named(names.at(type)) : std::nullopt;
  require(dtype.has_value(), "a type that spmdrun does not have");
  return *dtype;
}

ReduceOp op_of(ncclRedOp_t op) {
  require(op == ncclSum || op == ncclMax || op == ncclMin, "a reduction other than sum, max and min");
  if (op == ncclSum) return ReduceOp::kSum;
  return op == ncclMax ? ReduceOp::kMax : ReduceOp::kMin;
}

ncclResult_t record(const char* name, ncclComm_t comm, NcclCall call, ncclDataType_t type, ncclRedOp_t op = ncclSum) {
  return guarded(ncclInvalidUsage, [&] {
    World& world = *comm->world;
    require(group.depth > 0, "an NCCL call outside a group, which would stall the one thread");
    require(!world.is_ending, "a call on a communicator that is being ended");
    require_stream(call.stream, world.gpus[comm->rank]);
    call.dtype = dtype_of(type);
    call.op = op_of(op);
    if (call.kind != NcclCall::kSend && call.kind != NcclCall::kReceive) call.number = comm->collectives++;
    world.calls[comm->rank].push_back(call);
    if (std::count(group.called.begin(), group.called.end(), comm->world) == 0) group.called.push_back(comm->world);
    ++machine().calls[name];
    return ncclSuccess;
  });
}

[[noreturn]] void hang() {
  while (true) pause();
}

void enqueue_calls(World& world) {
  const auto calls = std::exchange(world.calls, std::vector<std::vector<NcclCall>>(world.gpus.size()));
  for (const auto& work :
       world.distant ? std::vector{world.distant->work_for(calls[world.distant->rank()])} : match_calls(calls)) {
    const int number = ++machine().collectives_queued;
    work->communicator = &world;
    work->hangs = number == machine().settings.hung_collective;
    if (number == machine().settings.failed_collective) work->run = [&world] { world.error = ncclSystemError; };
    enqueue(work);
  }
}

void end(const char* name, ncclComm_t comm) {
  ++machine().calls[name];
  comm->world->is_ending = true;
  delete comm;
  --machine().handles;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = machine().settings.nccl_version;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? last_violation() : "a pretend fault";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  static int made = 0;
  *uniqueId = {};
  const char* folder = std::getenv("TMPDIR");
  std::snprintf(uniqueId->internal, sizeof uniqueId->internal, "%s/nccl%d-%d",
                folder != nullptr && std::strlen(folder) < 100 ? folder : "/tmp", getpid(), ++made);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  return guarded(ncclInvalidUsage, [&] {
    require(group.depth > 0, "an NCCL call outside a group, which would stall the one thread");
    require(current_gpu() >= 0, "a call before cudaSetDevice");
    require_no_collective();
    std::shared_ptr<World>& world = group.joining[std::string(commId.internal, sizeof commId.internal)];
    if (!world) world = std::make_shared<World>(World{std::vector(nranks, -1), decltype(World::calls)(nranks)});
    std::vector<int>& gpus = world->gpus;
    require(static_cast<int>(gpus.size()) == nranks && rank >= 0 && rank < nranks && gpus[rank] < 0, "a bad rank");
    require(std::count(gpus.begin(), gpus.end(), current_gpu()) == 0, "two NCCL ranks on one GPU");
    gpus[rank] = current_gpu();
    if (find_launcher()) world->distant = std::make_shared<DistantRanks>(commId.internal, rank, nranks);
    *comm = new ncclComm{world, rank};
    ++machine().handles;
    ++machine().calls["ncclCommInitRank"];
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  *asyncError = comm->world->error;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const ncclResult_t result = guarded(ncclInvalidUsage, [&] {
    require_no_collective();
    require(!comm->world->distant || comm->world->distant->have_sends_arrived(),
            "destroying a communicator before a peer has received what it sent");
    return ncclSuccess;
  });
  end("ncclCommDestroy", comm);
  return result;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (machine().settings.abort_hangs) hang();
  for (const auto& stream : machine().streams) {
    std::erase_if(stream->queue, [&](const auto& work) { return work->communicator == comm->world.get(); });
  }
  end("ncclCommAbort", comm);
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return guarded(ncclInvalidUsage, [&] {
    require(group.depth > 0, "ending a group that was not started");
    if (--group.depth > 0) return ncclSuccess;
    const Group ended = std::exchange(group, {});
    if (ended.joining.empty() && ended.called.empty()) return ncclSuccess;
    if (++machine().groups_ended == machine().settings.blocked_group) hang();
    for (const auto& [id, world] : ended.joining) {
      require(world->distant || std::count(world->gpus.begin(), world->gpus.end(), -1) == 0,
              "a communicator that some rank did not join");
      while (world->distant && !world->distant->have_all_joined()) std::this_thread::sleep_for(kBetweenPolls);
    }
    for (const auto& world : ended.called) enqueue_calls(*world);
    return ncclSuccess;
  });
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return record("ncclBroadcast", comm, {NcclCall::kBroadcast, sendbuff, recvbuff, count, stream, root}, datatype);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return record("ncclReduce", comm, {NcclCall::kReduce, sendbuff, recvbuff, count, stream, root}, datatype, op);
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return record("ncclAllReduce", comm, {NcclCall::kAllReduce, sendbuff, recvbuff, count, stream}, datatype, op);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream) {
  return record("ncclAllGather", comm, {NcclCall::kAllGather, sendbuff, recvbuff, sendcount, stream}, datatype);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount, ncclDataType_t datatype,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return record("ncclReduceScatter", comm, {NcclCall::kReduceScatter, sendbuff, recvbuff, recvcount, stream}, datatype,
                op);
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return record("ncclSend", comm, {NcclCall::kSend, sendbuff, nullptr, count, stream, peer}, datatype);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return record("ncclRecv", comm, {NcclCall::kReceive, nullptr, recvbuff, count, stream, peer}, datatype);
}

void* spmdrun::stand_in::find_nccl_symbol(const std::string& name) {
  static const std::map<std::string, void*> symbols = {
      SPMDRUN_EXPORT(ncclGetVersion),   SPMDRUN_EXPORT(ncclGetErrorString), SPMDRUN_EXPORT(ncclGetUniqueId),
      SPMDRUN_EXPORT(ncclCommInitRank), SPMDRUN_EXPORT(ncclCommDestroy),    SPMDRUN_EXPORT(ncclCommGetAsyncError),
      SPMDRUN_EXPORT(ncclCommAbort),    SPMDRUN_EXPORT(ncclGroupStart),     SPMDRUN_EXPORT(ncclGroupEnd),
      SPMDRUN_EXPORT(ncclBroadcast),    SPMDRUN_EXPORT(ncclReduce),         SPMDRUN_EXPORT(ncclAllReduce),
      SPMDRUN_EXPORT(ncclAllGather),    SPMDRUN_EXPORT(ncclReduceScatter),  SPMDRUN_EXPORT(ncclSend),
      SPMDRUN_EXPORT(ncclRecv)};
  return symbols.at(name);
}

// Open MPI and MPICH have the same source interface but different binary ones. So this file is compiled twice, once
// against each one's mpi.h, and looks every symbol up in the library that was loaded: the executable links with
// neither.
#include <fmt/core.h>
#include <mpi.h>

#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "interpreter/backends/mpi/library.h"
#include "support/diagnostic.h"

// A process loads one MPI, so each use looks its symbol up only once.
#define SPMDRUN_MPI_SYMBOL(Type, name)              \
  [this] {                                          \
    static void* const address = find_symbol(name); \
    return reinterpret_cast<Type>(address);         \
  }()
#define SPMDRUN_MPI_CALL(function, ...) \
  invoke(#function, SPMDRUN_MPI_SYMBOL(decltype(&function), #function) __VA_OPT__(, ) __VA_ARGS__)

// Open MPI's constants, such as MPI_COMM_WORLD, are the addresses of objects in the library.
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(Type, global) SPMDRUN_MPI_SYMBOL(Type, #global)

namespace spmdrun::mpi {
namespace {

// A handle is a pointer in Open MPI, and an int in MPICH.
template <class To, class From>
To handle_cast(From handle) {
  return (To)(intptr_t)handle;
}

class Adapter : public Library {
 public:
  explicit Adapter(DynamicLibrary library) : library_(std::move(library)) {
    int provided = 0;
    SPMDRUN_MPI_CALL(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED) {
      fail(ErrorCode::kBackendUnavailable, {}, "this MPI was built without support for threads", "use one that has it");
    }
    SPMDRUN_MPI_CALL(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }

  std::string version() override {
    std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    SPMDRUN_MPI_CALL(MPI_Get_library_version, text.data(), &length);
    text.erase(text.find_first_of(std::string_view(",\n\0", 3)));
    constexpr std::string_view kFiller = "Version:\t";
    if (const size_t at = text.find(kFiller); at != std::string::npos) text.erase(at, kFiller.size());
    return text;
  }

  Communicator world() override { return handle_cast<Communicator>(MPI_COMM_WORLD); }
  std::pair<int, int> rank_and_size() override {
    std::pair<int, int> both;
    SPMDRUN_MPI_CALL(MPI_Comm_rank, MPI_COMM_WORLD, &both.first);
    SPMDRUN_MPI_CALL(MPI_Comm_size, MPI_COMM_WORLD, &both.second);
    return both;
  }
  Communicator split(int group, int index) override {
    MPI_Comm handle{};
    SPMDRUN_MPI_CALL(MPI_Comm_split, MPI_COMM_WORLD, group, index, &handle);
    return handle_cast<Communicator>(handle);
  }
  void free(Communicator communicator) override {
    auto handle = handle_cast<MPI_Comm>(communicator);
    SPMDRUN_MPI_CALL(MPI_Comm_free, &handle);
  }

  Request start(Communicator among, const LibraryCall& call) override {
    const auto comm = handle_cast<MPI_Comm>(among);
    const int count = static_cast<int>(call.count);
    const int width = byte_size(call.dtype);
    const int bytes = count * width;
    // MPI broadcasts only in place, and an all-reduce must be in place on all members or on none.
    const bool is_in_place = call.kind == LibraryCall::kBroadcast || call.kind == LibraryCall::kAllReduce;
    if (is_in_place && call.send != call.receive) std::memcpy(call.receive, call.send, bytes);

    Request request;
    MPI_Request handle{};
    switch (call.kind) {
      case LibraryCall::kSend:
        SPMDRUN_MPI_CALL(MPI_Isend, call.send, bytes, MPI_BYTE, call.peer, 0, comm, &handle);
        break;
      case LibraryCall::kReceive:
        SPMDRUN_MPI_CALL(MPI_Irecv, call.receive, bytes, MPI_BYTE, call.peer, 0, comm, &handle);
        break;
      case LibraryCall::kBroadcast:
        SPMDRUN_MPI_CALL(MPI_Ibcast, call.receive, bytes, MPI_BYTE, call.peer, comm, &handle);
        break;
      case LibraryCall::kReduce:
        SPMDRUN_MPI_CALL(MPI_Ireduce, call.send, call.receive, count, type_of(call), op_of(call), call.peer, comm,
                         &handle);
        break;
      case LibraryCall::kAllReduce:
        SPMDRUN_MPI_CALL(MPI_Iallreduce, MPI_IN_PLACE, call.receive, count, type_of(call), op_of(call), comm, &handle);
        break;
      case LibraryCall::kReduceScatter:
        request.counts.assign(call.counts.begin(), call.counts.end());
        SPMDRUN_MPI_CALL(MPI_Ireduce_scatter, call.send, count == 0 ? &empty_block_ : call.receive,
                         request.counts.data(), type_of(call), op_of(call), comm, &handle);
        break;
      case LibraryCall::kAllGather:
        if (are_even(call.counts)) {
          SPMDRUN_MPI_CALL(MPI_Iallgather, call.send, bytes, MPI_BYTE, call.receive, bytes, MPI_BYTE, comm, &handle);
          break;
        }
        for (const int64_t block : call.counts) request.counts.push_back(static_cast<int>(block) * width);
        std::exclusive_scan(request.counts.begin(), request.counts.end(), std::back_inserter(request.offsets), 0);
        SPMDRUN_MPI_CALL(MPI_Iallgatherv, count == 0 ? &empty_block_ : call.send, bytes, MPI_BYTE, call.receive,
                         request.counts.data(), request.offsets.data(), MPI_BYTE, comm, &handle);
    }
    request.handle = handle_cast<intptr_t>(handle);
    return request;
  }

  bool is_done(const Request& request, int* received_bytes) override {
    auto handle = handle_cast<MPI_Request>(request.handle);
    int done = 0;
    MPI_Status status;
    SPMDRUN_MPI_CALL(MPI_Test, &handle, &done, &status);
    if (done != 0 && received_bytes != nullptr) SPMDRUN_MPI_CALL(MPI_Get_count, &status, MPI_BYTE, received_bytes);
    return done != 0;
  }
  void cancel(const Request& request) override {
    auto handle = handle_cast<MPI_Request>(request.handle);
    SPMDRUN_MPI_CALL(MPI_Cancel, &handle);
  }
  void finalize() override { SPMDRUN_MPI_CALL(MPI_Finalize); }

 private:
  void* find_symbol(const char* name) const {
    if (void* address = library_.find<void>(name)) return address;
    fail(ErrorCode::kBackendUnavailable, {}, fmt::format("the MPI library has no {}", name),
         "use one for MPI 3 or later");
  }

  template <class... Parameters>
  void invoke(const char* name, int (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) {
    // Without the turnstile, a rank that polls could keep the heartbeat thread out for seconds.
    std::unique_lock turnstile(turnstile_);
    const std::lock_guard lock(mutex_);
    turnstile.unlock();
    const int error = function(arguments...);
    if (error == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int length = 0;
    SPMDRUN_MPI_SYMBOL(decltype(&MPI_Error_string), "MPI_Error_string")(error, text.data(), &length);
    text.resize(length);
    fail(ErrorCode::kLostRank, {}, fmt::format("{} failed: {}", name, text),
         "check whether another process has died, or a host has lost its network");
  }

  // Only the width matters to a user function.
  MPI_Datatype type_of(const LibraryCall& call) {
    const int width = byte_size(call.dtype);
    if (width >= 4) return width == 4 ? MPI_FLOAT : MPI_DOUBLE;
    return width == 2 ? MPI_UINT16_T : MPI_UINT8_T;
  }

  // MPI has no 16-bit floats, its max and min may drop a NaN, and its integers may saturate.
  MPI_Op op_of(const LibraryCall& call) {
    if (call.op == ReduceOp::kSum && (call.dtype == DType::kF32 || call.dtype == DType::kF64)) return MPI_SUM;
    const UserFunction function = user_function_for(call.dtype, call.op);
    if (!ops_.contains(function)) {
      MPI_Op op{};
      SPMDRUN_MPI_CALL(MPI_Op_create, reinterpret_cast<MPI_User_function*>(function), /*commute=*/1, &op);
      ops_[function] = op;
    }
    return ops_[function];
  }

  DynamicLibrary library_;
  std::mutex turnstile_;
  std::mutex mutex_;
  std::map<UserFunction, MPI_Op> ops_;  // only the rank's own thread reduces
  // An empty block may have no buffer, or the other buffer's address, which MPI would take for an operation in place.
  std::byte empty_block_{};
};

}  // namespace

#ifdef OPEN_MPI
std::unique_ptr<Library> start_open_mpi(const DynamicLibrary& library) { return std::make_unique<Adapter>(library); }
#else
std::unique_ptr<Library> start_mpich(const DynamicLibrary& library) { return std::make_unique<Adapter>(library); }
#endif

}  // namespace spmdrun::mpi

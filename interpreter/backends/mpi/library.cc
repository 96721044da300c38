// Open MPI and MPICH each keep a stable binary interface, and differ in what a handle is. With both written down here,
// the build needs no MPI, and one executable works with whichever a cluster has.
#include "interpreter/backends/mpi/library.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <type_traits>
#include <utility>
#include <vector>

#include "interpreter/backends/mpi/reductions.h"
#include "support/diagnostic.h"

namespace spmdrun::mpi {
namespace {

constexpr int kThreadSerialized = 2;
constexpr int kLongestText = 8192;  // MPICH's MPI_MAX_LIBRARY_VERSION_STRING
constexpr const char* kOpenMpiWorld = "ompi_mpi_comm_world";

// `Handle` is a pointer in Open MPI, and an int in MPICH.
template <class Handle>
class Binding : public Library {
 public:
  explicit Binding(void* library) : library_(library) {
    int provided = 0;
    call("MPI_Init_thread", kNull, kNull, kThreadSerialized, &provided);
    if (provided < kThreadSerialized) {
      fail(ErrorCode::kBackendUnavailable, {}, "this MPI was built without support for threads", "use one that has it");
    }
    call("MPI_Comm_set_errhandler", world_, constant("ompi_mpi_errors_return", 0x54000001));
  }

  std::string version() override {
    std::string text(kLongestText, '\0');
    int length = 0;
    call("MPI_Get_library_version", text.data(), &length);
    text.erase(text.find_first_of(std::string_view(",\n\0", 3)));
    constexpr std::string_view kFiller = "Version:\t";
    if (const size_t at = text.find(kFiller); at != std::string::npos) text.erase(at, kFiller.size());
    return text;
  }

  Communicator world() override { return wrap<Communicator>(world_); }
  int rank() override { return result_of<int>("MPI_Comm_rank", world_); }
  int size() override { return result_of<int>("MPI_Comm_size", world_); }
  Communicator split(int group, int index) override {
    return wrap<Communicator>(result_of<Handle>("MPI_Comm_split", world_, group, index));
  }
  void free(Communicator communicator) override {
    Handle handle = unwrap(communicator);
    call("MPI_Comm_free", &handle);
  }

  Request send(Communicator among, const void* data, int bytes, int to) override {
    return post("MPI_Isend", data, bytes, byte_, to, 0, unwrap(among));
  }
  Request receive(Communicator among, void* data, int bytes, int from) override {
    return post("MPI_Irecv", data, bytes, byte_, from, 0, unwrap(among));
  }
  Request broadcast(Communicator among, void* data, int bytes, int root) override {
    return post("MPI_Ibcast", data, bytes, byte_, root, unwrap(among));
  }
  Request all_gather(Communicator among, const void* send, void* receive, int bytes) override {
    return post("MPI_Iallgather", send, bytes, byte_, receive, bytes, byte_, unwrap(among));
  }
  Request all_gather(Communicator among, const void* send, int own_bytes, void* receive, const int* bytes,
                     const int* offsets) override {
    return post("MPI_Iallgatherv", send, own_bytes, byte_, receive, bytes, offsets, byte_, unwrap(among));
  }
  Request reduce(Communicator among, const void* send, void* receive, int count, Reduction how, int root) override {
    return post("MPI_Ireduce", send, receive, count, type_of(how.dtype), operation(how), root, unwrap(among));
  }
  Request all_reduce(Communicator among, void* data, int count, Reduction how) override {
    const void* in_place = reinterpret_cast<const void*>(intptr_t{kIsOpenMpi ? 1 : -1});
    return post("MPI_Iallreduce", in_place, data, count, type_of(how.dtype), operation(how), unwrap(among));
  }
  Request reduce_scatter(Communicator among, const void* send, void* receive, const int* counts,
                         Reduction how) override {
    return post("MPI_Ireduce_scatter", send, receive, counts, type_of(how.dtype), operation(how), unwrap(among));
  }

  bool is_done(Request request) override {
    Handle handle = unwrap(request);
    int done = 0;
    alignas(8) std::array<std::byte, 64> status;  // larger than either family's
    call("MPI_Test", &handle, &done, static_cast<void*>(status.data()));
    return done != 0;
  }
  void cancel(Request request) override {
    Handle handle = unwrap(request);
    call("MPI_Cancel", &handle);
  }
  void finalize() override { call("MPI_Finalize"); }

 private:
  static constexpr bool kIsOpenMpi = std::is_pointer_v<Handle>;
  static constexpr void* kNull = nullptr;

  template <class Wrapper>
  static Wrapper wrap(Handle handle) {
    if constexpr (kIsOpenMpi) {
      return static_cast<Wrapper>(reinterpret_cast<uintptr_t>(handle));
    } else {
      return static_cast<Wrapper>(static_cast<unsigned>(handle));
    }
  }
  template <class Wrapper>
  static Handle unwrap(Wrapper wrapper) {
    if constexpr (kIsOpenMpi) {
      return reinterpret_cast<Handle>(static_cast<uintptr_t>(wrapper));
    } else {
      return static_cast<Handle>(wrapper);
    }
  }

  // `name` is a literal, so its address serves as the key.
  void* symbol(const char* name) {
    const std::lock_guard lock(symbols_mutex_);
    void*& address = symbols_[name];
    if (address == nullptr) address = dlsym(library_, name);
    if (address == nullptr) {
      fail(ErrorCode::kBackendUnavailable, {}, fmt::format("the MPI library has no {}", name),
           "use one for MPI 3 or later");
    }
    return address;
  }

  Handle constant([[maybe_unused]] const char* open_mpi_symbol, [[maybe_unused]] int mpich_value) {
    if constexpr (kIsOpenMpi) {
      return symbol(open_mpi_symbol);
    } else {
      return mpich_value;
    }
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) {
    // Without the turnstile, a rank that polls could keep the thread with the heartbeats out for seconds.
    std::unique_lock turnstile(turnstile_);
    const std::lock_guard lock(mutex_);
    turnstile.unlock();
    const int error = reinterpret_cast<int (*)(Arguments...)>(symbol(name))(arguments...);
    if (error == 0) return;
    std::string text(kLongestText, '\0');
    int length = 0;
    reinterpret_cast<int (*)(int, char*, int*)>(symbol("MPI_Error_string"))(error, text.data(), &length);
    text.resize(length);
    fail(ErrorCode::kLostRank, {}, fmt::format("{} failed: {}", name, text),
         "see whether another process has died, or a host has lost its network");
  }

  template <class Result, class... Arguments>
  Result result_of(const char* name, Arguments... arguments) {
    Result result{};
    call(name, arguments..., &result);
    return result;
  }

  template <class... Arguments>
  Request post(const char* name, Arguments... arguments) {
    return wrap<Request>(result_of<Handle>(name, arguments...));
  }

  // Only the width matters to our own operations.
  Handle type_of(DType dtype) {
    if (byte_size(dtype) == 8) return constant("ompi_mpi_double", 0x4c00080b);
    if (byte_size(dtype) == 4) return constant("ompi_mpi_float", 0x4c00040a);
    return is_half(dtype) ? constant("ompi_mpi_uint16_t", 0x4c00023c) : constant("ompi_mpi_uint8_t", 0x4c00013b);
  }

  // MPI has no 16-bit floats, its max and min may drop a NaN, and its integers may saturate.
  Handle operation(Reduction how) {
    if (how.op == ReduceOp::kSum && (how.dtype == DType::kF32 || how.dtype == DType::kF64)) {
      return constant("ompi_mpi_op_sum", 0x58000003);
    }
    const Combiner combiner = combiner_for(how.dtype, how.op);
    if (!operations_.contains(combiner)) operations_[combiner] = result_of<Handle>("MPI_Op_create", combiner, 1);
    return operations_[combiner];
  }

  void* library_;
  std::mutex turnstile_;
  std::mutex mutex_;
  std::mutex symbols_mutex_;
  std::map<const char*, void*> symbols_;
  std::map<Combiner, Handle> operations_;  // only the rank's own thread reduces
  Handle world_ = constant(kOpenMpiWorld, 0x44000000);
  Handle byte_ = constant("ompi_mpi_byte", 0x4c00010d);
};

std::vector<std::string> likely_files(MpiFamily family) {
  if (const char* chosen = std::getenv("SPMDRUN_MPI"); chosen != nullptr && *chosen != '\0') return {chosen};
  if (family == MpiFamily::kOpenMpi) return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  return {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"};
}

std::unique_ptr<Library> load(const Launcher& launcher, std::string& file) {
  std::string problem;
  for (const std::string& candidate : likely_files(launcher.mpi)) {
    file = candidate;
    void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_GLOBAL);  // its plug-ins look for its symbols
    if (library == nullptr && problem.empty()) problem = dlerror();
    if (library == nullptr) continue;
    if (dlsym(library, kOpenMpiWorld) != nullptr) return std::make_unique<Binding<void*>>(library);
    return std::make_unique<Binding<int>>(library);
  }
  fail(ErrorCode::kBackendUnavailable, {}, "ranks in several processes need MPI, which did not load: " + problem,
       "install Open MPI or MPICH on every host, or set SPMDRUN_MPI to the library's file. GPU ranks can do without, "
       "with --rendezvous FILE");
}

}  // namespace

std::unique_ptr<Library> start_library(const Launcher& launcher) {
  std::string file;
  std::unique_ptr<Library> library = load(launcher, file);
  if (library->size() == launcher.size && library->rank() == launcher.rank) return library;
  refuse(ErrorCode::kWrongLaunch, {},
         fmt::format("{}, of which this is rank {}, but to {} ({}) it is rank {} of {}", launcher.account(),
                     launcher.rank, library->version(), file, library->rank(), library->size()),
         "the launcher probably belongs to another MPI, so each process is a world of its own: use this library's own "
         "mpirun, or `srun --mpi=pmix`, or set SPMDRUN_MPI to the launcher's library");
}

}  // namespace spmdrun::mpi

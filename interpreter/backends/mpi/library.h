// The calls that spmdrun makes to MPI. The library is loaded when they are first needed, and either family will do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "interpreter/runtime/distributed/launcher.h"
#include "ops/ir/dtype.h"
#include "placement/placement.h"

namespace spmdrun::mpi {

enum class Communicator : uintptr_t {};
enum class Request : uintptr_t {};

struct Reduction {
  DType dtype = DType::kF32;
  ReduceOp op = ReduceOp::kSum;
};

// Any thread may call it, and they take turns. Only split() and finalize() wait for other processes. Reductions count
// elements, and the rest bytes. Buffers and lists must last until the request is done. Errors are thrown as a Failure.
class Library {
 public:
  virtual ~Library() = default;

  // "Open MPI v4.1.4"
  virtual std::string version() = 0;
  virtual Communicator world() = 0;
  virtual int rank() = 0;
  virtual int size() = 0;
  virtual Communicator split(int group, int index) = 0;
  virtual void free(Communicator communicator) = 0;

  virtual Request send(Communicator among, const void* data, int bytes, int to) = 0;
  virtual Request receive(Communicator among, void* data, int bytes, int from) = 0;
  virtual Request broadcast(Communicator among, void* data, int bytes, int root) = 0;
  virtual Request all_gather(Communicator among, const void* send, void* receive, int bytes) = 0;
  virtual Request all_gather(Communicator among, const void* send, int own_bytes, void* receive, const int* bytes,
                             const int* offsets) = 0;
  virtual Request reduce(Communicator among, const void* send, void* receive, int count, Reduction how, int root) = 0;
  virtual Request all_reduce(Communicator among, void* data, int count, Reduction how) = 0;
  virtual Request reduce_scatter(Communicator among, const void* send, void* receive, const int* counts,
                                 Reduction how) = 0;

  // Moves all requests on. One that is done must not be used again.
  virtual bool is_done(Request request) = 0;
  // Of a receive, which must then still be polled until it is done.
  virtual void cancel(Request request) = 0;
  virtual void finalize() = 0;
};

// Loads the library that SPMDRUN_MPI names, or else the launcher's, and starts it. This waits for the other processes.
// Throws the Refusal `wrong-launch` if MPI and the launcher disagree about the job.
std::unique_ptr<Library> start_library(const Launcher& launcher);

}  // namespace spmdrun::mpi

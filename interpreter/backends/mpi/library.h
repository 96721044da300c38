// The calls that spmdrun makes to MPI. The library is loaded when they are first needed, and either family will do.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/backends/library_calls.h"
#include "interpreter/runtime/distributed/launcher.h"
#include "support/dynamic_library.h"

namespace spmdrun::mpi {

enum class Communicator : intptr_t {};

struct Request {
  intptr_t handle = 0;
  // MPI reads these until the request is done.
  std::vector<int> counts;
  std::vector<int> offsets;
};

// Any thread may call it, and they take turns. Only split() and finalize() wait for other processes. Errors are thrown
// as a Failure.
class Library {
 public:
  virtual ~Library() = default;

  // "Open MPI v4.1.4"
  virtual std::string version() = 0;
  virtual Communicator world() = 0;
  virtual std::pair<int, int> rank_and_size() = 0;
  virtual Communicator split(int group, int index) = 0;
  virtual void free(Communicator communicator) = 0;

  // The call's buffers must last until the request is done, and their sizes in bytes must fit an int.
  virtual Request start(Communicator among, const LibraryCall& call) = 0;
  // Moves all requests on. One that is done must not be used again.
  virtual bool is_done(const Request& request, int* received_bytes = nullptr) = 0;
  // Of a receive, which must then still be polled until it is done.
  virtual void cancel(const Request& request) = 0;
  virtual void finalize() = 0;
};

// Loads the library that SPMDRUN_MPI names, or else the launcher's, and starts it. This waits for the other processes.
// Throws the Refusal `wrong-launch` if MPI and the launcher disagree about the job.
std::unique_ptr<Library> start_library(const Launcher& launcher);

// The two compilations of adapter.cc.
std::unique_ptr<Library> start_open_mpi(const DynamicLibrary& library);
std::unique_ptr<Library> start_mpich(const DynamicLibrary& library);

// An MPI_User_function. It computes what the ranks of one process would, but rounds a 16-bit sum at each addition.
using UserFunction = void (*)(void* terms, void* totals, int* count, void* datatype);
UserFunction user_function_for(DType dtype, ReduceOp op);

}  // namespace spmdrun::mpi

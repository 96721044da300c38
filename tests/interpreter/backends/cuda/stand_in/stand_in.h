// A stand-in for the CUDA runtime, cuBLAS and NCCL, which runs the kernels' PTX in an emulator. It refuses much that
// the real libraries would let pass, hang on or get wrong. It is no evidence of a run on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace spmdrun::stand_in {

struct Settings {
  int devices = 1;
  size_t memory_bytes = size_t{8} << 30;  // of each
  int driver_version = 99000;             // 0 for no driver
  int compute_major = 9;
  int nccl_version = 22800;
  bool cublas_fails = false;  // it loads, and cannot start
  // A product's order of summation always depends on how its operands are aligned, and NCCL's changes with every call.
  bool products_vary = false;  // from call to call too
  bool abort_hangs = false;
  bool nvrtc_is_newer = false;  // than the build. It is asked once in a process
  // Counting from 1, and 0 for none.
  int faulty_kernel = 0;
  int hung_collective = 0;
  int failed_collective = 0;
  int blocked_group = 0;  // its ncclGroupEnd never returns; those that connect count too
};

// From SPMDRUN_STAND_IN_DEVICES, _MEMORY_MIB, _NCCL_VERSION, and likewise for the fields after it. These hold until the
// first reset(). A library is missing if SPMDRUN_CUBLAS, SPMDRUN_NCCL or SPMDRUN_NVRTC names a file that is.
// The machine code that NVRTC makes is kept in the folder SPMDRUN_STAND_IN_CUBINS, if that is set.
Settings settings_from_environment();

// Starts again with new GPUs. Nothing from the old ones may be used.
void reset(const Settings& settings);

// The misuses since the last call. Each also failed the call that made it.
std::vector<std::string> take_violations();

// Allocations, streams, events, graphs, libraries, cuBLAS handles and communicators not yet given back.
int live_objects();

// How often the calls that exchange, multiply, compile, or start and end a library have been made.
const std::map<std::string, int>& calls();

struct Launches {
  int kernels = 0;      // one by one, and not in a capture
  int wide = 0;         // of all the kernels that have run, those that loaded or stored a vector
  int generated = 0;    // of them all, likewise
  int64_t threads = 0;  // of them all
  int64_t bytes = 0;    // that those loaded and stored in global memory
  int graphs = 0;
  int captures = 0;
  int changed_nodes = 0;
};
const Launches& launches();
// A kernel runs only once the host asks for it, or for something that has to follow it.
int kernels_run();

}  // namespace spmdrun::stand_in

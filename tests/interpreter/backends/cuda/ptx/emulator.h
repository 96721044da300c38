// Runs kernels that translate.py has turned from PTX into C, on the host, one thread at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/interpreter/backends/cuda/ptx/abi.h"

namespace spmdrun::ptx {

// What a kernel did wrong, with its name, the line of its PTX and the thread.
class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// By its mangled name. Null unless its translation is linked into this binary.
const PtxKernel* find_kernel(const std::string& name);

struct Launch {
  const PtxKernel* kernel = nullptr;
  std::array<uint32_t, 3> grid{};
  std::array<uint32_t, 3> block{};
  size_t dynamic_shared_bytes = 0;
  std::vector<uint8_t> parameters;
};

// Lays the arguments out as the kernel's PTX declares them.
std::vector<uint8_t> pack_parameters(const PtxKernel& kernel, void** arguments);

// The allocation that holds an address, or an empty range.
using FindAllocation = std::function<PtxRange(const void* address)>;

struct Profile {
  bool moved_vectors = false;  // with ld.v2, st.v4 and the like, in global memory
  int64_t bytes = 0;           // that its threads loaded and stored there, whatever a cache would have held
};

// Throws a Fault at the first access that is misaligned, out of bounds or part of a race, and if threads deadlock.
Profile run(const Launch& launch, const FindAllocation& find_allocation);

}  // namespace spmdrun::ptx

// What must hold before a checked program may run. Each throws a Refusal.
#pragma once

#include <cstdint>
#include <vector>

#include "interpreter/api/pipeline.h"
#include "interpreter/frontend/sema/checked_program.h"

namespace spmdrun {

// The number of ranks, the names to watch, and that --save spares the program's own files.
void validate_options(const CheckedProgram& program, const RunOptions& options);

// Bytes of the host's memory, as doubles because they may be far beyond any machine.
struct MemoryNeeds {
  double ranks = 0;
  double outputs = 0;
  double verification = 0;

  double total() const { return ranks + outputs + verification; }
};

MemoryNeeds memory_needs(const CheckedProgram& program, const std::vector<int64_t>& planned_bytes, bool ranks_on_host,
                         const RunOptions& options);

// A run's share of the free memory. It waits for this process's other runs while they are what keeps it from fitting.
class MemoryClaim {
 public:
  MemoryClaim(const CheckedProgram& program, const MemoryNeeds& needs);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

 private:
  int64_t bytes_ = 0;
};

}  // namespace spmdrun

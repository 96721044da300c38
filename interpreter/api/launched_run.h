// What the pipeline does besides when each rank has a process of its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/api/pipeline.h"
#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/report/report.h"
#include "interpreter/runtime/backend.h"
#include "interpreter/runtime/distributed/process_group.h"

namespace spmdrun {

struct MemoryNeeds;

// Before it is checked, so that a span means the same in every process.
void agree_on_program(cluster::ProcessGroup& group, const std::string& text);

// Puts each rank's host and device into the report.
void list_processes(cluster::ProcessGroup& group, const Backend& backend, Report& report);

// As memory_needs(), but under a launcher for the ranks of this host alone.
MemoryNeeds memory_needs_here(const CheckedProgram& program, const std::vector<int64_t>& planned_bytes,
                              bool ranks_on_host, const RunOptions& options);

// The errors that stopped it, if it was refused or failed.
std::optional<cluster::Status> status_of(const Report& report);
// Tells the others how it went here, and mends rank 0's report with what they know.
void conclude_together(cluster::ProcessGroup& group, Report& report);

}  // namespace spmdrun

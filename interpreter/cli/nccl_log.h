#pragma once

namespace spmdrun {

// NCCL logs to standard output, which may be holding a JSON report. This sends the log to standard error, unless
// NCCL_DEBUG_FILE names a place. Call it once, before NCCL is loaded.
void send_nccl_log_to_standard_error();

}  // namespace spmdrun

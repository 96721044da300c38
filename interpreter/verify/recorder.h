// Evaluates a program in f64 on the ranks and on one device, and records it for the search for a cause.
#pragma once

#include <optional>

#include "interpreter/verify/context.h"
#include "interpreter/verify/provenance.h"

namespace spmdrun::verification {

// Nothing, if there is no memory or time left for it.
std::optional<ProgramRecording> record_program(Context& context, std::optional<size_t> output);

}  // namespace spmdrun::verification

// The error for a script's mismatch, at the line that causes it.
#pragma once

#include "interpreter/script/doubts.h"

namespace spmdrun::script {

// Relates the recorded values to one device's, and walks back from the node that shows `compared` to be wrong.
Mismatch trace_mismatch(const Dataflow& dataflow, const Compared& compared, int node, SourceMap& sources);

Diagnostic blame(const Dataflow& dataflow, const Mismatch& mismatch, SourceMap& sources);

// "0.weight.grad at step 1", or an output's name.
std::string subject_of(const Compared& compared);

}  // namespace spmdrun::script

// What a program may do with 8-bit floats.
#pragma once

#include "ops/library/call.h"

namespace spmdrun {

// Refuses a call, once it has been built, if it did more with an 8-bit argument than to cast, rearrange, select,
// compare or communicate it. Reading that from its instructions means that no operation needs a check of its own.
void refuse_float8_arithmetic(const Call& call);

}  // namespace spmdrun

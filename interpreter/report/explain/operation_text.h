// What `spmdrun explain` says about operations. The facts come from their registry.
#pragma once

#include <string>

#include "interpreter/report/plain_text.h"
#include "ops/library/operation.h"

namespace spmdrun {

// Whether programs call it by its name, and do not write it as a symbol.
bool is_called_by_name(const Operation& operation);
// Its signature, its meaning and an example. For a communication step, also what each rank holds before and after.
std::string operation_text(const Operation& operation, const TextStyle& style);
// The names of all operations, by family.
std::string operations_index(const TextStyle& style);

}  // namespace spmdrun

// A gradient that differs from one device's is a fault even if clipping or Adam hides it from the outputs, unless the
// program corrects it later. This tells the two apart by evaluating again with the gradient scaled down.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

// How an output must relate to one device's value.
enum class Requirement : uint8_t {
  kEqual,
  kWithinRelError,
  kNone,  // its expectation says that it depends on the ranks
};

// `f64` comes from a full pass, and each output meets its requirement.
std::optional<Fault> find_hidden_fault(Context& context, const F64Result& f64,
                                       const std::vector<Requirement>& requirements);

}  // namespace spmdrun::verification

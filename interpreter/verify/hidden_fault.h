// A gradient that differs from one device's is a fault even if clipping or Adam hides it from the outputs. It
// is none if the program makes up for the difference later.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/verify/one_device.h"

namespace spmdrun::verification {

// What an output has to do with one device's value.
enum class Standard : uint8_t {
  kEqual,
  kWithinRelError,
  kNone,  // its expectation says that it depends on the ranks
};

// `agreement` comes from a close look, and each output meets its standard.
std::optional<Fault> find_hidden_fault(Subject& subject, const Agreement& agreement,
                                       const std::vector<Standard>& standards);

}  // namespace spmdrun::verification

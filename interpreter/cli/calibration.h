// `spmdrun calibrate`.
#pragma once

#include <string>

#include "interpreter/cli/invocation.h"

namespace spmdrun {

// Throws a Refusal if the file cannot be written, or holds anything but hardware.
void validate_hardware_destination(const std::string& path);

// Measures the invocation's back end, and gives a hardware file. Throws what stops a measurement.
std::string calibrated_hardware(const Invocation& invocation);

}  // namespace spmdrun

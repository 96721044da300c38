#pragma once

#include <functional>
#include <string>

#include "interpreter/perf/hardware.h"

namespace spmdrun {

// The seconds that the steps of a program take.
using Stopwatch = std::function<double(const std::string& program)>;

// Times small programs on `ranks` ranks, two or more, and solves the cost model for its figures. It leaves the
// description and the memory to the caller.
Hardware calibrate(int ranks, const Stopwatch& seconds_of);

}  // namespace spmdrun

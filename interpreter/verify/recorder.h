// Evaluates a program in f64 on the ranks and on one device, and records it for the search for a cause.
#pragma once

#include <optional>
#include <vector>

#include "interpreter/verify/cause/recording.h"
#include "interpreter/verify/context.h"

namespace spmdrun::verification {

struct ProgramRecording {
  // Where in the program a recorded value was made.
  struct Point {
    const Location* location = nullptr;
    std::vector<int64_t> iterations;
  };

  cause::Recording recording;
  std::vector<Point> points;  // one for each value
  // The output that was asked for. It is missing if the recording reached its limit first, or if one device's value is
  // not what the output should be either.
  std::optional<int> output;
};

// Nothing, if there is no memory or time left for it.
std::optional<ProgramRecording> record_program(Context& context, std::optional<size_t> output);

}  // namespace spmdrun::verification

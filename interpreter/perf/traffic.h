// What a graph must send, worked out without running it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/ir/graph.h"
#include "support/diagnostic.h"

namespace spmdrun {

// Calls, bytes and seconds, summed over all ranks. The rows of any one level but kCompute add up to all the traffic.
struct TrafficRow {
  enum Level : uint8_t {
    kStep,       // all executions of one communication step as written: the same span, direction and collective
    kTensor,     // a tensor of such a step
    kAxis,       // all that crosses one set of mesh axes, in one direction
    kIteration,  // all that one iteration of an outermost repeat sends, in one direction
    kCall,       // one tensor in one execution of a step
    kCompute,    // all that a step does apart from communicating
  };

  Span span;  // of a gradient, its forward step; of an iteration, its repeat
  std::string collective;
  bool backward = false;
  std::vector<std::string> axes;
  int64_t calls = 0;
  int64_t bytes = 0;
  std::vector<std::pair<std::string, int64_t>> tensors;  // of a step: the bytes of each
  std::optional<double> seconds;
  std::optional<double> waiting_seconds;
  Level level = kStep;
  std::string tensor;
  std::vector<int64_t> iterations;  // of the repeats around it, outermost first
  double bus_bytes = 0;             // nccl-tests' size times its factor
  // What `bus_bytes` took. It is more than `seconds` where different ranks send in turn, as a pipeline's stages do.
  double bus_seconds = 0;
  std::vector<int> instructions;                    // of a step
  std::vector<std::vector<int64_t>> operand_bytes;  // for each of those, in one execution

  std::string_view level_name() const;
  // "dp+tp"
  std::string axes_text() const;
  std::optional<double> bus_bandwidth() const;
};

std::vector<std::string> axis_names(const Mesh& mesh, AxisSet axes);

// The rows of the steps, in the order of their first execution.
std::vector<TrafficRow> count_traffic(const Graph& graph);

// Whether only a run shows how much the instruction sends.
bool is_ragged(const Instruction& instruction);
// What an operand sends in `count` executions of a Collective from `first`: `each` in each, unless a run has shown it.
int64_t bytes_of_executions(const Graph& graph, int instruction, int64_t each, int64_t first, int64_t count);

// Without a run, a ragged all-to-all counts as full, and a branch whose outcome is not known as taken. This says so for
// the first of each. A branch matters only if it communicates, or with `counts_time`.
std::vector<Diagnostic> warnings_of_upper_bounds(const Graph& graph, bool counts_time);

}  // namespace spmdrun

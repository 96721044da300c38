// The bytes and the seconds of a run, added up in several ways.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/perf/traffic.h"
#include "interpreter/runtime/replay.h"
#include "interpreter/runtime/times.h"

namespace spmdrun {

// What a codec did to one tensor, over all executions.
struct CodecAccount {
  Span span;
  bool backward = false;
  std::string tensor;
  int64_t calls = 0;
  // What one rank has to send.
  int64_t plain_bytes = 0;
  int64_t encoded_bytes = 0;
  std::optional<double> rel_error;  // ‖decoded − exact sum‖ / ‖exact sum‖, with all executions as one vector
  std::optional<double> encode_seconds;
  std::optional<double> decode_seconds;

  double ratio() const {
    return encoded_bytes > 0 ? static_cast<double>(plain_bytes) / static_cast<double>(encoded_bytes) : 1;
  }
};

struct Accounts {
  bool predicted = false;  // the seconds come from the cost model
  bool in_full = false;    // the text report prints every table
  std::vector<TrafficRow> rows;
  std::vector<CodecAccount> codecs;
};

// The rows of `steps`, of tensors and of axes, and those of computing if there are `times`. A row's time is that of the
// rank on which it is longest.
std::vector<TrafficRow> aggregate(const Graph& graph, const std::vector<TrafficRow>& steps,
                                  const std::vector<RankTimes>& times);

// `times` has one for each instruction, or none. The errors are measured by a replay, if there is one to start.
std::vector<CodecAccount> account_for_codecs(const Graph& graph, const std::vector<InstructionTime>& times,
                                             const StartReplay& start_replay);

struct Items {
  std::vector<TrafficRow> rows;
  bool is_cut = false;  // later executions have no rows
};

// The rows of iterations and calls. `logs` has one for each rank, or none.
Items itemize(const Graph& graph, const std::vector<TrafficRow>& steps, const std::vector<RankLog>& logs);

}  // namespace spmdrun

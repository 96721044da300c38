// The parts of a report that say where the bytes and the time went.
#pragma once

#include <string>
#include <vector>

#include "interpreter/api/pipeline.h"
#include "interpreter/compiler/traffic.h"
#include "interpreter/runtime/run.h"

namespace spmdrun {

class Profiler {
 public:
  Profiler(const Graph& graph, const std::vector<TrafficRow>& traffic, const RunOptions& options, Report& report)
      : graph_(graph), traffic_(traffic), options_(options), report_(report) {}

  // Asks the job for the logs and the ranges that the options need. The bookkeeper must outlive it.
  void prepare(Job& job, const Backend& backend);

  // Each fills in the report's accounts, and a run the times of its communication.
  // `replay` measures the codecs' errors.
  void record_run(const RunResult& result, const StartReplay& replay);
  void record_check();
  // Also gives the peak bytes.
  void record_prediction(const std::vector<ValueId>& outputs);

 private:
  void record(const std::vector<RankTimes>& times, const std::vector<RankLog>& logs, const StartReplay& replay);
  void warn(ErrorCode code, std::string message, std::string help);

  const Graph& graph_;
  const std::vector<TrafficRow>& traffic_;
  const RunOptions& options_;
  Report& report_;
  std::vector<std::string> range_names_;  // for each origin
};

}  // namespace spmdrun

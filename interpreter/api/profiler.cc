#include "interpreter/api/profiler.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "interpreter/backends/cuda/nvtx/ranges.h"
#include "interpreter/perf/accounts.h"
#include "interpreter/perf/codec_accounts.h"
#include "interpreter/perf/predict.h"
#include "interpreter/perf/timeline.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/report/trace.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// Over all ranks. A trace takes about 250 bytes for each, and a log 40.
constexpr size_t kMaxTracedEvents = 500'000;
constexpr size_t kMaxLoggedEvents = 4'000'000;

}  // namespace

void Profiler::prepare(Job& job, const Backend& backend) {
  const bool logs_all = options_.timeline || options_.page;
  if (logs_all || options_.itemize) {
    job.log.most_events = (logs_all ? kMaxTracedEvents : kMaxLoggedEvents) / graph_.mesh.ranks();
    for (const Instruction& instruction : graph_.instructions) {
      job.log.instructions.push_back(logs_all || std::holds_alternative<op::Collective>(instruction.op));
    }
  }
  if (backend.name() != "cuda" || !nvtx::is_wanted()) return;
  for (const Location& location : graph_.locations)
    range_names_.push_back(profile_name(location.span, location.backward, report_.sources));
  job.open_range = [this](int rank, int instruction) {
    nvtx::open_range(fmt::format("rank {}, {}", rank, range_names_[graph_.instructions[instruction].location]).c_str());
  };
  job.close_range = nvtx::close_range;
}

void Profiler::warn(ErrorCode code, std::string message, std::string help) {
  report_.diagnostics.push_back(
      {.code = code, .message = std::move(message), .help = std::move(help), .severity = Diagnostic::kWarning});
}

void Profiler::record(const std::vector<RankTimes>& times, const std::vector<RankLog>& logs,
                      const StartReplay& replay) {
  Accounts accounts = {
      report_.prediction != nullptr, options_.print_accounts, aggregate(graph_, traffic_, times),
      account_for_codecs(graph_, longest_times(times, times.empty() ? 0 : graph_.instructions.size()), replay)};
  if (options_.itemize) {
    const Items items = itemize(graph_, traffic_, logs);
    accounts.rows.insert(accounts.rows.end(), items.rows.begin(), items.rows.end());
    if (items.is_cut) {
      warn(ErrorCode::kRecordCut,
           "the rows of iterations and calls stop before the program ends; the other rows are whole",
           options_.timeline || options_.page ? "leave out --trace and --html, or use fewer iterations"
                                              : "use fewer iterations");
    }
  }
  report_.accounts = std::make_shared<const Accounts>(std::move(accounts));
}

void Profiler::record_run(const RunResult& result, const StartReplay& replay) {
  if (options_.timeline || options_.page)
    report_.timeline = std::make_shared<const Timeline>(make_timeline(graph_, result.logs));
  if (options_.timeline && report_.timeline->is_cut) {
    warn(ErrorCode::kRecordCut,
         fmt::format("the timeline has only each rank's first {} steps", kMaxTracedEvents / graph_.mesh.ranks()),
         "use fewer iterations or ranks");
  }
  record(result.times, result.logs, options_.verify || options_.itemize ? replay : nullptr);
  for (size_t i = 0; i < report_.communication.size(); ++i) {
    report_.communication[i].seconds = report_.accounts->rows.at(i).seconds;
    report_.communication[i].waiting_seconds = report_.accounts->rows.at(i).waiting_seconds;
  }
}

void Profiler::record_check() { record({}, {}, nullptr); }

void Profiler::record_prediction(const std::vector<ValueId>& outputs) {
  const Plan plan = make_plan(graph_, outputs, {});
  for (int rank = 0; rank < graph_.mesh.ranks(); ++rank) report_.peak_bytes.push_back(plan.of(rank).arena_bytes);
  const auto peak = std::max_element(report_.peak_bytes.begin(), report_.peak_bytes.end());
  const auto rank = peak - report_.peak_bytes.begin();
  if (*peak == kSaturated) {
    refuse(ErrorCode::kTooBig, {}, fmt::format("on rank {}, the tensors need more memory than any machine has", rank),
           "make the tensors smaller");
  }
  const Forecast forecast = predict(graph_, plan, *options_.hardware);
  report_.prediction = std::make_shared<const Prediction>(forecast.prediction);
  if (const double memory = forecast.prediction.memory_bytes; static_cast<double>(*peak) > memory) {
    warn(ErrorCode::kDoesNotFit,
         fmt::format("rank {} needs {} of memory, and has {} on {}", rank, bytes_text(static_cast<double>(*peak)),
                     bytes_text(memory), options_.hardware->name),
         "shard more, or `recompute` what the backward pass keeps");
  }
  record(forecast.times, {}, nullptr);
}

}  // namespace spmdrun

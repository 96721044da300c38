#include <fmt/core.h>

#include <algorithm>

#include "interpreter/api/stages.h"
#include "interpreter/backends/cuda/nvtx/ranges.h"
#include "interpreter/perf/accounts.h"
#include "interpreter/perf/codec_accounts.h"
#include "interpreter/perf/predict.h"
#include "interpreter/perf/timeline.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/plain_text.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// Over all ranks. A trace takes about 250 bytes for each, and a log 40.
constexpr size_t kMaxTracedEvents = 500'000;
constexpr size_t kMaxLoggedEvents = 4'000'000;

void warn(Report& report, ErrorCode code, std::string message, std::string help) {
  report.diagnostics.push_back(
      {.code = code, .message = std::move(message), .help = std::move(help), .severity = Diagnostic::kWarning});
}

}  // namespace

void instrument(Job& job, const Backend& backend, const Sources& sources, const Options& options) {
  const Graph& graph = job.graph;
  const bool logs_all = options.timeline || options.page;
  if (logs_all || options.itemize) {
    job.log.most_events = (logs_all ? kMaxTracedEvents : kMaxLoggedEvents) / graph.mesh.ranks();
    for (const Instruction& instruction : graph.instructions) {
      job.log.instructions.push_back(logs_all || std::holds_alternative<op::Collective>(instruction.op));
    }
  }
  if (backend.name() != "cuda" || !nvtx::is_wanted()) return;
  std::vector<std::string> names;
  for (const Location& location : graph.locations)
    names.push_back(profile_name(location.span, location.backward, sources));
  job.open_range = [&graph, names](int rank, int instruction) {
    nvtx::open_range(fmt::format("rank {}, {}", rank, names[graph.instructions[instruction].location]).c_str());
  };
  job.close_range = nvtx::close_range;
}

void add_timeline(const Graph& graph, const Options& options, const RunResult& run, Report& report) {
  report.timeline = std::make_shared<Timeline>(make_timeline(graph, run.logs));
  if (!options.timeline || !report.timeline->is_cut) return;
  warn(report, ErrorCode::kRecordCut,
       fmt::format("the timeline has only each rank's first {} steps", kMaxTracedEvents / graph.mesh.ranks()),
       "use fewer iterations or ranks");
}

Accounts& add_accounts(const Graph& graph, const Options& options, const RunResult& run, const StartReplay& replay,
                       Report& report) {
  const size_t timed_instructions = run.times.empty() ? 0 : graph.instructions.size();
  const auto accounts = std::make_shared<Accounts>(
      Accounts{false, options.print_accounts, aggregate(graph, report.communication, run.times),
               account_for_codecs(graph, longest_times(run.times, timed_instructions), replay)});
  const Items items = options.itemize ? itemize(graph, report.communication, run.logs) : Items();
  accounts->rows.insert(accounts->rows.end(), items.rows.begin(), items.rows.end());
  if (items.is_cut) {
    warn(report, ErrorCode::kRecordCut,
         "the rows of iterations and calls stop before the program ends; the other rows are whole",
         options.timeline || options.page ? "leave out --trace and --html, or use fewer iterations"
                                          : "use fewer iterations");
  }
  // The accounts start with the same rows, and have their times.
  for (size_t i = 0; report.ran() && i < report.communication.size(); ++i) {
    report.communication[i].seconds = accounts->rows.at(i).seconds;
    report.communication[i].waiting_seconds = accounts->rows.at(i).waiting_seconds;
  }
  report.accounts = accounts;
  return *accounts;
}

void add_prediction(const Graph& graph, const Options& options, const Plan& plan, const Hardware& hardware,
                    Report& report) {
  for (int rank = 0; rank < graph.mesh.ranks(); ++rank) report.peak_bytes.push_back(plan.of(rank).arena_bytes);
  const auto peak = std::ranges::max_element(report.peak_bytes);
  const auto rank = static_cast<int>(peak - report.peak_bytes.begin());
  if (*peak == kSaturated) {
    throw Refusal(on_rank(
        rank,
        {ErrorCode::kTooBig, "the tensors need more memory than any machine has", {}, "make the tensors smaller"}));
  }
  Forecast forecast = predict(graph, plan, hardware);
  if (const double memory = forecast.prediction.memory_bytes; static_cast<double>(*peak) > memory) {
    warn(report, ErrorCode::kDoesNotFit,
         fmt::format("rank {} needs {} of memory, and has {} on {}", rank, bytes_text(static_cast<double>(*peak)),
                     bytes_text(memory), hardware.name),
         "shard more, or `recompute` what the backward pass keeps");
  }
  add_accounts(graph, options, {.times = std::move(forecast.times)}, nullptr, report).predicted = true;
  report.prediction = std::make_shared<const Prediction>(forecast.prediction);
}

}  // namespace spmdrun

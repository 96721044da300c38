#include <fmt/core.h>

#include <algorithm>

#include "interpreter/api/stages.h"
#include "interpreter/backends/cuda/nvtx/ranges.h"
#include "interpreter/perf/accounts.h"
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

Diagnostic make_warning(ErrorCode code, std::string message, std::string help) {
  return {.code = code, .message = std::move(message), .help = std::move(help), .severity = Diagnostic::kWarning};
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

std::vector<Diagnostic> timeline_warnings(const Timeline& timeline, const Mesh& mesh) {
  if (!timeline.is_cut) return {};
  return {make_warning(ErrorCode::kRecordCut,
                       fmt::format("the timeline has only each rank's first {} steps", kMaxTracedEvents / mesh.ranks()),
                       "use fewer iterations or ranks")};
}

Profile make_profile(const Graph& graph, const std::vector<TrafficRow>& traffic, const Options& options,
                     const RunResult& run, const StartReplay& replay) {
  const size_t timed_instructions = run.times.empty() ? 0 : graph.instructions.size();
  Profile profile = {std::make_shared<Accounts>(
      Accounts{false, options.print_accounts, aggregate(graph, traffic, run.times),
               account_for_codecs(graph, longest_times(run.times, timed_instructions), replay)})};
  if (!options.itemize) return profile;
  const Items items = itemize(graph, traffic, run.logs);
  profile.accounts->rows.insert(profile.accounts->rows.end(), items.rows.begin(), items.rows.end());
  if (items.is_cut) {
    profile.warnings.push_back(
        make_warning(ErrorCode::kRecordCut,
                     "the rows of iterations and calls stop before the program ends; the other rows are complete",
                     options.timeline || options.page ? "leave out --trace and --html, or use fewer iterations"
                                                      : "use fewer iterations"));
  }
  return profile;
}

void add_prediction(const Graph& graph, const Plan& plan, const Hardware& hardware, const Options& options,
                    Results& results) {
  const auto require_finite = [&](const std::function<int64_t(int rank)>& bytes) {
    for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
      if (bytes(rank) != kSaturated) continue;
      throw Refusal(on_rank(
          rank,
          {ErrorCode::kTooBig, "the tensors need more memory than any machine has", {}, "make the tensors smaller"}));
    }
  };
  require_finite([&](int rank) { return plan.of(rank).arena_bytes; });
  Forecast forecast = predict(graph, plan, hardware, {options.tokens, options.page});
  require_finite([&](int rank) { return forecast.peak_bytes[rank]; });
  results.planned_bytes = std::move(forecast.peak_bytes);
  Profile& profile = results.profile =
      make_profile(graph, results.traffic, options, {.times = std::move(forecast.times)});
  profile.accounts->predicted = true;
  profile.prediction = std::make_shared<const Prediction>(std::move(forecast.prediction));
  const Prediction& prediction = *profile.prediction;
  if (prediction.fits()) return;
  const PeakMemory& memory = prediction.memory;
  profile.warnings.insert(
      profile.warnings.begin(),
      make_warning(ErrorCode::kDoesNotFit,
                   fmt::format("rank {} needs {} of memory{}, but has only {} on {}", prediction.fullest_rank,
                               bytes_text(static_cast<double>(memory.needed_bytes())),
                               memory.prefetch_bytes > 0 ? " with its prefetched gathers" : "",
                               bytes_text(prediction.memory_bytes), hardware.name),
                   static_cast<double>(memory.needed_bytes() - memory.activation_bytes) > prediction.memory_bytes
                       ? "shard more tensors; the program would not fit even without the activations that the backward "
                         "pass keeps"
                       : "shard more tensors, or `recompute` the activations that the backward pass keeps"));
}

}  // namespace spmdrun

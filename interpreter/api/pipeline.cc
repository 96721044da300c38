#include "interpreter/api/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <new>
#include <system_error>
#include <utility>

#include "interpreter/api/budget.h"
#include "interpreter/api/launched_run.h"
#include "interpreter/api/profiler.h"
#include "interpreter/api/resource_check.h"
#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/compiler/memory.h"
#include "interpreter/compiler/traffic.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/io/inputs.h"
#include "interpreter/report/html/capture.h"
#include "interpreter/report/html/frame_builder.h"
#include "interpreter/report/step_table.h"
#include "interpreter/report/watch_log.h"
#include "interpreter/runtime/distributed/agreement.h"
#include "interpreter/runtime/distributed/shared_run.h"
#include "interpreter/runtime/run.h"
#include "interpreter/verify/verify.h"
#include "ops/ir/print.h"

namespace spmdrun {
namespace {

Deadline deadline_after(double seconds) {
  constexpr double kNever = 1e9;
  if (seconds >= kNever) return Deadline::max();
  return Deadline::clock::now() +
         std::chrono::duration_cast<Deadline::duration>(std::chrono::duration<double>(seconds));
}

// Does `work`, which follows the run. A timeout in it, even from deep in a replay, then says how to do without it.
void after_the_run(std::string_view remedy, const std::function<void()>& work) try {
  work();
} catch (Failure& failure) {
  for (Diagnostic& error : failure.diagnostics) {
    if (error.code == ErrorCode::kTimeout)
      error.help += fmt::format("; the run itself had finished, so you can also {}", remedy);
  }
  throw;
}

class Pipeline {
 public:
  Pipeline(const ProgramFile& file, const RunOptions& options, Report& report)
      : options_(options), report_(report), program_(read_and_check(file)) {
    schedule_collectives(program_.graph);
    report_.diagnostics = program_.warnings;
    for (const Output& output : program_.outputs) {
      const Layout& layout = program_.graph.layout(output.value);
      outputs_.push_back(output.value);
      report_.values.push_back({output.name, layout.whole_shape(), layout.placement_text(mesh())});
    }
  }

  void check() {
    count();
    if (options_.hardware) {
      profiler_.record_prediction(outputs_);
      planned_bytes_ = report_.peak_bytes;
    } else {
      plan_memory();
      profiler_.record_check();
    }
    if (options_.list_ir) report_.listing = print_graph(program_.graph, report_.sources);
    conclude(Verdict::kChecked);
  }

  void run() {
    validate_options(program_, options_);
    if (group_ != nullptr) cluster::require_process_for_each_rank(group_->launcher(), mesh());
    count();
    plan_memory();
    const std::unique_ptr<Backend> backend =
        options_.open_backend ? options_.open_backend(mesh()) : open_cpu_backend(mesh());
    if (options_.give_up) backend->set_last_resort([this](const Diagnostic& why) { give_up(why); });
    report_.backend = backend->name();
    report_.backend_description = backend->description();
    if (group_ != nullptr) list_processes(*group_, *backend, report_);
    const MemoryClaim claim(program_,
                            memory_needs_here(program_, planned_bytes_, backend->uses_host_memory(), options_));

    RunResult result = group_ == nullptr ? run_job(job(*backend), *backend) : run_distributed(*backend);
    const Job again = replayed_job();
    FinishedRun finished = {program_, report_.sources, result.outputs,
                            [&](const std::vector<bool>& probed) { return replay(again, *backend, probed); }};
    finished.is_deterministic = backend->is_deterministic();
    finished.progress = [this, deadline = again.deadline](const char* phase, double done) {
      if (group_ != nullptr) group_->check();
      if (options_.progress) options_.progress(phase, done);
      if (Deadline::clock::now() > deadline) {
        fail(ErrorCode::kTimeout, {}, "time ran out during verification",
             "allow more with --timeout, or make the program smaller");
      }
    };
    record(result, finished.replay);
    examine(finished);
    conclude(options_.verify ? Verdict::kVerified : Verdict::kUnverified);
    if (options_.page) capture(finished);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      OutputValue& value = report_.values[i];
      value.pieces = std::move(result.outputs[i]);
      if (!options_.save_path.empty()) value.whole = assemble(value.pieces, program_.graph.layout(outputs_[i]), mesh());
    }
  }

 private:
  const Mesh& mesh() const { return program_.graph.mesh; }

  void give_up(const Diagnostic& why) const {
    report_.stop(Verdict::kFailed, {why});
    if (group_ != nullptr) conclude_together(*group_, report_);
    options_.give_up(report_);
  }

  void announce(const char* phase) const {
    if (options_.progress) options_.progress(phase, 0);
  }

  CheckedProgram read_and_check(const ProgramFile& file) {
    announce("checking");
    Sources& sources = report_.sources;
    const int source = file.text ? sources.add(file.path, *file.text) : syntax::read_source(file.path, sources);
    if (group_ != nullptr) agree_on_program(*group_, sources.text(source));
    Overrides overrides = options_.overrides;
    if (const size_t slash = file.path.rfind('/'); overrides.folder == "." && slash != std::string::npos) {
      overrides.folder = file.path.substr(0, std::max<size_t>(slash, 1));
    }
    const syntax::Program written = syntax::parse_program(sources, source);
    report_.mesh = mesh_of(written, overrides);
    return check_program(written, overrides, sources);
  }

  void count() {
    traffic_ = count_traffic(program_.graph);
    report_.communication = traffic_;
    report_.steps = tabulate_steps(program_.graph, program_.inputs, traffic_);
    // It stands if nothing runs, or if the run is stopped.
    if (options_.page) report_.model = std::make_shared<page::PageModel>(page::build_frames(program_, report_));
  }

  void plan_memory() {
    planned_bytes_ = planned_peak_bytes(program_.graph, outputs_);
    report_.peak_bytes = planned_bytes_;
  }

  Job bare_job() const {
    return {program_.graph, outputs_,
            [this](int input, int rank) { return input_piece(program_.inputs[input], mesh(), rank); }};
  }

  // Made as the run ends. Its deadline is that of verification, which all replays share.
  Job replayed_job() const {
    Job job = bare_job();
    job.deadline = deadline_after(options_.timeout_seconds);
    return job;
  }

  Job job(const Backend& backend) {
    announce("running");
    Job job = bare_job();
    job.deadline = deadline_after(options_.timeout_seconds);
    job.repeat = options_.repeat;
    if (options_.progress) job.progress = [this](double done) { options_.progress("running", done); };
    profiler_.prepare(job, backend);
    return job;
  }

  // Returns only on rank 0.
  RunResult run_distributed(Backend& backend) {
    group_->set_sources(report_.sources);
    cluster::agree_on_files(*group_, program_.inputs, mesh());
    RunResult result = cluster::run_together(*group_, job(backend), backend);
    if (!group_->leads()) cluster::serve_replays(*group_, replayed_job(), backend);
    return result;
  }

  std::unique_ptr<Replay> replay(const Job& again, Backend& backend, const std::vector<bool>& probed) const {
    return group_ == nullptr ? replay_job(again, backend, probed)
                             : cluster::lead_replay(*group_, again, backend, probed);
  }

  void record(const RunResult& result, const StartReplay& start_replay) {
    report_.peak_bytes = result.peak_bytes;
    report_.run_seconds = result.run_seconds;
    after_the_run("add --no-verify, and leave out --accounts and --csv",
                  [&] { profiler_.record_run(result, start_replay); });
  }

  void examine(const FinishedRun& run) {
    if (options_.verify) {
      announce("verifying");
      Findings findings;
      after_the_run("add --no-verify", [&] { findings = verify(run); });
      report_.outputs = std::move(findings.outputs);
      report_.cause = std::move(findings.cause);
      is_inconclusive_ = findings.is_inconclusive;
      report_.diagnostics.insert(report_.diagnostics.end(), findings.diagnostics.begin(), findings.diagnostics.end());
    }
    if (!options_.watch.empty()) {
      announce("watching");
      WatchLog log;
      after_the_run("leave out --watch",
                    [&] { watch(run, options_.watch, [&](const WatchEvent& event) { log.add(event); }); });
      report_.watched = log.finish();
    }
  }

  void capture(const FinishedRun& run) {
    page::PageModel model = page::build_frames(program_, report_);
    after_the_run("leave out --html", [&] { page::capture(model, run, {options_.verify, options_.watch}); });
    model.simulated = simulate_timeline(program_.graph, *report_.timeline);
    report_.model = std::make_shared<page::PageModel>(std::move(model));
  }

  // Any sign of a fault is a mismatch, even beside a lack of evidence. Both verdicts have a cause.
  void conclude(Verdict if_faultless) {
    const std::vector<Diagnostic> excesses = budget_excesses(program_.budget, report_, planned_bytes_);
    std::vector<Diagnostic>& diagnostics = report_.diagnostics;
    const bool is_budget_the_cause = is_inconclusive_ && !excesses.empty();
    diagnostics.insert(is_budget_the_cause ? diagnostics.begin() : diagnostics.end(), excesses.begin(), excesses.end());
    if (is_budget_the_cause) report_.cause = {excesses.front().span, excesses.front().message};
    for (size_t i = 0; i < report_.outputs.size() && !report_.cause; ++i) {
      const Comparison& output = report_.outputs[i];
      if (!output.ok) report_.cause = {program_.outputs[i].span, output.name + " is out of tolerance"};
    }
    if (const Diagnostic* error = report_.first_error(); error != nullptr && !report_.cause) {
      report_.cause = {error->span, error->message};
    }
    if (is_inconclusive_ && !is_budget_the_cause) {
      report_.verdict = Verdict::kInconclusive;
    } else {
      report_.verdict = report_.cause ? Verdict::kMismatch : if_faultless;
    }
  }

  const RunOptions& options_;
  cluster::ProcessGroup* group_ = options_.group;
  Report& report_;
  CheckedProgram program_;
  std::vector<ValueId> outputs_;
  std::vector<TrafficRow> traffic_;
  std::vector<int64_t> planned_bytes_;
  bool is_inconclusive_ = false;  // as the verifier found
  Profiler profiler_{program_.graph, traffic_, options_, report_};
};

}  // namespace

bool attempt(Report& report, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Refusal& refusal) {
    report.stop(Verdict::kRefused, refusal.diagnostics);
  } catch (const Failure& failure) {
    report.stop(Verdict::kFailed, failure.diagnostics);
  } catch (const std::bad_alloc&) {
    report.stop(Verdict::kFailed,
                {{ErrorCode::kOutOfMemory, "the machine ran out of memory", {}, "free some, or use smaller shapes"}});
  } catch (const std::system_error& error) {
    report.stop(Verdict::kFailed,
                {{ErrorCode::kSystemError, fmt::format("the system refused a request: {}", error.what())}});
  } catch (const std::exception& error) {
    report.stop(Verdict::kFailed, {{ErrorCode::kInternalError,
                                    fmt::format("spmdrun has a bug: {}", error.what()),
                                    {},
                                    "please report it, with this program"}});
  }
  return false;
}

Report run_program(const ProgramFile& file, const RunOptions& options) {
  Report report = {.program = file.path};
  if (options.group != nullptr) options.group->begin("before the run");
  attempt(report, [&] { Pipeline(file, options, report).run(); });
  if (options.group != nullptr) conclude_together(*options.group, report);
  return report;
}

Report check_only(const ProgramFile& file, const RunOptions& options) {
  Report report = {.program = file.path};
  attempt(report, [&] { Pipeline(file, options, report).check(); });
  return report;
}

}  // namespace spmdrun

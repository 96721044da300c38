// The order of the stages.
#include <fmt/core.h>

#include <algorithm>
#include <new>
#include <numeric>
#include <system_error>

#include "interpreter/api/accepted_steps.h"
#include "interpreter/api/check_fixes.h"
#include "interpreter/api/redraw_inputs.h"
#include "interpreter/api/stages.h"
#include "interpreter/compiler/schedule_collectives.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/io/inputs.h"
#include "interpreter/perf/predict.h"
#include "interpreter/perf/timeline.h"
#include "interpreter/report/html/page_model.h"
#include "interpreter/report/watch_log.h"
#include "interpreter/verify/verify.h"
#include "ops/ir/print.h"
#include "support/poll.h"

namespace spmdrun {
namespace {

// Does `work`, which follows the run. If it runs out of time or memory, the error also says how to do without it.
template <class Work>
auto after_the_run(std::string_view remedy, Work work) try {
  return work();
} catch (Failure& failure) {
  for (Diagnostic& error : failure.diagnostics) {
    if (error.code != ErrorCode::kTimeout && error.code != ErrorCode::kOutOfMemory) continue;
    error.help += fmt::format("; the run itself had finished, so you can also {}", remedy);
  }
  throw;
}

// One call of a Program's method.
class Stages {
 public:
  Stages(const Compiled& compiled, const Options& options) : compiled_(compiled), options_(options) {}

  Report check(const Hardware* hardware) {
    results_.has_begun = true;
    const std::optional<Error> error = compiled_.error ? compiled_.error : attempt([&] { check_stages(hardware); });
    return assemble_report(compiled_, std::move(results_), error);
  }

  // Only a run that can be `kVerified` is compared with one device.
  Report run(Verdict if_faultless) {
    const std::optional<Error> error = attempt([&] {
      executor_->begin(compiled_.was_read ? &compiled_.sources : nullptr);
      results_.has_begun = true;
      if (!compiled_.error) run_stages(if_faultless);
    });
    return conclude(std::move(results_), error ? error : compiled_.error);
  }

 private:
  Report conclude(Results results, const std::optional<Error>& error) const {
    Report report = assemble_report(compiled_, std::move(results), error);
    report.backend_note = executor_->note();
    executor_->conclude(report);
    return report;
  }

  void announce(const char* phase, double done = 0) const {
    if (options_.progress) options_.progress(phase, done);
  }

  // Every later stage reads the inputs from what this returns, so the run and its verification cannot differ in them.
  const CheckedProgram& program_with_inputs() {
    const CheckedProgram& program = compiled_.program.value();
    return options_.inputs.empty() ? program : bound_.emplace(bind_inputs(program, options_));
  }

  // Where tensors decide branches or counts of rows, this is a copy that can take the run's outcomes.
  const CheckedProgram& program_to_run() {
    const CheckedProgram& program = program_with_inputs();
    const bool has_bounds = std::ranges::any_of(program.graph.regions, &Region::has_unknown_outcomes) ||
                            std::ranges::any_of(program.graph.instructions, is_ragged);
    return bound_ || !has_bounds ? program : bound_.emplace(program);
  }

  // The counts were upper bounds, and now become those of the run.
  void adopt_outcomes(BranchOutcomes outcomes, RaggedBytes ragged_bytes) {
    if (outcomes.empty() && ragged_bytes.empty()) return;
    Graph& graph = bound_.value().graph;
    graph.ragged_bytes = std::move(ragged_bytes);
    for (size_t i = 0; i < outcomes.size(); ++i) graph.regions[i].outcomes = std::move(outcomes[i]);
    graph.count_executions();
    count(bound_.value());
  }

  page::PageModel page_without_values(const CheckedProgram& program) const {
    page::PageModel model = page::build_frames(program, assemble_report(compiled_, results_));
    model.labels = label_instructions(program.graph);
    return model;
  }

  void count(const CheckedProgram& program) {
    results_.traffic = count_traffic(program.graph);
    results_.steps = tabulate_steps(program.graph, program.inputs, results_.traffic);
    if (compiled_.overrides.exercise || program.budget.rank_bytes || program.budget.rank_flops)
      results_.loads = count_rank_loads(program.graph, compiled_.outputs);
    // This page stands if nothing runs, or if the run is stopped.
    if (options_.page) results_.page = std::make_shared<page::PageModel>(page_without_values(program));
  }

  void check_stages(const Hardware* hardware) {
    const CheckedProgram& program = program_with_inputs();
    const Graph& graph = program.graph;
    count(program);
    results_.count_warnings = warnings_of_upper_bounds(graph, hardware != nullptr || program.budget.rank_flops);
    if (hardware != nullptr) {
      add_prediction(graph, make_plan(graph, compiled_.outputs, {}), *hardware, options_, results_);
    } else {
      results_.planned_bytes = planned_peak_bytes(graph, compiled_.outputs);
      results_.profile = make_profile(graph, results_.traffic, options_);
    }
    if (options_.list_ir) results_.listing = print_graph(graph, compiled_.sources);
    results_.if_faultless = Verdict::kChecked;
  }

  // Its deadline starts now.
  Job make_job(const CheckedProgram& program) const {
    return {program.graph, compiled_.outputs,
            [&program](int input, int rank) { return input_piece(program.inputs[input], program.graph.mesh, rank); },
            deadline_after(Seconds(options_.timeout_seconds))};
  }

  RunResult execute(const CheckedProgram& program, Backend& backend) const {
    executor_->agree_on_inputs(program.inputs, program.graph.mesh, compiled_.sources);
    announce("running");
    Job job = make_job(program);
    job.repeat = options_.repeat;
    if (options_.progress) job.progress = [this](double done) { announce("running", done); };
    instrument(job, backend, compiled_.sources, options_);
    return executor_->run(job, backend);
  }

  void run_stages(Verdict if_faultless) {
    const bool verifies = if_faultless == Verdict::kVerified;
    const CheckedProgram& program = program_to_run();
    const Graph& graph = program.graph;
    validate_options(program, compiled_.files, options_);
    executor_->validate(graph.mesh);
    count(program);
    results_.planned_bytes = planned_peak_bytes(graph, compiled_.outputs);

    const std::unique_ptr<Backend> backend = executor_->open(graph.mesh);
    if (options_.on_stuck) {
      backend->set_last_resort([this](const Diagnostic& why) {
        options_.on_stuck(conclude(results_, Error{Verdict::kFailed, {why}}));
      });
    }
    results_.machine = executor_->describe(*backend);
    MemoryClaim claim(program, results_, *backend, options_, verifies);

    RunResult result = execute(program, *backend);
    const Job again = make_job(program);  // all replays share its deadline
    executor_->serve_replays(again, *backend);
    adopt_outcomes(std::move(result.outcomes), std::move(result.ragged_bytes));
    const FinishedRun run = {
        program,
        result.outputs,
        [&](const std::vector<bool>& probed) { return executor_->replay(again, *backend, probed); },
        backend->is_deterministic(),
        [&](const char* phase, double done) {
          executor_->poll();
          announce(phase, done);
          if (Deadline::clock::now() <= again.deadline) return;
          fail(ErrorCode::kTimeout, {}, "time ran out during verification",
               "allow more time with --timeout, or make the program smaller");
        },
        [&](const char* phase, const VerificationBytes& bytes) { claim.renew(phase, bytes); }};
    measure(graph, result, verifies || options_.itemize ? run.replay : nullptr);
    if (verifies) {
      announce("verifying");
      results_.findings = after_the_run("add --no-verify", [&] { return verify(run); });
      if (!results_.findings.cause) results_.count_warnings = warnings_of_branches_not_run(graph);
    }
    if (!options_.watch.empty()) results_.watched = watch_values(run);
    // The fix of a submission would be the answer.
    if (results_.findings.cause && options_.fix_search.seconds > 0 && !compiled_.overrides.exercise)
      find_fix(claim, again.deadline);
    results_.if_faultless = if_faultless;
    if (options_.page) results_.page = page_with_values(run, verifies);
    for (size_t i = 0; i < result.outputs.size() && options_.whole_outputs; ++i) {
      results_.wholes.push_back(assemble(result.outputs[i], graph.layout(compiled_.outputs[i]), graph.mesh));
    }
    results_.pieces = std::move(result.outputs);
  }

  void measure(const Graph& graph, const RunResult& result, const StartReplay& replay) {
    results_.measured_bytes = result.peak_bytes;
    results_.run_seconds = result.run_seconds;
    if (options_.timeline || options_.page)
      results_.timeline = std::make_shared<Timeline>(make_timeline(graph, result.logs));
    if (options_.timeline) results_.timeline_warnings = timeline_warnings(*results_.timeline, graph.mesh);
    results_.profile = after_the_run("add --no-verify, and leave out --accounts and --csv",
                                     [&] { return make_profile(graph, results_.traffic, options_, result, replay); });
  }

  void find_fix(MemoryClaim& claim, Deadline deadline) {
    constexpr const char* kPhase = "looking for a fix";
    // Each edited program claims its own memory, and would wait for this claim.
    claim.renew(kPhase, {});
    // The page has the same deadline, and a search must not cost the run its verdict.
    const double seconds =
        std::min(options_.fix_search.seconds, Seconds(deadline - Deadline::clock::now()).count() / 2);
    const auto progress = [&](double done) {
      executor_->poll();
      announce(kPhase, done);
    };
    look_for_fix(compiled_, options_, seconds, progress, results_.findings);
  }

  std::vector<Watched> watch_values(const FinishedRun& run) const {
    announce("watching");
    WatchLog log;
    after_the_run("leave out --watch",
                  [&] { watch(run, options_.watch, [&](const WatchEvent& event) { log.add(event); }); });
    return log.finish();
  }

  std::shared_ptr<page::PageModel> page_with_values(const FinishedRun& run, bool verifies) const {
    auto model = std::make_shared<page::PageModel>(page_without_values(run.program));
    after_the_run("leave out --html", [&] { page::capture(*model, run, {verifies, options_.watch}); });
    model->simulated = simulate_timeline(run.program.graph, *results_.timeline);
    model->pipeline = draw_pipeline(run.program.graph);
    return model;
  }

  const Compiled& compiled_;
  const Options& options_;
  const std::shared_ptr<Executor> executor_ = options_.executor ? options_.executor : std::make_shared<Executor>();
  std::optional<CheckedProgram> bound_;
  Results results_;
};

void compile_into(Compiled& compiled, const ProgramFile& file, Checkpoints& checkpoints,
                  const Program::AfterPass& after_pass, AttentionFusion attention = AttentionFusion::kAsInRun) {
  const Overrides& overrides = compiled.overrides;
  Sources& sources = compiled.sources;
  file.text ? sources.add(file.path, syntax::normalize_text(*file.text)) : syntax::read_source(file.path, sources);
  compiled.was_read = true;
  compiled.tree = std::make_shared<const syntax::Program>(load_program(sources, overrides));
  const syntax::Program& tree = *compiled.tree;
  compiled.mesh = mesh_of(tree, overrides);
  CheckedProgram program =
      check_program(tree, overrides, sources, {.checkpoints = &checkpoints, .attention = attention});
  redraw_inputs(program, overrides.redraw, overrides.seed.value_or(tree.seed));
  for (const Output& output : program.outputs) compiled.outputs.push_back(output.value);
  if (after_pass) {
    after_pass(program.graph);
    after_pass(program.reference);
  }
  // A schedule that cannot be followed is refused by every command, though only a plan follows it.
  find_pipelines(program.graph);
  schedule_collectives(program.graph);
  if (after_pass) after_pass(program.graph);
  compiled.program = std::move(program);
  compiled.tree = nullptr;
}

// Gives a refused program a page of the steps before its error. Only the page changes, whatever happens to those steps.
Report with_accepted_steps(Report report, const Compiled& compiled, const Options& options, bool runs) {
  // A refusal should come at once, so only a small program runs, and on the CPU in this process.
  constexpr double kMaxSeconds = 10;
  constexpr double kMaxBytes = 1 << 28;
  if (!options.page || report.verdict != Verdict::kRefused || !report.mesh) return report;
  const std::optional<AcceptedSteps> accepted = compile_accepted_steps(compiled);
  if (!accepted) return report;
  const Options own = {
      .inputs = options.inputs, .timeout_seconds = std::min(options.timeout_seconds, kMaxSeconds), .page = true};
  Report part = Stages(accepted->compiled, own).check(nullptr);
  if (runs && part.model && std::accumulate(part.peak_bytes.begin(), part.peak_bytes.end(), 0.0) <= kMaxBytes) {
    if (Report ran = Stages(accepted->compiled, own).run(Verdict::kUnverified); ran.model) part = std::move(ran);
  }
  if (!part.model) return report;
  const auto model = std::make_shared<page::PageModel>(*part.model);
  page::end_at_refusal(*model, accepted->refusal);
  report.model = model;
  report.sources = std::move(part.sources);
  return report;
}

}  // namespace

std::optional<Error> attempt(const std::function<void()>& work) try {
  work();
  return std::nullopt;
} catch (const Refusal& refusal) {
  return Error{Verdict::kRefused, refusal.diagnostics};
} catch (const Failure& failure) {
  return Error{Verdict::kFailed, failure.diagnostics};
} catch (const std::bad_alloc&) {
  return Error{
      Verdict::kFailed,
      {{ErrorCode::kOutOfMemory, "the machine ran out of memory", {}, "free some memory, or use smaller shapes"}}};
} catch (const std::system_error& error) {
  return Error{Verdict::kFailed,
               {{ErrorCode::kSystemError, fmt::format("the system refused a request: {}", error.what())}}};
} catch (const std::exception& error) {
  const std::string message = fmt::format("spmdrun has a bug: {}", error.what());
  return Error{Verdict::kFailed, {{ErrorCode::kInternalError, message, {}, "please report it, with this program"}}};
}

Overrides with_folder(Overrides overrides, const std::string& path) {
  const std::string& owner = overrides.exercise ? overrides.exercise->path : path;
  if (const size_t slash = owner.rfind('/'); overrides.folder == "." && slash != std::string::npos)
    overrides.folder = owner.substr(0, std::max<size_t>(slash, 1));
  return overrides;
}

Program Program::compile(const ProgramFile& file, const Overrides& overrides, const AfterPass& after_pass) {
  const auto compiled = std::make_shared<Compiled>(Compiled{file.path, with_folder(overrides, file.path)});
  Checkpoints checkpoints;
  compiled->error = attempt([&] { compile_into(*compiled, file, checkpoints, after_pass); });
  compiled->files = checkpoints.files();
  for (int source = 1; source <= compiled->sources.last_import(); ++source)
    compiled->files.push_back({compiled->sources.name(source), {}});
  check_fixes(*compiled, [&](std::string text) {
    Compiled edited = {file.path, compiled->overrides};
    edited.error = attempt([&] { compile_into(edited, {file.path, std::move(text)}, checkpoints, {}); });
    return edited;
  });
  return Program(compiled);
}

bool Program::ok() const { return !compiled_->error; }
Report Program::check(const Options& options) const {
  return with_accepted_steps(Stages(*compiled_, options).check(nullptr), *compiled_, options, false);
}
Report Program::run(const Options& options) const {
  return with_accepted_steps(Stages(*compiled_, options).run(Verdict::kUnverified), *compiled_, options, true);
}
Report Program::verify(const Options& options) const {
  return with_accepted_steps(Stages(*compiled_, options).run(Verdict::kVerified), *compiled_, options, true);
}

Report Program::predict(const Hardware& hardware, const Options& options) const {
  const std::optional<CheckedProgram>& program = compiled_->program;
  if (!program ||
      !(hardware.fused_attention ? program->has_unfused_f16_attention : has_fused_attention(program->graph)))
    return with_accepted_steps(Stages(*compiled_, options).check(&hardware), *compiled_, options, false);
  // The hardware's attention is not a run's.
  Compiled again = {.path = compiled_->path, .overrides = compiled_->overrides, .files = compiled_->files};
  Checkpoints checkpoints;
  again.error = attempt([&] {
    compile_into(again, {again.path, compiled_->sources.text(0)}, checkpoints, {},
                 hardware.fused_attention ? AttentionFusion::kAlsoInF16 : AttentionFusion::kNone);
  });
  return Stages(again, options).check(&hardware);
}

}  // namespace spmdrun

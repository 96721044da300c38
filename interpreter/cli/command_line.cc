#include "interpreter/cli/command_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <set>
#include <utility>

#include "interpreter/api/local_executor.h"
#include "interpreter/api/stages.h"
#include "interpreter/cli/comparison.h"
#include "interpreter/cli/console.h"
#include "interpreter/cli/examples/examples.h"
#include "interpreter/cli/fix.h"
#include "interpreter/cli/grade.h"
#include "interpreter/cli/launch.h"
#include "interpreter/cli/nccl_log.h"
#include "interpreter/cli/suite.h"
#include "interpreter/cli/version.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/io/tensor_file.h"
#include "interpreter/report/explain/explanations.h"
#include "interpreter/report/formats.h"
#include "interpreter/report/html/html.h"
#include "interpreter/report/text.h"
#include "support/output_file.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

constexpr int kMaxDefaultJobs = 16;  // OpenBLAS takes only so many callers at once

bool under_github_actions() {
  const char* value = std::getenv("GITHUB_ACTIONS");
  return value != nullptr && std::string_view(value) == "true";
}

void save_outputs(Report& report, const std::string& path) {
  std::vector<std::pair<std::string, HostTensor>> tensors;
  std::set<std::string_view> names;  // a leaf may be named both by itself and with its tree
  for (OutputValue& value : report.values) {
    if (value.whole && names.insert(value.name).second) tensors.emplace_back(value.name, std::move(*value.whole));
  }
  if (!tensors.empty()) write_whole(path, encode_safetensors(tensors));
}

class CommandLine {
 public:
  int run(const std::vector<std::string>& arguments) {
    Report refused;  // for an error outside any program
    int status = 0;
    const std::optional<Error> error = attempt([&] {
      invocation_ = parse_invocation(arguments);
      choose_executor();
      if (!is_quiet()) validate_destinations(invocation_);
      json_ = invocation_.json_path.empty() ? Json::kUnchecked : Json::kOwed;
      if (invocation_.plans) read_hardware(refused.sources);
      if (const std::string& path = invocation_.exercise_path; !path.empty())
        invocation_.overrides.exercise = {path, syntax::read_bytes(path)};
      status = dispatch(refused.sources);
      require_output_written();
    });
    if (error) {
      refused.stop(error->verdict, error->diagnostics);
      status = report_error(refused, json_path_among(arguments));
    }
    // The reports are out by now, so an NCCL that hangs as it ends cannot hold them up.
    if (local_) local_->close();
    status = launch_.leave(status, error);
    if (is_cuda_stuck()) _exit(status);
    return status;
  }

 private:
  // The state of the JSON report's destination.
  enum class Json : uint8_t { kUnchecked, kOwed, kWritten };

  void choose_executor() {
    if (launch_.join_if_launched(invocation_)) return;
    options_.executor = local_ = std::make_shared<LocalExecutor>(invocation_.backend);
  }

  void read_hardware(Sources& sources) {
    sources.add("", "");  // the first source is always a program
    hardware_ =
        load_hardware(invocation_.hardware.empty() ? std::string(kDefaultHardware) : invocation_.hardware, sources);
  }

  // Ends the process for a run that is stuck in a library, after `report_failure` has written what it can.
  void on_stuck_run(const std::function<void(Report&)>& report_failure) {
    options_.on_stuck = [this, report_failure](Report report) {
      if (!is_quiet()) attempt([&] { report_failure(report); });
      _exit(launch_.leave(exit_status(report.verdict), std::nullopt));
    };
  }

  bool is_quiet() const { return launch_.is_quiet(); }

  bool prints_for_people() const {
    return !is_quiet() && invocation_.json_path != "-" && invocation_.junit_path != "-" &&
           invocation_.csv_path != "-" && invocation_.trace_path != "-" && invocation_.html_path != "-";
  }

  void print(std::string_view text) {
    if (prints_for_people()) console_.write(Console::kOut, text);
  }

  void print_note(std::string_view note) {
    console_.write(Console::kError,
                   wrapped(fmt::format("note: {}\n\n", note), Console::style(Console::kError).width, 2));
  }

  void print_backend_note() {
    if (const std::string note = options_.executor->note(); !note.empty() && !is_quiet()) {
      print_note(visible(note));
    }
  }

  void show_progress(const char* phase, double done) {
    if (!is_quiet()) console_.progress(phase, done);
  }

  void deliver(const std::string& path, const std::string& content) {
    if (is_quiet()) return;
    path == "-" ? console_.write_verbatim(Console::kOut, content) : write_whole(path, content);
  }

  // JSON comes last, so that it can still report a failure to write anything else.
  void deliver_json(const std::function<std::string()>& make_json) {
    require_output_written();
    if (json_ != Json::kOwed) return;
    const std::string json = make_json();
    json_ = Json::kWritten;
    deliver(invocation_.json_path, json);
  }

  void require_output_written() {
    if (const int error = console_.output_error(); error != 0) {
      fail(ErrorCode::kUnwritableFile, {}, fmt::format("could not write to standard output: {}", std::strerror(error)),
           "free some space, or write somewhere else");
    }
  }

  // For what goes wrong outside a program: the command line, or the writing of a report.
  int report_error(const Report& report, const std::string& json_path) {
    console_.end_progress();
    if (is_quiet()) return exit_status(report.verdict);
    if (launch_.is_joined()) print_backend_note();
    for (const Diagnostic& error : report.diagnostics) {
      console_.write(Console::kError, diagnostic_text(error, report.sources, Console::style(Console::kError)));
    }
    const bool may_write =
        json_ == Json::kOwed || (json_ == Json::kUnchecked && !json_path.empty() && may_overwrite_with_json(json_path));
    // If this fails too, the first error is the one to report.
    attempt([&] {
      if (may_write && writes_early_json(json_path)) deliver(json_path, report_json(report));
    });
    return exit_status(report.verdict);
  }

  // `sources` gets the texts that an error which is thrown may point into.
  int dispatch(Sources& sources) {
    style_ = Console::style(Console::kOut);
    const std::vector<std::string>& operands = invocation_.operands;
    switch (invocation_.command) {
      case Command::kRun:
      case Command::kCheck:
      case Command::kPlan:
        return invocation_.compares_plans() ? compare() : run_one();
      case Command::kFix:
        return fix();
      case Command::kTest:
        return run_suite();
      case Command::kGrade:
        return grade(sources);
      case Command::kTorch:
        return run_script();
      case Command::kCalibrate:
        calibrate(operands.empty() ? "-" : operands[0]);
        break;
      case Command::kDevices:
        print(devices_text());
        break;
      case Command::kExplain:
        print(explain_text(operands, style_));
        break;
      case Command::kExamples:
        print(run_examples(operands, style_.width));
        break;
      case Command::kVersion:
        print(version_text());
        break;
      case Command::kHelp:
        print(wrapped(invocation_.help, style_.width, kHelpIndent));
        break;
    }
    return 0;
  }

  Report report_on(const Program& program) const {
    if (hardware_) return program.predict(*hardware_, options_);
    if (invocation_.command == Command::kCheck) return program.check(options_);
    return invocation_.verify ? program.verify(options_) : program.run(options_);
  }

  int run_one() {
    options_.progress = [this](const char* phase, double done) { show_progress(phase, done); };
    on_stuck_run([this](Report& report) { deliver_reports(report); });
    show_progress("checking", 0);
    Report report = report_on(Program::compile({invocation_.operands[0]}, invocation_.overrides));
    if (!is_quiet()) deliver_reports(report);
    return exit_status(report.verdict);
  }

  // If it throws, JSON goes only where it could not replace anything but a report.
  void protect_inputs(const Report& report) {
    const Json state = std::exchange(json_, Json::kUnchecked);
    if (!is_quiet()) protect_files_read(invocation_, report);
    if (!is_quiet() && report.verdict == Verdict::kRefused && !std::exchange(has_refused_, true))
      protect_possible_inputs(invocation_);
    json_ = state;
  }

  void deliver_reports(Report& report) {
    protect_inputs(report);
    const auto write = [&](const std::function<void()>& files) {
      if (const std::optional<Error> error = attempt(files)) report.stop(error->verdict, error->diagnostics);
    };
    write([&] {
      save_outputs(report, options_.save_path);
      if (!invocation_.csv_path.empty() && report.accounts) deliver(invocation_.csv_path, accounts_csv({&report, 1}));
      if (options_.timeline && report.timeline) deliver(invocation_.trace_path, chrome_trace(report));
    });
    // The page tells of any verdict, even of a failure to write the other files.
    if (options_.page) write([&] { deliver(invocation_.html_path, page::report_html(report)); });
    console_.end_progress();

    print_report(report);
    deliver_json([&] { return report_json(report, invocation_.show); });
  }

  void print_report(const Report& report) {
    const bool is_script = invocation_.command == Command::kTorch;
    const ReportText text = prints_for_people() ? report_text(report, style_, invocation_.show) : ReportText();
    print(text.steps + text.outputs);
    if (!is_script) print_backend_note();
    TextStyle error_style = Console::style(Console::kError);
    if (is_script) error_style.has_example = nullptr;  // the examples are programs
    console_.write(Console::kError, diagnostics_text(report.diagnostics, report.sources, error_style) +
                                        fix_command_hint(invocation_, report, error_style));
    print(text.cause + text.verdict);
  }

  int run_script() {
    ScriptOptions& script = invocation_.script;
    std::vector<TestResult> results;
    auto start = std::chrono::steady_clock::now();
    script.progress = [this](const char* phase, double done) { show_progress(phase, done); };
    script.on_start = [&](const std::string& path, int ranks) {
      if (!results.empty()) console_.write(Console::kError, "\n");
      print_note(fmt::format("{} runs {} times, on {} and then on one device, with its output hidden", visible(path),
                             ranks + 1, counted(ranks, "rank")));
    };
    script.on_report = [&](const Report& report) {
      const Seconds taken = std::chrono::steady_clock::now() - start;
      start = std::chrono::steady_clock::now();
      results.push_back({.options = fmt::format("--ranks {}", script.ranks[results.size() % script.ranks.size()]),
                         .seconds = taken.count(),
                         .report = report});
      print_report(report);
      if (under_github_actions())
        console_.write_verbatim(prints_for_people() ? Console::kOut : Console::kError,
                                github_annotations(results.back()));
    };
    const std::vector<Report> reports = check_scripts(script);
    console_.end_progress();
    for (const Report& report : reports) protect_inputs(report);
    if (!invocation_.junit_path.empty()) deliver(invocation_.junit_path, junit_xml(results));
    deliver_json([&] { return reports.size() == 1 ? report_json(reports[0]) : runs_json(reports); });
    return exit_status(worst_verdict(reports));
  }

  // Standard output gets the patch, and nothing else.
  int fix() {
    const std::string& path = invocation_.operands[0];
    if (invocation_.writes) require_replaceable(path);
    options_.progress = [this](const char* phase, double done) { show_progress(phase, done); };
    on_stuck_run([this](const Report& report) { report_error(report, ""); });
    show_progress("checking", 0);
    const FixedProgram fixed = fix_program({path}, invocation_.overrides, options_);
    console_.end_progress();

    const TextStyle error_style = Console::style(Console::kError);
    print_backend_note();
    console_.write(Console::kError, mended_errors_text(fixed, error_style));
    const std::string patch = patch_of(path, fixed);
    console_.write_verbatim(Console::kOut, isatty(STDOUT_FILENO) != 0 ? patch_on_terminal(patch, style_) : patch);
    require_output_written();
    if (invocation_.writes && !patch.empty()) replace_program(path, fixed);
    console_.write(Console::kError, fix_outcome_text(invocation_, fixed, error_style));
    return exit_status(fixed.report.verdict);
  }

  int compare() {
    options_.progress = [this](const char* phase, double done) { show_progress(phase, done); };
    const PlanComparison comparison = compare_plans({invocation_.operands[0]}, overrides_of_meshes(invocation_),
                                                    invocation_.sweep, hardware_.value(), options_);
    console_.end_progress();
    for (const auto* plans : {&comparison.plans, &comparison.too_large, &comparison.refused}) {
      for (const Report& plan : *plans) protect_inputs(plan);
    }
    if (comparison.stopped) protect_inputs(*comparison.stopped);
    console_.write(Console::kError, comparison_errors_text(invocation_, comparison, Console::style(Console::kError)));
    print(comparison_text(invocation_, comparison, style_));
    const bool has_accounts = std::ranges::any_of(comparison.plans, [](const Report& plan) { return !!plan.accounts; });
    if (!invocation_.csv_path.empty() && has_accounts) deliver(invocation_.csv_path, accounts_csv(comparison.plans));
    deliver_json([&] { return comparison_json(comparison); });
    return exit_status(comparison.verdict());
  }

  void calibrate(const std::string& path) {
    if (path != "-") validate_hardware_destination(path);
    on_stuck_run([this](const Report& report) { report_error(report, ""); });
    const Hardware hardware = measure_hardware(options_, invocation_.overrides.ranks);
    const std::string text = "# One machine: between_nodes is a copy of inside_node.\n" + hardware_yaml(hardware);
    print_backend_note();
    if (path != "-") write_whole(path, text);
    print(text);
  }

  int jobs_for(size_t programs) const {
    const int jobs = invocation_.jobs > 0 ? invocation_.jobs : std::min(available_cores(), kMaxDefaultJobs);
    return static_cast<int>(std::min<size_t>(jobs, programs));
  }

  int grade(Sources& sources) {
    const Exercise exercise(invocation_.operands[0], invocation_.overrides);
    protect_inputs(exercise.report());
    sources = exercise.report().sources;
    if (exercise.report().verdict != Verdict::kChecked) throw Refusal(exercise.report().diagnostics);
    const Grades grades = grade_submissions(invocation_, exercise, jobs_for(SIZE_MAX), console_,
                                            [this](std::string_view text) { print(text); });
    if (!invocation_.csv_path.empty()) deliver(invocation_.csv_path, grades_csv(grades));
    if (!invocation_.junit_path.empty()) deliver(invocation_.junit_path, grades_junit(grades));
    deliver_json([&] { return grades_json(grades); });
    return exit_status(grades.passed() == std::ssize(grades.rows) ? Verdict::kVerified : Verdict::kMismatch);
  }

  int run_suite() {
    const std::vector<PlannedTest> tests = plan_tests(invocation_);
    launch_.agree_on_number_of_tests(tests.size());
    const std::string backend = invocation_.plans ? "none" : options_.executor->backend_name();
    int jobs = jobs_for(tests.size());
    if (launch_.is_joined() || backend == "cuda") jobs = 1;  // one run's allocation could deadlock another's collective
    if (local_) local_->set_concurrent_runs(jobs);

    size_t finished = 0;
    show_progress("testing", 0);
    std::vector<TestResult> results = run_tests(tests, options_, hardware_, jobs, [&](const TestResult& result) {
      print(test_text(result, style_));
      if (under_github_actions() && !is_quiet()) {
        console_.write_verbatim(prints_for_people() ? Console::kOut : Console::kError, github_annotations(result));
      }
      show_progress("testing", static_cast<double>(++finished) / static_cast<double>(tests.size()));
    });
    console_.end_progress();
    for (const TestResult& result : results) protect_inputs(result.report);
    for (TestResult& result : results) result.report.backend_note = options_.executor->note();
    print_backend_note();
    const auto passed = std::ranges::count_if(results, &TestResult::passed);
    print(fmt::format("\nback end: {}\n{} passed, {} failed\n", backend, passed, std::ssize(results) - passed));
    if (!invocation_.junit_path.empty()) deliver(invocation_.junit_path, junit_xml(results));
    deliver_json([&] { return suite_json(results); });
    return exit_status(suite_verdict(results));
  }

  Console console_;
  Launch launch_;  // before the invocation, whose executor has a watchdog that uses this until it is destroyed
  Invocation invocation_;
  Options& options_ = invocation_.options;
  TextStyle style_;  // of standard output
  std::optional<Hardware> hardware_;
  std::shared_ptr<LocalExecutor> local_;  // the executor, unless a launcher started this process
  Json json_ = Json::kUnchecked;
  bool has_refused_ = false;  // any program so far
};

}  // namespace

int run_command_line(int argc, char** argv) {
  install_signal_handlers();
  send_nccl_log_to_standard_error();
  return CommandLine().run({argv + std::min(argc, 1), argv + argc});
}

}  // namespace spmdrun

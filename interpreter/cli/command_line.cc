#include "interpreter/cli/command_line.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/cli/backends.h"
#include "interpreter/cli/calibration.h"
#include "interpreter/cli/console.h"
#include "interpreter/cli/destinations.h"
#include "interpreter/cli/examples/examples.h"
#include "interpreter/cli/invocation.h"
#include "interpreter/cli/launch.h"
#include "interpreter/cli/plan_command.h"
#include "interpreter/cli/test_runner.h"
#include "interpreter/cli/version.h"
#include "interpreter/cli/words.h"
#include "interpreter/io/tensor_file.h"
#include "interpreter/perf/hardware.h"
#include "interpreter/report/csv.h"
#include "interpreter/report/explain/explain_text.h"
#include "interpreter/report/html/html.h"
#include "interpreter/report/json.h"
#include "interpreter/report/text.h"
#include "interpreter/report/trace.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

constexpr int kMaxDefaultJobs = 16;  // OpenBLAS takes only so many callers at once

bool under_github_actions() {
  const char* value = std::getenv("GITHUB_ACTIONS");
  return value != nullptr && std::string_view(value) == "true";
}

void save_outputs(Report& report, const std::string& path) {
  std::vector<std::pair<std::string, HostTensor>> tensors;
  for (OutputValue& value : report.values) {
    if (value.whole) tensors.emplace_back(value.name, std::move(*value.whole));
  }
  if (!tensors.empty()) write_whole(path, encode_safetensors(tensors));
}

class CommandLine {
 public:
  int run(const std::vector<std::string>& arguments) {
    Report problem;
    int status = 0;
    const bool finished = attempt(problem, [&] {
      invocation_ = parse_invocation(arguments);
      join_launch(arguments);
      if (!is_quiet()) validate_destinations(invocation_);
      json_is_owed_ = !invocation_.json_path.empty();
      if (invocation_.plans) read_hardware(problem.sources);
      status = dispatch();
      require_output_written();
    });
    if (!finished) status = report_status(problem, json_path_among(arguments));
    // The reports are out by now, so an NCCL that hangs as it ends cannot hold them up.
    if (local_) local_->close();
    if (launch_) status = launch_->finish(status, problem);
    if (is_cuda_stuck()) _exit(status);
    return status;
  }

 private:
  void join_launch(const std::vector<std::string>& arguments) {
    const std::optional<Launcher> launcher = launcher_for(invocation_);
    if (!launcher) {
      local_.emplace(invocation_.backend);
      return;
    }
    launch_.emplace(*launcher, invocation_).join(arguments, kVersion);
    invocation_.options.group = &launch_->group();
    invocation_.jobs = 1;
  }

  std::string backend_name() { return (launch_ ? launch_->backend() : local_->choice()).name; }
  std::string backend_note() const { return launch_ ? launch_->backend().note : local_ ? local_->note() : ""; }
  void print_backend_note() {
    if (const std::string note = backend_note(); !note.empty() && !is_quiet()) {
      console_.write(Console::kError, fmt::format("note: {}\n\n", visible(note)));
    }
  }

  // Ends the process for a run that is stuck in a library, after `report_failure` has written what it can.
  void on_stuck_run(const std::function<void(Report&)>& report_failure) {
    invocation_.options.give_up = [this, report_failure](Report report) {
      Report ignored;
      if (!is_quiet()) attempt(ignored, [&] { report_failure(report); });
      const int status = exit_status(report.verdict);
      _exit(launch_ ? launch_->finish(status, {}) : status);
    };
  }

  bool is_quiet() const { return launch_ && launch_->is_quiet(); }
  void show_progress(const char* phase, double done) {
    if (!is_quiet()) console_.progress(phase, done);
  }

  bool prints_for_people() const {
    return !is_quiet() && invocation_.json_path != "-" && invocation_.junit_path != "-" &&
           invocation_.csv_path != "-" && invocation_.trace_path != "-" && invocation_.html_path != "-";
  }

  void read_hardware(Sources& sources) {
    sources.add("", "");  // the first source is always a program
    const std::string name = invocation_.hardware.empty() ? std::string(kDefaultHardware) : invocation_.hardware;
    invocation_.options.hardware = std::make_shared<const Hardware>(load_hardware(name, sources));
  }

  void print(std::string_view text) {
    if (prints_for_people()) console_.write(Console::kOut, text);
  }

  void deliver(const std::string& path, const std::string& content) {
    if (is_quiet()) return;
    if (path == "-") {
      console_.write_verbatim(Console::kOut, content);
    } else {
      write_whole(path, content);
    }
  }

  void deliver_json(const std::string& json) {
    json_is_owed_ = false;
    json_was_tried_ = true;
    deliver(invocation_.json_path, json);
  }

  void require_output_written() {
    if (const int error = console_.output_error(); error != 0) {
      fail(ErrorCode::kUnwritableFile, {}, fmt::format("could not write to standard output: {}", std::strerror(error)),
           "make room, or write somewhere else");
    }
  }

  // For what goes wrong outside a program: the command line, or the writing of a report.
  int report_status(const Report& problem, const std::string& json_path) {
    console_.end_progress();
    if (is_quiet()) return exit_status(problem.verdict);
    const bool speaks_for_all = wait_for_turn_to_complain();
    if (launch_) print_backend_note();
    const TextStyle style = Console::style(Console::kError);
    for (const Diagnostic& error : problem.diagnostics) {
      console_.write(Console::kError, diagnostic_text(error, problem.sources, style));
    }
    if (!speaks_for_all) return exit_status(problem.verdict);
    if (json_is_owed_ || (!json_was_tried_ && !json_path.empty() && may_take_stray_report(json_path))) {
      Report ignored;  // the first error is the one to report
      attempt(ignored, [&] { deliver(json_path, report_json(problem)); });
    }
    return exit_status(problem.verdict);
  }

  int dispatch() {
    invocation_.options.open_backend = [this](const Mesh& mesh) {
      return launch_ ? launch_->open_backend(mesh) : local_->open(mesh, jobs_);
    };
    on_stuck_run([this](const Report& report) { report_status(report, invocation_.json_path); });
    const TextStyle style = Console::style(Console::kOut);
    switch (invocation_.command) {
      case Command::kRun:
      case Command::kCheck:
        return run_one(style);
      case Command::kPlan:
        return invocation_.sweeps.mesh_count() > 1 ? compare_meshes(style) : run_one(style);
      case Command::kCalibrate:
        calibrate();
        break;
      case Command::kTest:
        return run_suite(style);
      case Command::kDevices:
        print(devices_text());
        break;
      case Command::kExplain:
        print(invocation_.operands.empty() ? list_of_codes() : explanation_text(invocation_.operands[0]));
        break;
      case Command::kExamples:
        print(run_examples(invocation_.operands));
        break;
      case Command::kVersion:
        print(version_text());
        break;
      default:
        print(help_text());
        break;
    }
    return 0;
  }

  int run_one(const TextStyle& style) {
    RunOptions& options = invocation_.options;
    options.progress = [this](const char* phase, double done) { show_progress(phase, done); };
    on_stuck_run([&](Report& report) { deliver_reports(report, style); });
    const ProgramFile file = {invocation_.operands[0]};
    Report report = invocation_.command == Command::kRun ? run_program(file, options) : check_only(file, options);
    if (!is_quiet()) deliver_reports(report, style);
    return exit_status(report.verdict);
  }

  void deliver_reports(Report& report, const TextStyle& style) {
    report.backend_note = backend_note();
    attempt(report, [&] {
      save_outputs(report, invocation_.options.save_path);
      if (!invocation_.csv_path.empty() && report.accounts) deliver(invocation_.csv_path, accounts_csv({&report, 1}));
      if (!invocation_.trace_path.empty() && report.timeline) deliver(invocation_.trace_path, chrome_trace(report));
    });
    // The page tells of any verdict, even of a failure to write the other files.
    if (!invocation_.html_path.empty())
      attempt(report, [&] { deliver(invocation_.html_path, page::report_html(report)); });
    console_.end_progress();

    const ReportText text = prints_for_people() ? report_text(report, style, invocation_.show) : ReportText();
    print(text.steps + text.outputs);
    print_backend_note();
    console_.write(Console::kError,
                   diagnostics_text(report.diagnostics, report.sources, Console::style(Console::kError)));
    print(text.cause + text.verdict);
    require_output_written();
    if (json_is_owed_) deliver_json(report_json(report, invocation_.show));
  }

  int compare_meshes(const TextStyle& style) {
    const MeshPlans plans = plan_each_mesh(invocation_);
    const TextStyle error_style = Console::style(Console::kError);
    for (size_t i = 0; i < plans.reports.size(); ++i) {
      const Report& plan = plans.reports[i];
      if (!plan.diagnostics.empty()) {
        console_.write(Console::kError, fmt::format("on the mesh {}:\n{}", visible(plans.meshes[i]),
                                                    diagnostics_text(plan.diagnostics, plan.sources, error_style)));
      }
      if (invocation_.options.print_accounts && plan.accounts) {
        print(fmt::format("mesh {}\n{}", visible(plans.meshes[i]), accounts_text(plan, style)));
      }
    }
    print(plans_text(plans.reports, plans.meshes, style));
    const bool has_accounts = std::any_of(plans.reports.begin(), plans.reports.end(),
                                          [](const Report& plan) { return plan.accounts != nullptr; });
    if (!invocation_.csv_path.empty() && has_accounts) deliver(invocation_.csv_path, accounts_csv(plans.reports));
    require_output_written();
    if (json_is_owed_) deliver_json(plans_json(plans.reports));
    return exit_status(worst_verdict(plans.reports));
  }

  void calibrate() {
    const std::string path = invocation_.operands.empty() ? "-" : invocation_.operands[0];
    if (path != "-") validate_hardware_destination(path);
    invocation_.backend = backend_name();
    const std::string hardware = calibrated_hardware(invocation_);
    print_backend_note();
    if (path != "-") write_whole(path, hardware);
    print(hardware);
  }

  int run_suite(const TextStyle& style) {
    const std::vector<PlannedTest> tests = plan_tests(invocation_);
    if (launch_) launch_->agree_on_tests(tests.size());
    invocation_.backend = invocation_.plans ? "none" : backend_name();
    jobs_ = invocation_.jobs > 0 ? invocation_.jobs : std::min(usable_cores(), kMaxDefaultJobs);
    jobs_ = static_cast<int>(std::min<size_t>(jobs_, tests.size()));
    if (invocation_.backend == "cuda") jobs_ = 1;  // one run's allocation could deadlock another's collective

    size_t passed = 0;
    size_t finished = 0;
    show_progress("testing", 0);
    std::vector<TestResult> results = run_tests(tests, invocation_.options, jobs_, [&](const TestResult& result) {
      passed += result.passed() ? 1 : 0;
      print(test_text(result, style));
      if (under_github_actions() && !is_quiet()) {
        console_.write_verbatim(prints_for_people() ? Console::kOut : Console::kError, github_annotations(result));
      }
      show_progress("testing", static_cast<double>(++finished) / static_cast<double>(tests.size()));
    });
    console_.end_progress();
    for (TestResult& result : results) result.report.backend_note = backend_note();
    print_backend_note();
    print(fmt::format("\nback end: {}\n{} passed, {} failed\n", invocation_.backend, passed, results.size() - passed));
    if (!invocation_.junit_path.empty()) deliver(invocation_.junit_path, junit_xml(results));
    require_output_written();
    if (json_is_owed_) deliver_json(suite_json(results));
    return exit_status(suite_verdict(results));
  }

  Console console_;
  Invocation invocation_;
  // One of these, once the command line has been read.
  std::optional<Launch> launch_;
  std::optional<LocalBackends> local_;
  int jobs_ = 1;
  bool json_is_owed_ = false;  // its destination has been admitted
  bool json_was_tried_ = false;
};

}  // namespace

int run_command_line(int argc, char** argv) {
  install_signal_handlers();
  return CommandLine().run({argv + std::min(argc, 1), argv + argc});
}

}  // namespace spmdrun

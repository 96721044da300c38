// Everything that one run or check has to say. Text, JSON and JUnit are all made from this value.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/perf/rank_load.h"
#include "interpreter/perf/traffic.h"
#include "interpreter/verify/findings.h"
#include "ops/ir/host_tensor.h"
#include "ops/ir/input.h"
#include "support/diagnostic.h"

namespace spmdrun {

struct Accounts;    // interpreter/perf/accounts.h
struct Timeline;    // interpreter/perf/timeline.h
struct Prediction;  // interpreter/perf/predict.h
namespace page {
struct PageModel;  // interpreter/report/html/page_model.h
}

// From best to worst, which is not the order of their exit statuses.
enum class Verdict : uint8_t { kVerified, kUnverified, kChecked, kInconclusive, kMismatch, kRefused, kFailed };
std::string_view name_of(Verdict verdict);
int exit_status(Verdict verdict);

// As the JSON report has it.
std::string_view name_of(Criterion criterion);
// Why an output passed, where the tolerance beside its error does not say so. Otherwise "".
std::string_view reason_for_pass(Criterion criterion);

// What a step gives. Where that changes between executions, a field reads "on(0) .. on(3)".
struct StepResult {
  std::string name;
  std::string shape;
  std::string dtype;
  std::string placement;
};

struct BackwardStep {
  Span span;  // of the forward call or operator
  std::vector<StepResult> gradients;
  std::vector<int> sends;  // indices into Report::communication
  std::string reason;      // why the gradient of a communication step sends, or does not
};

// An input, or all executions of one step as written.
struct StepRow {
  Span span;
  bool is_input = false;
  int call_depth = 0;
  int64_t count = 0;  // on the rank that takes it most often
  std::vector<StepResult> results;
  std::vector<int> sends;  // indices into Report::communication
  std::vector<BackwardStep> backward;
  std::string ranks;  // "ranks 1-3" if only those compute, send or wait in it, and otherwise ""
};

// The inputs, then the steps in the order of their first execution, with a function's steps after its first caller.
// Where ranks take different steps, no one order holds for all, so those steps are in the order of the text.
std::vector<StepRow> tabulate_steps(const Graph& graph, const std::vector<InputSource>& inputs,
                                    const std::vector<TrafficRow>& traffic);

struct OutputValue {
  std::string name;
  Shape shape;
  std::string placement;
  Pieces pieces;                    // none unless it ran
  std::optional<HostTensor> whole;  // if that was asked for
};

// A titled excerpt of a tensor.
struct Panel {
  std::string title;
  std::vector<std::string> lines;
};

// One binding of a watched name, cut down to what a report shows.
struct WatchSample {
  Span span;
  std::vector<int64_t> iterations;
  std::string placement;
  std::optional<double> value;      // of a scalar that is not varying
  std::optional<double> reference;  // of a scalar
  std::optional<double> rel_error;  // of the whole, or of the worst piece of a varying value
  std::vector<Panel> panels;        // where there is no `value`
  bool is_scalar = true;            // even if it is varying
};

struct Watched {
  std::string name;
  int64_t bindings = 0;
  std::vector<WatchSample> samples;  // all, or evenly spaced ones with the first and the last
};

// Where a rank ran, if it had a process of its own.
struct Process {
  std::string host;
  std::string device;
};

// What one line of a script gave the run on one device in place of its own values.
struct ScriptInput {
  Span span;
  std::string kind;  // "random", "batch" and so on
  std::string join;  // as docs/scripts.md lists them
  int64_t count = 0;
  std::string text;
};

struct ScriptRun {
  std::vector<ScriptInput> inputs;
  int steps = 0;          // that were compared
  int stopped_after = 0;  // so many steps, or 0 if the script ran to its end
};

struct Report {
  Verdict verdict = Verdict::kRefused;
  std::string program;
  Sources sources;
  std::vector<std::string> files_read;                      // imports, tensor files, and indexes with all their shards
  std::optional<Mesh> mesh;                                 // once the program has been read
  std::vector<std::pair<std::string, std::string>> varied;  // the params that a search gave this plan, and their values
  std::string backend = "none";
  std::string backend_description;
  std::string backend_note;        // why `--backend auto` left GPUs unused
  std::vector<Process> processes;  // by rank, under a launcher
  std::vector<Diagnostic> diagnostics;
  std::vector<StepRow> steps;
  std::vector<TrafficRow> communication;  // of steps, with times only if it ran
  std::vector<OutputValue> values;
  std::vector<Comparison> outputs;
  std::optional<Cause> cause;
  std::vector<Watched> watched;
  std::vector<int64_t> peak_bytes;  // for each rank: measured in a run, planned otherwise
  std::vector<RankLoad> loads;      // for each rank, of a submission or of a program whose budget bounds them
  std::vector<double> run_seconds;  // none unless it ran
  std::string listing;              // of the IR, if that was asked for
  std::shared_ptr<const Accounts> accounts;
  std::shared_ptr<const Timeline> timeline;      // of a run, if a trace or a page was asked for
  std::shared_ptr<const Prediction> prediction;  // of a plan
  std::shared_ptr<const page::PageModel> model;  // for the page, if that was asked for
  std::optional<ScriptRun> script;               // of `spmdrun torch`

  bool ran() const { return !run_seconds.empty(); }
  double median_seconds() const;
  int64_t total(int64_t TrafficRow::*field) const;
  int64_t total_bytes() const { return total(&TrafficRow::bytes); }
  int64_t total_calls() const { return total(&TrafficRow::calls); }
  // Null if there is none.
  const Diagnostic* first_error() const;

  // Ends in a refusal or a failure. Its errors come before any earlier warnings.
  void stop(Verdict why, const std::vector<Diagnostic>& errors);
};

// A line as tables and profiles name it: "12" in the program, "layers.yaml:12" in a file that it imports, or "lib" in
// the built-in library.
std::string line_label(Span span, const Sources& sources);
// The same within a sentence: "line 12", "layers.yaml:12" or "library".
std::string line_name(Span span, const Sources& sources);

Verdict worst_verdict(const std::vector<Report>& reports);

}  // namespace spmdrun

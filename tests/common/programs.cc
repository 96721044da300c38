#include "tests/common/programs.h"

#include <algorithm>
#include <stdexcept>

#include "interpreter/api/executor.h"
#include "interpreter/report/text.h"
#include "ops/ir/element.h"
#include "ops/ir/verifier.h"

namespace spmdrun::testing {
namespace {

class TestExecutor : public Executor {
 public:
  explicit TestExecutor(const RunOptions& options) : options_(options) {}
  std::unique_ptr<Backend> open(const Mesh& mesh) override { return options_.open_backend(mesh); }

 private:
  const RunOptions& options_;
};

Options library_options(const RunOptions& options) {
  return {.executor = options.open_backend ? std::make_shared<TestExecutor>(options) : nullptr,
          .repeat = options.repeat,
          .timeout_seconds = options.timeout_seconds,
          .fix_search = options.fix_search,
          .watch = options.watch,
          .list_ir = options.list_ir,
          .itemize = options.itemize,
          .timeline = options.timeline,
          .page = options.page,
          .progress = options.progress};
}

}  // namespace

Report run_program(const ProgramFile& file, const RunOptions& options) {
  const Program program = Program::compile(file, options.overrides, verify_graph);
  return options.verify ? program.verify(library_options(options)) : program.run(library_options(options));
}

Report check_only(const ProgramFile& file, const RunOptions& options) {
  const Program program = Program::compile(file, options.overrides, verify_graph);
  if (options.hardware) return program.predict(*options.hardware, library_options(options));
  return program.check(library_options(options));
}

Report run_text(const std::string& yaml, const RunOptions& options) {
  return run_program({"test.yaml", yaml}, options);
}

Report check_text(const std::string& yaml, const RunOptions& options) {
  return check_only({"test.yaml", yaml}, options);
}

RunOptions on_ranks(int ranks) {
  RunOptions options;
  options.overrides.ranks = ranks;
  return options;
}

std::string verdict_of(const Report& report) { return std::string(name_of(report.verdict)); }

std::vector<std::string> codes_of(const Report& report) {
  std::vector<std::string> codes;
  codes.reserve(report.diagnostics.size());
  for (const Diagnostic& diagnostic : report.diagnostics) codes.push_back(name_of(diagnostic.code));
  return codes;
}

std::string text_of(const Report& report) { return report_text(report).all(); }

std::vector<double> piece_of(const Report& report, const std::string& output, int rank) {
  for (const OutputValue& value : report.values) {
    if (value.name != output) continue;
    const HostTensor& piece = value.pieces.at(rank).value();
    std::vector<double> elements(element_count(piece.shape));
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = load_element<double>(piece.dtype, piece.bytes.data(), static_cast<int64_t>(i));
    }
    return elements;
  }
  throw std::out_of_range("there is no output " + output);
}

std::string with_fix(const Report& report, const Diagnostic& diagnostic) {
  for (const Edit& edit : diagnostic.fix) {
    if (edit.span.source != 0) throw std::invalid_argument("the remedy edits something other than the program");
  }
  return apply_edits(report.sources.text(0), diagnostic.fix);
}

}  // namespace spmdrun::testing

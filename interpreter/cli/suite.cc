#include "interpreter/cli/suite.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <future>
#include <set>
#include <thread>
#include <utility>

#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

// What can be learnt of a file without checking it.
struct Outline {
  ProgramFile file;
  syntax::ExpectedOutcome expected;
  bool is_library = false;
  std::vector<std::string> axes;  // none if it does not parse
  std::vector<std::string> params;
  std::vector<std::string> inputs;
};

bool has(const std::vector<std::string>& names, const std::string& name) { return std::ranges::count(names, name) > 0; }

// A file that is refused here is refused again in its test, which reports why.
Outline outline_of(const std::string& path) {
  Outline outline = {{path}};
  Sources sources;
  try {
    outline.file.text = sources.text(syntax::read_source(path, sources));
    const syntax::Program program = syntax::parse_program(sources, 0, &outline.expected);
    for (const syntax::Axis& axis : program.mesh) outline.axes.push_back(axis.name.text);
    for (const syntax::Definition& param : program.params) outline.params.push_back(param.name.text);
    for (const syntax::Input& input : program.inputs) outline.inputs.push_back(input.name.text);
  } catch (const Refusal&) {
    outline.is_library = outline.file.text && syntax::is_library(sources, 0);
  }
  return outline;
}

std::vector<std::string> programs_at(const std::string& path) {
  std::error_code error;
  if (path != "-" && !fs::exists(path, error)) {
    refuse(ErrorCode::kNoPrograms, {}, fmt::format("there is no file or folder {}", path),
           "check the path, and the folder that you are in");
  }
  return path == "-" || !fs::is_directory(path, error) ? std::vector{path} : list_folder(path).programs;
}

std::vector<Outline> find_programs(const std::vector<std::string>& paths) {
  std::vector<Outline> programs;
  std::set<std::string> seen;
  for (const std::string& path : paths) {
    bool found = false;
    const std::vector<std::string> files = programs_at(path);
    for (const std::string& file : files) {
      if (!seen.insert(fs::path(file).lexically_normal()).second) {
        found = true;
      } else if (Outline outline = outline_of(file); !outline.is_library) {
        programs.push_back(std::move(outline));
        found = true;
      }
    }
    // A library that is named itself has usually come from `*.yaml`.
    if (!found && (files != std::vector{path} || (programs.empty() && &path == &paths.back()))) {
      refuse(ErrorCode::kNoPrograms, {}, fmt::format("found no program in {}", path),
             "a program is a .yaml or .yml file with more than `functions`, `import` and `description`");
    }
  }
  return programs;
}

bool fits(const MeshOption& mesh, const Outline& program) {
  if (mesh.ranks) return program.axes.size() == 1;
  return std::ranges::all_of(mesh.axes, [&](const MeshAxis& axis) { return has(program.axes, axis.name); });
}

// Otherwise a misspelt axis would pass in silence, having tested nothing.
void require_a_use_for_each_option(const Invocation& invocation, const std::vector<Outline>& programs) {
  const auto require = [&](const std::string& option, std::string_view needed, const auto& applies) {
    // One that does not parse may be the one that the option is for, and has errors of its own to report.
    const auto may_apply = [&](const Outline& program) {
      return applies(program) || (program.axes.empty() && program.expected.verdict != "refused");
    };
    if (std::any_of(programs.begin(), programs.end(), may_apply)) return;
    refuse(ErrorCode::kBadOption, {}, fmt::format("{} applies to none of these programs", option),
           fmt::format("it needs a program with {}", needed));
  };
  for (const MeshOption& mesh : invocation.meshes) {
    require(mesh.ranks ? "--ranks" : "--mesh " + mesh.text, mesh.ranks ? "a mesh of one axis" : "axes of those names",
            [&](const Outline& program) { return fits(mesh, program); });
  }
  for (const auto& param : invocation.overrides.params) {
    require("--set " + param.first, "a param of that name",
            [&](const Outline& program) { return has(program.params, param.first); });
  }
  for (const InputFile& file : invocation.overrides.inputs) {
    require("--input " + file.name, "an input of that name",
            [&](const Outline& program) { return has(program.inputs, root_name(file.name)); });
  }
}

PlannedTest& add_variant(std::vector<PlannedTest>& tests, const PlannedTest& base, const std::string& option) {
  PlannedTest& test = tests.emplace_back(base);
  test.options += (test.options.empty() ? "" : " ") + option;
  return test;
}

std::vector<PlannedTest> swept(const PlannedTest& base, const Outline& program, const Invocation& invocation) {
  if (program.axes.empty()) return {base};
  std::vector<PlannedTest> tests;
  for (const MeshOption& mesh : invocation.meshes) {
    if (!fits(mesh, program)) continue;
    mesh.apply_to(add_variant(tests, base, (mesh.ranks ? "--ranks " : "--mesh ") + mesh.text).overrides);
  }
  if (tests.empty()) tests = {base};
  if (!invocation.dtypes.empty()) {
    for (const PlannedTest& test : std::exchange(tests, {})) {
      for (const DType dtype : invocation.dtypes) {
        add_variant(tests, test, fmt::format("--dtype {}", name_of(dtype))).overrides.dtype = dtype;
      }
    }
  }
  if (!invocation.seeds.empty()) {
    for (const PlannedTest& test : std::exchange(tests, {})) {
      for (const uint64_t seed : invocation.seeds)
        add_variant(tests, test, fmt::format("--seed {}", seed)).overrides.seed = seed;
    }
  }
  return tests;
}

class TestRunner {
 public:
  TestRunner(const std::vector<PlannedTest>& tests, const Options& options, const std::optional<Hardware>& hardware)
      : tests_(tests), options_(options), hardware_(hardware), promises_(tests.size()), is_mismatch_(tests.size()) {}

  std::vector<TestResult> run(int jobs, const std::function<void(const TestResult&)>& finished) {
    std::vector<std::jthread> workers(std::min<size_t>(jobs, tests_.size()));
    for (std::jthread& worker : workers) worker = std::jthread([this] { work(); });
    std::vector<TestResult> results;
    results.reserve(tests_.size());
    for (std::promise<TestResult>& promise : promises_) finished(results.emplace_back(promise.get_future().get()));
    for (std::jthread& worker : workers) has_stuck_worker_ ? worker.detach() : worker.join();
    return results;
  }

 private:
  void work() {
    for (size_t i = next_++; i < tests_.size(); i = next_++) {
      const Clock::time_point start = Clock::now();
      Options options = options_;
      options.on_stuck = [=, this](Report report) { take_over(i, start, std::move(report)); };
      if (!needs_fix_search(i)) options.fix_search.seconds = 0;
      const Program program = Program::compile(*tests_[i].file, tests_[i].overrides);
      record(i, start, hardware_ ? program.predict(*hardware_, options) : program.verify(options));
    }
  }

  // A sweep would find the same fix again and again. A program's tests are next to one another.
  bool needs_fix_search(size_t test) const {
    for (size_t i = test; i-- > 0 && tests_[i].file == tests_[test].file;) {
      if (is_mismatch_[i]) return false;
    }
    return tests_[test].expected.verdict != name_of(Verdict::kMismatch);
  }

  // The thread that found a worker stuck does the rest of its tests, so that the suite still has its report.
  [[noreturn]] void take_over(size_t i, Clock::time_point start, Report report) {
    has_stuck_worker_ = true;
    work();
    record(i, start, std::move(report));  // last, since the runner may be gone once every test is done
    while (true) pause();
  }

  void record(size_t i, Clock::time_point start, Report report) {
    is_mismatch_[i] = report.verdict == Verdict::kMismatch;
    // All results stay until the end, so they keep only what is reported.
    for (OutputValue& value : report.values) value.pieces.clear();
    report.steps = std::vector<StepRow>();
    report.accounts.reset();
    const PlannedTest& test = tests_[i];
    const std::chrono::duration<double> taken = Clock::now() - start;
    promises_[i].set_value({test.options, test.expected.verdict, test.expected.error, taken.count(), std::move(report),
                            hardware_.has_value()});
  }

  const std::vector<PlannedTest>& tests_;
  const Options& options_;
  const std::optional<Hardware>& hardware_;
  std::vector<std::promise<TestResult>> promises_;
  std::vector<std::atomic<bool>> is_mismatch_;  // false until the test has finished
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> has_stuck_worker_ = false;
};

}  // namespace

std::vector<PlannedTest> plan_tests(const Invocation& invocation) {
  std::vector<Outline> programs = find_programs(invocation.operands);
  require_a_use_for_each_option(invocation, programs);
  std::vector<PlannedTest> tests;
  for (Outline& program : programs) {
    PlannedTest base = {std::make_shared<ProgramFile>(std::move(program.file)), program.expected, invocation.overrides};
    std::erase_if(base.overrides.params, [&](const auto& param) { return !has(program.params, param.first); });
    std::erase_if(base.overrides.inputs,
                  [&](const InputFile& file) { return !has(program.inputs, root_name(file.name)); });
    for (PlannedTest& test : swept(base, program, invocation)) tests.push_back(std::move(test));
  }
  return tests;
}

std::vector<TestResult> run_tests(const std::vector<PlannedTest>& tests, const Options& options,
                                  const std::optional<Hardware>& hardware, int jobs,
                                  const std::function<void(const TestResult&)>& finished) {
  return TestRunner(tests, options, hardware).run(jobs, finished);
}

}  // namespace spmdrun

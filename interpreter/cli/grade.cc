#include "interpreter/cli/grade.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <limits>
#include <map>
#include <random>
#include <set>

#include "interpreter/api/local_executor.h"
#include "interpreter/cli/folder.h"
#include "interpreter/cli/limited_process.h"
#include "interpreter/report/text.h"
#include "interpreter/runtime/distributed/serialization.h"
#include "support/output_file.h"

namespace spmdrun {

SPMDRUN_SERIALIZE(Grade, submission, verdict, code, line, reason, details, seed, use, seconds)
SPMDRUN_SERIALIZE(Redraw, kind, dropped_outputs)
SPMDRUN_SERIALIZE(Trial, seed, redraw)
SPMDRUN_SERIALIZE(Trials, given, added, diagnostics)

namespace {

constexpr size_t kFreshSeeds = 3;
constexpr std::chrono::milliseconds kPollTime{2};

std::vector<uint64_t> fresh_seeds() {
  std::random_device entropy;
  std::vector<uint64_t> seeds(kFreshSeeds);
  std::ranges::generate(seeds, [&] { return entropy(); });
  return seeds;
}

// A missing file is a submission that fails. In a folder or a pattern such as *.yaml, the exercise is not one.
std::vector<ProgramFile> find_submissions(const Invocation& invocation, Console& console) {
  const std::string& exercise = invocation.operands[0];
  std::vector<ProgramFile> submissions;
  std::set<std::string> seen;
  for (auto path = invocation.operands.begin() + 1; path != invocation.operands.end(); ++path) {
    std::error_code ignored;
    const FolderListing listing =
        std::filesystem::is_directory(*path, ignored) ? list_folder(*path) : FolderListing{{*path}};
    for (const auto& [other, why] : listing.others) {
      const std::string note = fmt::format("note: {} is not graded, because {}\n", visible(other), why);
      console.write(Console::kError, wrapped(note, Console::style(Console::kError).width, 2));
    }
    for (const std::string& file : listing.programs) {
      const std::string name = *path == "." ? file.substr(2) : file;
      const bool is_new = seen.insert(std::filesystem::path(file).lexically_normal()).second;
      if (is_new && !is_same_file(file, exercise)) submissions.push_back({name});
    }
  }
  if (!submissions.empty()) return submissions;
  refuse(ErrorCode::kNoPrograms, {}, "found no submission to grade",
         "after the exercise, name .yaml files that have `steps`, or folders of them");
}

Diagnostic why_it_did_not_finish(const ProcessResult& result, const ProcessLimits& limits) {
  if (result.ending == ProcessResult::kOutOfTime) {
    return {ErrorCode::kTimeout,
            fmt::format("it took longer than the limit of {:g} s", limits.time.count()),
            {},
            "look for a loop with too many iterations; --timeout sets the limit"};
  }
  if (result.ending == ProcessResult::kOutOfMemory) {
    return {ErrorCode::kOutOfMemory,
            fmt::format("it took more than the limit of {} of memory", bytes_text(limits.resident_bytes)),
            {},
            "look for a tensor that is too large; --memory sets the limit"};
  }
  const std::string how = WIFSIGNALED(result.status) ? strsignal(WTERMSIG(result.status)) : "it gave no result";
  return {ErrorCode::kSystemError,
          fmt::format("its process ended early ({})", how),
          {},
          "grade it again, and report it as a bug of spmdrun if that happens again"};
}

class Grader {
 public:
  Grader(const Invocation& invocation, const Exercise& exercise, const TextStyle& style)
      : invocation_(invocation), exercise_(exercise), style_{.width = style.width, .has_example = style.has_example} {}

  // In a child too, since evaluating the reference starts threads, and must keep to the limits.
  const Trials& choose_trials(const std::vector<uint64_t>& seeds) {
    LimitedProcess process([&] { return distributed::encode(exercise_.choose_trials(seeds)); }, limits_);
    std::optional<ProcessResult> result;
    while (!(result = process.poll())) std::this_thread::sleep_for(kPollTime);
    if (result->ending == ProcessResult::kFinished)
      return trials_ = distributed::decode<Trials>(std::move(result->output));
    trials_.diagnostics = {why_it_did_not_finish(*result, limits_)};
    trials_.diagnostics[0].message.insert(0, "the exercise's reference could not be evaluated: ");
    return trials_;
  }

  // Calls `done` in the order of the submissions.
  void grade(const std::vector<ProgramFile>& submissions, int jobs, const std::function<void(Grade)>& done) const {
    std::map<size_t, LimitedProcess> running;
    std::map<size_t, Grade> ready;
    for (size_t started = 0, delivered = 0; delivered < submissions.size();) {
      for (; started < submissions.size() && std::ssize(running) < jobs; ++started)
        running.try_emplace(
            started, [&] { return grade_in_child(submissions[started], jobs); }, limits_);
      std::this_thread::sleep_for(kPollTime);
      for (auto process = running.begin(); process != running.end();) {
        std::optional<ProcessResult> result = process->second.poll();
        if (result) ready[process->first] = grade_from(std::move(*result), submissions[process->first].path);
        process = result ? running.erase(process) : std::next(process);
      }
      for (; ready.contains(delivered); ++delivered) done(std::move(ready.extract(delivered).mapped()));
    }
  }

 private:
  std::string grade_in_child(const ProgramFile& submission, int jobs) const {
    // A grade should not depend on whether the machine has a GPU.
    const auto executor = std::make_shared<LocalExecutor>(invocation_.backend == "auto" ? "cpu" : invocation_.backend);
    executor->set_concurrent_runs(jobs);
    const Options options = {.executor = executor, .timeout_seconds = std::numeric_limits<double>::infinity()};
    return distributed::encode(exercise_.grade(submission, trials_, options, style_));
  }

  Grade grade_from(ProcessResult result, const std::string& path) const {
    Grade grade =
        result.ending == ProcessResult::kFinished
            ? distributed::decode<Grade>(std::move(result.output))
            : grade_of({.verdict = Verdict::kFailed, .diagnostics = {why_it_did_not_finish(result, limits_)}}, style_);
    grade.submission = path;
    grade.seconds = result.taken.count();
    return grade;
  }

  const Invocation& invocation_;
  const Exercise& exercise_;
  Trials trials_;
  const TextStyle style_;  // without colour, since the details also go to files
  const ProcessLimits limits_ = {Seconds(invocation_.options.timeout_seconds), invocation_.memory_bytes};
};

}  // namespace

Grades grade_submissions(const Invocation& invocation, const Exercise& exercise, int jobs, Console& console,
                         const std::function<void(std::string_view)>& print) {
  const TextStyle style = Console::style(Console::kOut);
  const std::vector<ProgramFile> submissions = find_submissions(invocation, console);
  Grades grades = {invocation.operands[0], invocation.seeds.empty() ? fresh_seeds() : invocation.seeds};
  Grader grader(invocation, exercise, style);
  const Trials& trials = grader.choose_trials(grades.seeds);
  if (trials.given.empty()) throw Refusal(trials.diagnostics);

  std::vector<Diagnostic> warnings = trials.diagnostics;
  grader.grade({exercise.reference_as_submission()}, 1, [&](const Grade& grade) {
    if (grade.passed()) warnings.push_back(exercise.warning_that_reference_passes());
  });
  console.write(Console::kError,
                diagnostics_text(warnings, exercise.report().sources, Console::style(Console::kError)));

  int longest_name = 0;
  for (const ProgramFile& file : submissions) longest_name = std::max(longest_name, display_width(visible(file.path)));
  print(grade_heading_text(longest_name, style));
  grader.grade(submissions, static_cast<int>(std::min<size_t>(jobs, submissions.size())), [&](Grade grade) {
    print(grade_row_text(grade, longest_name, style));
    grades.rows.push_back(std::move(grade));
  });
  // A student who grades one file needs the whole error.
  if (grades.rows.size() == 1 && !grades.rows[0].passed())
    print("\n" + grades.rows[0].details.substr(0, grades.rows[0].details.find_last_not_of('\n') + 1) + "\n");
  print(grade_totals_text(grades, style));
  return grades;
}

}  // namespace spmdrun

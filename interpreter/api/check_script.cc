// The order of the stages in the check of a PyTorch script.
#include <fmt/core.h>

#include <filesystem>

#include "interpreter/api/stages.h"
#include "interpreter/script/judge.h"
#include "interpreter/script/session.h"

namespace spmdrun {
namespace {

void check_on(size_t index, int ranks, const ScriptOptions& options, std::optional<script::Session>& session,
              Report& report) {
  const std::string& path = options.paths[index];
  if (!std::filesystem::is_regular_file(path) && (path == "-" || std::filesystem::exists(path)))
    refuse(ErrorCode::kUnreadableFile, {}, path + " is not a file", "give the path of a Python script");
  script::SourceMap sources(report.program, report.sources);
  if (!options.reference.empty() && !std::filesystem::is_regular_file(options.reference))
    refuse(ErrorCode::kUnreadableFile, {}, fmt::format("the reference {} is not a file", options.reference));
  report.mesh = Mesh({{"world", ranks}});
  if (!session)
    session.emplace(script::Launch{options.python, options.paths, options.reference, options.arguments, options.steps});
  const auto follow = [&](std::vector<script::ProcessRecording>& processes, const char* phase, double done) {
    if (options.progress) options.progress(phase, done);
    return script::follow(processes, sources, Seconds(options.timeout_seconds), [&] { session->require_alive(); });
  };

  if (options.on_start) options.on_start(report.program, ranks);
  std::vector<script::ProcessRecording> on_ranks = session->start(index, script::Session::kRanks, ranks);
  std::vector<script::Match> matches = follow(on_ranks, "running the ranks", 0);
  report.backend = "gloo";
  report.backend_description = fmt::format("PyTorch {} in f64", on_ranks[0].torch_version);
  std::vector<script::ProcessRecording> alone = session->start(index, script::Session::kOneDevice, ranks);
  const std::optional<Error> error = attempt([&] { follow(alone, "running on one device", 0.5); });
  if (error && error->verdict == Verdict::kFailed) return report.stop(error->verdict, error->diagnostics);
  const script::Runs runs{std::move(on_ranks), std::move(matches), std::move(alone[0]), !options.reference.empty()};
  if (error) return script::judge_refusal_on_one_device(runs, error->diagnostics.front(), sources, report);
  script::judge(runs, options.steps, sources, report);
}

}  // namespace

std::vector<Report> check_scripts(const ScriptOptions& options) {
  std::optional<script::Session> session;
  std::vector<Report> reports;
  for (size_t index = 0; index < options.paths.size(); ++index) {
    for (const int ranks : options.ranks) {
      Report& report = reports.emplace_back(Report{.program = script::source_of(options.paths[index])});
      if (const std::optional<Error> error = attempt([&] { check_on(index, ranks, options, session, report); }))
        report.stop(error->verdict, error->diagnostics);
      for (int source = 0; report.mesh && source <= report.sources.last_import(); ++source)
        report.files_read.push_back(report.sources.name(source));
      if (options.on_report) options.on_report(report);
    }
  }
  return reports;
}

void end_script_processes() { script::end_open_session(); }

}  // namespace spmdrun

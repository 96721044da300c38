#include "interpreter/cli/fix.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/report/diff.h"
#include "interpreter/report/text.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

namespace fs = std::filesystem;

bool is_ordinary_file(const std::string& path) {
  std::error_code ignored;
  return path != "-" && fs::is_regular_file(path, ignored);
}

// A file outside the working directory is named from the root.
std::string path_in_patch(const std::string& path) {
  if (!is_ordinary_file(path)) return "stdin";
  std::error_code ignored;
  const fs::path near = fs::relative(path, ignored);
  return near.empty() || *near.begin() == ".." ? fs::weakly_canonical(path, ignored).relative_path() : near;
}

std::string what_was_done(const Invocation& invocation, const FixedProgram& fixed) {
  if (fixed.text == fixed.original) {
    if (fixed.report.verdict == Verdict::kVerified) return "there is nothing to fix";
    return "no fix was proven, so there is no patch";
  }
  const std::string errors = counted(std::ssize(fixed.fixes), "error");
  const std::string& path = invocation.operands[0];
  if (invocation.writes) return fmt::format("fixed {} in {}, which now gives:", errors, visible(path));
  return fmt::format("the patch fixes {}{}. With it, the program gives:", errors,
                     is_ordinary_file(path) ? ", and --write applies it" : "");
}

}  // namespace

void require_replaceable(const std::string& path) {
  std::error_code ignored;
  if (path != "-" && !fs::exists(path, ignored)) return;
  if (!is_ordinary_file(path)) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("--write replaces a file, and {} is not one", path == "-" ? "standard input" : path),
           "name the program's file, or leave out --write to print the patch");
  }
  require_writable(path, "--write");
}

void replace_program(const std::string& path, const FixedProgram& fixed) {
  const std::optional<std::string> now =
      is_ordinary_file(path) ? std::optional(syntax::read_bytes(path)) : std::nullopt;
  // Under a launcher, every process makes the same edit.
  if (now == fixed.text) return;
  if (now != fixed.original) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("{} has changed since it was read, so --write has left it as it is", path),
           "run the command again");
  }
  write_whole(path, fixed.text);
}

std::string patch_of(const std::string& path, const FixedProgram& fixed) {
  return unified_diff(path_in_patch(path), fixed.original, fixed.text);
}

std::string patch_on_terminal(std::string_view patch, const TextStyle& style) {
  std::string text;
  while (!patch.empty()) {
    std::string_view line = patch.substr(0, patch.find('\n'));
    patch.remove_prefix(std::min(line.size() + 1, patch.size()));
    if (line.ends_with('\r') || line.ends_with('\t')) line.remove_suffix(1);
    const Ink ink = line.starts_with('+') ? Ink::kGreen : (line.starts_with('-') ? Ink::kRed : Ink::kPlain);
    text += style.paint(ink, visible(line)) + "\n";
  }
  return text;
}

std::string mended_errors_text(const FixedProgram& fixed, const TextStyle& style) {
  std::string text;
  for (const FixedProgram::Fix& fix : fixed.fixes) {
    Diagnostic error = fix.error;
    error.fix.clear();  // the patch shows it
    text += diagnostic_text(error, fix.sources, style) + "\n";
  }
  return text;
}

std::string fix_outcome_text(const Invocation& invocation, const FixedProgram& fixed, const TextStyle& style) {
  const ReportText result = report_text(fixed.report, style);
  const std::string findings = result.diagnostics + result.cause;
  const std::string done = wrapped(style.paint(Ink::kBold, what_was_done(invocation, fixed)) + "\n", style.width, 0);
  if (fixed.text == fixed.original) return findings + done + result.verdict;
  return "\n" + done + (findings.empty() ? "" : "\n") + findings + result.verdict;
}

std::string fix_command_hint(const Invocation& invocation, const Report& report, const TextStyle& style) {
  const auto is_checked = [](const Diagnostic& each) { return each.fix_check != FixCheck::kNone; };
  if (!invocation.exercise_path.empty()) return "";  // `spmdrun fix` takes only whole programs
  if (std::ranges::none_of(report.diagnostics, is_checked) || !is_ordinary_file(report.program)) return "";
  const bool has_options = !invocation.meshes.empty() || !invocation.dtypes.empty() || !invocation.seeds.empty() ||
                           !invocation.overrides.params.empty() || !invocation.overrides.inputs.empty();
  const std::string hint = fmt::format("to apply checked fixes, run `spmdrun fix --write` on this program{}",
                                       has_options ? ", with the same options" : "");
  return wrapped(style.paint(Ink::kFaint, hint) + "\n\n", style.width, 0);
}

}  // namespace spmdrun

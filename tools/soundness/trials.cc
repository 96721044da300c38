#include "tools/soundness/trials.h"

#include <fmt/core.h>

#include <set>

#include "tools/soundness/generator.h"
#include "tools/soundness/runs.h"

namespace spmdrun::soundness {
namespace {

constexpr double kMaxInconclusivePercent = 0.5;
// Among fewer, chance alone could pass that share.
constexpr int64_t kMinProgramsForShare = 2000;

constexpr const char* kFullPrecision = "f32 and f64";
constexpr const char* kHalfPrecision = "16-bit types";

double inconclusive_percent(const ValidPrograms& programs) {
  return 100.0 * static_cast<double>(programs.inconclusive.size()) / static_cast<double>(programs.count);
}

std::string first_error(const Report& report) {
  const Diagnostic* error = report.first_error();
  if (error == nullptr) return "no error";
  return fmt::format("{} on line {}: {}", name_of(error->code), report.sources.position(error->span).line,
                     error->message);
}

}  // namespace

void try_valid_program(const ProgramFile& program, Summary& summary) {
  const Report report = verify_in(std::nullopt, program);
  const bool is_half = report.sources.text(0).find("f16") != std::string_view::npos;  // bf16 too
  ValidPrograms& programs = is_half ? summary.half_precision : summary.full_precision;
  ++programs.count;
  const std::string outcome =
      fmt::format("in {}: {}", is_half ? kHalfPrecision : kFullPrecision, name_of(report.verdict));
  ++summary.counts[outcome];
  if (report.verdict == Verdict::kVerified) {
    std::set<ErrorCode> warnings;
    for (const Diagnostic& warning : report.diagnostics) warnings.emplace(warning.code);
    for (ErrorCode code : warnings) ++summary.counts[fmt::format("{}, with the warning {}", outcome, name_of(code))];
    return;
  }
  const std::string line = fmt::format("{}: {}, {}", program.path, name_of(report.verdict), first_error(report));
  (report.verdict == Verdict::kInconclusive ? programs.inconclusive : summary.failures).push_back(line);
  if (const Diagnostic* error = report.first_error())
    ++summary.counts[fmt::format("{}, for {}", outcome, name_of(error->code))];
}

void try_mutants(const ProgramFile& program, Summary& summary) {
  const Report as_written = verify_in(DType::kF64, program);
  if (as_written.verdict != Verdict::kVerified && as_written.verdict != Verdict::kInconclusive) {
    ++summary.counts[fmt::format("programs left out, as their verdict in f64 is {}", name_of(as_written.verdict))];
    return;
  }
  // A program can miss its own `expect` in a narrower type. A mutant's mismatch would then show nothing.
  std::vector<DType> dtypes;
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    if (verify_in(dtype, program).verdict == Verdict::kMismatch) {
      ++summary.counts[fmt::format("programs left out in {}, where they are a mismatch themselves", name_of(dtype))];
    } else {
      dtypes.push_back(dtype);
    }
  }
  const std::string text(as_written.sources.text(0));
  const Report original = run_all_in_f64(program.path, text);
  std::vector<std::string> axes;
  const Mesh mesh = original.mesh.value_or(Mesh());
  for (const MeshAxis& axis : mesh.axes()) axes.push_back(axis.name);
  for (const Mutant& mutant : mutants_of(text, axes)) {
    const auto fail = [&](const std::string& what) {
      summary.failures.push_back(fmt::format("{}, {}: {}", program.path, mutant.change, what));
    };
    const Report exact = run_all_in_f64(program.path, mutant.text);
    if (exact.verdict == Verdict::kRefused) {
      ++summary.counts["mutants refused before the run"];
    } else if (exact.verdict != Verdict::kUnverified) {
      fail(first_error(exact));
    } else if (!has_changed(exact, original)) {
      ++summary.counts["mutants that change no output by 0.1%"];
    } else {
      for (const DType dtype : dtypes) {
        const Report report = verify_in(dtype, {program.path, mutant.text});
        const std::string outcome = fmt::format("in {}: {}", name_of(dtype), name_of(report.verdict));
        ++summary.counts["mutants " + outcome];
        if (report.verdict == Verdict::kVerified) fail(outcome);
        if (report.verdict == Verdict::kFailed) fail(fmt::format("{}, {}", outcome, first_error(report)));
      }
    }
  }
}

void check_inconclusive_share(Summary& summary) {
  const ValidPrograms& programs = summary.full_precision;
  if (programs.count < kMinProgramsForShare || inconclusive_percent(programs) <= kMaxInconclusivePercent) return;
  summary.failures.push_back(
      fmt::format("more than {}% of the programs in {} are inconclusive", kMaxInconclusivePercent, kFullPrecision));
}

std::string summary_of(const Summary& summary) {
  std::string text;
  for (const std::string& line : summary.full_precision.inconclusive) text += line + "\n";
  for (const std::string& line : summary.failures) text += "FAILED " + line + "\n";
  for (const auto& [outcome, count] : summary.counts) text += fmt::format("{:8} {}\n", count, outcome);
  const auto add_share = [&](const ValidPrograms& programs, const char* precision) {
    if (programs.count == 0) return;
    text += fmt::format("{:7.2f}% of {} programs in {} are inconclusive\n", inconclusive_percent(programs),
                        programs.count, precision);
  };
  add_share(summary.full_precision, kFullPrecision);
  add_share(summary.half_precision, kHalfPrecision);
  return text;
}

}  // namespace spmdrun::soundness

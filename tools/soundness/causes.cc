#include "tools/soundness/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <utility>

#include "support/hash.h"
#include "tools/soundness/runs.h"

namespace spmdrun::soundness {
namespace {

// So 1,000 mutants come from over 300 programs.
constexpr int64_t kMutantsPerProgram = 3;
// Many mutants are refused, or change nothing.
constexpr size_t kTriesPerKind = 6;

struct TimedReport {
  Report report;
  double seconds = 0;
};

TimedReport timed_verify(const ProgramFile& program, FixSearch search) {
  const auto start = std::chrono::steady_clock::now();
  Report report = verify_in(DType::kF32, program, search);
  return {std::move(report), std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

// 0 unless it is in the program itself.
int line_of_error(const Report& report) {
  const Diagnostic* error = report.first_error();
  return error != nullptr && error->span.source == 0 ? report.sources.position(error->span).line : 0;
}

void add_counts(CauseCounts& total, const CauseCounts& one) {
  for (const auto field : {&CauseCounts::mutants, &CauseCounts::found, &CauseCounts::on_line, &CauseCounts::proven,
                           &CauseCounts::restored, &CauseCounts::on_line_alone}) {
    total.*field += one.*field;
  }
}

// False if the mutant is no mismatch.
bool try_mutant(const std::string& path, const Report& original, const Mutant& mutant, size_t index, FixSearch search,
                CauseSummary& summary) {
  const TimedReport alone = timed_verify({path, mutant.text}, {.seconds = 0});
  if (alone.report.verdict != Verdict::kMismatch) return false;
  const TimedReport searched = timed_verify({path, mutant.text}, search);
  summary.search_seconds.push_back(std::max(0.0, searched.seconds - alone.seconds));
  const Diagnostic* error = searched.report.first_error();
  if (error == nullptr) throw std::runtime_error(fmt::format("{} {}: the search changed the verdict", path, index));
  const bool is_on_line = line_of_error(searched.report) == mutant.line;
  const bool is_proven = error->fix_check == FixCheck::kVerifies;
  bool is_restored = false;
  if (is_proven) {
    const Report fixed = run_all_in_f64(path, apply_edits(searched.report.sources.text(0), error->fix));
    is_restored = fixed.verdict == Verdict::kUnverified && !has_changed(fixed, original);
  }
  const auto count = [](bool holds) { return holds ? 1 : 0; };
  const CauseCounts one{.mutants = 1,
                        .found = count(is_on_line || is_proven),
                        .on_line = count(is_on_line),
                        .proven = count(is_proven),
                        .restored = count(is_restored),
                        .on_line_alone = count(line_of_error(alone.report) == mutant.line)};
  add_counts(summary.all, one);
  add_counts(summary.by_kind[mutant.kind], one);
  const std::string line = fmt::format("{} {} ({}): {} on line {}", path, index, mutant.change, name_of(error->code),
                                       line_of_error(searched.report));
  if (one.found == 0) summary.misses.push_back(line);
  if (is_proven && !is_restored) summary.other_results.push_back(line);
  return true;
}

std::string row_of(const std::string& name, const CauseCounts& counts) {
  const auto share = [&](int64_t part) {
    return 100.0 * static_cast<double>(part) / static_cast<double>(counts.mutants);
  };
  return fmt::format("{:<40}{:8}{:7.1f}%{:8.1f}%{:7.1f}%{:12.1f}%{:10}\n", name, counts.mutants, share(counts.found),
                     share(counts.on_line), share(counts.proven), share(counts.on_line_alone), counts.restored);
}

}  // namespace

ProgramFile program_for_causes(uint64_t seed) { return {std::to_string(seed), generate_program_with_offsets(seed)}; }

std::vector<Mutant> all_mutants_of(const ProgramFile& program) {
  const Report report = compile_in(DType::kF32, program).check();
  if (!report.mesh || report.first_error() != nullptr)
    throw std::runtime_error(fmt::format("{} is refused; `spmdrun check` says why\n", program.path));
  const std::string& text = report.sources.text(0);
  std::vector<std::string> axes;
  for (const MeshAxis& axis : report.mesh->axes()) axes.push_back(axis.name);
  std::vector<Mutant> mutants = mutants_of(text, axes);
  for (Mutant& slip : slips_of(text, *report.mesh)) mutants.push_back(std::move(slip));
  return mutants;
}

void try_causes(const ProgramFile& program, uint64_t seed, int64_t most, FixSearch search, CauseSummary& summary) {
  const Report as_written = verify_in(DType::kF32, program);
  if (as_written.verdict != Verdict::kVerified) return summary.left_out.push_back(program.path);
  const Report original = run_all_in_f64(program.path, as_written.sources.text(0));
  const std::vector<Mutant> mutants = all_mutants_of(program);
  std::map<std::string, std::vector<size_t>> by_kind;
  for (size_t i = 0; i < mutants.size(); ++i) by_kind[mutants[i].kind].push_back(i);
  const auto draw = [&](size_t index) { return splitmix64(splitmix64(seed) + index); };
  std::vector<std::vector<size_t>> kinds;
  for (auto& [kind, indices] : by_kind) {
    std::ranges::sort(indices, {}, draw);
    indices.resize(std::min(indices.size(), kTriesPerKind));
    kinds.push_back(std::move(indices));
  }
  std::ranges::sort(kinds, {}, [&](const std::vector<size_t>& indices) {
    const auto counts = summary.by_kind.find(mutants[indices[0]].kind);
    return std::pair(counts == summary.by_kind.end() ? 0 : counts->second.mutants, draw(indices[0]));
  });
  int64_t taken = 0;
  for (size_t kind = 0; kind < kinds.size() && taken < most; ++kind) {
    for (const size_t index : kinds[kind]) {
      if (!try_mutant(program.path, original, mutants[index], index, search, summary)) continue;
      ++taken;
      break;
    }
  }
  if (taken > 0) ++summary.programs;
}

CauseSummary try_generated_causes(int64_t count, uint64_t first_seed, FixSearch search) {
  CauseSummary summary;
  for (uint64_t seed = first_seed; summary.all.mutants < count; ++seed)
    try_causes(program_for_causes(seed), seed, std::min(kMutantsPerProgram, count - summary.all.mutants), search,
               summary);
  return summary;
}

bool finds_enough(const CauseSummary& summary) {
  return summary.all.mutants > 0 &&
         static_cast<double>(summary.all.found) / static_cast<double>(summary.all.mutants) >= kLeastFoundShare;
}

std::string summary_of(const CauseSummary& summary) {
  std::string text;
  for (const std::string& path : summary.left_out) text += fmt::format("left out {}: not verified in f32\n", path);
  for (const std::string& line : summary.other_results)
    text += "proven, with another result: print-mutant " + line + "\n";
  for (const std::string& line : summary.misses) text += "missed: print-mutant " + line + "\n";
  if (summary.all.mutants == 0) return text + "no mutant was a mismatch\n";
  text += fmt::format("{:<40}{:>8}{:>8}{:>9}{:>8}{:>13}{:>10}\n", "mutation", "mutants", "found", "on line", "proven",
                      "trail alone", "restored");
  for (const auto& [kind, counts] : summary.by_kind) text += row_of(kind, counts);
  text += row_of(fmt::format("all, from {} programs", summary.programs), summary.all);
  std::vector<double> seconds = summary.search_seconds;
  std::ranges::sort(seconds);
  return text + fmt::format(
                    "found: on the mutated line, or with a proven fix; trail alone: on that line with the search off\n"
                    "{} of {} proven fixes restore the original's result\n"
                    "the search took {:.3f} s at the median, and {:.3f} s at worst\n",
                    summary.all.restored, summary.all.proven, seconds[seconds.size() / 2], seconds.back());
}

}  // namespace spmdrun::soundness

#include <fmt/core.h>

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "tools/soundness/causes.h"
#include "tools/soundness/generator.h"
#include "tools/soundness/trials.h"

namespace spmdrun::soundness {
namespace {

constexpr const char* kUsage = R"(Measures the verifier on generated programs.

usage: soundness valid COUNT [FIRST_SEED]     each must be verified or inconclusive; of 2,000 or more that are wholly in
                                              f32 and f64, at most 0.5% may be inconclusive
       soundness mutate COUNT [FIRST_SEED]    no mutant of theirs that changes a result by 0.1% may be verified
       soundness mutate-files PROGRAM...      the same, for programs in files
       soundness print SEED                   a program of `valid`
       soundness print-by-hand SEED           a program of `mutate`
       soundness causes COUNT [FIRST_SEED]    of COUNT mutants that are mismatches in f32, 90% must have their error on
                                              the mutated line, or carry a proven fix
       soundness causes-files PROGRAM...      the same, with one mutant of each kind for each program
       soundness print-mutant SEED|PROGRAM N  a mutant that one of those two lists
)";

std::optional<uint64_t> number_in(const std::string& word) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

int report_trials(Summary summary) {
  check_inconclusive_share(summary);
  fmt::print("{}", summary_of(summary));
  return summary.failures.empty() ? 0 : 1;
}

int report_causes(const CauseSummary& summary) {
  fmt::print("{}", summary_of(summary));
  return finds_enough(summary) ? 0 : 1;
}

int print_mutant(const std::string& program, uint64_t index) {
  const std::optional<uint64_t> seed = number_in(program);
  const std::vector<Mutant> mutants = all_mutants_of(seed ? program_for_causes(*seed) : ProgramFile{program});
  if (index >= mutants.size()) {
    fmt::print(stderr, "that program has {} mutants, which count from 0\n", mutants.size());
    return 2;
  }
  fmt::print("{}\n# {}. Run it with --dtype f32.\n", mutants[index].text, mutants[index].change);
  return 0;
}

// The exit status, unless the words make no command.
std::optional<int> carry_out(const std::vector<std::string>& words) {
  if (words.size() < 2) return std::nullopt;
  const std::string& command = words[0];
  Summary summary;
  if (command == "mutate-files") {
    for (size_t i = 1; i < words.size(); ++i) try_mutants({words[i]}, summary);
    return report_trials(summary);
  }
  if (command == "causes-files") {
    CauseSummary causes;
    for (size_t i = 1; i < words.size(); ++i) try_causes({words[i]}, 0, INT64_MAX, FixSearch(), causes);
    return report_causes(causes);
  }
  const std::optional<uint64_t> number = number_in(words[1]);
  const std::optional<uint64_t> second = words.size() > 2 ? number_in(words[2]) : 0;
  if (!second || words.size() > 3) return std::nullopt;
  if (command == "print-mutant" && words.size() == 3) return print_mutant(words[1], *second);
  if (!number) return std::nullopt;
  if (command == "print" || command == "print-by-hand") {
    fmt::print("{}", generate_program(*number, command != "print"));
    return 0;
  }
  if (command == "causes")
    return report_causes(try_generated_causes(static_cast<int64_t>(*number), *second, FixSearch()));
  if (command != "valid" && command != "mutate") return std::nullopt;
  const bool mutates = command == "mutate";
  for (uint64_t seed = *second; seed < *second + *number; ++seed) {
    (mutates ? try_mutants : try_valid_program)({fmt::format("seed {}", seed), generate_program(seed, mutates)},
                                                summary);
  }
  return report_trials(summary);
}

}  // namespace
}  // namespace spmdrun::soundness

int main(int argc, char** argv) try {
  const std::optional<int> status = spmdrun::soundness::carry_out({argv + 1, argv + argc});
  if (!status) fmt::print(stderr, "{}", spmdrun::soundness::kUsage);
  return status.value_or(2);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 3;
}

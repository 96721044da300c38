#include <fmt/core.h>

#include <charconv>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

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
)";

std::optional<uint64_t> number_in(const std::string& word) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

// False if the words make no command.
bool carry_out(const std::vector<std::string>& words, Summary& summary) {
  if (words.size() < 2) return false;
  const std::string& command = words[0];
  if (command == "mutate-files") {
    for (size_t i = 1; i < words.size(); ++i) try_mutants({words[i]}, summary);
    return true;
  }
  const std::optional<uint64_t> number = number_in(words[1]);
  const std::optional<uint64_t> first = words.size() > 2 ? number_in(words[2]) : 0;
  if (!number || !first || words.size() > 3) return false;
  if (command == "print" || command == "print-by-hand") {
    fmt::print("{}", generate_program(*number, command != "print"));
    return true;
  }
  if (command != "valid" && command != "mutate") return false;
  const bool mutates = command == "mutate";
  for (uint64_t seed = *first; seed < *first + *number; ++seed) {
    (mutates ? try_mutants : try_valid_program)({fmt::format("seed {}", seed), generate_program(seed, mutates)},
                                                summary);
  }
  return true;
}

}  // namespace
}  // namespace spmdrun::soundness

int main(int argc, char** argv) try {
  spmdrun::soundness::Summary summary;
  if (!spmdrun::soundness::carry_out({argv + 1, argv + argc}, summary)) {
    fmt::print(stderr, "{}", spmdrun::soundness::kUsage);
    return 2;
  }
  spmdrun::soundness::check_inconclusive_share(summary);
  fmt::print("{}", spmdrun::soundness::summary_of(summary));
  return summary.failures.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 3;
}

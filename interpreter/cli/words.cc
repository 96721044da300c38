#include "interpreter/cli/words.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <array>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

constexpr std::array<OptionSpec, 25> kOptions = {{
    {"--backend", "auto|cpu|cuda", "run check plan test calibrate",
     "where the ranks run; auto takes CUDA if there is a GPU"},
    {"--ranks", "N", "run check plan test calibrate",
     "the size of a one-axis mesh; test and plan take several: 1,2,3,8"},
    {"--mesh", "dp=2,tp=4", "run check plan test", "the sizes of named axes; test and plan take it several times"},
    {"--set", "NAME=VALUE", "run check plan test", "change a param; may be given several times"},
    {"--dtype", "T", "run check plan test", "the default float type; test takes several: f32,bf16"},
    {"--seed", "S", "run check plan test", "the seed of random inputs; test takes several: 0,1,2"},
    {"--show", "", "run", "print each rank's piece of the outputs"},
    {"--watch", "NAME", "run", "follow a value beside one device's, each time it is bound"},
    {"--json", "FILE", "run check plan test", "write the report as JSON; - is standard output"},
    {"--html", "FILE", "run check plan", "write a page that steps through the program, piece by piece"},
    {"--accounts", "", "run check plan", "print bytes and seconds by step, tensor, axis and iteration"},
    {"--csv", "FILE", "run check plan", "write those as one table"},
    {"--trace", "FILE", "run", "write a Chrome trace, which Perfetto opens"},
    {"--save", "FILE.safetensors", "run", "write the outputs, whole"},
    {"--timeout", "SECONDS", "run test", "how long a run may take, and then its verification (3600; or inf)"},
    {"--rendezvous", "FILE", "run test", "where GPU ranks meet under a launcher with no MPI"},
    {"--no-verify", "", "run", "run, and compare nothing"},
    {"--repeat", "N", "run", "time N runs of the steps, after a warm-up"},
    {"--ir", "", "check", "check: print every instruction in place of the steps"},
    {"--hardware", "NAME|FILE", "plan test", "plan: a100, h100 (the default), h200, or a file from calibrate"},
    {"--plan", "", "test", "test: plan the programs, and run nothing"},
    {"--junit", "FILE", "test", "test: write the results as JUnit XML"},
    {"--jobs", "N", "test", "test: how many programs run at once (one for each core)"},
    {"--version", "", "", "print the version, the back ends and the libraries"},
    {"--help", "", "", "print this"},
}};

[[noreturn]] void refuse_option(const std::string& word) {
  std::vector<std::string> names;
  names.reserve(kOptions.size());
  for (const OptionSpec& spec : kOptions) names.emplace_back(spec.name);
  const std::string near = nearest_name(word.substr(0, word.find('=')), names);
  refuse(ErrorCode::kCommandLine, {}, "there is no option " + word,
         near.empty() ? "`spmdrun --help` lists the options" : "did you mean " + near + "?");
}

// CLI11 would give `--json --show` a file of that name.
void require_values(const OptionSpec& spec, const std::vector<std::string>& values) {
  const std::string name(spec.name);
  for (const std::string& value : values) {
    if (spec.value.empty() && value != "true")
      refuse(ErrorCode::kCommandLine, {}, name + " takes no value", "write just " + name);
    if (value.empty() || value.starts_with("--")) {
      refuse(ErrorCode::kCommandLine, {}, name + " needs a value", "write " + name + " " + std::string(spec.value));
    }
  }
}

}  // namespace

std::span<const OptionSpec> option_specs() { return kOptions; }

Words split_words(const std::vector<std::string>& arguments) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras();
  for (const OptionSpec& spec : kOptions) {
    const std::string name = spec.name == "--help" ? "-h,--help" : std::string(spec.name);
    CLI::Option* option = spec.value.empty() ? app.add_flag(name) : app.add_option(name)->expected(0, 1);
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (!spec.value.empty()) option->default_str("--");
  }
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Error& error) {
    refuse(ErrorCode::kCommandLine, {}, error.what(), "`spmdrun --help` lists the options");
  }

  Words words;
  bool options_ended = false;
  for (const std::string& word : app.remaining()) {
    if (options_ended || word.size() < 2 || word[0] != '-') {
      words.positional.push_back(word);
    } else if (word == "--") {
      options_ended = true;
    } else {
      refuse_option(word);
    }
  }
  for (const OptionSpec& spec : kOptions) {
    const std::string name(spec.name);
    const std::vector<std::string>& values = app.get_option(name)->results();
    require_values(spec, values);
    if (!values.empty()) words.options[name] = values;
  }
  return words;
}

std::string help_text() {
  constexpr size_t kHelpColumn = 28;
  std::string text =
      "spmdrun runs a program of SPMD steps rank by rank, and verifies it against one device.\n\n"
      "  spmdrun [run] PROGRAM     run and verify; - is standard input\n"
      "  spmdrun check PROGRAM     print shapes, placements, traffic and memory; run nothing\n"
      "  spmdrun plan PROGRAM      predict traffic, memory and time on a cluster; run nothing\n"
      "  spmdrun calibrate [FILE]  measure this machine, for plan's --hardware\n"
      "  spmdrun test PATH...      run programs, and folders of them, against their expect_verdict\n"
      "  spmdrun examples [NAME]   list the lessons, or copy one here or to a folder that follows\n"
      "  spmdrun devices           show the back ends that were found\n"
      "  spmdrun explain [CODE]    explain an error, with a wrong and a right program\n\n"
      "Options, anywhere on the line:\n";
  for (const OptionSpec& spec : kOptions) {
    std::string line = "  " + std::string(spec.name) + " " + std::string(spec.value);
    line.resize(kHelpColumn, ' ');
    text += line.append(spec.help) + "\n";
  }
  return text + "\nExit status: 0 verified, 1 mismatch, 2 refused, 3 the machine failed, 4 inconclusive.\n";
}

}  // namespace spmdrun

#include "interpreter/cli/invocation.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>
#include <exception>

#include "interpreter/cli/option_values.h"

namespace spmdrun {
namespace {

using namespace cli;

struct CommandSpec {
  Command command;
  const char* name;
  const char* usage;
  size_t max_operands;
  const char* help;
};

constexpr std::array<CommandSpec, 11> kCommands = {{
    {Command::kRun, "run", "[run] PROGRAM", 1, "run and verify; - is standard input"},
    {Command::kCheck, "check", "check PROGRAM", 1, "print shapes, placements, traffic and memory; run nothing"},
    {Command::kFix, "fix", "fix PROGRAM", 1, "print a patch of the fixes that can be proven; --write applies it"},
    {Command::kTorch, "torch", "torch SCRIPT...", SIZE_MAX,
     "check torch.distributed scripts; their arguments follow --"},
    {Command::kPlan, "plan", "plan PROGRAM", 1, "predict traffic, memory and time on a cluster; run nothing"},
    {Command::kCalibrate, "calibrate", "calibrate [FILE]", 1, "measure this machine, for plan's --hardware"},
    {Command::kTest, "test", "test PATH...", SIZE_MAX,
     "run programs, and folders of them, against their expect_verdict"},
    {Command::kGrade, "grade", "grade FILE...", SIZE_MAX,
     "grade submissions, or folders of them; the first file is the exercise"},
    {Command::kExamples, "examples", "examples [NAME]", 2,
     "list the lessons and exercises, or copy one here or to a folder that follows"},
    {Command::kDevices, "devices", "devices", 0, "show the back ends that were found"},
    {Command::kExplain, "explain", "explain [NAME]", 4, "explain an error code, an operation or a term"},
}};
constexpr uint64_t kMaxRepeats = 1'000'000;
constexpr uint64_t kMaxJobs = 64;
constexpr uint64_t kMaxScriptSteps = 1000;
constexpr double kGradingSeconds = 30;
constexpr FixSearch kLongSearch = {.seconds = 30, .max_edits = 2};

// Every option belongs to the top level, so that it may stand before its command too. Its group lists the commands
// that take it, and its validator stores each of its values in `to`.
void add_options(CLI::App& app, Invocation& to) {
  using Text = const std::string&;
  using Store = std::function<void(Text)>;
  const auto add = [&](Text name, Text value, Text commands, Text help, const Store& store) {
    CLI::Option* option = value.empty() ? app.add_flag(name, help) : app.add_option(name, help)->type_name(value);
    option->group(commands)->take_all()->each(store);
  };
  const auto list = [](const Store& store) {
    return [=](Text text) { std::ranges::for_each(split(text, ','), store); };
  };
  const auto path = [](std::string& field) { return [&field](Text text) { field = text; }; };
  const auto flag = [](bool& field, bool value) { return [&field, value](Text) { field = value; }; };
  const std::string compilers = "run check fix plan test grade";
  Options& options = to.options;

  add("--backend", "auto|cpu|cuda", compilers + " calibrate", "where the ranks run; auto takes CUDA if there is a GPU",
      [&](Text text) { to.backend = backend_name(text); });
  add("--ranks", "N", compilers + " calibrate torch",
      "the size of a one-axis mesh; test, plan and torch take several: 1,2,3,8",
      list([&](Text text) { to.meshes.push_back(mesh_of_ranks("--ranks", text)); }));
  add("--mesh", "dp=2,tp=4", compilers, "the sizes of named axes; test and plan take it several times",
      [&](Text text) { to.meshes.push_back(parse_mesh(text)); });
  add("--set", "NAME=VALUE", compilers, "change a param; may be given several times", [&](Text text) {
    const std::pair<std::string, std::string> param = assignment("--set", text, "batch=32");
    std::erase_if(to.overrides.params, [&](const auto& earlier) { return earlier.first == param.first; });
    to.overrides.params.push_back(param);
  });
  add("--input", "NAME=FILE[:KEY]", compilers,
      "read an input, or a part of one, from a file; may be given several times",
      [&](Text text) { to.overrides.inputs.push_back(parse_input(text)); });
  add("--dtype", "T", compilers, "the default float type; test takes several: f32,bf16",
      list([&](Text text) { to.dtypes.push_back(float_type(text)); }));
  add("--seed", "S", compilers, "the seed of random inputs; test and grade take several: 0,1,2",
      list([&](Text text) { to.seeds.push_back(whole_number("--seed", text, 0, UINT64_MAX)); }));
  add("--exercise", "FILE", "run check plan", "treat the program as a submission to this exercise",
      path(to.exercise_path));
  add("--show", "", "run", "print each rank's local tensor of every output", flag(to.show, true));
  add("--watch", "NAME", "run", "print a value beside the single-device result, each time it is assigned",
      list([&](Text text) { options.watch.push_back(text); }));
  add("--json", "FILE", "run check plan test torch grade", "write the report as JSON; - is standard output",
      path(to.json_path));
  add("--html", "FILE", "run check plan", "write a page that steps through the program and shows each rank's tensors",
      path(to.html_path));
  add("--accounts", "", "run check plan", "print bytes and seconds by step, tensor, axis and iteration",
      flag(options.print_accounts, true));
  add("--csv", "FILE", "run check plan grade", "write those accounts, or the grades, as one table", path(to.csv_path));
  add("--trace", "FILE", "run", "write a Chrome trace, which Perfetto opens", path(to.trace_path));
  add("--save", "FILE.safetensors", "run", "write the outputs, whole", path(options.save_path));
  add("--timeout", "SECONDS", "run fix test torch grade",
      "how long a run may take, and then its verification (3600; or inf); for grade, how long a submission may take "
      "(30)",
      [&](Text text) { options.timeout_seconds = seconds(text); });
  add("--memory", "SIZE", "grade", "grade: the most memory that a submission may take (1GiB)",
      [&](Text text) { to.memory_bytes = memory_size(text); });
  add("--fix-time", "SECONDS", "run fix test",
      "how long to search for a mismatch's fix (2; for fix 30); 0 for no search",
      [&](Text text) { options.fix_search.seconds = fix_seconds(text); });
  add("--rendezvous", "FILE", "run test", "a shared file through which GPU ranks find each other without MPI",
      path(to.rendezvous_path));
  add("--no-verify", "", "run", "run, and compare nothing", flag(to.verify, false));
  add("--repeat", "N", "run", "time N runs of the steps, after a warm-up",
      [&](Text text) { options.repeat = static_cast<int>(whole_number("--repeat", text, 1, kMaxRepeats)); });
  add("--ir", "", "check", "check: print every instruction in place of the steps", flag(options.list_ir, true));
  add("--write", "", "fix", "fix: apply the patch to the program's file", flag(to.writes, true));
  add("--hardware", "NAME|FILE", "plan test", "plan: a preset such as a100, h100 (the default) or h200, or a file",
      path(to.hardware));
  add("--tokens", "N", "plan", "plan: the tokens of the whole step, for tokens a second on each GPU",
      [&](Text text) { options.tokens = token_count(text); });
  add("--search", "N", "plan", "plan: try every mesh of N ranks, and list the fastest that fit",
      [&](Text text) { to.sweep.ranks = axis_size("--search", text); });
  add("--vary", "NAME=a,b,c", "plan", "plan: try each of these values of a param; may be given several times",
      [&](Text text) { to.sweep.varied.push_back(parse_varied(text)); });
  add("--plan", "", "test", "test: plan the programs, and run nothing", flag(to.plans, true));
  add("--junit", "FILE", "test torch grade", "write the results as JUnit XML", path(to.junit_path));
  add("--jobs", "N", "test grade", "how many programs run at once (one for each core)",
      [&](Text text) { to.jobs = static_cast<int>(whole_number("--jobs", text, 1, kMaxJobs)); });
  add("--python", "PATH", "torch", "torch: a Python that has PyTorch (python3)", path(to.script.python));
  add("--steps", "N", "torch", "torch: how many optimizer steps are compared (2)",
      [&](Text text) { to.script.steps = static_cast<int>(whole_number("--steps", text, 1, kMaxScriptSteps)); });
  add("--reference", "FILE", "torch", "torch: a script that runs on one device in place of this one",
      path(to.script.reference));
  add("--version", "", "none", "print the version, the back ends and the libraries", [](Text) {});
  add("-h,--help", "", "none", "print this; after a command, only its own options", [](Text) {});
}

// CLI11 hands a word to a positional option that still expects some, even after `--`.
void add_operands(CLI::App& app, int most) { app.add_option("operands")->expected(most + 1, most + 1)->take_all(); }

std::vector<CLI::Option*> named_options(CLI::App& app) {
  return app.get_options([](const CLI::Option* option) { return option->nonpositional(); });
}

bool takes(const CommandSpec& command, const CLI::Option& option) {
  return std::ranges::count(split(option.get_group(), ' '), command.name) > 0;
}

// Of one command, or of all. The man page and the bash completion are made from the latter.
std::string help_text(CLI::App& app, const CommandSpec* only) {
  std::string text =
      "spmdrun runs a single-program, multiple-data (SPMD) program rank by rank,\n"
      "and verifies it against one device. `spmdrun examples` lists the lessons.\n\n";
  const auto add_entry = [&](const std::string& usage, std::string_view help) {
    text += fmt::format("  {:<{}}  {}\n", usage, kHelpIndent - 4, help);
  };
  for (const CommandSpec& command : kCommands) {
    if (only == nullptr || only == &command) add_entry(std::string("spmdrun ") + command.usage, command.help);
  }
  text += "\nOptions, anywhere on the line:\n";
  for (const CLI::Option* option : named_options(app)) {
    if (only != nullptr && !takes(*only, *option) && option->get_name() != "--help") continue;
    add_entry(option->get_name() + " " + option->get_type_name(), option->get_description());
  }
  return text + "\nExit status: 0 verified, 1 mismatch, 2 refused, 3 failed, 4 inconclusive.\n";
}

void refuse_unknown_options(CLI::App& app, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (!word.starts_with('-') || word == "-" || word == "--") continue;
    std::vector<std::string> names;
    for (const CLI::Option* option : named_options(app)) names.push_back(option->get_name());
    const std::string near = nearest_name(word.substr(0, word.find('=')), names);
    const std::string help = near.empty() ? "`spmdrun --help` lists the options" : "did you mean " + near + "?";
    refuse_line("there is no option " + word,
                app.got_subcommand("torch") ? "the script's own arguments go after --. Otherwise, " + help : help);
  }
}

// Refuses a missing value, too: CLI11 would give `--json --show` a file of that name.
std::string as_given(const CLI::Option& option, const std::vector<std::string>& arguments) {
  const std::string name = option.get_name();
  const std::string kind = option.get_type_name();
  std::string text;
  for (const std::string& value : option.results()) {
    if (kind.empty() && value != "true") refuse_line(name + " takes no value", "write just " + name);
    const bool is_like_option = value.size() > 1 && value[0] == '-' && (value[1] < '0' || value[1] > '9');
    if (value.empty() || (is_like_option && std::ranges::count(arguments, value) > 0)) {
      refuse_line(name + " needs a value", fmt::format("write {} {}", name, kind));
    }
    text += fmt::format(" {}{}", name, kind.empty() || kind.starts_with("FILE") ? "" : " " + value);
  }
  return text.empty() ? "no " + name : "`" + text.substr(1) + "`";
}

// A line with no command starts with a program, unless it starts with a misspelt command.
void refuse_unknown_command(const std::string& word) {
  if (word == "-" || word.find_first_of("./") != std::string::npos || exists(word)) return;
  std::vector<std::string> names(kCommands.size());
  for (const CommandSpec& command : kCommands) names[static_cast<int>(command.command)] = command.name;
  const std::string near = nearest_name(word, names);
  refuse_line(
      fmt::format("`{}` is neither a command nor a file", word),
      near.empty() ? "the commands are " + join_words(names, "and") : fmt::format("did you mean `spmdrun {}`?", near));
}

void require_operands(const CommandSpec& spec, const std::vector<std::string>& operands) {
  const Command command = spec.command;
  const bool takes_program =
      command == Command::kRun || command == Command::kCheck || command == Command::kFix || command == Command::kPlan;
  if (command == Command::kTest && operands.empty()) {
    refuse_line("no program or folder was given", "for example, spmdrun test programs/");
  }
  if (command == Command::kGrade && operands.size() < 2) {
    refuse_line(operands.empty() ? "no exercise was given" : "`spmdrun grade` needs an exercise and a submission",
                "write `spmdrun grade EXERCISE.yaml SUBMISSION.yaml...`; `spmdrun examples ex01` copies one of each");
  }
  for (size_t i = 0; command == Command::kTorch && i < std::max<size_t>(operands.size(), 1); ++i) {
    if (!operands.empty() && (i == 0 || operands[i].ends_with(".py"))) continue;
    refuse_line(
        operands.empty() ? "no script was given" : fmt::format("`spmdrun torch` has no use for `{}`", operands[i]),
        "write `spmdrun torch SCRIPT.py`, and put the script's own arguments after --");
  }
  if (takes_program && !operands.empty() && operands[0].ends_with(".py"))
    refuse_line(fmt::format("{} is a Python script, and not a program", operands[0]),
                "write `spmdrun torch " + operands[0] + "`");
  if (takes_program && operands.empty()) {
    refuse_line("no program was given",
                "write `spmdrun PROGRAM.yaml`. To begin, `spmdrun examples` lists the lessons, and "
                "`spmdrun examples first` copies the first one here. `spmdrun --help` lists the commands");
  }
  if (operands.size() > spec.max_operands) {
    refuse_line(fmt::format("`spmdrun {}` has no use for `{}`", spec.name, operands[spec.max_operands]),
                takes_program ? "it takes one program; `spmdrun test` takes several" : "leave it out");
  }
}

// `--mesh dp=1,tp=2 dp=2,tp=2` gives several. The numbers of ranks come first.
void take_further_meshes(Invocation& to) {
  const auto has_ranks = [](const MeshOption& mesh) { return mesh.ranks.has_value(); };
  if (std::stable_partition(to.meshes.begin(), to.meshes.end(), has_ranks) == to.meshes.end()) return;
  std::erase_if(to.operands, [&](const std::string& word) {
    const bool is_mesh =
        word.find('=') != std::string::npos && word.find_first_of("./") == std::string::npos && !exists(word);
    if (is_mesh) to.meshes.push_back(parse_mesh(word));
    return is_mesh;
  });
}

void take_single_values(Invocation& to) {
  const auto require_one = [](size_t count, std::string_view what) {
    if (count > 1)
      refuse_line(fmt::format("more than one {} was given", what), "give one; `spmdrun test` tries several");
  };
  if (to.command != Command::kPlan) require_one(to.meshes.size(), "mesh");
  require_one(to.dtypes.size(), "--dtype");
  if (to.command != Command::kGrade) require_one(to.seeds.size(), "--seed");
  if (to.meshes.size() == 1) to.meshes[0].apply_to(to.overrides);
  if (!to.dtypes.empty()) to.overrides.dtype = to.dtypes[0];
  if (!to.seeds.empty()) to.overrides.seed = to.seeds[0];
}

void take_script_options(Invocation& to) {
  to.script.paths = to.operands;
  to.script.timeout_seconds = to.options.timeout_seconds;
  if (!to.meshes.empty()) to.script.ranks.clear();
  for (const MeshOption& mesh : to.meshes)
    to.script.ranks.push_back(static_cast<int>(whole_number("--ranks", mesh.text, 1, kMaxScriptRanks)));
}

// What follows from several options together.
void combine_options(Invocation& to) {
  to.plans |= to.command == Command::kPlan;
  to.options.itemize = to.options.print_accounts || (!to.csv_path.empty() && to.command != Command::kGrade);
  to.options.timeline = !to.trace_path.empty();
  to.options.page = !to.html_path.empty();
  to.options.whole_outputs = !to.options.save_path.empty();
  if (to.plans || to.command == Command::kTest) take_further_meshes(to);
  if (to.command != Command::kTest && to.command != Command::kTorch) take_single_values(to);
  if (!to.plans && !to.hardware.empty()) refuse_line("--hardware is for plans", "add --plan");
  if (to.options.page && to.meshes.size() > 1) refuse_line("--html shows one mesh", "give only one");
  if (to.options.page && to.compares_plans())
    refuse_line("--html shows one plan", "choose it with --mesh and --set, in place of --search and --vary");
  for (const VariedParam& param : to.sweep.varied) {
    if (std::ranges::count(to.sweep.varied, param.name, &VariedParam::name) > 1)
      refuse_line(fmt::format("--vary gives {} twice", param.name), "list all its values after one --vary");
    for (const auto& [name, value] : to.overrides.params) {
      if (name == param.name) refuse_line(fmt::format("both --set and --vary give {}", name), "leave one out");
    }
  }
}

}  // namespace

Invocation parse_invocation(const std::vector<std::string>& arguments) {
  Invocation to;
  // What follows `--` belongs to the script.
  const auto separator = std::ranges::find(arguments, "--");
  const auto torch = std::find(arguments.begin(), separator, "torch");
  const bool is_value =
      torch != arguments.begin() && torch[-1].starts_with("--") && torch[-1].find('=') == std::string::npos;
  if (torch != separator && !is_value && separator != arguments.end()) {
    Invocation before = parse_invocation({arguments.begin(), separator});
    before.script.arguments.assign(separator + 1, arguments.end());
    if (before.command == Command::kTorch) return before;
  }
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->fallthrough()->require_subcommand(0, 1);
  const auto words = static_cast<int>(arguments.size());
  add_operands(app, words);
  add_options(app, to);
  for (const CommandSpec& command : kCommands) add_operands(*app.add_subcommand(command.name, command.help), words);

  std::exception_ptr bad_value;  // reported only after the faults that may have caused it
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ArgumentMismatch&) {  // the line ends in an option that needs a value
    app.get_option(split(arguments.back(), '=')[0])->add_result("");
  } catch (const Refusal&) {
    bad_value = std::current_exception();
  }
  to.operands = app.get_option("operands")->results();
  for (const CLI::App* subcommand : app.get_subcommands()) {
    to.operands.push_back(subcommand->get_name());
    std::ranges::copy(subcommand->get_option("operands")->results(), std::back_inserter(to.operands));
  }
  // The first word is the command, even after `--`. After a program, a command's name is one more operand.
  const CommandSpec* named = nullptr;
  for (const CommandSpec& command : kCommands) {
    if (!to.operands.empty() && to.operands[0] == command.name) named = &command;
  }
  if (named != nullptr) to.operands.erase(to.operands.begin());
  refuse_unknown_options(app, app.remaining());
  if (std::ranges::count(arguments, "--") == 0) refuse_unknown_options(app, to.operands);  // such as -2
  for (const CLI::Option* option : named_options(app)) to.given.push_back(as_given(*option, arguments));
  if (app.count("--help") > 0 || (named == nullptr && to.operands == std::vector<std::string>{"help"})) {
    return {.command = Command::kHelp, .help = help_text(app, named)};
  }
  if (app.count("--version") > 0) return {Command::kVersion};

  if (named == nullptr && !to.operands.empty()) refuse_unknown_command(to.operands[0]);
  const CommandSpec& command = named != nullptr ? *named : kCommands[0];
  for (const CLI::Option* option : named_options(app)) {
    if (option->empty() || takes(command, *option)) continue;
    refuse_line(fmt::format("`spmdrun {}` does not take {}", command.name, option->get_name()),
                "it is an option of " + join_words(split(option->get_group(), ' '), "and"));
  }
  if (bad_value) std::rethrow_exception(bad_value);
  to.command = command.command;
  if (to.command == Command::kFix) {
    to.options.fix_search.max_edits = kLongSearch.max_edits;
    if (app.count("--fix-time") == 0) to.options.fix_search.seconds = kLongSearch.seconds;
  }
  if (to.command == Command::kGrade && app.count("--timeout") == 0) to.options.timeout_seconds = kGradingSeconds;
  combine_options(to);
  require_operands(command, to.operands);
  if (to.command == Command::kTorch) take_script_options(to);
  return to;
}

std::string json_path_among(const std::vector<std::string>& arguments) {
  constexpr std::string_view kJoined = "--json=";
  std::string path;
  for (size_t i = 0; i < arguments.size() && arguments[i] != "--"; ++i) {
    if (arguments[i].starts_with(kJoined)) path = arguments[i].substr(kJoined.size());
    if (arguments[i] == "--json" && i + 1 < arguments.size() && !arguments[i + 1].starts_with("--"))
      path = arguments[i + 1];
  }
  return path;
}

}  // namespace spmdrun

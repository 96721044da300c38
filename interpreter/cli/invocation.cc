#include "interpreter/cli/invocation.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "interpreter/cli/words.h"

namespace spmdrun {
namespace {

constexpr std::array<std::string_view, 8> kCommands = {"run",     "check", "test",      "devices",
                                                       "explain", "plan",  "calibrate", "examples"};
constexpr uint64_t kMaxRepeats = 1'000'000;
constexpr uint64_t kMaxJobs = 64;

[[noreturn]] void wrong(std::string message, std::string help) {
  refuse(ErrorCode::kCommandLine, {}, std::move(message), std::move(help));
}

// Keeps empty parts, so that "1,,2" is refused.
std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else if (c != ' ' || !parts.back().empty()) {
      parts.back() += c;
    }
  }
  return parts;
}

uint64_t whole_number(std::string_view what, const std::string& text, uint64_t least, uint64_t most) {
  uint64_t number = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_number = result.ec == std::errc() && result.ptr == text.data() + text.size();
  if (is_number && number >= least && number <= most) return number;
  refuse(is_number ? ErrorCode::kBadOption : ErrorCode::kCommandLine, {}, fmt::format("{} cannot be `{}`", what, text),
         fmt::format("give a whole number from {} to {}", least, most));
}

int axis_size(std::string_view what, const std::string& text) {
  return static_cast<int>(whole_number(what, text, 1, kMaxPlannedRanks));
}

std::pair<std::string, std::string> assignment(std::string_view option, const std::string& text,
                                               std::string_view example) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size()) {
    wrong(fmt::format("{} takes NAME=VALUE, not `{}`", option, text),
          fmt::format("for example, {} {}", option, example));
  }
  return {text.substr(0, text.find_last_not_of(' ', equals - 1) + 1), text.substr(equals + 1)};
}

void add_mesh(const std::string& text, Sweeps& sweeps) {
  if (text.find_first_not_of("0123456789") == std::string::npos) {
    sweeps.ranks.push_back(axis_size("--mesh", text));
    return;
  }
  std::vector<MeshAxis> axes;
  for (const std::string& part : split(text, ',')) {
    const std::pair<std::string, std::string> axis = assignment("--mesh", part, "dp=2,tp=4");
    if (std::any_of(axes.begin(), axes.end(), [&](const MeshAxis& other) { return other.name == axis.first; })) {
      wrong(fmt::format("--mesh gives {} twice", axis.first),
            "`spmdrun test` and `spmdrun plan` take several meshes, each after its own --mesh");
    }
    axes.push_back({axis.first, axis_size("the size of " + axis.first, axis.second)});
  }
  sweeps.meshes.push_back(axes);
}

DType float_type(const std::string& text) {
  const std::optional<DType> dtype = dtype_named(text);
  if (!dtype || !is_float(*dtype)) wrong(fmt::format("--dtype cannot be `{}`", text), "give f64, f32, bf16 or f16");
  return *dtype;
}

double seconds(const std::string& text) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !(number > 0)) {
    wrong(fmt::format("--timeout cannot be `{}`", text), "give a number of seconds above 0, or inf");
  }
  return number;
}

std::string backend_name(const std::string& text) {
  if (text != "auto" && text != "cpu" && text != "cuda") {
    wrong(fmt::format("there is no back end `{}`", text), "give auto, cpu or cuda");
  }
  return text;
}

void apply_list(const std::string& name, const std::string& list, Invocation& to) {
  for (const std::string& value : split(list, ',')) {
    if (name == "--ranks") to.sweeps.ranks.push_back(axis_size(name, value));
    if (name == "--dtype") to.sweeps.dtypes.push_back(float_type(value));
    if (name == "--seed") to.sweeps.seeds.push_back(whole_number(name, value, 0, UINT64_MAX));
    if (name == "--watch") to.options.watch.push_back(value);
  }
}

void apply(const std::string& name, const std::string& value, Invocation& to) {
  apply_list(name, value, to);
  if (name == "--backend") to.backend = backend_name(value);
  if (name == "--mesh") add_mesh(value, to.sweeps);
  if (name == "--show") to.show = true;
  if (name == "--json") to.json_path = value;
  if (name == "--junit") to.junit_path = value;
  if (name == "--csv") to.csv_path = value;
  if (name == "--accounts") to.options.print_accounts = true;
  if (name == "--csv" || name == "--accounts") to.options.itemize = true;
  if (name == "--trace") to.trace_path = value;
  if (name == "--trace") to.options.timeline = true;
  if (name == "--html") to.html_path = value;
  if (name == "--html") to.options.page = true;
  if (name == "--plan") to.plans = true;
  if (name == "--hardware") to.hardware = value;
  if (name == "--save") to.options.save_path = value;
  if (name == "--rendezvous") to.rendezvous_path = value;
  if (name == "--timeout") to.options.timeout_seconds = seconds(value);
  if (name == "--no-verify") to.options.verify = false;
  if (name == "--repeat") to.options.repeat = static_cast<int>(whole_number(name, value, 1, kMaxRepeats));
  if (name == "--ir") to.options.list_ir = true;
  if (name == "--jobs") to.jobs = static_cast<int>(whole_number(name, value, 1, kMaxJobs));
  if (name == "--set") {
    const std::pair<std::string, std::string> param = assignment(name, value, "batch=32");
    std::erase_if(to.options.overrides.params, [&](const auto& earlier) { return earlier.first == param.first; });
    to.options.overrides.params.push_back(param);
  }
}

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// Takes the command's own word out of `positional`.
Command take_command(std::vector<std::string>& positional) {
  if (positional.empty()) return Command::kRun;
  const std::string first = positional.front();
  const auto* known = std::find(kCommands.begin(), kCommands.end(), first);
  if (known != kCommands.end()) {
    positional.erase(positional.begin());
    return static_cast<Command>(known - kCommands.begin());
  }
  if (first == "-" || first.find_first_of("./") != std::string::npos || exists(first)) return Command::kRun;
  const std::vector<std::string> names(kCommands.begin(), kCommands.end());
  const std::string near = nearest_name(first, names);
  wrong(
      fmt::format("`{}` is neither a command nor a file", first),
      near.empty() ? "the commands are " + join_words(names, "and") : fmt::format("did you mean `spmdrun {}`?", near));
}

void require_operands(const Invocation& invocation, std::string_view command) {
  const std::vector<std::string>& operands = invocation.operands;
  if (invocation.command == Command::kTest) {
    if (operands.empty()) wrong("no program or folder was given", "for example, spmdrun test programs/");
    return;
  }
  const bool takes_program = invocation.command == Command::kRun || invocation.command == Command::kCheck ||
                             invocation.command == Command::kPlan;
  if (takes_program && operands.empty()) {
    wrong("no program was given", "write `spmdrun PROGRAM.yaml`; `spmdrun --help` says more");
  }
  size_t most = invocation.command == Command::kDevices ? 0 : 1;
  if (invocation.command == Command::kExamples) most = 2;
  if (operands.size() > most) {
    wrong(fmt::format("`spmdrun {}` has no use for `{}`", command, operands[most]),
          takes_program ? "it takes one program; `spmdrun test` takes several" : "leave it out");
  }
}

// `--mesh dp=1,tp=2 dp=2,tp=2` gives several.
void take_further_meshes(Invocation& invocation) {
  if (invocation.sweeps.meshes.empty()) return;
  std::erase_if(invocation.operands, [&](const std::string& word) {
    const bool is_mesh =
        word.find('=') != std::string::npos && word.find_first_of("./") == std::string::npos && !exists(word);
    if (is_mesh) add_mesh(word, invocation.sweeps);
    return is_mesh;
  });
}

void take_single_values(const Sweeps& sweeps, bool compares_meshes, Overrides& overrides) {
  const auto require_one = [](size_t count, std::string_view what) {
    if (count > 1) wrong(fmt::format("more than one {} was given", what), "give one; `spmdrun test` tries several");
  };
  if (!compares_meshes) require_one(sweeps.mesh_count(), "mesh");
  require_one(sweeps.dtypes.size(), "--dtype");
  require_one(sweeps.seeds.size(), "--seed");
  if (sweeps.mesh_count() == 1 && !sweeps.ranks.empty()) overrides.ranks = sweeps.ranks[0];
  if (sweeps.mesh_count() == 1 && !sweeps.meshes.empty()) overrides.mesh = sweeps.meshes[0];
  if (!sweeps.dtypes.empty()) overrides.dtype = sweeps.dtypes[0];
  if (!sweeps.seeds.empty()) overrides.seed = sweeps.seeds[0];
}

}  // namespace

Invocation parse_invocation(const std::vector<std::string>& arguments) {
  const Words words = split_words(arguments);
  if (words.options.contains("--help") || words.positional == std::vector<std::string>{"help"}) return {Command::kHelp};
  if (words.options.contains("--version")) return {Command::kVersion};

  Invocation invocation = {.operands = words.positional};
  invocation.command = take_command(invocation.operands);
  const std::string_view command = kCommands[static_cast<int>(invocation.command)];
  for (const OptionSpec& spec : option_specs()) {
    const auto given = words.options.find(std::string(spec.name));
    if (given == words.options.end()) continue;
    if (spec.commands.find(command) == std::string_view::npos) {
      wrong(fmt::format("`spmdrun {}` does not take {}", command, spec.name),
            "it is an option of " + join_words(split(spec.commands, ' '), "and"));
    }
    for (const std::string& value : given->second) apply(given->first, value, invocation);
  }
  const bool is_plan = invocation.command == Command::kPlan;
  if (is_plan || invocation.command == Command::kTest) take_further_meshes(invocation);
  if (invocation.command != Command::kTest)
    take_single_values(invocation.sweeps, is_plan, invocation.options.overrides);
  invocation.plans |= is_plan;
  if (!invocation.plans && !invocation.hardware.empty()) wrong("--hardware is for plans", "add --plan");
  if (invocation.options.page && invocation.sweeps.mesh_count() > 1) wrong("--html shows one mesh", "give only one");
  require_operands(invocation, command);
  return invocation;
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

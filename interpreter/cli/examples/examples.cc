#include "interpreter/cli/examples/examples.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <tuple>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/report/plain_text.h"
#include "support/diagnostic.h"
#include "support/output_file.h"

namespace spmdrun {
namespace {

namespace fs = std::filesystem;

// Other folders follow these.
constexpr std::array<std::string_view, 10> kCourseOrder = {
    "", "basics", "gradients", "schemes", "pitfalls", "exercises", "training", "models", "compression", "planning"};
constexpr std::string_view kExercises = "exercises";
constexpr std::string_view kSolutions = "solutions";
// The files that are copied along with a pitfall and with an exercise.
constexpr std::array<std::string_view, 2> kCompanionSuffixes = {"_mended", "_starter"};
constexpr int kNameColumns = 35;

struct Example {
  fs::path path;
  std::string folder;
  std::string name;
  std::string_view text;
};

std::vector<Example> all_examples() {
  std::vector<Example> examples;
  for (const ShippedProgram& program : shipped_programs()) {
    const fs::path path = program.path;
    examples.push_back({path, path.parent_path(), path.stem(), program.text});
  }
  for (const ShippedProgram& program : shipped_exercises()) {
    const fs::path path = fs::path(program.path).has_parent_path() ? program.path : fs::path(kExercises) / program.path;
    examples.push_back({path, path.parent_path(), path.stem(), program.text});
  }
  const auto order = [](const Example& example) {
    return std::tuple(std::ranges::find(kCourseOrder, example.folder), example.folder, example.name);
  };
  std::ranges::sort(examples, {}, order);
  return examples;
}

// The first sentence of the opening comment, or of an opening `description: >`.
std::string summary_of(std::string_view text) {
  constexpr std::string_view kDescription = "description: >\n";
  const bool is_description = text.starts_with(kDescription);
  if (is_description) text.remove_prefix(kDescription.size());
  std::string opening;
  while (text.starts_with(is_description ? "  " : "# ")) {
    const std::string_view line = text.substr(0, text.find('\n'));
    opening.append(line.substr(2)) += ' ';
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return opening.substr(0, opening.find(". "));
}

bool is_companion_of(const Example& example, const std::string& name) {
  return std::ranges::any_of(kCompanionSuffixes,
                             [&](std::string_view suffix) { return example.name == name + std::string(suffix); });
}

bool is_companion(const Example& example) {
  return is_companion_of(example, example.name.substr(0, example.name.rfind('_')));
}

std::string listing(int width) {
  std::string text;
  std::string folder;
  for (const Example& example : all_examples()) {
    if (is_companion(example) || example.folder == kSolutions) continue;
    if (example.folder != folder) text += fmt::format("\n{}\n", folder = example.folder);
    text += fmt::format("  {:<{}} {}\n", example.name, kNameColumns - 3, summary_of(example.text));
  }
  return wrapped(text, width, kNameColumns) +
         wrapped(
             "\n`spmdrun examples NAME` copies one example into this folder. A pitfall comes with its fixed version, "
             "and "
             "an exercise with its starter file. NAME may also be a lesson's number, an exercise's such as ex01, a "
             "heading, or `all`. A folder after it says where the copy goes, and `-` prints the example. Only "
             "`spmdrun examples ex01_solution` and `spmdrun examples solutions` copy solutions.\n",
             width, 0);
}

// Lesson "03_all_gather" is also "03", "3" and "all_gather". Exercise "ex03_mean" is also "ex03" and "ex3", and its
// solution "ex03_solution" and "ex3_solution".
std::vector<std::string> nicknames(const Example& example) {
  const bool is_of_exercise = example.folder == kExercises || example.folder == kSolutions;
  const size_t start = is_of_exercise ? 2 : 0;
  const size_t end = example.name.find_first_not_of("0123456789", start);
  if (end == start || end == std::string::npos || example.name[end] != '_') return {};
  const std::string number = example.name.substr(start, end - start);
  const std::string shortest = std::to_string(std::stoi(number));
  if (!is_of_exercise) return {number, shortest, example.name.substr(end + 1)};
  const bool has_suffix = example.folder == kSolutions || is_companion(example);
  const std::string suffix = has_suffix ? example.name.substr(example.name.rfind('_')) : "";
  return {"ex" + shortest + suffix, "ex" + number + suffix};
}

bool has_no_mesh(const Example& example) { return example.text.find("\nmesh:") == std::string_view::npos; }

Example example_named(std::string name, const std::vector<Example>& examples) {
  if (name.ends_with(".yaml")) name.resize(name.rfind('.'));
  std::vector<Example> exact;
  std::vector<Example> nicknamed;
  std::vector<std::string> known;
  for (const Example& example : examples) {
    const std::vector<std::string> others = nicknames(example);
    if (name == example.name || name == example.folder + "/" + example.name) exact.push_back(example);
    if (std::ranges::count(others, name) > 0) nicknamed.push_back(example);
    known.insert(known.end(), {example.name, example.folder, others.empty() ? example.name : others.back()});
  }
  // A program may have the name of a library in another folder.
  if (!std::ranges::all_of(exact, has_no_mesh)) std::erase_if(exact, has_no_mesh);
  const std::vector<Example>& found = exact.empty() ? nicknamed : exact;
  if (found.size() == 1) return found[0];
  if (found.empty()) {
    const std::string near = nearest_name(name, known);
    refuse(ErrorCode::kBadOption, {}, fmt::format("there is no example `{}`", name),
           near.empty() ? "`spmdrun examples` lists them" : fmt::format("did you mean `{}`?", near));
  }
  std::vector<std::string> paths;
  paths.reserve(found.size());
  for (const Example& example : found) paths.push_back(example.folder + "/" + example.name);
  refuse(ErrorCode::kBadOption, {}, fmt::format("several examples are called `{}`", name),
         "write " + join_words(paths, "or"));
}

// With the paths that their copies get. Of a name that stands for one program, that program comes first.
std::vector<Example> chosen_examples(std::string name) {
  const std::vector<Example> examples = all_examples();
  if (name.starts_with("programs/") && name != "programs/") name.erase(0, name.find('/') + 1);
  if (name.starts_with("exercises/solutions")) name.erase(0, name.find('/') + 1);
  if (name.ends_with('/')) name.pop_back();
  std::vector<Example> chosen;
  for (const Example& example : examples) {
    if (example.folder == kExercises || example.folder == kSolutions) {
      if (name == example.folder || (name == "all" && example.folder == kExercises)) chosen.push_back(example);
    } else if (name == "all" || name == "programs") {
      chosen.emplace_back(example).path = "programs" / example.path;
    } else if (!name.empty() && example.folder == name) {
      chosen.push_back(example);
    }
  }
  if (!chosen.empty()) return chosen;
  const Example one = example_named(name, examples);
  for (const Example& example : examples) {
    if (example.folder == one.folder && (example.name == one.name || is_companion_of(example, one.name))) {
      chosen.emplace_back(example).path = example.path.filename();
    }
  }
  return chosen;
}

// Adds the libraries that the program imports, each where the program's copy will look for it.
void add_imports(const Example& program, std::vector<Example>& chosen) {
  Sources sources;
  const int source = sources.add(program.name, std::string(program.text));
  for (const syntax::Word& written : syntax::parse_imports(sources, source)) {
    const fs::path shipped = (fs::path(program.folder) / written.text).lexically_normal();
    const fs::path copy = (program.path.parent_path() / written.text).lexically_normal();
    for (Example library : all_examples()) {
      if (library.path != shipped) continue;
      library.path = copy;
      chosen.push_back(library);
      add_imports(library, chosen);
    }
  }
}

std::vector<Example> with_imports(const std::vector<Example>& programs) {
  std::vector<Example> all = programs;
  for (const Example& program : programs) add_imports(program, all);
  std::vector<Example> distinct;
  for (const Example& example : all) {
    const auto has_its_path = [&](const Example& other) {
      return other.path.lexically_normal() == example.path.lexically_normal();
    };
    const auto other = std::ranges::find_if(distinct, has_its_path);
    if (other == distinct.end()) {
      distinct.push_back(example);
    } else if (other->text != example.text) {
      refuse(ErrorCode::kBadOption, {}, fmt::format("the program imports a library called {}", example.path.string()),
             "copy it under another name");
    }
  }
  return distinct;
}

// Whether its copy is there already. Anything else in its place is refused.
bool is_copied(const Example& example) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(example.path, error))) return false;
  if (fs::is_regular_file(example.path, error) && fs::file_size(example.path, error) == example.text.size()) {
    std::string text(example.text.size(), '\0');
    std::ifstream(example.path).read(text.data(), static_cast<std::streamsize>(text.size()));
    if (text == example.text) return true;
  }
  refuse(ErrorCode::kUnwritableFile, {},
         fmt::format("{} exists and differs from the example, so nothing was copied", example.path.string()),
         "move it away, or name another folder: spmdrun examples NAME FOLDER");
}

void prepare_for(const fs::path& file) {
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  if (error) {
    refuse(ErrorCode::kUnwritableFile, {},
           fmt::format("cannot make the folder {}: {}", file.parent_path().string(), error.message()),
           "name a folder that you may write");
  }
  require_writable(file, "`spmdrun examples`");
}

std::string copy_out(const std::vector<Example>& examples) {
  std::vector<Example> missing;
  std::string text;
  for (const Example& example : examples) {
    const bool is_there = is_copied(example);
    if (!is_there) missing.push_back(example);
    text += fmt::format("{} {}\n", is_there ? "already there:" : "wrote", visible(example.path.string()));
  }
  for (const Example& example : missing) prepare_for(example.path);
  for (const Example& example : missing) write_whole(example.path, example.text);
  return text;
}

}  // namespace

std::string run_examples(const std::vector<std::string>& operands, int width) {
  if (operands.empty()) return listing(width);
  std::vector<Example> chosen = chosen_examples(operands[0]);
  const std::string place = operands.size() > 1 ? operands[1] : "";
  if (place != "-" && !place.ends_with(".yaml") && !place.ends_with(".yml")) {
    for (Example& example : chosen) example.path = place / example.path;
    return copy_out(with_imports(chosen));
  }
  if (chosen[0].path.has_parent_path()) {
    refuse(ErrorCode::kBadOption, {},
           fmt::format("`{}` stands for a folder of programs, and `{}` takes one", operands[0], place),
           "name one program, or a folder to copy them to");
  }
  if (place == "-") return std::string(chosen[0].text);
  chosen[0].path = place;
  return copy_out(with_imports({chosen[0]}));
}

}  // namespace spmdrun

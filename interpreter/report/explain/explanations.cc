#include "interpreter/report/explain/explanations.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// Indented, with `mark` before each line that `other` lacks.
std::string listing(std::string_view program, const std::string& other, char mark) {
  std::string text;
  while (!program.empty()) {
    const std::string line(program.substr(0, program.find('\n') + 1));
    program.remove_prefix(line.size());
    text += fmt::format("{}   {}", ("\n" + other).find("\n" + line) == std::string::npos ? mark : ' ', line);
  }
  return text;
}

std::string first_sentence(std::string text) {
  constexpr std::string_view kLead = "A warning. ";
  std::ranges::replace(text, '\n', ' ');
  const size_t end = text.find(". ", text.starts_with(kLead) ? kLead.size() : 0);
  return end == std::string::npos ? text : text.substr(0, end + 1);
}

}  // namespace

Explanation explanation_of(ErrorCode code) {
  const std::string heading = fmt::format("\n### {}\n", name_of(code));
  std::string_view entry = errors_page();
  entry = entry.substr(entry.find(heading)).substr(heading.size());
  Explanation explanation;
  for (bool in_example = false; !entry.empty() && (in_example || !entry.starts_with('#'));) {
    const std::string line(entry.substr(0, entry.find('\n')));
    entry.remove_prefix(std::min(entry.size(), line.size() + 1));
    if (line.starts_with("```")) {
      in_example = !in_example;
    } else if (in_example) {  // it is a diff from the wrong program to the right one
      if (line[0] != '+') explanation.wrong += line.substr(1) + "\n";
      if (line[0] != '-') explanation.right += line.substr(1) + "\n";
    } else if (!line.empty()) {
      explanation.text += (explanation.text.empty() ? "" : "\n") + line;
    }
  }
  return explanation;
}

std::string explanation_text(std::string_view name) {
  const auto* code = std::ranges::find_if(kErrorCodes, [&](ErrorCode known) { return name_of(known) == name; });
  if (code == kErrorCodes.end()) {
    std::vector<std::string> names;
    for (const ErrorCode known : kErrorCodes) names.push_back(name_of(known));
    const std::string near = nearest_name(name, names);
    refuse(ErrorCode::kBadOption, {}, fmt::format("there is no code `{}`", name),
           near.empty() ? "`spmdrun explain` lists them" : fmt::format("did you mean `{}`?", near));
  }
  const Explanation entry = explanation_of(*code);
  std::string text = fmt::format("{}\n\n{}\n", name, entry.text);
  if (entry.wrong.empty()) return text;
  return fmt::format("{}\nWrong:\n\n{}\nRight:\n\n{}", text, listing(entry.wrong, entry.right, '-'),
                     listing(entry.right, entry.wrong, '+'));
}

std::string list_of_codes() {
  size_t width = 0;
  for (const ErrorCode code : kErrorCodes) width = std::max(width, name_of(code).size());
  std::string text;
  for (const ErrorCode code : kErrorCodes) {
    text += fmt::format("{:{}}  {}\n", name_of(code), width, first_sentence(explanation_of(code).text));
  }
  return text;
}

}  // namespace spmdrun

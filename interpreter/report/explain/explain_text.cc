#include "interpreter/report/explain/explain_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "interpreter/report/explain/explanations.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// Indented, with `mark` before each line that `other` lacks.
std::string listing(std::string_view program, const std::string& other, char probe) {
  std::string text;
  while (!program.empty()) {
    const std::string line(program.substr(0, program.find('\n') + 1));
    program.remove_prefix(line.size());
    text += fmt::format("{}   {}", ("\n" + other).find("\n" + line) == std::string::npos ? probe : ' ', line);
  }
  return text;
}

std::string first_sentence(std::string text) {
  constexpr std::string_view kLead = "A warning. ";
  std::replace(text.begin(), text.end(), '\n', ' ');
  const size_t end = text.find(". ", text.starts_with(kLead) ? kLead.size() : 0);
  return end == std::string::npos ? text : text.substr(0, end + 1);
}

}  // namespace

std::string explanation_text(std::string_view code) {
  std::vector<std::string> codes;
  for (const Explanation& entry : explanations()) {
    codes.push_back(entry.code);
    if (entry.code != code) continue;
    std::string text = fmt::format("{}\n\n{}\n", entry.code, entry.text);
    if (entry.wrong.empty()) return text;
    return fmt::format("{}\nWrong:\n\n{}\nRight:\n\n{}", text, listing(entry.wrong, entry.right, '-'),
                       listing(entry.right, entry.wrong, '+'));
  }
  const std::string near = nearest_name(code, codes);
  refuse(ErrorCode::kBadOption, {}, fmt::format("there is no code `{}`", code),
         near.empty() ? "`spmdrun explain` lists them" : fmt::format("did you mean `{}`?", near));
}

std::string list_of_codes() {
  size_t width = 0;
  for (const Explanation& entry : explanations()) width = std::max(width, entry.code.size());
  std::string text;
  for (const Explanation& entry : explanations()) {
    text += fmt::format("{:{}}  {}\n", entry.code, width, first_sentence(entry.text));
  }
  return text;
}

}  // namespace spmdrun

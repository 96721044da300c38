#include "interpreter/report/log_commands.h"

#include <algorithm>

namespace spmdrun {
namespace {

// A runner skips Unicode's spaces as well as ASCII's.
bool may_be_space(char c) { return c == ' ' || c == '\t' || static_cast<unsigned char>(c) >= 0x80; }

}  // namespace

std::string replaced(std::string_view text, std::initializer_list<std::pair<char, std::string_view>> replacements) {
  std::string result;
  for (const char c : text) {
    const auto* match = std::ranges::find(replacements, c, &std::pair<char, std::string_view>::first);
    result += match == replacements.end() ? std::string_view(&c, 1) : match->second;
  }
  return result;
}

std::string escape_inline_commands(std::string_view text, std::string_view escape) {
  std::string result;
  result.reserve(text.size());
  for (const char c : text) {
    if (c == '[' && (result.ends_with("##") || result.ends_with("##vso"))) {
      result += escape;
    } else {
      result += c;
    }
  }
  return result;
}

std::string text_for_logs(std::string_view text) {
  std::string result;
  for (bool in_indent = true; !text.empty(); text.remove_prefix(1)) {
    // A diagnostic introduces a second file with "::: ", and no command has the name ":".
    const bool starts_command = in_indent && text.starts_with("::") && !text.starts_with("::: ");
    result += starts_command ? "\\x3a" : text.substr(0, 1);
    in_indent = text[0] == '\r' || text[0] == '\n' || (in_indent && may_be_space(text[0]));
  }
  return escape_inline_commands(result, "\\x5b");
}

}  // namespace spmdrun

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
  while (!text.empty()) {
    const size_t indent = std::ranges::find_if_not(text, may_be_space) - text.begin();
    result += text.substr(0, indent);
    text.remove_prefix(indent);
    // A diagnostic introduces a second file with "::: ", and no command has the name ":".
    if (text.starts_with("::") && !text.starts_with("::: ")) {
      result += "\\x3a";
      text.remove_prefix(1);
    }
    const size_t line_end = text.find_first_of("\r\n");
    const size_t length = line_end == std::string_view::npos ? text.size() : line_end + 1;
    result += text.substr(0, length);
    text.remove_prefix(length);
  }
  return escape_inline_commands(result, "\\x5b");
}

}  // namespace spmdrun

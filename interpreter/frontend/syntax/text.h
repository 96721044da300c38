// Bytes to UTF-8, and characters within it.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace spmdrun::syntax {

// UTF-8, UTF-16 or UTF-32, with or without a byte order mark and with any line ends, as UTF-8 with "\n". What is not
// a character becomes U+FFFD, which is harmless in a comment and refused in a name.
std::string normalize_text(std::string_view bytes);

struct Character {
  char32_t code = 0;
  size_t length = 1;
};

// U+FFFD, one byte long, where the text is not UTF-8.
Character character_at(std::string_view text, size_t at);

constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
// '\0' past the end.
constexpr char byte_at(std::string_view text, size_t at) { return at < text.size() ? text[at] : '\0'; }

std::string_view trimmed(std::string_view text);
// The user's text on one line and cut short, to stand in a message.
std::string excerpt(std::string_view text);

}  // namespace spmdrun::syntax

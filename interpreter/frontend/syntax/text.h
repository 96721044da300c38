// A program's characters, and the tokens of its expressions.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/unicode.h"

namespace spmdrun::syntax {

// A file's bytes as UTF-8 with "\n" line ends. Stray bytes become U+FFFD, which a comment may hold and a name may not.
std::string normalize_text(std::string_view bytes);

constexpr bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }
// '\0' past the end.
constexpr char byte_at(std::string_view text, size_t at) { return at < text.size() ? text[at] : '\0'; }

std::string_view trimmed(std::string_view text);
// The user's text on one line and cut short, to stand in a message.
std::string excerpt(std::string_view text);

// The words and symbols of an expression.
struct Token {
  enum Kind { kEnd, kNumber, kName, kText, kUnclosedText, kSymbol };

  Kind kind = kEnd;
  size_t begin = 0;
  std::string_view text;  // a kText has its quotes; a kNumber may yet be malformed; a kSymbol is any other character

  size_t end() const { return begin + text.size(); }
  bool is(std::string_view symbol) const { return kind == kSymbol && text == symbol; }
  bool is_word(std::string_view word) const { return kind == kName && text == word; }
};

// The first token at or after `at`.
Token token_at(std::string_view text, size_t at);

bool is_name(std::string_view text);

}  // namespace spmdrun::syntax

// The words and symbols of an expression.
#pragma once

#include <cstddef>
#include <string_view>

namespace spmdrun::syntax {

struct Token {
  enum Kind { kEnd, kNumber, kName, kText, kUnclosedText, kSymbol };

  Kind kind = kEnd;
  size_t begin = 0;
  std::string_view text;  // a kText has its quotes; a kNumber may yet be malformed; a kSymbol is any other character

  size_t end() const { return begin + text.size(); }
  bool is(std::string_view symbol) const { return kind == kSymbol && text == symbol; }
};

// The first token at or after `at`.
Token token_at(std::string_view text, size_t at);

bool is_name(std::string_view text);

}  // namespace spmdrun::syntax

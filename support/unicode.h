#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace spmdrun {

constexpr std::string_view kReplacementCharacter = "\ufffd";

// Decodes by the byte order mark, and as UTF-8 if there is none. What is not a character becomes U+FFFD.
std::string decode_text(std::string_view bytes);

struct Character {
  char32_t code = 0;
  size_t length = 1;  // in bytes
  bool is_valid = true;
};

// U+FFFD, one byte long and not valid, where the text is not UTF-8.
Character character_at(std::string_view text, size_t at);

// The terminal columns that it takes, whatever the locale.
int character_width(char32_t code);

}  // namespace spmdrun

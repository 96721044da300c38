#include "interpreter/frontend/syntax/text.h"

#include <array>

namespace spmdrun::syntax {
namespace {

constexpr char32_t kReplacement = 0xfffd;
constexpr char32_t kByteOrderMark = 0xfeff;

struct Encoding {
  size_t unit = 1;
  bool big_endian = false;
};

bool is_character(char32_t code) { return code < 0xd800 || (code >= 0xe000 && code <= 0x10ffff); }

char32_t unit_at(std::string_view bytes, size_t at, Encoding encoding) {
  char32_t unit = 0;
  for (size_t i = 0; i < encoding.unit; ++i) {
    unit = unit << 8 | static_cast<unsigned char>(bytes[at + (encoding.big_endian ? i : encoding.unit - 1 - i)]);
  }
  return unit;
}

// A program starts with a byte order mark or with an ASCII character.
Encoding detect_encoding(std::string_view bytes) {
  for (const Encoding encoding : {Encoding{4, false}, Encoding{4, true}, Encoding{2, false}, Encoding{2, true}}) {
    if (bytes.size() < encoding.unit) continue;
    const char32_t first = unit_at(bytes, 0, encoding);
    if (first == kByteOrderMark || (first > 0 && first < 0x80)) return encoding;
  }
  return {};
}

Character decode(std::string_view bytes, size_t at, Encoding encoding) {
  if (encoding.unit == 1) return character_at(bytes, at);
  if (at + encoding.unit > bytes.size()) return {kReplacement, encoding.unit};
  const char32_t first = unit_at(bytes, at, encoding);
  if (encoding.unit == 2 && first >> 10 == 0x36 && at + 4 <= bytes.size()) {
    const char32_t second = unit_at(bytes, at + 2, encoding);
    if (second >> 10 == 0x37) return {0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff)), 4};
  }
  return {is_character(first) ? first : kReplacement, encoding.unit};
}

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[following] | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

}  // namespace

Character character_at(std::string_view text, size_t at) {
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc0 || lead >= 0xf8) return {kReplacement, 1};
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  char32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(byte_at(text, at + i));
    if ((next & 0xc0) != 0x80) return {kReplacement, 1};
    code = code << 6 | (next & 0x3fU);
  }
  if (code < kSmallest[length] || !is_character(code)) return {kReplacement, 1};
  return {code, length};
}

std::string normalize_text(std::string_view bytes) {
  const Encoding encoding = detect_encoding(bytes);
  std::string text;
  text.reserve(bytes.size() / encoding.unit);
  char32_t previous = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Character character = decode(bytes, at, encoding);
    const bool is_mark = character.code == kByteOrderMark && (text.empty() || text.back() == '\n');
    const bool ends_crlf = character.code == '\n' && previous == '\r';
    if (!is_mark && !ends_crlf) append_utf8(text, character.code == '\r' ? U'\n' : character.code);
    previous = character.code;
    at += character.length;
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 80;
  text = trimmed(text);
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (result.size() >= kLongest) return result + "...";
    const Character character = character_at(text, at);
    if (!is_blank(text[at])) {
      append_utf8(result, character.code < ' ' ? kReplacement : character.code);
    } else if (result.back() != ' ') {
      result += ' ';
    }
    at += character.length;
  }
  return result;
}

}  // namespace spmdrun::syntax

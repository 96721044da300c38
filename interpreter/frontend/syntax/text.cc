#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {

std::string normalize_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\ufeff";
  const std::string decoded = decode_text(bytes);
  std::string text;
  for (size_t at = 0; at < decoded.size(); ++at) {
    // Files that were joined have a mark at the start of each.
    if ((text.empty() || text.back() == '\n') && std::string_view(decoded).substr(at).starts_with(kByteOrderMark)) {
      at += kByteOrderMark.size() - 1;
    } else if (decoded[at] != '\r' || byte_at(decoded, at + 1) != '\n') {
      text += decoded[at] == '\r' ? '\n' : decoded[at];
    }
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxLength = 80;
  text = trimmed(text);
  std::string result;
  for (size_t at = 0; at < text.size();) {
    if (result.size() >= kMaxLength) return result + "...";
    const Character character = character_at(text, at);
    if (!is_blank(text[at])) {
      result += character.is_valid && character.code >= ' ' ? text.substr(at, character.length) : kReplacementCharacter;
    } else if (result.back() != ' ') {
      result += ' ';
    }
    at += character.length;
  }
  return result;
}

}  // namespace spmdrun::syntax

#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

// Beyond ASCII, the letters of other scripts, but not the spaces, dashes and quotes that look like ASCII's.
bool is_letter(char32_t code) {
  if (code < 0x80) return code == '_' || (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z');
  return (code >= 0xc0 && code < 0x2000 && code != 0xd7 && code != 0xf7) || (code >= 0x3040 && code < 0xd800);
}

size_t word_end(std::string_view text, size_t at) {
  while (at < text.size()) {
    const Character character = character_at(text, at);
    if (!is_letter(character.code) && !is_digit(text[at])) break;
    at += character.length;
  }
  return at;
}

// Takes in the letters that follow too, so that `2x` is one malformed number.
size_t number_end(std::string_view text, size_t begin) {
  size_t at = word_end(text, begin);
  if (text.substr(begin, 2) == "0x" || text.substr(begin, 2) == "0X") return at;
  while (byte_at(text, at) == '.') at = word_end(text, at + 1);
  const bool has_signed_exponent = is_one_of(text[at - 1], "eE") && is_one_of(byte_at(text, at), "+-");
  return has_signed_exponent ? word_end(text, at + 1) : at;
}

bool starts_number(std::string_view text, size_t at) {
  if (text[at] != '.') return is_digit(text[at]);
  if (is_digit(byte_at(text, at + 1))) return true;
  const std::string_view word = text.substr(at, word_end(text, at + 1) - at);
  return word == ".inf" || word == ".Inf" || word == ".INF" || word == ".nan" || word == ".NaN" || word == ".NAN";
}

size_t symbol_length(std::string_view text, size_t at) {
  if (text.substr(at, 3) == "...") return 3;
  for (const std::string_view pair : {"**", "//", "<=", ">=", "==", "!=", "&&", "||", "<<", ">>"}) {
    if (text[at] == pair[0] && byte_at(text, at + 1) == pair[1]) return 2;
  }
  return character_at(text, at).length;
}

}  // namespace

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

Token token_at(std::string_view text, size_t at) {
  while (at < text.size() && is_blank(text[at])) ++at;
  const auto up_to = [&](Token::Kind kind, size_t end) { return Token{kind, at, text.substr(at, end - at)}; };
  if (at == text.size()) return up_to(Token::kEnd, at);
  if (starts_number(text, at)) return up_to(Token::kNumber, number_end(text, at));
  if (is_letter(character_at(text, at).code)) return up_to(Token::kName, word_end(text, at));
  if (is_one_of(text[at], "\"'")) {
    const size_t closing = text.find(text[at], at + 1);
    return closing == std::string_view::npos ? up_to(Token::kUnclosedText, text.size())
                                             : up_to(Token::kText, closing + 1);
  }
  return up_to(Token::kSymbol, at + symbol_length(text, at));
}

bool is_name(std::string_view text) {
  const Token token = token_at(text, 0);
  return token.kind == Token::kName && token.text.size() == text.size();
}

}  // namespace spmdrun::syntax

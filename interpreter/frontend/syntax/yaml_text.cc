#include "interpreter/frontend/syntax/yaml_text.h"

#include <algorithm>
#include <charconv>

#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::syntax {
namespace {

// How one character of a scalar is written.
struct Spelling {
  size_t length = 1;
  bool blank = false;
};

Spelling spelling_at(std::string_view source, size_t at, ScalarStyle style) {
  if (style == ScalarStyle::kSingleQuoted && source[at] == '\'') return {2, false};
  if (style != ScalarStyle::kDoubleQuoted || source[at] != '\\') {
    return {character_at(source, at).length, is_blank(source[at])};
  }
  const char letter = byte_at(source, at + 1);
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (digits == 0 || at + 2 + digits > source.size()) return {2, is_one_of(letter, "ntr \t\n")};
  unsigned code = 0;
  std::from_chars(source.data() + at + 2, source.data() + at + 2 + digits, code, 16);
  return {2 + digits, code <= ' ' && is_blank(static_cast<char>(code))};
}

}  // namespace

Span SourceText::span(size_t begin, size_t end) const {
  begin = std::min(begin, text.size());
  return {source, static_cast<uint32_t>(begin), static_cast<uint32_t>(std::clamp(end, begin, text.size()))};
}

size_t SourceText::line_start(size_t at) const { return at == 0 ? 0 : text.rfind('\n', at - 1) + 1; }

size_t SourceText::line_end(size_t at) const { return std::min(text.find('\n', at), text.size()); }

size_t SourceText::next_token(size_t at) const {
  while (at < text.size() && (is_blank(text[at]) || text[at] == '#')) at = text[at] == '#' ? line_end(at) : at + 1;
  return at;
}

size_t SourceText::property_end(size_t at) const {
  if (byte_at(text, at) == '!' && byte_at(text, at + 1) == '<') at = text.find('>', at);
  return std::min(text.find_first_of(" \t\n,[]{}", at), text.size());
}

size_t SourceText::content_start(size_t at) const {
  for (int property = 0; property < 2 && is_one_of(byte_at(text, at), "&!"); ++property) {
    at = next_token(property_end(at));
  }
  return at;
}

size_t SourceText::closing_quote(size_t at) const {
  const char quote = text[at];
  for (++at; at < text.size(); ++at) {
    const bool escapes = quote == '"' ? text[at] == '\\' : text[at] == quote && byte_at(text, at + 1) == quote;
    if (!escapes && text[at] == quote) return at;
    if (escapes) ++at;
  }
  return kNowhere;
}

LocatedText::LocatedText(const SourceText& source, const YamlNode& scalar) : text_(scalar.text()), whole_(scalar.span) {
  const size_t quote_length = scalar.style == ScalarStyle::kPlain ? 0 : 1;
  const size_t at = scalar.style == ScalarStyle::kBlock ? source.line_end(whole_.begin) : whole_.begin + quote_length;
  if (at > source.text.size()) return;
  if (source.text.substr(at).starts_with(text_)) {
    start_ = at;
  } else if (!locate(source.text, at, scalar.style)) {
    ranges_.clear();
  }
}

// Folding changes only blanks, so the other characters come in the same order on both sides.
bool LocatedText::locate(std::string_view source, size_t at, ScalarStyle style) {
  ranges_.reserve(text_.size());
  while (ranges_.size() < text_.size()) {
    size_t end = at;
    if (!is_blank(text_[ranges_.size()])) {
      while (at < source.size() && spelling_at(source, at, style).blank) at += spelling_at(source, at, style).length;
      if (at >= source.size() || (source[at] != '\\' && source[at] != text_[ranges_.size()])) return false;
      end = std::min(at + spelling_at(source, at, style).length, source.size());
    }
    ranges_.insert(ranges_.end(), character_at(text_, ranges_.size()).length,
                   Range{static_cast<uint32_t>(at), static_cast<uint32_t>(end)});
    at = end;
  }
  return true;
}

Span LocatedText::span(size_t begin, size_t end) const {
  if (start_ != kNowhere) {
    return {whole_.source, static_cast<uint32_t>(start_ + begin), static_cast<uint32_t>(start_ + end)};
  }
  if (ranges_.empty()) return whole_;
  const uint32_t first = begin < ranges_.size() ? ranges_[begin].begin : ranges_.back().end;
  return {whole_.source, first, end > begin ? ranges_[end - 1].end : first};
}

}  // namespace spmdrun::syntax

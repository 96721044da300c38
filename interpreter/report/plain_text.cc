#include "interpreter/report/plain_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "support/unicode.h"

namespace spmdrun {
namespace {

// Those that a terminal obeys or hides, or that XML forbids.
bool is_hidden(char32_t code) {
  const auto is_within = [&](char32_t first, char32_t last) { return code >= first && code <= last; };
  return code < 0x20 || is_within(0x7f, 0x9f) || is_within(0x200b, 0x200f) || is_within(0x2028, 0x202e) ||
         is_within(0x2060, 0x2069) || code == 0xfeff || is_within(0xfffe, 0xffff);
}

// Takes the first character off `text`, and returns it as it is shown.
std::string take_visible(std::string_view& text) {
  const Character character = character_at(text, 0);
  const std::string_view bytes = text.substr(0, character.length);
  text.remove_prefix(character.length);
  if (character.is_valid && !is_hidden(character.code)) return std::string(bytes);
  if (character.code == '\n') return "\\n";
  if (character.code == '\t') return "\\t";
  const uint32_t code = character.is_valid ? character.code : static_cast<unsigned char>(bytes[0]);
  return code < 0x100 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
}

}  // namespace

std::string visible(std::string_view text) {
  std::string result;
  while (!text.empty()) result += take_visible(text);
  return result;
}

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) {
    const Character character = character_at(text, 0);
    width += character_width(character.code);
    text.remove_prefix(character.length);
  }
  return width;
}

std::string clipped(std::string_view text, int most) {
  constexpr std::string_view kMore = "...";
  std::string result;
  size_t kept_if_cut = 0;
  int width = 0;
  while (!text.empty()) {
    const std::string piece = take_visible(text);
    width += std::max(1, display_width(piece));
    if (width > most) return result.substr(0, kept_if_cut).append(kMore);
    result += piece;
    if (width + static_cast<int>(kMore.size()) <= most) kept_if_cut = result.size();
  }
  return result;
}

std::string one_line(std::string_view text, int most) {
  const size_t enough = 4 * static_cast<size_t>(most) + 8;
  std::string joined;
  bool space = false;
  for (const char c : text) {
    if (c == ' ' || c == '\n' || c == '\t') {
      space = !joined.empty();
      continue;
    }
    if (std::exchange(space, false)) joined += ' ';
    joined += c;
    if (joined.size() > enough) break;
  }
  return clipped(joined, most);
}

size_t character_start(std::string_view text, size_t at) {
  while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
  return at;
}

LineExcerpt excerpt_around(std::string_view line, size_t begin, size_t end) {
  constexpr size_t kLongestLine = 140;
  constexpr size_t kContextBefore = 40;
  begin = std::min(begin, line.size());
  size_t from = 0;
  size_t to = line.size();
  if (line.size() > kLongestLine) {
    if (begin > 2 * kContextBefore) from = character_start(line, begin - kContextBefore);
    to = std::max(begin, character_start(line, std::min(from + kLongestLine, line.size())));
  }
  end = std::clamp(end, begin, to);
  const std::string before = (from > 0 ? "..." : "") + visible(line.substr(from, begin - from));
  const std::string marked = visible(line.substr(begin, end - begin));
  const std::string after = visible(line.substr(end, to - end)) + (to < line.size() ? "..." : "");
  return {before + marked + after, display_width(before), std::max(1, display_width(marked))};
}

std::string bytes_text(double bytes) {
  static constexpr std::array<std::string_view, 7> kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  const int decimals = unit == 0 || bytes >= 100 ? 0 : (bytes >= 10 ? 1 : 2);
  return fmt::format("{:.{}f} {}", bytes, decimals, kUnits[unit]);
}

std::string decimal_text(double amount, std::string_view unit) {
  constexpr std::array<std::string_view, 7> kPrefixes = {"", "k", "M", "G", "T", "P", "E"};
  size_t prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) amount /= 1000;
  return fmt::format("{:.3g} {}{}", amount, kPrefixes.at(prefix), unit);
}

std::string seconds_text(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string and_more(size_t count, size_t most, std::string_view ending) {
  return count > most ? fmt::format("... and {} more{}", count - most, ending) : "";
}

std::string TextStyle::paint(Ink ink, std::string_view text) const {
  static constexpr std::array<std::string_view, 8> kCodes = {"", "1", "2", "1;31", "1;32", "1;33", "1;34", "36"};
  if (!colour || ink == Ink::kPlain || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<int>(ink)], text);
}

}  // namespace spmdrun

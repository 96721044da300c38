// Fits prose and source lines to a width.
#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "interpreter/report/plain_text.h"
#include "support/unicode.h"

namespace spmdrun {
namespace {

// Brackets or backquotes around at most this many bytes stay on one line, if they can.
constexpr size_t kLongestKeptGroup = 32;
constexpr size_t kLongestKeptCall = 24;

// Without the escapes that TextStyle::paint() adds.
std::string unpainted(std::string_view text) {
  std::string plain;
  for (size_t at = text.find('\x1b'); at != std::string_view::npos; at = text.find('\x1b')) {
    plain += text.substr(0, at);
    text.remove_prefix(std::min(text.find('m', at), text.size() - 1) + 1);
  }
  return plain.append(text);
}

// How well a line reads if it ends before a word.
enum class Break : uint8_t { kNever, kWithinCall, kPoor, kFair, kGood };

struct Word {
  size_t spaces = 0;  // before it
  std::string_view text;
  std::string plain;
  Break before = Break::kGood;
};

bool starts_with_digit(std::string_view word) {
  return !word.empty() && std::isdigit(static_cast<unsigned char>(word[0])) != 0;
}

// "1.50 KiB" and "line 12" are each read as one word.
bool belong_together(std::string_view first, std::string_view second) {
  constexpr std::array<std::string_view, 4> kLabels = {"line", "lines", "rank", "ranks"};
  constexpr std::array<std::string_view, 5> kTimesAndBytes = {"s", "ms", "us", "B", "GB"};
  if (first == "..") return true;
  if (starts_with_digit(second)) return std::ranges::count(kLabels, first) > 0;
  const std::string_view unit = second.substr(0, second.find_first_of(",.;:)"));
  return starts_with_digit(first) && (std::ranges::count(kTimesAndBytes, unit) > 0 || unit.ends_with("iB") ||
                                      unit.ends_with("B/s") || unit.ends_with("FLOP"));
}

// Marks the breaks within short brackets and backquotes, and those between a key and its value in braces.
void mark_groups(std::vector<Word>& words) {
  struct Opening {
    char closer;
    size_t word;
    size_t offset;
  };
  constexpr std::string_view kOpeners = "([{`";
  constexpr std::string_view kClosers = ")]}`";
  std::vector<Opening> open;
  size_t offset = 0;
  for (size_t w = 0; w < words.size(); ++w) {
    if (!open.empty() && open.back().closer == '}' && words[w - 1].plain.ends_with(':'))
      words[w].before = std::min(words[w].before, Break::kPoor);
    offset += words[w].spaces;
    for (const char c : words[w].plain) {
      ++offset;
      if (!open.empty() && c == open.back().closer) {
        const bool is_short = offset - open.back().offset < kLongestKeptGroup;
        for (size_t inner = open.back().word + 1; is_short && inner <= w; ++inner) {
          // A group within a group is the last to be broken.
          Break& before = words[inner].before;
          before = before == Break::kGood ? Break::kFair : std::min(before, Break::kPoor);
        }
        open.pop_back();
      } else if (const size_t kind = kOpeners.find(c); kind != std::string_view::npos) {
        open.push_back({kClosers[kind], w, offset});
      }
    }
  }
}

// Nested calls with no space between them may be broken after a parenthesis. A file's name may not.
std::string_view first_part_of(std::string_view word) {
  const size_t call = word.find('(');
  const bool names_a_file = word.find_first_of("/.") != std::string_view::npos;
  const bool is_split = word.size() > kLongestKeptCall && !names_a_file && call != 0 && call != std::string_view::npos;
  return is_split ? word.substr(0, call + 1) : word;
}

std::vector<Word> words_in(std::string_view line) {
  std::vector<Word> words;
  for (size_t start = 0; (start = line.find_first_not_of(' ')) != std::string_view::npos;) {
    const std::string_view text = first_part_of(line.substr(start, line.find(' ', start) - start));
    line.remove_prefix(start + text.size());
    Word word = {start, text, unpainted(text)};
    if (!words.empty() && belong_together(words.back().plain, word.plain)) word.before = Break::kPoor;
    if (!words.empty() && start == 0) word.before = Break::kWithinCall;
    words.push_back(std::move(word));
  }
  mark_groups(words);
  for (Word& word : words) {
    // At the start of a line, this would be a command in a CI log.
    if (word.plain.starts_with("::")) word.before = Break::kNever;
  }
  return words;
}

// The first word of the next line, if this one has `room` columns from the start of words[first].
size_t end_of_line(const std::vector<Word>& words, size_t first, int room) {
  std::optional<size_t> best;
  room -= display_width(words[first].plain);
  for (size_t next = first + 1; next < words.size(); ++next) {
    if (words[next].before >= (best ? words[*best].before : Break::kWithinCall)) best = next;
    room -= static_cast<int>(words[next].spaces) + display_width(words[next].plain);
    if (room < 0 && best) return *best;
  }
  return words.size();
}

std::string wrapped_line(std::string_view line, int width, int hanging_indent) {
  if (std::ssize(line) <= width) return std::string(line);
  const std::vector<Word> words = words_in(line);
  std::string text;
  for (size_t next = 0; next < words.size();) {
    const int indent = next == 0 ? static_cast<int>(words[0].spaces) : hanging_indent;
    const size_t end = end_of_line(words, next, width - indent);
    text.append(next == 0 ? "" : "\n").append(indent, ' ').append(words[next].text);
    while (++next < end) text.append(words[next].spaces, ' ').append(words[next].text);
  }
  return text;
}

// The first byte of the first character that starts at `column` or later.
size_t byte_at_column(std::string_view text, int column) {
  size_t at = 0;
  while (at < text.size() && column > 0) {
    const Character character = character_at(text, at);
    column -= character_width(character.code);
    at += character.length;
  }
  return at;
}

}  // namespace

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    lines.emplace_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

std::string wrapped(std::string_view text, int width, int hanging_indent) {
  std::string result;
  for (const std::string& line : lines_of(text)) result += wrapped_line(line, width, hanging_indent) + "\n";
  if (!text.empty() && !text.ends_with('\n')) result.pop_back();
  return result;
}

LineExcerpt narrowed(const LineExcerpt& excerpt, int width) {
  constexpr int kDots = 3;
  constexpr int kLeastContext = 8;
  const int whole = std::max(display_width(excerpt.text), excerpt.mark_start + excerpt.mark_width);
  if (whole <= width) return excerpt;
  LineExcerpt part = excerpt;
  const int overhang = std::min(whole, excerpt.mark_start + excerpt.mark_width + kDots) - width;
  const int dropped = std::min(overhang + kDots, excerpt.mark_start - std::min(kLeastContext, width / 4));
  if (dropped > kDots) {
    const size_t from = byte_at_column(excerpt.text, dropped);
    part.text = "..." + excerpt.text.substr(from);
    part.mark_start += kDots - display_width(excerpt.text.substr(0, from));
  }
  if (display_width(part.text) <= width) return part;
  part.text = clipped(part.text, width);
  part.mark_width = std::max(1, std::min(part.mark_width, width - part.mark_start));
  return part;
}

}  // namespace spmdrun

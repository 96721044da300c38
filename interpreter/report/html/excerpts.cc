#include "interpreter/report/html/excerpts.h"

#include <algorithm>
#include <string_view>

#include "interpreter/report/plain_text.h"

namespace spmdrun::page {
namespace {

constexpr int kWidestLine = 400;
constexpr int kWidestText = 120;
constexpr int kWidestFile = 80;
constexpr size_t kMaxBytesRead = 4 * size_t{kWidestLine} + 4;
constexpr size_t kMaxLines = 3000;
constexpr size_t kMaxProgramBytes = 300'000;
constexpr int kLinesAround = 2;

// JSON, and the script element around it, write some characters as several.
size_t bytes_on_page(const std::string& text) {
  return text.size() +
         5 * std::count_if(text.begin(), text.end(), [](char c) { return c == '<' || c == '"' || c == '\\'; });
}

}  // namespace

Json Excerpts::position_of(int source, uint32_t offset) const {
  const int line = sources_.line_number({source, offset, offset});
  const std::string_view text = sources_.line(source, line);
  const size_t start = text.data() - sources_.text(source).data();
  const std::string before = visible(text.substr(0, std::min<size_t>(offset - start, kMaxBytesRead)));
  const auto characters = std::count_if(before.begin(), before.end(), [](char c) { return (c & 0xc0) != 0x80; });
  return {line, characters + 1};
}

int Excerpts::place_of(Span span) {
  if (!span.exists()) return -1;
  const auto [entry, is_new] = known_.try_emplace(span, static_cast<int>(places_.size()));
  if (!is_new) return entry->second;
  places_.push_back({{"file", span.source == 0 ? "" : clipped(sources_.name(span.source), kWidestFile)},
                     {"from", position_of(span.source, span.begin)},
                     {"to", position_of(span.source, span.end)},
                     {"text", one_line(sources_.text(span).substr(0, kMaxBytesRead), kWidestText)}});
  if (span.source == 0) lines_.push_back(sources_.line_number(span));
  return entry->second;
}

std::map<int, std::string> Excerpts::program_lines() const {
  const std::string& text = sources_.text(0);
  const auto size = static_cast<uint32_t>(text.size() - (text.ends_with('\n') ? 1 : 0));
  const int last = sources_.line_number({0, size, size});
  std::map<int, std::string> lines;
  size_t bytes = 0;
  const auto add = [&](int number) {
    if (number < 1 || number > last || lines.contains(number)) return;
    if (lines.size() == kMaxLines || bytes > kMaxProgramBytes) return;
    bytes += bytes_on_page(lines[number] = clipped(sources_.line(0, number).substr(0, kMaxBytesRead), kWidestLine));
  };
  for (const int line : lines_) {
    for (int away = -kLinesAround; away <= kLinesAround; ++away) add(line + away);
  }
  for (int number = 1; number <= last; ++number) add(number);
  return lines;
}

}  // namespace spmdrun::page

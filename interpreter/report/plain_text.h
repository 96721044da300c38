// Text that is safe to print, and small tools for laying it out.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/error_code.h"

namespace spmdrun {

// Valid UTF-8 on one line, in which control characters, direction overrides and stray bytes read as "\x1b" or "\u202e".
std::string visible(std::string_view text);
// The terminal columns that visible text takes.
int display_width(std::string_view text);
// Visible, and ending in "..." if it would take more than `most` columns.
std::string clipped(std::string_view text, int most);
// Likewise, with each run of white space as one space.
std::string one_line(std::string_view text, int most);

// Breaks each line of visible text at spaces, so that it takes at most `width` columns. A line that continues another
// starts with `hanging_indent` spaces. A word is never broken, so a long path may still pass the width. The text may be
// painted.
std::string wrapped(std::string_view text, int width, int hanging_indent);
// The lines of a text, without their ends.
std::vector<std::string> lines_of(std::string_view text);

// The start of the character that has the byte `at`.
size_t character_start(std::string_view text, size_t at);

// A source line made visible, or the part of a long one that is near some of its bytes, with their columns.
struct LineExcerpt {
  std::string text;
  int mark_start = 0;
  int mark_width = 1;
};
LineExcerpt excerpt_around(std::string_view line, size_t begin, size_t end);
// The part of an excerpt that fits in `width` columns and shows the most of its mark, with "..." where it is cut.
LineExcerpt narrowed(const LineExcerpt& excerpt, int width);

// "48 B", "1.50 KiB".
std::string bytes_text(double bytes);
// "427 GB/s", for the unit "B/s".
std::string decimal_text(double amount, std::string_view unit);
// "12.5 us", "1.25 s".
std::string seconds_text(double seconds);
// "1 rank", "2 ranks".
std::string counted(int64_t count, std::string_view noun);
// "... and 3 more" and then `ending`, or "" if `count` is not over `most`.
std::string and_more(size_t count, size_t most, std::string_view ending);

enum class Ink : uint8_t { kPlain, kBold, kFaint, kRed, kGreen, kYellow, kBlue, kCyan };

struct TextStyle {
  static constexpr int kUnlimited = 1'000'000;

  bool colour = false;
  int width = kUnlimited;                    // in columns
  bool (*has_example)(ErrorCode) = nullptr;  // whether to point to `spmdrun explain` for a code

  std::string paint(Ink ink, std::string_view text) const;
};

struct Cell {
  std::string text;  // already visible
  Ink ink = Ink::kPlain;
};

// What a table does if it is too wide even with its cells wrapped.
struct TableLayout {
  // Groups of columns that move, in this order, to a line under their row. The first group moves rather than wraps.
  std::vector<std::vector<size_t>> foldable;
  // If that is not enough, the table is printed in parts, and each part repeats this many of the first columns.
  size_t key_columns = 1;
  // The column that says what a row is about. A long cell of it gets a line to itself, and folded cells stand under it.
  size_t main_column = 0;
};

// Lines up rows under a heading, which is the first of them. `alignment` has an 'l' or an 'r' for each column. A column
// with nothing under its heading is left out. To fit the style's width, the headings and the cells of 'l' columns are
// wrapped.
std::string table_text(const std::vector<std::vector<Cell>>& rows, std::string_view alignment, const TextStyle& style,
                       const TableLayout& layout = {});

}  // namespace spmdrun

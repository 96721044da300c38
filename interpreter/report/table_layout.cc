// Lays a table out within a width. It wraps headings and cells, then folds columns, and last splits the table.
#include <algorithm>

#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

constexpr int kColumnGap = 2;
// Wrapped text reads badly in less than these shares of the width.
constexpr int kMainColumnPercent = 30;
constexpr int kOtherColumnPercent = 22;
constexpr int kMainIndent = 4;  // of the lines that continue a main cell
constexpr size_t kLeastColumnsInPart = 3;

struct TableColumn {
  size_t index = 0;
  bool is_right = false;
  int width = 0;
  int width_of_cells = 0;  // which is enough once the heading is wrapped
  int least_width = 0;
};
using TableColumns = std::vector<TableColumn>;

std::vector<std::string> cell_lines(const std::string& text, int width) {
  return lines_of(wrapped(text, width, text.starts_with('{') ? 1 : 0));
}

int widest_of(const std::vector<std::string>& lines) {
  int widest = 0;
  for (const std::string& line : lines) widest = std::max(widest, display_width(line));
  return widest;
}

int total_of(const TableColumns& columns, int TableColumn::*width) {
  int total = -kColumnGap;
  for (const TableColumn& column : columns) total += column.*width + kColumnGap;
  return total;
}

class TableWriter {
 public:
  TableWriter(const std::vector<std::vector<Cell>>& rows, const TextStyle& style, const TableLayout& layout)
      : rows_(rows), style_(style), layout_(layout) {}

  std::string text(std::string_view alignment) {
    TableColumns columns;
    for (size_t c = 0; c < alignment.size(); ++c) {
      if (const TableColumn column = measured(c, alignment[c] == 'r'); column.width > 0) columns.push_back(column);
    }
    for (const std::vector<size_t>& group : layout_.foldable) {
      if (fits(columns)) break;
      std::erase_if(columns, [&](const TableColumn& column) { return std::ranges::count(group, column.index) > 0; });
      folded_.insert(folded_.begin(), group);
    }
    std::string text;
    for (const TableColumns& part : parts_of(columns)) text += part_text(shrunk(part), text.empty());
    return text;
  }

 private:
  const Cell& cell(size_t row, size_t column) const {
    static const Cell empty;
    return column < rows_[row].size() ? rows_[row][column] : empty;
  }

  // Its width is 0 if it has nothing under its heading.
  TableColumn measured(size_t index, bool is_right) const {
    const bool is_main = index == layout_.main_column;
    const bool folds_first = !layout_.foldable.empty() && std::ranges::count(layout_.foldable[0], index) > 0;
    const int narrowest = style_.width * (is_main ? kMainColumnPercent : kOtherColumnPercent) / 100;
    TableColumn column = {index, is_right};
    for (size_t row = 1; row < rows_.size(); ++row) {
      const std::string& text = cell(row, index).text;
      const int whole = display_width(text);
      const bool stays_whole = is_right || whole <= narrowest || folds_first;
      int least = stays_whole ? whole : narrowest;
      if (!stays_whole && !is_main) least = std::max(least, widest_of(cell_lines(text, narrowest)));
      column.width_of_cells = std::max(column.width_of_cells, whole);
      column.least_width = std::max(column.least_width, least);
    }
    if (column.width_of_cells == 0) return column;
    const std::string& heading = cell(0, index).text;
    const int longest_word = widest_of(cell_lines(heading, 1));
    column.width = std::max(column.width_of_cells, display_width(heading));
    column.width_of_cells = std::max(column.width_of_cells, longest_word);
    column.least_width = std::max(column.least_width, longest_word);
    return column;
  }

  bool fits(const TableColumns& columns) const { return total_of(columns, &TableColumn::least_width) <= style_.width; }
  bool has_text(size_t row, const TableColumn& column) const { return !cell(row, column.index).text.empty(); }
  bool is_key(const TableColumn& column) const { return column.index < layout_.key_columns; }

  std::vector<TableColumns> parts_of(const TableColumns& columns) const {
    const TableColumns keys(columns.begin(), std::ranges::find_if(columns, [&](const auto& c) { return !is_key(c); }));
    std::vector<TableColumns> parts = {keys};
    for (size_t c = keys.size(); c < columns.size(); ++c) {
      parts.back().push_back(columns[c]);
      if (fits(parts.back()) || parts.back().size() == keys.size() + 1) continue;
      parts.back().pop_back();
      parts.emplace_back(keys).push_back(columns[c]);
    }
    // A last part with only a column or two takes some from the part before it.
    while (parts.size() > 1 && parts.back().size() < keys.size() + kLeastColumnsInPart) {
      TableColumns& previous = parts[parts.size() - 2];
      TableColumns last = parts.back();
      last.insert(last.begin() + std::ssize(keys), previous.back());
      if (previous.size() <= last.size() || !fits(last)) break;
      previous.pop_back();
      parts.back() = last;
    }
    return parts;
  }

  TableColumns shrunk(TableColumns columns) const {
    const auto excess = [&] { return total_of(columns, &TableColumn::width) - style_.width; };
    for (TableColumn& column : columns) {
      if (excess() > 0) column.width = column.width_of_cells;
    }
    const auto spare = [](const TableColumn& column) { return column.width - column.least_width; };
    for (TableColumn& column : columns) {
      if (column.index == layout_.main_column) column.width -= std::clamp(excess(), 0, spare(column));
    }
    while (excess() > 0) {
      TableColumn& widest = *std::ranges::max_element(columns, {}, spare);
      if (spare(widest) == 0) break;
      --widest.width;
    }
    return columns;
  }

  // Where the column of that index starts, or would start.
  static int start_of(size_t index, const TableColumns& columns) {
    int start = 0;
    for (const TableColumn& column : columns) start += column.index < index ? column.width + kColumnGap : 0;
    return start;
  }

  // The lines of each cell of a row. Code reads badly in a narrow cell, so a main cell that is too long runs on to the
  // edge, and the cells after it move down.
  std::vector<std::vector<std::string>> lines_of_cells(size_t row, const TableColumns& columns) const {
    std::vector<std::vector<std::string>> cells;
    size_t lowered = 0;
    for (auto column = columns.begin(); column != columns.end(); ++column) {
      const std::string& text = cell(row, column->index).text;
      if (row == 0 || column->index != layout_.main_column || display_width(text) <= column->width) {
        std::vector<std::string>& lines = cells.emplace_back(cell_lines(text, column->width));
        if (!lines.empty()) lines.insert(lines.begin(), lowered, "");
        continue;
      }
      const int start = start_of(column->index, columns);
      const int indent = static_cast<int>(text.find_first_not_of(' ')) + kMainIndent;
      const std::vector<std::string>& lines = cells.emplace_back(lines_of(wrapped(text, style_.width - start, indent)));
      const auto next = std::find_if(column + 1, columns.end(), [&](const auto& c) { return has_text(row, c); });
      const bool leaves_room =
          next == columns.end() || start + display_width(lines.back()) + kColumnGap <= start_of(next->index, columns);
      lowered = lines.size() - (leaves_room ? 1 : 0);
    }
    return cells;
  }

  std::string row_text(size_t row, const TableColumns& columns) const {
    std::vector<std::vector<std::string>> cells = lines_of_cells(row, columns);
    size_t height = 1;
    for (const std::vector<std::string>& lines : cells) height = std::max(height, lines.size());
    // A short heading stands on the lowest line, next to its column.
    for (std::vector<std::string>& lines : cells)
      lines.insert(row == 0 ? lines.begin() : lines.end(), height - lines.size(), "");
    std::string text;
    for (size_t line = 0; line < height; ++line) {
      int written = 0;
      for (size_t c = 0; c < columns.size(); ++c) {
        const std::string& part = cells[c][line];
        if (part.empty()) continue;
        const int width = display_width(part);
        const int start = start_of(columns[c].index, columns) + (columns[c].is_right ? columns[c].width - width : 0);
        const int spaces = std::max(start - written, written > 0 ? 1 : 0);
        text.append(spaces, ' ').append(style_.paint(row == 0 ? Ink::kBold : cell(row, columns[c].index).ink, part));
        written += spaces + width;
      }
      text += '\n';
    }
    return text;
  }

  // A line such as "-> collective: all_reduce, 48 B" for each folded group, under the row's main cell.
  std::string folded_text(size_t row, const TableColumns& columns) const {
    const int indent = start_of(layout_.main_column, columns) + kMainIndent;
    std::string text;
    for (const std::vector<size_t>& group : folded_) {
      std::string values;
      for (const size_t column : group) {
        if (!cell(row, column).text.empty()) values += (values.empty() ? "" : ", ") + cell(row, column).text;
      }
      if (values.empty()) continue;
      if (const std::string& heading = cell(0, group[0]).text; !heading.empty()) values.insert(0, heading + ": ");
      text += std::string(indent, ' ') + "-> " + style_.paint(cell(row, group[0]).ink, values) + "\n";
    }
    return wrapped(text, style_.width, indent + 3);
  }

  std::string part_text(const TableColumns& columns, bool is_first) const {
    std::string text = is_first ? "" : "\n";
    for (size_t row = 0; row < rows_.size(); ++row) {
      const auto has_value = [&](const TableColumn& c) { return !is_key(c) && has_text(row, c); };
      const auto is_filled = [&](const TableColumn& c) { return has_text(row, c); };
      const std::string folded = is_first && row > 0 ? folded_text(row, columns) : "";
      const bool is_needed = is_first ? folded.empty() || std::ranges::any_of(columns, is_filled)
                                      : row == 0 || std::ranges::any_of(columns, has_value);
      if (is_needed) text += row_text(row, columns);
      text += folded;
    }
    return text;
  }

  const std::vector<std::vector<Cell>>& rows_;
  const TextStyle& style_;
  const TableLayout& layout_;
  std::vector<std::vector<size_t>> folded_;  // the last to be folded is first, since it matters most
};

}  // namespace

std::string table_text(const std::vector<std::vector<Cell>>& rows, std::string_view alignment, const TextStyle& style,
                       const TableLayout& layout) {
  return TableWriter(rows, style, layout).text(alignment);
}

}  // namespace spmdrun

#include "interpreter/report/tensor_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ops/ir/element.h"

namespace spmdrun {
namespace {

constexpr int64_t kMaxColumns = 8;
constexpr int64_t kMaxRows = 12;
constexpr size_t kMaxPanels = 16;
constexpr size_t kMaxRanksApart = 8;  // up to here, each rank has its own panel
constexpr int kWidthOfPanels = 120;   // if the style sets no limit
constexpr int64_t kGap = -1;

std::vector<int64_t> shown_indices(int64_t size, int64_t most) {
  std::vector<int64_t> indices;
  const int64_t edge = size <= most ? size : most / 2 - 1;
  for (int64_t i = 0; i < edge; ++i) indices.push_back(i);
  if (size <= most) return indices;
  indices.push_back(kGap);
  for (int64_t i = size - edge; i < size; ++i) indices.push_back(i);
  return indices;
}

std::string element_text(const HostTensor& tensor, int64_t i) {
  if (is_float(tensor.dtype)) return fmt::format("{:.5g}", element(tensor, i));
  const auto value = load_element<int64_t>(tensor.dtype, tensor.bytes.data(), i);
  if (tensor.dtype == DType::kBool) return value != 0 ? "true" : "false";
  return std::to_string(value);
}

// "[1, 0]", where the tensor has dimensions before its rows.
std::string row_label(const Shape& shape, int64_t row) {
  if (shape.size() < 3 || row == kGap) return "";
  Shape index(shape.size() - 1);
  for (size_t d = index.size(); d-- > 0; row /= shape[d]) index[d] = row % shape[d];
  return to_string(index);
}

std::vector<std::string> tensor_lines(const HostTensor& tensor) {
  const int64_t count = element_count(tensor.shape);
  if (count == 0) return {"(empty)"};
  const int64_t columns = tensor.shape.empty() ? 1 : tensor.shape.back();
  std::vector<std::vector<Cell>> rows(1);  // under an empty heading
  for (const int64_t row : shown_indices(count / columns, kMaxRows)) {
    rows.push_back({{row_label(tensor.shape, row)}});
    for (const int64_t column : shown_indices(columns, kMaxColumns)) {
      rows.back().push_back({row == kGap || column == kGap ? "..." : element_text(tensor, row * columns + column)});
    }
  }
  return lines_of(table_text(rows, "l" + std::string(kMaxColumns, 'r'), {}).substr(1));
}

bool same_piece(const std::optional<HostTensor>& a, const std::optional<HostTensor>& b) {
  if (!a || !b) return !a && !b;
  return a->shape == b->shape && a->bytes == b->bytes;
}

int panel_width(const Panel& panel) {
  int width = display_width(panel.title);
  for (const std::string& line : panel.lines) width = std::max(width, display_width(line));
  return width;
}

// Where each column of a panel's lines ends. Two spaces in every line separate one column from the next.
std::vector<size_t> column_ends(const std::vector<std::string>& lines) {
  const auto is_blank = [&](size_t at) {
    return std::ranges::all_of(lines, [&](const std::string& line) { return at >= line.size() || line[at] == ' '; });
  };
  std::vector<size_t> ends;
  for (size_t at = 1; at <= std::ranges::max(lines, {}, &std::string::size).size(); ++at) {
    if (!is_blank(at - 1) && is_blank(at) && is_blank(at + 1)) ends.push_back(at);
  }
  return ends;
}

// With "..." in place of as many of its middle columns as do not fit.
Panel fitted_panel(Panel panel, int width) {
  constexpr std::string_view kDots = "  ...";
  if (panel_width(panel) <= width) return panel;
  const std::vector<size_t> ends = column_ends(panel.lines);
  const size_t labels = panel.lines[0].starts_with('[') ? 1 : 0;
  if (ends.size() < labels + 2 || std::cmp_less_equal(ends.back(), width)) return panel;
  // The columns from `first` to `last` are left out.
  size_t first = (labels + ends.size()) / 2;
  size_t last = first;
  while (std::cmp_greater(ends[first - 1] + kDots.size() + ends.back() - ends[last], width)) {
    const size_t before = first - labels;
    const size_t after = ends.size() - 1 - last;
    if (before == 1 && after == 0) break;
    if (before > after) {
      --first;
    } else {
      ++last;
    }
  }
  for (std::string& line : panel.lines) line.replace(ends[first - 1], ends[last] - ends[first - 1], kDots);
  return panel;
}

std::string row_of_panels(const std::vector<Panel>& panels, size_t first, size_t last, const TextStyle& style) {
  size_t height = 0;
  for (size_t p = first; p < last; ++p) height = std::max(height, panels[p].lines.size());
  std::string text;
  for (size_t line = 0; line <= height; ++line) {
    text += "  ";
    for (size_t p = first; p < last; ++p) {
      const Panel& panel = panels[p];
      const std::string cell = line == 0 ? panel.title : (line <= panel.lines.size() ? panel.lines[line - 1] : "");
      text += style.paint(line == 0 ? Ink::kBold : Ink::kPlain, cell);
      if (p + 1 < last) text += std::string(panel_width(panel) - display_width(cell), ' ') + "  |  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace

double element(const HostTensor& tensor, int64_t i) {
  return load_element<double>(tensor.dtype, tensor.bytes.data(), i);
}

Panel panel_of(const std::string& title, const HostTensor& tensor) {
  return {tensor.shape.empty() ? title : title + " " + to_string(tensor.shape), tensor_lines(tensor)};
}

std::vector<Panel> panels_of(const Pieces& pieces) {
  std::vector<Panel> panels;
  for (size_t first = 0, next = 0; first < pieces.size(); first = next) {
    if (panels.size() == kMaxPanels) {
      panels.push_back({fmt::format("ranks {}-{}", first, pieces.size() - 1), {"(not shown)"}});
      break;
    }
    next = first + 1;
    while (pieces.size() > kMaxRanksApart && next < pieces.size() && same_piece(pieces[first], pieces[next])) ++next;
    const std::string title =
        next == first + 1 ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, next - 1);
    const std::optional<HostTensor>& piece = pieces[first];
    panels.push_back(piece ? panel_of(title, *piece) : Panel{title, {"(nothing)"}});
  }
  return panels;
}

std::string side_by_side(std::vector<Panel> panels, const TextStyle& style) {
  constexpr int kIndent = 2;
  constexpr int kSeparator = 5;
  const int room = style.width == TextStyle::kUnlimited ? kWidthOfPanels : style.width;
  for (Panel& panel : panels) panel = fitted_panel(std::move(panel), style.width - kIndent);
  std::string text;
  for (size_t first = 0, last = 0; first < panels.size(); first = last) {
    int width = kIndent + panel_width(panels[first]);
    for (last = first + 1; last < panels.size(); ++last) {
      width += kSeparator + panel_width(panels[last]);
      if (width > room) break;
    }
    text += (first > 0 ? "\n" : "") + row_of_panels(panels, first, last, style);
  }
  return text;
}

}  // namespace spmdrun

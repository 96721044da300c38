#include "interpreter/report/explain/markdown.h"

#include <algorithm>

#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

// A link to another page names that page, since a terminal cannot follow it.
std::string after_link(std::string_view target) {
  const std::string page(target.substr(0, target.find('#')));
  if (page.empty() || page == "glossary.md" || page == "errors.md") return "";
  if (page.starts_with("../")) return " (" + page.substr(3) + ")";
  return (page.ends_with(".md") ? " (docs/" : " (") + page + ")";
}

std::string without_markup(std::string_view markdown) {
  std::string text;
  size_t link = std::string::npos;  // where the last "[" is in `text`
  bool in_code = false;
  for (size_t at = 0; at < markdown.size(); ++at) {
    const std::string_view rest = markdown.substr(at);
    in_code ^= rest[0] == '`';
    if (!in_code && rest.starts_with("**")) {
      ++at;
    } else if (!in_code && rest.starts_with("](") && link != std::string::npos) {
      const size_t end = std::min(rest.find(')'), rest.size());
      text.erase(link, 1).append(after_link(rest.substr(2, end - 2)));
      link = std::string::npos;
      at += end;
    } else {
      if (!in_code && rest[0] == '[') link = text.size();
      text += rest[0];
    }
  }
  return text;
}

// "| a | b |" becomes "a: b".
std::string table_row_text(std::string row) {
  row = row.substr(2, row.size() - 4);
  for (size_t bar = 0; (bar = row.find(" | ")) != std::string::npos;) row.replace(bar, 3, ": ");
  return row;
}

}  // namespace

std::vector<PageEntry> entries_of(std::string_view page) {
  std::vector<PageEntry> entries;
  bool in_entry = false;
  bool in_example = false;
  for (const std::string& line : lines_of(page)) {
    in_example ^= line.starts_with("```");
    if (!in_example && line.starts_with('#')) {
      in_entry = line.starts_with("### ");
      if (in_entry) entries.push_back({line.substr(4)});
    } else if (in_entry) {
      entries.back().body += line + "\n";
    }
  }
  return entries;
}

std::vector<std::string> paragraphs_of(std::string_view markdown) {
  std::vector<std::string> paragraphs;
  bool is_open = false;
  for (const std::string& line : lines_of(markdown)) {
    const size_t start = line.find_first_not_of(' ');
    if (start == std::string::npos) {
      is_open = false;
    } else if (line.starts_with("|-") && !paragraphs.empty()) {
      paragraphs.pop_back();  // the row above was the table's heading
    } else if (line.starts_with("| ")) {
      paragraphs.push_back("- " + table_row_text(line));
    } else if (is_open && !line.starts_with("- ")) {
      paragraphs.back() += " " + line.substr(start);
    } else {
      paragraphs.push_back(line);
      is_open = true;
    }
  }
  for (std::string& paragraph : paragraphs) paragraph = without_markup(paragraph);
  return paragraphs;
}

std::string prose_text(std::string_view markdown, int width) {
  std::string text;
  bool in_list = false;
  for (const std::string& paragraph : paragraphs_of(markdown)) {
    const bool is_item = paragraph.starts_with("- ");
    if (!text.empty() && !(is_item && in_list)) text += "\n";
    text += wrapped(paragraph + "\n", width, is_item ? 2 : 0);
    in_list = is_item;
  }
  return text;
}

}  // namespace spmdrun

// The little Markdown that the manual's entries use, as text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

struct PageEntry {
  std::string heading;
  std::string body;
};

// What stands under each "### " heading, up to the next heading of any level.
std::vector<PageEntry> entries_of(std::string_view page);

// A line for each paragraph, list item and table row, without the marks of links and bold text.
std::vector<std::string> paragraphs_of(std::string_view markdown);
// Those, wrapped.
std::string prose_text(std::string_view markdown, int width);

}  // namespace spmdrun

// The terms of docs/glossary.md, which the build copies in.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

struct GlossaryEntry {
  std::vector<std::string> names;  // the heading, and then each bold phrase of the text
  std::string text;                // Markdown
};

std::string_view glossary_page();
std::vector<GlossaryEntry> glossary();

}  // namespace spmdrun

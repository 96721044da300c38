#include "interpreter/report/explain/glossary.h"

#include <algorithm>

#include "interpreter/report/explain/markdown.h"

namespace spmdrun {

std::vector<GlossaryEntry> glossary() {
  constexpr std::string_view kBold = "**";
  std::vector<GlossaryEntry> entries;
  for (const auto& [heading, body] : entries_of(glossary_page())) {
    GlossaryEntry entry = {{heading}, body};
    for (size_t open = body.find(kBold); open != std::string::npos;) {
      const size_t close = body.find(kBold, open + kBold.size());
      if (close == std::string::npos) break;
      std::string& name = entry.names.emplace_back(body.substr(open + kBold.size(), close - open - kBold.size()));
      std::ranges::replace(name, '\n', ' ');
      open = body.find(kBold, close + kBold.size());
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace spmdrun

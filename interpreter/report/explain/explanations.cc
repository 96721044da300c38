#include "interpreter/report/explain/explanations.h"

#include <algorithm>

namespace spmdrun {
namespace {

std::vector<Explanation> read_page(std::string_view page) {
  std::vector<Explanation> all;
  bool in_entry = false;
  bool in_example = false;
  while (!page.empty()) {
    const std::string line(page.substr(0, page.find('\n')));
    page.remove_prefix(std::min(page.size(), line.size() + 1));
    if (line.starts_with("```")) {
      in_example = !in_example;
    } else if (in_example) {
      if (line[0] != '+') all.back().wrong += line.substr(1) + "\n";
      if (line[0] != '-') all.back().right += line.substr(1) + "\n";
    } else if (line.starts_with('#')) {
      in_entry = line.starts_with("### ");
      if (in_entry) all.push_back({line.substr(4)});
    } else if (in_entry && !line.empty()) {
      all.back().text += (all.back().text.empty() ? "" : "\n") + line;
    }
  }
  return all;
}

}  // namespace

const std::vector<Explanation>& explanations() {
  static const std::vector<Explanation> all = read_page(errors_page());
  return all;
}

}  // namespace spmdrun

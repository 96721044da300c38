#include "support/source.h"

#include <algorithm>
#include <utility>

namespace spmdrun {

int Sources::add(std::string name, std::string text) {
  std::vector<uint32_t> starts = {0};
  for (uint32_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\n') starts.push_back(i + 1);
  }
  files_.push_back({std::move(name), std::move(text), std::move(starts)});
  return static_cast<int>(files_.size()) - 1;
}

std::string_view Sources::text(Span span) const {
  if (!span.exists()) return {};
  const std::string_view all = text(span.source);
  return all.substr(std::min<size_t>(span.begin, all.size()), span.end - span.begin);
}

std::string_view Sources::line(int source, int number) const {
  const File& file = files_[source];
  const std::string_view rest = std::string_view(file.text).substr(file.line_starts[number - 1]);
  return rest.substr(0, rest.find('\n'));
}

int Sources::line_number(Span span) const {
  if (!span.exists()) return 0;
  const std::vector<uint32_t>& starts = files_[span.source].line_starts;
  return static_cast<int>(std::ranges::upper_bound(starts, span.begin) - starts.begin());
}

Position Sources::position(Span span) const {
  if (!span.exists()) return {};
  const int number = line_number(span);
  const std::string_view before = text(Span{span.source, files_[span.source].line_starts[number - 1], span.begin});
  const auto characters = std::ranges::count_if(before, [](char c) { return (c & 0xc0) != 0x80; });
  return {number, static_cast<int>(characters) + 1};
}

}  // namespace spmdrun

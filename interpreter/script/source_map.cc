#include "interpreter/script/source_map.h"

#include <algorithm>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun::script {

SourceMap::SourceMap(const std::string& script, Sources& sources) : sources_(sources) {
  known_[std::filesystem::absolute(script).lexically_normal()] = syntax::read_source(script, sources);
}

Span SourceMap::span(const Frame& frame) {
  const auto [entry, is_new] = known_.try_emplace(frame.file, kNone);
  if (is_new && std::filesystem::is_regular_file(frame.file)) {
    const std::string relative = std::filesystem::path(frame.file).lexically_relative(std::filesystem::current_path());
    entry->second = sources_.add_import(relative.starts_with("../../") ? frame.file : relative,
                                        syntax::normalize_text(syntax::read_bytes(frame.file)));
  }
  const int source = entry->second;
  if (source == kNone) return {};
  const std::string& text = sources_.text(source);
  if (frame.line < 1 || frame.line > sources_.line_number({source, static_cast<uint32_t>(text.size())})) return {};
  const std::string_view line = sources_.line(source, frame.line);
  const auto offset = [&](size_t column) {
    return static_cast<uint32_t>(line.data() - text.data() +
                                 (column < line.size() ? character_start(line, column) : line.size()));
  };
  const bool ends_here = frame.column != kNone && frame.end_line == frame.line;
  return {source, offset(frame.column == kNone ? line.find_first_not_of(" \t") : frame.column),
          offset(ends_here ? frame.end_column : line.size())};
}

Span SourceMap::span(const ProcessRecording& process, int site) {
  if (site == kNone) return {};
  for (const Frame& frame : process.sites.at(site)) {
    if (const Span found = span(frame); found.exists()) return found;
  }
  return {};
}

std::vector<Label> SourceMap::callers(const ProcessRecording& process, int site) {
  constexpr size_t kMaxCallers = 3;
  std::vector<Label> labels;
  if (site == kNone) return labels;
  const Span innermost = span(process, site);
  for (const Frame& frame : process.sites.at(site)) {
    const Span found = span(frame);
    if (found.exists() && found != innermost && labels.size() < kMaxCallers)
      labels.push_back({found, "called from here", Label::kCallStack});
  }
  return labels;
}

}  // namespace spmdrun::script

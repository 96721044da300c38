#include "tools/soundness/program_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <string_view>

namespace spmdrun::soundness {
namespace {

bool is_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

void add_argument(CallText& call, std::string argument) {
  argument.erase(0, argument.find_first_not_of(' '));
  if (argument.empty()) return;
  const auto word =
      static_cast<size_t>(std::find_if_not(argument.begin(), argument.end(), is_letter) - argument.begin());
  if (argument[word] == '=' && argument[word + 1] != '=') {
    call.options.emplace_back(argument.substr(0, word), argument.substr(word + 1));
  } else {
    call.operands.push_back(std::move(argument));
  }
}

// The call whose bracket opens at `open`, if there is one.
std::optional<CallText> call_at(const std::string& line, size_t open) {
  CallText call{open};
  while (call.begin > 0 && is_letter(line[call.begin - 1])) --call.begin;
  call.name = line.substr(call.begin, open - call.begin);
  size_t start = open + 1;
  int depth = 0;
  for (size_t at = start; at < line.size() && !call.name.empty(); ++at) {
    if (depth == 0 && (line[at] == ',' || line[at] == ')')) {
      add_argument(call, line.substr(start, at - start));
      start = call.end = at + 1;
      if (line[at] == ')') return call;
    }
    if (line[at] == '(' || line[at] == '[') ++depth;
    if (line[at] == ')' || line[at] == ']') --depth;
  }
  return std::nullopt;
}

}  // namespace

std::vector<StepLine> step_lines_of(const std::string& text) {
  std::vector<StepLine> lines;
  size_t block_indent = std::string::npos;  // of the per_rank block that the line is in
  bool has_steps = false;
  int number = 1;
  for (size_t start = 0; start < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', start), text.size());
    std::string line = text.substr(start, end - start);
    line.erase(std::min(line.find('#'), line.size()));
    if (is_letter(line[0])) has_steps = line.starts_with("steps:") || line.starts_with("functions:");
    const size_t indent = line.find_first_not_of(' ');
    if (indent <= block_indent && indent != std::string::npos) {
      block_indent = line.find("per_rank:") != std::string::npos ? indent : std::string::npos;
    }
    if (has_steps) lines.push_back({number, start, std::move(line), block_indent != std::string::npos});
    start = end + 1;
  }
  return lines;
}

bool CallText::is_collective() const {
  constexpr std::array<std::string_view, 9> kCollectives = {"all_reduce", "reduce",     "reduce_scatter",
                                                            "all_gather", "gather",     "broadcast",
                                                            "replicate",  "all_to_all", "shift"};
  return !operands.empty() && std::ranges::find(kCollectives, name) != kCollectives.end();
}

std::string CallText::option(const std::string& key) const {
  for (const auto& [known, value] : options) {
    if (known == key) return value;
  }
  return "";
}

CallText CallText::with(const std::string& key, const std::string& value) const {
  CallText changed = *this;
  std::erase_if(changed.options, [&](const auto& known) { return known.first == key; });
  if (!value.empty()) changed.options.emplace_back(key, value);
  return changed;
}

std::string CallText::text() const {
  std::string arguments;
  for (const std::string& operand : operands) arguments += ", " + operand;
  for (const auto& [key, value] : options) arguments += fmt::format(", {}={}", key, value);
  return fmt::format("{}({})", name, arguments.erase(0, 2));
}

std::vector<CallText> calls_in(const StepLine& line) {
  std::vector<CallText> calls;
  for (size_t open = line.text.find('('); open != std::string::npos; open = line.text.find('(', open + 1)) {
    if (std::optional<CallText> call = call_at(line.text, open)) calls.push_back(std::move(*call));
  }
  return calls;
}

Mutant mutated(const std::string& text, const StepLine& line, size_t begin, size_t end, const Variant& variant) {
  return {fmt::format("line {}: {}", line.number, variant.change),
          text.substr(0, line.start + begin) + variant.text + text.substr(line.start + end), line.number, variant.kind};
}

}  // namespace spmdrun::soundness

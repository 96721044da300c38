#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <regex>
#include <string_view>

#include "tools/soundness/generator.h"

namespace spmdrun::soundness {
namespace {

constexpr std::array<std::string_view, 9> kCollectives = {
    "all_reduce", "reduce", "reduce_scatter", "all_gather", "gather", "broadcast", "replicate", "all_to_all", "shift"};

bool is_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

// A call that lies within one line.
struct Call {
  size_t begin = 0;
  size_t end = 0;
  std::string name;
  std::vector<std::string> operands;
  std::vector<std::pair<std::string, std::string>> options;

  std::string option(const std::string& key) const {
    for (const auto& [known, value] : options) {
      if (known == key) return value;
    }
    return "";
  }

  Call with(const std::string& key, const std::string& value) const {
    Call changed = *this;
    std::erase_if(changed.options, [&](const auto& known) { return known.first == key; });
    if (!value.empty()) changed.options.emplace_back(key, value);
    return changed;
  }

  std::string text() const {
    std::string arguments;
    for (const std::string& operand : operands) arguments += ", " + operand;
    for (const auto& [key, value] : options) arguments += fmt::format(", {}={}", key, value);
    return fmt::format("{}({})", name, arguments.substr(2));
  }

  void add(std::string argument) {
    argument.erase(0, argument.find_first_not_of(' '));
    const auto word =
        static_cast<size_t>(std::find_if_not(argument.begin(), argument.end(), is_letter) - argument.begin());
    if (argument[word] == '=' && argument[word + 1] != '=') {
      options.emplace_back(argument.substr(0, word), argument.substr(word + 1));
    } else {
      operands.push_back(std::move(argument));
    }
  }
};

// The collective whose bracket opens at `open`, if there is one.
std::optional<Call> collective_at(const std::string& text, size_t open) {
  Call call{open};
  while (call.begin > 0 && is_letter(text[call.begin - 1])) --call.begin;
  call.name = text.substr(call.begin, open - call.begin);
  if (std::find(kCollectives.begin(), kCollectives.end(), call.name) == kCollectives.end()) return std::nullopt;
  size_t start = open + 1;
  int depth = 0;
  for (size_t at = start; at < text.size() && text[at] != '\n'; ++at) {
    if (depth == 0 && (text[at] == ',' || text[at] == ')')) {
      call.add(text.substr(start, at - start));
      start = call.end = at + 1;
      if (text[at] == ')') return call.operands.empty() ? std::nullopt : std::optional(call);
    }
    if (text[at] == '(' || text[at] == '[') ++depth;
    if (text[at] == ')' || text[at] == ']') --depth;
  }
  return std::nullopt;
}

// What was done to the call, and the expression that takes its place.
std::vector<Mutant> variants_of(const Call& call, const std::vector<std::string>& axes) {
  std::vector<Mutant> variants;
  if (call.operands.size() == 1) {
    Call twice = call;
    twice.operands[0] = call.text();
    variants = {{"dropped", "(" + call.operands[0] + ")"}, {"doubled", twice.text()}};
  }
  const auto vary = [&](const std::string& key, const std::string& value) {
    if (call.option(key) != value)
      variants.push_back({fmt::format("{}={} in", key, value), call.with(key, value).text()});
  };
  if (call.name.find("reduce") != std::string::npos) vary("op", call.option("op") == "avg" ? "sum" : "avg");
  if (call.name == "shift") vary("by", call.option("by").empty() ? "2" : "1");
  if (call.name == "reduce" || call.name == "gather" || call.name == "broadcast" || call.name == "replicate") {
    vary("root", call.option("root").empty() || call.option("root") == "0" ? "1" : "0");
  }
  if (!call.option("grad").empty()) {
    for (const char* rule : {"adjoint", "local", "none"}) vary("grad", rule);
  }
  if (axes.size() > 1) {
    vary("axis", "");
    for (const std::string& axis : axes) vary("axis", axis);
  }
  return variants;
}

// The result of the call, 0.2% too large in one place. Both factors are 1 on one device.
std::vector<Mutant> small_faults_of(const Call& call) {
  if (call.operands.size() != 1) return {};
  const std::string is_first =
      fmt::format("reshape(arange(shape(reshape({0}, [-1]), 0)) == 0, shape({0}))", call.text());
  return {{"a factor of 1.002 on one rank after", fmt::format("({} * (1 + 0.002 * (rank() == 1)))", call.text())},
          {"a factor of 1.002 on one element after",
           fmt::format("where({0}, {1} * (1 + 0.002 * (size() > 1)), {1})", is_first, call.text())}};
}

// A param that is size() or its reciprocal.
struct SizeParam {
  std::string name;
  bool is_reciprocal = false;
};

std::vector<SizeParam> size_params_of(const std::string& text) {
  static const std::regex declaration(R"((\w+): (1 / )?size\(\w*\) *[,}#\n])");
  const std::string head = text.substr(0, std::min(text.find("\ninputs:"), text.find("steps:"))) + "\n";
  std::vector<SizeParam> params;
  for (std::sregex_iterator match(head.begin(), head.end(), declaration), end; match != end; ++match) {
    params.push_back({match->str(1), (*match)[2].matched});
  }
  return params;
}

std::vector<Mutant> divisions_of(const Call& call, const std::vector<SizeParam>& params) {
  if (call.name != "all_reduce" || call.operands.size() != 1) return {};
  std::vector<std::string> divisions = {fmt::format("/ size({})", call.option("axis"))};
  for (const SizeParam& param : params) divisions.push_back((param.is_reciprocal ? "* " : "/ ") + param.name);
  std::vector<Mutant> variants;
  for (const std::string& division : divisions) {
    variants.push_back({fmt::format("`{}` after", division), fmt::format("({} {})", call.text(), division)});
  }
  return variants;
}

// Matches a multiplication or a division by the number of ranks.
std::regex scaling_pattern(const std::vector<SizeParam>& params) {
  std::string factors = R"(size\(\w*\))";
  for (const SizeParam& param : params) factors += "|" + param.name + "\\b";
  return std::regex(" [*/] (" + factors + ")");
}

// A line of `steps` or `functions`, without its comment.
struct StepLine {
  int number = 0;
  size_t start = 0;
  std::string text;
  bool is_per_rank = false;
};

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

}  // namespace

std::vector<Mutant> mutants_of(const std::string& text, const std::vector<std::string>& axes) {
  const std::vector<SizeParam> params = size_params_of(text);
  const std::regex scaling = scaling_pattern(params);
  std::vector<Mutant> mutants;
  for (const StepLine& line : step_lines_of(text)) {
    // Puts each variant in the place of the text from `begin` to `end`.
    const auto add = [&](const std::vector<Mutant>& variants, const std::string& what, size_t begin, size_t end) {
      for (const Mutant& variant : variants) {
        mutants.push_back({fmt::format("line {}: {} {}", line.number, variant.change, what),
                           text.substr(0, begin) + variant.text + text.substr(end)});
      }
    };
    for (size_t column = 0; column < line.text.size(); ++column) {
      const std::optional<Call> call =
          line.text[column] == '(' ? collective_at(text, line.start + column) : std::nullopt;
      if (!call) continue;
      if (line.is_per_rank) {
        add(variants_of(*call, axes), call->name, call->begin, call->end);
        add(small_faults_of(*call), call->name, call->begin, call->end);
      }
      add(divisions_of(*call, params), call->name, call->begin, call->end);
    }
    for (std::sregex_iterator match(line.text.begin(), line.text.end(), scaling), end; match != end; ++match) {
      const std::string found = match->str();
      const size_t begin = line.start + match->position();
      add({{"dropped", ""}, {"doubled", found + found}}, "`" + found.substr(1) + "`", begin, begin + found.size());
    }
  }
  return mutants;
}

}  // namespace spmdrun::soundness

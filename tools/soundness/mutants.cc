#include <fmt/core.h>

#include <algorithm>
#include <regex>

#include "tools/soundness/generator.h"
#include "tools/soundness/program_text.h"

namespace spmdrun::soundness {
namespace {

std::vector<Variant> variants_of(const CallText& call, const std::vector<std::string>& axes) {
  std::vector<Variant> variants;
  if (call.operands.size() == 1) {
    CallText twice = call;
    twice.operands[0] = call.text();
    variants = {{"a collective dropped", "dropped", "(" + call.operands[0] + ")"},
                {"a collective doubled", "doubled", twice.text()}};
  }
  const auto vary = [&](const std::string& key, const std::string& value) {
    if (call.option(key) != value)
      variants.push_back(
          {"another " + key + "= in a collective", fmt::format("{}={} in", key, value), call.with(key, value).text()});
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
std::vector<Variant> small_faults_of(const CallText& call) {
  if (call.operands.size() != 1) return {};
  constexpr const char* kKind = "a fault of 0.2%";
  const std::string is_first =
      fmt::format("reshape(arange(shape(reshape({0}, [-1]), 0)) == 0, shape({0}))", call.text());
  return {
      {kKind, "a factor of 1.002 on one rank after", fmt::format("({} * (1 + 0.002 * (rank() == 1)))", call.text())},
      {kKind, "a factor of 1.002 on one element after",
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

std::vector<Variant> divisions_of(const CallText& call, const std::vector<SizeParam>& params) {
  if (call.name != "all_reduce" || call.operands.size() != 1) return {};
  std::vector<std::string> divisions = {fmt::format("/ size({})", call.option("axis"))};
  for (const SizeParam& param : params) divisions.push_back((param.is_reciprocal ? "* " : "/ ") + param.name);
  std::vector<Variant> variants;
  for (const std::string& division : divisions) {
    variants.push_back({"a division by size() added", fmt::format("`{}` after", division),
                        fmt::format("({} {})", call.text(), division)});
  }
  return variants;
}

// Matches a multiplication or a division by the number of ranks.
std::regex scaling_pattern(const std::vector<SizeParam>& params) {
  std::string factors = R"(size\(\w*\))";
  for (const SizeParam& param : params) factors += "|" + param.name + "\\b";
  return std::regex(" [*/] (" + factors + ")");
}

}  // namespace

std::vector<Mutant> mutants_of(const std::string& text, const std::vector<std::string>& axes) {
  const std::vector<SizeParam> params = size_params_of(text);
  const std::regex scaling = scaling_pattern(params);
  std::vector<Mutant> mutants;
  for (const StepLine& line : step_lines_of(text)) {
    const auto add = [&](std::vector<Variant> variants, const std::string& what, size_t begin, size_t end) {
      for (Variant& variant : variants) {
        variant.change += " " + what;
        mutants.push_back(mutated(text, line, begin, end, variant));
      }
    };
    for (const CallText& call : calls_in(line)) {
      if (!call.is_collective()) continue;
      if (line.is_per_rank) {
        add(variants_of(call, axes), call.name, call.begin, call.end);
        add(small_faults_of(call), call.name, call.begin, call.end);
      }
      add(divisions_of(call, params), call.name, call.begin, call.end);
    }
    for (std::sregex_iterator match(line.text.begin(), line.text.end(), scaling), end; match != end; ++match) {
      const std::string found = match->str();
      const size_t begin = match->position();
      add({{"a factor of size() dropped", "dropped", ""}, {"a factor of size() doubled", "doubled", found + found}},
          "`" + found.substr(1) + "`", begin, begin + found.size());
    }
  }
  return mutants;
}

}  // namespace spmdrun::soundness

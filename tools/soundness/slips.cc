// Mutants with the mistakes of public bug reports that are not a collective's option or a factor.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <regex>
#include <string_view>

#include "tools/soundness/generator.h"
#include "tools/soundness/program_text.h"

namespace spmdrun::soundness {
namespace {

// A slip mostly takes a name from the lines just above.
constexpr size_t kRecentNames = 4;

bool is_nonlinear(const CallText& call) {
  constexpr std::array<std::string_view, 12> kFunctions = {"exp", "log",  "sqrt",    "rsqrt", "abs",  "sin",
                                                           "cos", "tanh", "sigmoid", "relu",  "silu", "gelu"};
  return call.operands.size() == 1 && std::ranges::find(kFunctions, call.name) != kFunctions.end();
}

bool is_reduction(const CallText& call) {
  return call.name.find("reduce") != std::string::npos && call.operands.size() == 1;
}

std::vector<std::smatch> matches_of(const std::string& text, const std::regex& pattern) {
  return {std::sregex_iterator(text.begin(), text.end(), pattern), std::sregex_iterator()};
}

class SlipMaker {
 public:
  SlipMaker(const std::string& text, const Mesh& mesh) : text_(text), mesh_(mesh) {}

  std::vector<Mutant> run() {
    static const std::regex input(R"(\n  (\w+): \{(shape|data|pieces|file|count):)");
    for (const std::smatch& match : matches_of(text_, input)) names_.push_back(match.str(1));
    for (const StepLine& line : step_lines_of(text_)) {
      if (line.is_per_rank) {
        swap_names(line);
        drop_offsets(line);
        const std::vector<CallText> calls = calls_in(line);
        for (const CallText& call : calls) {
          if (call.name == "size" || call.name == "rank") vary_group(line, call);
          if (call.name == "sync_grad" && call.operands.size() == 1)
            add(line, call, {"a sync_grad dropped", "dropped sync_grad", "(" + call.operands[0] + ")"});
          for (const CallText& inner : calls) exchange_calls(line, call, inner);
        }
      }
      note_bindings(line);
    }
    return std::move(mutants_);
  }

 private:
  void add(const StepLine& line, const CallText& call, const Variant& variant) {
    mutants_.push_back(mutated(text_, line, call.begin, call.end, variant));
  }
  void add(const StepLine& line, const std::smatch& match, const Variant& variant) {
    mutants_.push_back(mutated(text_, line, match.position(), match.position() + match.length(), variant));
  }

  void note_bindings(const StepLine& line) {
    static const std::regex bound(R"((\w+)(?=(, \w+)*: ))");
    const std::string names = line.text.substr(0, line.text.find(':') + 2);
    if (names.find("- ") == std::string::npos) return;
    for (const std::smatch& match : matches_of(names, bound)) {
      if (match.str() == "repeat" || match.str() == "return") continue;
      std::erase(names_, match.str());
      names_.push_back(match.str());
    }
  }

  void swap_names(const StepLine& line) {
    static const std::regex used(R"(\b\w+\b(?![(=]))");
    for (const std::smatch& match : matches_of(line.text, used)) {
      const std::string name = match.str();
      if (static_cast<size_t>(match.position()) < line.text.find(':') || std::ranges::count(names_, name) == 0)
        continue;
      for (size_t i = names_.size() - std::min(names_.size(), kRecentNames); i < names_.size(); ++i) {
        if (names_[i] != name) add(line, match, {"another name", fmt::format("{} for {}", names_[i], name), names_[i]});
      }
    }
  }

  void drop_offsets(const StepLine& line) {
    static const std::regex offset(R"(\brank\(\w*\) \* (shape\(\w+, \d\)|\w+) \+ )");
    for (const std::smatch& match : matches_of(line.text, offset))
      add(line, match, {"a rank's offset dropped", fmt::format("dropped `{}`", match.str()), ""});
  }

  void vary_group(const StepLine& line, const CallText& call) {
    const std::string own = call.operands.empty() ? "" : call.operands[0];
    const std::optional<int> axis = mesh_.find(own);
    if (!call.options.empty() || (!own.empty() && !axis)) return;
    const auto vary = [&](const char* kind, const std::string& other) {
      add(line, call, {kind, fmt::format("{} for {}", other, call.text()), other});
    };
    if (call.name == "size") vary("a literal for size()", std::to_string(axis ? mesh_.size(*axis) : mesh_.ranks()));
    if (mesh_.axis_count() == 1) return;
    constexpr const char* kOtherAxis = "another axis in size() or rank()";
    if (axis) vary(kOtherAxis, call.name + "()");
    for (const MeshAxis& other : mesh_.axes()) {
      if (other.name != own) vary(kOtherAxis, fmt::format("{}({})", call.name, other.name));
    }
  }

  // tanh(all_reduce(p) + b) becomes all_reduce(tanh((p) + b)), and all_reduce(sum(sin(x))) becomes
  // sin(all_reduce(sum((x)))).
  void exchange_calls(const StepLine& line, const CallText& outer, const CallText& inner) {
    if (inner.begin <= outer.begin || inner.end >= outer.end) return;
    if (!(is_nonlinear(outer) && is_reduction(inner)) && !(is_reduction(outer) && is_nonlinear(inner))) return;
    CallText moved = inner;
    moved.operands[0] = fmt::format("{}({}){}", line.text.substr(outer.begin, inner.begin - outer.begin),
                                    inner.operands[0], line.text.substr(inner.end, outer.end - inner.end));
    add(line, outer,
        {"a reduction moved past a nonlinear step", fmt::format("{} after {}", inner.name, outer.name), moved.text()});
  }

  const std::string& text_;
  const Mesh& mesh_;
  std::vector<std::string> names_;  // the latest to be bound is last
  std::vector<Mutant> mutants_;
};

}  // namespace

std::vector<Mutant> slips_of(const std::string& text, const Mesh& mesh) { return SlipMaker(text, mesh).run(); }

}  // namespace spmdrun::soundness

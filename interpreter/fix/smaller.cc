#include "interpreter/fix/smaller.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "interpreter/fix/blocks.h"
#include "interpreter/fix/draft.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/cost.h"

namespace spmdrun::fix {
namespace {

// In the units of evaluation_cost(). Evaluating such a program takes about as long as reading and checking it.
constexpr double kCostOfASmallProgram = 3e5;

// A param, cut at its largest whole number: `B: 32 * size()` is made smaller as `16 * size()`.
struct SizeParam {
  std::string name;
  std::string before;
  int64_t number = 0;
  std::string after;
  bool is_changed = false;

  std::string text() const { return fmt::format("{}{}{}", before, number, after); }
};

SizeParam size_param(const std::string& name, std::string_view text) {
  SizeParam param = {name};
  for (syntax::Token token = syntax::token_at(text, 0); token.kind != syntax::Token::kEnd;
       token = syntax::token_at(text, token.end())) {
    std::string digits(token.text);
    std::erase(digits, '_');
    int64_t number = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, number).ptr != end || number <= param.number) continue;
    param = {name, std::string(text.substr(0, token.begin)), number, std::string(text.substr(token.end()))};
  }
  return param;
}

std::vector<SizeParam> size_params(const Subject& subject) {
  std::vector<SizeParam> params;
  for (const syntax::Definition& param : syntax::parse_program(subject.sources, 0).params)
    params.push_back(size_param(param.name.text, text_of_param(param, subject.overrides, subject.sources)));
  return params;
}

Overrides with_params(Overrides overrides, const std::vector<SizeParam>& params) {
  for (const SizeParam& param : params) {
    if (param.is_changed) overrides.params.emplace_back(param.name, param.text());
  }
  return overrides;
}

// About half of it. Of the factors that it shares with the number of ranks, as many as possible are kept.
std::vector<int64_t> halves_of(int64_t number, int ranks) {
  // Three iterations or entries have a first, a last and one between.
  constexpr int64_t kLeast = 3;
  std::vector<int64_t> halves;
  // The multiples of 12 leave room for meshes of 2, 3, 4 and 6.
  for (const int64_t step : {std::lcm<int64_t>(12, ranks), int64_t{2} * ranks, int64_t{ranks}, int64_t{1}}) {
    const int64_t half = number / 2 / step * step;
    for (const int64_t choice : {half, half + 1, half - step, half - 2 * step}) {
      const bool keeps_remainder = (choice % ranks == 0) == (number % ranks == 0) || step == 1;
      if (choice >= kLeast && choice < number && keeps_remainder && std::ranges::count(halves, choice) == 0)
        halves.push_back(choice);
    }
  }
  return halves;
}

}  // namespace

std::optional<Smaller> make_smaller(const Subject& subject, const Diagnostic& error, Timer& timer) {
  const Graph& graph = subject.program.graph;
  double cost = verification::evaluation_cost(graph);
  if (cost <= kCostOfASmallProgram || std::ranges::any_of(subject.program.outputs, verification::has_expected_values))
    return std::nullopt;
  const Blocks own_blocks = blocks_of(graph);
  std::vector<SizeParam> params = size_params(subject);
  std::set<std::string> stuck;
  // Gives whether it could halve the param. One that is a typed size of the mesh changes no cost, and so stays.
  const auto halve = [&](SizeParam& param) {
    const SizeParam was = param;
    for (const int64_t half : halves_of(was.number, graph.mesh.ranks())) {
      timer.poll();
      // Equal sizes would let one dimension pass for another.
      if (std::ranges::count(params, half, &SizeParam::number) > 0) continue;
      param.number = half;
      param.is_changed = true;
      const auto draft = try_draft(subject, subject.sources.text(0), with_params(subject.overrides, params));
      if (!draft) continue;
      const Blocks blocks = blocks_of(draft->program.graph);
      const double smaller = verification::evaluation_cost(draft->program.graph);
      if (smaller >= cost || !blocks.are_as_even_as(own_blocks) || !own_blocks.are_as_even_as(blocks)) continue;
      cost = smaller;
      return true;
    }
    param = was;
    return false;
  };
  while (cost > kCostOfASmallProgram) {
    const auto largest = std::ranges::max_element(
        params, {}, [&](const SizeParam& param) { return stuck.contains(param.name) ? -1 : param.number; });
    if (largest == params.end() || stuck.contains(largest->name)) break;
    if (!halve(*largest)) stuck.insert(largest->name);
  }

  std::vector<std::string> changed;
  for (const SizeParam& param : params) {
    if (param.is_changed) changed.push_back(param.name + "=" + param.text());
  }
  if (changed.empty()) return std::nullopt;
  Smaller smaller = {with_params(subject.overrides, params), join_words(changed, "and"), cost};
  if (is_too_large(cost, subject.seconds)) return smaller;
  const Report report = subject.verify(subject.sources.text(0), smaller.overrides, [&] { timer.poll(); });
  timer.poll();
  if (report.verdict != Verdict::kMismatch || report.first_error()->code != error.code ||
      report.first_error()->span != error.span)
    return std::nullopt;
  return smaller;
}

bool can_run_real_shapes(const Subject& subject) {
  // As large as a program that is searched as it is in the default time.
  constexpr double kMaxCost = 1e7;
  return verification::evaluation_cost(subject.program.graph) <= kMaxCost;
}

bool is_too_large(double cost, double seconds) {
  // A core does about 3e8 units in a second, so this leaves time for some 30 edits and a proof. It is a constant, so
  // that whether a program is searched does not depend on the machine.
  constexpr double kMaxCostPerSecond = 5e6;
  return cost > std::max(kCostOfASmallProgram, kMaxCostPerSecond * seconds);
}

}  // namespace spmdrun::fix

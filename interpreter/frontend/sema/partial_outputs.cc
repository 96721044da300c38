#include "interpreter/frontend/sema/partial_outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

bool asks_for_terms(const Compared& compared) {
  return compared.expectation != nullptr && (compared.expectation->placement || compared.expectation->pieces);
}

// A reduction by hand in per_rank, such as a ring of size() - 1 hops, takes no step on one rank. Its result is then
// still the partial that it started from, although that rank holds the whole value.
bool is_reduced_by_hand_on_one_rank(const std::string& name, const std::vector<ValueRef>& terms, const Graph& graph) {
  const auto is_whole = [&](const ValueRef& term) { return graph.mesh.group_size(partial_axes_of(term)) == 1; };
  const auto binds_name = [&](const Instruction& instruction) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    return probe != nullptr && probe->purpose == op::Probe::kBinding &&
           (probe->name == name || probe->name.starts_with(name + "["));
  };
  if (!std::all_of(terms.begin(), terms.end(), is_whole)) return false;
  const auto last = std::find_if(graph.instructions.rbegin(), graph.instructions.rend(), binds_name);
  return last != graph.instructions.rend() && graph.location(*last).per_rank;
}

// An expression for `value`, which is written `text`, with its partial tensors reduced.
std::string reduced_text(const Object& value, const std::string& text) {
  const std::vector<ValueRef> terms = value.terms();
  if (std::none_of(terms.begin(), terms.end(), partial_axes_of)) return text;
  const auto reduced = [&](const ValueRef& term) {
    return partial_axes_of(term) == 0 ? text : replicated_text(term, partial_axes_of(term), text);
  };
  std::string as_one = reduced(terms[0]);
  if (std::all_of(terms.begin(), terms.end(), [&](const ValueRef& term) { return reduced(term) == as_one; }))
    return as_one;
  std::string entries;
  for (size_t i = 0; i < value.items().size(); ++i)
    entries += (i > 0 ? ", " : "") + reduced_text(value.items()[i], fmt::format("{}[{}]", text, i));
  return "[" + entries + "]";
}

// The text that adds the step `name: ...` after the last one. A new step leaves the earlier uses of the name alone.
std::string reducing_step(const std::string& name, const Object& value, const syntax::StepsEnd& end) {
  const std::string expression = reduced_text(value, name);
  const std::vector<ValueRef> terms = value.terms();
  const bool is_varying =
      std::any_of(terms.begin(), terms.end(), [](const ValueRef& t) { return t.varying_axes() != 0; });
  std::string step = fmt::format(R"({{"{}": "{}"}})", name, expression);
  if (is_varying) step = fmt::format(R"({{"per_rank": [{}]}})", step);
  if (!end.indent) return ", " + step;
  if (!is_varying && !expression.starts_with('[')) step = fmt::format("{}: {}", name, expression);
  return fmt::format("\n{}- {}", std::string(*end.indent, ' '), step);
}

}  // namespace

void refuse_partial_outputs(const std::vector<Compared>& names, const syntax::StepsEnd& end, Elaborator& ranks) {
  std::vector<syntax::Word> partial;
  std::string steps;
  for (const Compared& compared : names) {
    if (asks_for_terms(compared)) continue;
    const Object value = ranks.look_up(compared.name);
    const std::vector<ValueRef> terms = value.terms();
    if (std::none_of(terms.begin(), terms.end(), partial_axes_of)) continue;
    if (is_reduced_by_hand_on_one_rank(compared.name.text, terms, ranks.builder.graph)) continue;
    partial.push_back(compared.name);
    steps += reducing_step(compared.name.text, value, end);
  }
  if (partial.empty()) return;

  const std::string& name = partial[0].text;
  const Object value = ranks.look_up(partial[0]);
  const std::vector<ValueRef> terms = value.terms();
  const ValueRef& term = *std::find_if(terms.begin(), terms.end(), partial_axes_of);
  const Mesh& mesh = ranks.builder.mesh();
  const int axis = axes_in(partial_axes_of(term))[0];
  ranks.set_location(partial[0].span);
  DiagnosticBuilder error(ranks.builder, ErrorCode::kPartialOutput,
                          fmt::format("{}the output {} is {}{}, so no rank holds its value",
                                      value.kind() == Object::kList ? "an entry of " : "", name,
                                      term.placement(axis).to_string(), over(mesh, partial_axes_of(term))));
  error.because("each rank has only its own term").trace(term, axis);
  for (size_t i = 1; i < partial.size(); ++i) error.also(partial[i].span, "this output is partial too");
  if (end.span.exists()) error.fix({{end.span, steps}});
  error.help(fmt::format("reduce it in a last step: {}: {}", name, reduced_text(value, name)))
      .or_else(fmt::format("if the terms are what you want, add `{}: {{placement: {}}}` under `expect`", name,
                           term.layout().placement_text(mesh)))
      .raise();
}

}  // namespace spmdrun

#include "interpreter/verify/lost_precision.h"

#include <algorithm>

#include "interpreter/verify/compare/clusters.h"
#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/rounding.h"

namespace spmdrun::verification {
namespace {

constexpr const char* kPhase = "finding where precision is lost";

bool is_far_off(const Side& got, const Side& exact) {
  const Side wanted = without_masks(exact, exact);
  const Distance off = distance(without_masks(got, exact), wanted);
  const double size = norm(wanted);
  return off.finite > kMaxError * size || off.infinite_share > kMaxError * kMaxError;
}

void blame_outputs(Subject& subject, plain::Rule rule, std::vector<Blame>& blames) {
  const Graph& graph = subject.graph();
  plain::Evaluator exact = subject.on_ranks();
  plain::Evaluator copy = subject.on_ranks(std::move(rule));
  Taint far_off(graph);
  Taint narrowed(graph);  // from the first step that rounded to 16 bits
  while (!exact.done()) {
    const Instruction& instruction = subject.step(exact, kPhase);
    try {
      copy.step();
    } catch (const Refusal&) {
      // Rounding has pushed an index out of range.
      return;
    }
    far_off.flow(instruction);
    narrowed.flow(instruction);
    if (std::holds_alternative<op::For>(instruction.op) || std::holds_alternative<op::Yield>(instruction.op)) continue;
    for (const ValueId value : instruction.results) {
      const Side got = pieces_of(copy.value(value), graph, value);
      const Side wanted = pieces_of(exact.value(value), graph, value);
      const Span span = graph.location(instruction).span;
      const bool is_narrow = is_half(graph.type(value).dtype);
      if (is_narrow && !narrowed.of(value) && distance(got, wanted).finite > 0) narrowed.start(value, {.span = span});
      if (!is_far_off(got, wanted)) {
        far_off.clear(value);
      } else if (!far_off.of(value)) {
        const std::vector<int64_t> iterations = exact.cursor().iterations(instruction);
        Diagnostic step{.span = span, .why = "rounding has moved this by more than 10%" + iteration_text(iterations)};
        // A step in a wide type only magnifies what a narrow one has lost.
        if (!is_narrow && narrowed.of(value) && narrowed.of(value)->diagnostic.span != span) {
          step = {.span = narrowed.of(value)->diagnostic.span,
                  .why = "this rounds to 16 bits",
                  .causes = {{span, step.why}}};
        }
        far_off.start(value, std::move(step), iterations);
      }
    }
  }
  for (size_t i = 0; i < blames.size(); ++i) {
    if (!blames[i]) blames[i] = far_off.of(subject.program().outputs[i].value);
  }
}

}  // namespace

std::vector<Blame> find_lost_precision(Subject& subject) {
  std::vector<Blame> blames(subject.program().outputs.size());
  blame_outputs(subject, with_rounding(subject.graph(), Range::kUnlimited), blames);
  if (std::find(blames.begin(), blames.end(), nullptr) != blames.end())
    blame_outputs(subject, with_noise(subject.graph(), {}), blames);
  return blames;
}

}  // namespace spmdrun::verification

#include "interpreter/verify/lost_precision.h"

#include <algorithm>

#include "interpreter/verify/compare/clusters.h"
#include "interpreter/verify/compare/leeway.h"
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
  while (!exact.done()) {
    const Instruction& instruction = subject.step(exact, kPhase);
    try {
      copy.step();
    } catch (const Refusal&) {
      // Rounding has pushed an index out of range.
      return;
    }
    far_off.flow(instruction);
    if (std::holds_alternative<form::LoopBegin>(instruction.form) ||
        std::holds_alternative<form::LoopEnd>(instruction.form))
      continue;
    for (const ValueId value : instruction.results) {
      if (!is_far_off(pieces_of(copy.value(value), graph, value), pieces_of(exact.value(value), graph, value))) {
        far_off.clear(value);
      } else if (!far_off.of(value)) {
        far_off.start(value, {.span = graph.origin(instruction).span}, exact.cursor().iterations(instruction));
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

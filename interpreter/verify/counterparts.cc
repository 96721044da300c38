#include "interpreter/verify/counterparts.h"

#include <algorithm>
#include <cmath>

#include "interpreter/verify/expectation.h"
#include "interpreter/verify/subject.h"

namespace spmdrun {
namespace {

using verification::Replica;
using verification::Side;

constexpr const char* kPhase = "drawing the page";

Side side_of(const Pieces& pieces, const Graph& graph, ValueId value) {
  return verification::wholes_of(plain::to_per_rank(pieces, graph.layout(value), graph.mesh), graph, value);
}

double relative_error(const Side& got, const Side& want) {
  const verification::Distance off = distance(got, want);
  return off.infinite_share > 0 && !off.has_nan ? INFINITY : verification::relative_error(off, norm(want));
}

std::optional<Contrast> contrast_of(const Side& got, const Side& want) {
  const auto tensor_of = [](const Side& side, const Replica& replica) {
    return plain::to_tensor(*replica.cells, side.is_real ? DType::kF64 : DType::kI64, replica.shape);
  };
  std::optional<size_t> worst;
  double most = 0;
  bool all_alike = !got.by_piece;
  for (size_t r = 0; r < got.replicas.size() && !want.replicas.empty(); ++r) {
    if (!got.replicas[r].cells || !want.facing(r).cells) continue;
    if (worst && !got.by_piece && got.replicas[r].cells == got.replicas[r - 1].cells) continue;
    const double error =
        relative_error({got.is_real, false, {got.replicas[r]}}, {want.is_real, false, {want.facing(r)}});
    all_alike &= !worst || error == most || (std::isnan(error) && std::isnan(most));
    if (worst && (std::isnan(most) || error <= most)) continue;
    worst = r;
    most = error;
  }
  if (!worst) return std::nullopt;
  const Replica& replica = got.replicas[*worst];
  return Contrast{tensor_of(got, replica), tensor_of(want, want.facing(*worst)),
                  all_alike ? std::vector<int>() : replica.ranks, most};
}

}  // namespace

struct Counterparts::State {
  explicit State(const FinishedRun& run) : subject(run) {}

  verification::Subject subject;
  plain::Evaluator one_device = subject.on_one_device();
  plain::ProbeFinder finder{one_device, [this]() -> const Instruction& { return subject.step(one_device, kPhase); }};
  std::vector<Side> got;
  std::vector<Side> wanted;
};

Counterparts::Counterparts(const FinishedRun& run) : state_(std::make_unique<State>(run)) {}
Counterparts::~Counterparts() = default;

std::optional<Contrast> Counterparts::at_input(ValueId input, const Pieces& pieces) const {
  const Side got = side_of(pieces, state_->subject.graph(), input);
  return contrast_of(got, first_replica(got));
}

std::optional<Contrast> Counterparts::at_probe(const Instruction& probe, const std::vector<int64_t>& key,
                                               const Pieces& pieces) {
  const std::optional<ValueId> reference = state_->finder.seek(key);
  if (!reference) return std::nullopt;
  return contrast_of(
      side_of(pieces, state_->subject.graph(), probe.operands[0]),
      verification::wholes_of(state_->one_device.value(*reference), state_->one_device.graph(), *reference));
}

std::optional<Contrast> Counterparts::at_output(size_t output) {
  if (state_->got.empty()) {
    state_->got = state_->subject.outputs_of_the_run();
    state_->wanted = state_->subject.outputs_of(state_->one_device, kPhase);
  }
  const Output& described = state_->subject.program().outputs[output];
  return contrast_of(state_->got[output], verification::has_expected_values(described)
                                              ? verification::expected_values(described)
                                              : state_->wanted[output]);
}

}  // namespace spmdrun

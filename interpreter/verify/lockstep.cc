#include "interpreter/verify/lockstep.h"

#include <utility>

#include "interpreter/verify/compare/pattern.h"

namespace spmdrun::verification {
namespace {

// Noise starts at 2^-44. Past this it has been amplified 16,000 times, and is still a millionth of 0.1%.
constexpr double kRestartMovement = 0x1p-30;

// Every replica gets the pieces of the first.
plain::PerRankTensor with_equal_replicas(plain::PerRankTensor spread, const Layout& layout, const Mesh& mesh) {
  const AxisSet copies = layout.axes_where(Placement::kReplicated) | layout.axes_where(Placement::kVarying);
  for (int rank = 0; rank < mesh.ranks(); ++rank) spread[rank] = spread[mesh.member(rank, copies, 0)];
  return spread;
}

}  // namespace

Lockstep::Lockstep(Subject& subject, int copies, const GradientScaling& scaling, Observer on_one_device)
    : subject_(subject),
      copies_(copies),
      scaling_(scaling),
      on_one_device_(std::move(on_one_device)),
      ranks_(subject, &Subject::on_ranks, copies, {.precision = DType::kF64}),
      one_(subject, &Subject::on_one_device, copies, {static_cast<uint64_t>(copies), DType::kF64}) {}

const Instruction& Lockstep::step(Ensemble& ensemble) {
  const Instruction& instruction = ensemble.step("comparing with one device");
  if (&ensemble == &one_) on_one_device_(one_.exact(), instruction);
  const op::Probe* source = as_gradient_source(instruction);
  if (source != nullptr && scaling_.sources.contains({source->site, source->part}))
    ensemble.scale(instruction.operands[0], scaling_.factor);
  return instruction;
}

std::optional<ValueId> Lockstep::counterpart(const Instruction& probe) {
  if (subject_.program().has_own_reference) return std::nullopt;
  return finder_.seek(ranks().cursor().key(probe));
}

void Lockstep::finish_one_device() {
  while (!one_.exact().done()) step(one_);
}

Match Lockstep::match(const Side& got, const Side& want, NanPolicy nans,
                      const std::function<std::vector<NoiseSamples>()>& wobbles) {
  Tolerance tolerance = tight_in_f64();
  tolerance.nan_equals_nan = nans == NanPolicy::kEqualsNan;
  std::optional<Disagreement> found = disagreement(got, want, tolerance);
  if (!found) return {};
  if (found->shapes_differ || copies_ == 0) return {Match::kDifferent, std::move(*found)};
  tolerance.wobbles = wobbles();
  found = disagreement(got, want, tolerance);
  if (found) return {Match::kDifferent, std::move(*found)};
  std::optional<Unresolved> open = unresolved(got, want, tolerance, max_residue(subject_));
  if (!open) return {};
  // Noise does not multiply a whole tensor by the size of a group.
  const bool is_plain =
      got.is_real && !open->are_near_ties && is_mesh_factor(constant_ratio(got, want), subject_.graph().mesh);
  return {is_plain ? Match::kDifferent : Match::kUnresolved, std::move(open->elements)};
}

MatchedProbe Lockstep::meet(const Side& got, ValueId value, ValueId reference, NanPolicy nans) {
  MatchedProbe matched{got, one_.whole(reference)};
  matched.match = match(got, matched.want, nans, [&] {
    return std::vector<NoiseSamples>{ranks_.noise_samples(value, got), one_.noise_samples(reference, matched.want)};
  });
  return matched;
}

MatchedProbe Lockstep::meet_replicas(const Side& got, ValueId value) {
  MatchedProbe matched{got, first_replica(got)};
  matched.match = match(got, matched.want, NanPolicy::kEqualsNan, [&] {
    const NoiseSamples all = ranks_.noise_samples(value, got);
    NoiseSamples first{matched.want};
    for (const Side& copy : all.copies) first.copies.push_back(first_replica(copy));
    return std::vector<NoiseSamples>{all, first};
  });
  return matched;
}

void Lockstep::restart_if_noisy(ValueId value, ValueId reference, const MatchedProbe& equal) {
  const Graph& graph = subject_.graph();
  if (!equal.got.is_real || !equal.want.is_real || graph.type(value).is_number || ranks_.copies().empty()) return;
  const Side noisy = wholes_of(ranks_.copies().front().value(value), graph, value);
  if (!(distance(noisy, equal.got).finite > kRestartMovement * norm(equal.got))) return;
  ranks_.restart_from(value, with_equal_replicas(ranks().value(value), graph.layout(value), graph.mesh));
  one_.restart_from(reference, {equal.got.replicas[0].cells});
}

}  // namespace spmdrun::verification

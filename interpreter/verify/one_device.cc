#include "interpreter/verify/one_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "interpreter/verify/compare/pattern.h"

namespace spmdrun::verification {
namespace {

// Noise starts at 2^-44. At 2^-30 it has been amplified 16,384 times, and is still a millionth of 0.1%.
constexpr double kRestartMovement = 0x1p-30;
constexpr const char* kComparing = "comparing with one device";

enum class NanPolicy : uint8_t { kDiffers, kEqualsNan };

// The instruction that computed `value`, looking through views.
const Instruction& source_of(const Graph& graph, ValueId value) {
  while (std::holds_alternative<op::View>(graph.definer(value).op)) value = graph.definer(value).operands[0];
  return graph.definer(value);
}

// Reserves a pass's memory. A full one also compares the scores and weights of attention, if there is room for them.
// A slice is made for lack of room, and cannot tell them from the other values that it elides.
BothObserved reserve_pass(const Context& context, int copies) {
  const CheckedProgram& program = context.program();
  BothObserved observed = copies > 0 ? all_bindings(program, /*with_elided=*/!context.is_slice()) : BothObserved();
  const auto estimate = [&] { return bytes_to_compare(program, copies, observed); };
  if (!observed.on_ranks.elided.empty() || !observed.on_one_device.elided.empty()) {
    if (context.try_to_reserve(estimate)) return observed;
    observed = all_bindings(program, /*with_elided=*/false);
  }
  context.reserve(copies > 0 ? "checking whether a difference from the single-device result is a fault" : kComparing,
                  estimate);
  return observed;
}

// Steps an ensemble of the ranks. At each probe, an ensemble of one device catches up and the two are compared. A
// difference starts a fault that follows the data, and a later equal value clears it, so an output's fault is the step
// from which it stays wrong.
class OneDeviceComparator {
 public:
  OneDeviceComparator(Context& context, Pass pass, const GradientScaling& scaling)
      : context_(context), is_full_(pass == Pass::kFull), scaling_(scaling) {
    f64_.always_equal.resize(graph_.values.size());
    for (const InputSource& input : program_.inputs) {
      const auto* generated = std::get_if<GeneratedTensor>(&input.values);
      const bool is_zeros = generated != nullptr && generated->kind == GeneratedTensor::kZeros;
      const AxisSet own = input.layout.axes_where(Placement::kPartial) | input.layout.axes_where(Placement::kVarying);
      if (!is_zeros && own == 0) equal_names_.insert(input.name);
    }
    for (const Output& output : program_.outputs) {
      equal_names_.insert(output.name);
      // The output's aliases, back through views and the ends of loops.
      for (ValueId alias = output.value;; alias = operands_of(graph_, alias)[0]) {
        output_values_.insert(alias);
        if (output.rel_error) bounded_values_.insert(alias);
        const Op& op = graph_.definer(alias).op;
        if (!std::holds_alternative<op::View>(op) && !std::holds_alternative<op::Yield>(op)) break;
      }
    }
  }

  F64Result run() {
    while (!ranks_.exact().done()) {
      const Instruction& instruction = step(ranks_);
      for (FaultTracker* tracker : {&differs_, &diverged_, &unresolved_}) tracker->flow_as_written(instruction);
      const auto* probe = std::get_if<op::Probe>(&instruction.op);
      if (probe == nullptr || ranks_.exact().skips(instruction)) continue;
      if (probe->purpose == op::Probe::kClaim) visit_claim(instruction, claims_[probe->site]);
      if (probe->purpose == op::Probe::kGradient) visit_gradient(instruction);
      if (probe->purpose == op::Probe::kBinding && is_full_) visit_binding(instruction, *probe);
    }
    while (!one_.exact().done()) step(one_);
    compare_outputs();
    conclude();
    return std::move(f64_);
  }

 private:
  struct Claim {
    Span span;
    bool is_checked = false;
    bool is_false = false;
    FaultPtr unresolved;
  };
  struct GradientSource {
    std::set<int> probes;
    bool has_elements = false;
    bool is_zero = true;
  };

  bool is_varying(ValueId value) const { return graph_.layout(value).axes_where(Placement::kVarying) != 0; }
  std::vector<int64_t> iterations_at(const Instruction& probe) const {
    return ranks_.exact().cursor().iterations(probe);
  }

  const Instruction& step(Ensemble& ensemble) {
    const Instruction& instruction = ensemble.step(kComparing);
    if (&ensemble == &one_) on_one_device_.follow(one_.exact(), instruction, nullptr);
    if (&ensemble == &ranks_) on_ranks_.follow(ranks_.exact(), instruction, &differs_);
    const op::Probe* source = as_gradient_source(instruction);
    if (source == nullptr || !scaling_.sources.contains({source->site, source->part})) return instruction;
    ensemble.update(instruction.operands[0], [&](const eval::PerRankTensor& gradient) {
      return eval::changed(gradient, [&](eval::Cells& cells, int /*rank*/) {
        for (eval::Cell& cell : cells) cell.real *= scaling_.factor;
      });
    });
    return instruction;
  }

  // What only some ranks compute is no whole value.
  bool may_have_counterpart(ValueId value) const {
    return !program_.has_own_reference && graph_.layout(value).ranks.is_all();
  }

  // Runs one device on to the probe that the ranks have just passed, and returns its value there, if it gets there.
  std::optional<ValueId> counterpart(const Instruction& probe) {
    return !may_have_counterpart(probe.operands[0]) ? std::nullopt : finder_.seek(ranks_.exact().cursor().key(probe));
  }

  // `got` is ranks_.whole(value). With no `reference`, the first replica takes the place of one device.
  Match compare(const Comparand& got, ValueId value, std::optional<ValueId> reference,
                NanPolicy nans = NanPolicy::kEqualsNan) {
    const Comparand want = reference ? one_.whole(*reference) : first_replica(got);
    Tolerance tolerance = tight_in_f64();
    tolerance.nan_equals_nan = nans == NanPolicy::kEqualsNan;
    std::optional<Disagreement> found = disagreement(got, want, tolerance);
    if (!found || (is_proven_ && !found->shapes_differ && is_resolved(got, want))) return {got, want};
    if (found->shapes_differ || !is_full_) return {got, want, Match::kDifferent, std::move(*found)};

    tolerance.noise = {ranks_.noise_samples(value, got),
                       reference ? one_.noise_samples(*reference, want) : NoiseSamples{want}};
    if (!reference) {
      for (const Comparand& copy : tolerance.noise[0].copies) tolerance.noise[1].copies.push_back(first_replica(copy));
    }
    found = disagreement(got, want, tolerance);
    if (found) return {got, want, Match::kDifferent, std::move(*found)};
    std::optional<Unresolved> open = unresolved(got, want, tolerance, context_.max_cancellation_noise());
    if (!open) return {got, want};
    // Noise never multiplies a whole tensor by the size of a group, so that is a real difference.
    const bool is_factor =
        got.is_real && !open->are_near_ties && is_mesh_factor(constant_ratio(got, want), graph_.mesh);
    return {got, want, is_factor ? Match::kDifferent : Match::kUnresolved, std::move(open->elements)};
  }

  // A long loop amplifies noise until it could hide a fault. So once an equal value has gathered much noise, every
  // evaluation goes on from the exact value of the ranks' first replica.
  void restart_if_noisy(ValueId value, ValueId reference, const Match& equal) {
    if (!equal.got.is_real || !equal.want.is_real || graph_.type(value).is_number || ranks_.copies().empty()) return;
    const Comparand noisy = wholes_of(ranks_.copies().front().value(value), graph_, value);
    if (!(distance(noisy, equal.got).finite > kRestartMovement * norm(equal.got))) return;
    const Layout& layout = graph_.layout(value);
    const AxisSet replicas = layout.axes_where(Placement::kReplicated) | layout.axes_where(Placement::kVarying);
    eval::PerRankTensor restart = ranks_.exact().value(value);
    for (int rank = 0; rank < graph_.mesh.ranks(); ++rank)
      restart[rank] = restart[graph_.mesh.member(rank, replicas, 0)];
    ranks_.update(value, [&](const auto& /*old*/) { return restart; });
    one_.update(reference, [&](const auto& /*old*/) { return eval::PerRankTensor{equal.got.replicas[0].cells}; });
  }

  Description describe_match(const Instruction& probe, const Match& matched) const {
    return describe(matched.elements, matched.got, matched.want, graph_, probe.operands[0]);
  }

  Fault fault_at(const Instruction& probe, ErrorCode code, const std::string& lead, const Description& found) const {
    std::vector<int64_t> iterations = iterations_at(probe);
    const std::string message = fmt::format("{}{}: {}", lead, iteration_text(iterations), found.text);
    return {{code, message, graph_.location(probe).span, found.help}, std::move(iterations)};
  }

  Fault unresolved_at(const Instruction& probe, const std::string& name, const std::string& detail) const {
    const std::vector<int64_t> iterations = iterations_at(probe);
    return {ill_conditioned(name + iteration_text(iterations), graph_.location(probe).span, detail), iterations};
  }

  void clear(ValueId value) {
    for (FaultTracker* tracker : {&differs_, &diverged_, &unresolved_}) tracker->clear(value);
  }

  // A varying value need not be equal. It is still compared if that could clear a fault, or show a divergence in a
  // loop.
  void visit_binding(const Instruction& instruction, const op::Probe& probe) {
    const ValueId value = instruction.operands[0];
    const bool is_in_loop = !iterations_at(instruction).empty();
    const bool has_fault = differs_.of(value) || diverged_.of(value) || unresolved_.of(value);
    if (is_varying(value) && !has_fault && !is_in_loop) return;
    const std::optional<ValueId> reference = counterpart(instruction);
    if (!reference) return;
    const Match matched = compare(ranks_.whole(value), value, reference);
    if (matched.outcome != Match::kEqual) was_unequal_[value] = true;
    f64_.always_equal[value] = !was_unequal_[value];

    if (matched.outcome == Match::kEqual) {
      clear(value);
      if (!divergences_.empty()) divergences_.erase(site_of_probe(graph_, instruction));
      if (!is_zero(matched.got)) equal_names_.insert(probe.name);
      if (is_in_loop) restart_if_noisy(value, *reference, matched);
      return;
    }
    if (matched.outcome == Match::kDifferent) note_difference(instruction, probe, matched);
    const auto gap = is_in_loop ? divergences_.find(site_of_probe(graph_, instruction)) : divergences_.end();
    if (gap != divergences_.end() && gap->second) {
      if (!diverged_.of(value)) diverged_.start(value, *gap->second);
    } else if (matched.outcome == Match::kUnresolved && !unresolved_.of(value) && !is_varying(value)) {
      unresolved_.start(value, unresolved_at(instruction, probe.name, describe_match(instruction, matched).text));
    }
  }

  void note_difference(const Instruction& instruction, const op::Probe& probe, const Match& matched) {
    const ValueId value = instruction.operands[0];
    const auto difference = [&] {
      return fault_at(instruction, ErrorCode::kDiffersFromOneDevice,
                      probe.name + " differs from the single-device result", describe_match(instruction, matched));
    };
    if (!is_varying(value) && !differs_.of(value) && !is_meant_to_be_local(value, matched.elements))
      differs_.start(value, difference());
    if (matched.elements.shapes_differ || graph_.type(value).is_number) return;
    const auto [gap, is_new] = divergences_.try_emplace(site_of_probe(graph_, instruction));
    if (!is_new) return;
    // Right programs also have values that differ, such as a local loss or a sum that is divided later.
    const bool should_be_equal = equal_names_.contains(probe.name) || output_values_.contains(value);
    if (should_be_equal ||
        (!is_varying(value) && !is_mesh_factor(constant_ratio(matched.got, matched.want), graph_.mesh)))
      gap->second = differs_.of(value) ? *differs_.of(value) : difference();
  }

  // A rank's sizes, and the tensors that it makes with those sizes, are meant to differ from one device's.
  bool is_meant_to_be_local(ValueId value, const Disagreement& found) const {
    return graph_.type(value).is_number ||
           (found.shapes_differ && !std::holds_alternative<op::Collective>(source_of(graph_, value).op));
  }

  void visit_gradient(const Instruction& instruction) {
    const ValueId value = instruction.operands[0];
    if (as_gradient_source(instruction) != nullptr) {
      if (!graph_.location(instruction).per_rank) return;
      GradientSource& source = gradient_sources_[site_of_probe(graph_, instruction)];
      if (source.is_zero) {
        const Comparand pieces = pieces_of(ranks_.exact().value(value), graph_, value);
        source.probes.insert(static_cast<int>(&instruction - graph_.instructions.data()));
        source.has_elements |= count_elements(pieces) > 0;
        source.is_zero = is_zero(pieces);
      }
    }
    if (is_varying(value)) return;
    const std::optional<ValueId> reference = counterpart(instruction);
    if (!reference) return;
    if (program_.lossy_values.contains(value)) return visit_lossy_gradient(instruction, *reference);
    const Match matched = compare(ranks_.whole(value), value, reference);
    if (matched.outcome == Match::kEqual) {
      gradients_.record_equal(value);
      return clear(value);
    }
    if (matched.outcome == Match::kUnresolved) return;
    const auto difference = [&](ErrorCode code) {
      return fault_at(instruction, code, "the gradient differs from the single-device result",
                      describe_match(instruction, matched));
    };
    gradients_.record_different(value, [&] {
      return GradientDifference{value, difference(ErrorCode::kHiddenFault),
                                is_mesh_factor(constant_ratio(matched.got, matched.want), graph_.mesh)};
    });
    if (is_full_ && !differs_.of(value) && !is_meant_to_be_local(value, matched.elements))
      differs_.start(value, difference(ErrorCode::kDiffersFromOneDevice));
  }

  // A lossy codec makes every gradient differ. So only a mesh factor counts, and only in the first iteration, before
  // the weights have drifted from one device's.
  void visit_lossy_gradient(const Instruction& instruction, ValueId reference) {
    const ValueId value = instruction.operands[0];
    const std::vector<int64_t> iterations = iterations_at(instruction);
    if (std::ranges::any_of(iterations, [](int64_t iteration) { return iteration > 0; })) return;
    const std::optional<double> factor = rough_mesh_factor(ranks_.whole(value), one_.whole(reference), graph_.mesh);
    if (!factor) return gradients_.record_equal(value);
    gradients_.record_different(value, [&] {
      return GradientDifference{
          .value = value,
          .fault = fault_at(instruction, ErrorCode::kHiddenFault,
                            "the gradient differs from the single-device result by far more than its codec can explain",
                            describe_factor(*factor, graph_.mesh)),
          .is_mesh_factor = true};
    });
  }

  // Where one device has no such value, the replicas at least must be equal.
  void visit_claim(const Instruction& instruction, Claim& claim) {
    const ValueId value = instruction.operands[0];
    claim.span = graph_.location(instruction).span;
    const bool is_bounded = bounded_values_.contains(value);
    const bool has_counterpart = may_have_counterpart(value) && !program_.lossy_values.contains(value) && !is_bounded;
    const std::optional<ValueId> reference = has_counterpart ? counterpart(instruction) : std::nullopt;
    claim.is_checked |= reference || !has_counterpart;
    if (is_bounded) return;

    const Match matched =
        compare(ranks_.whole(value), value, reference, reference ? NanPolicy::kDiffers : NanPolicy::kEqualsNan);
    if (reference && matched.outcome == Match::kEqual) clear(value);
    if (matched.outcome == Match::kEqual || claim.is_false) return;
    Description found = reference ? describe_match(instruction, matched)
                                  : Description{describe_replicas(matched.elements, matched.got)};
    if (matched.outcome == Match::kUnresolved && !diverged_.of(value)) {
      if (!unresolved_.of(value)) unresolved_.start(value, unresolved_at(instruction, "this value", found.text));
      if (!claim.unresolved) claim.unresolved = unresolved_.of(value);
      return;
    }
    claim.is_false = true;
    if (!reference) found.help = "look for a collective that is missing, and check the placement that `assume` claims";
    const std::string lead =
        fmt::format("taken as {}, `{}` {}", graph_.layout(value).placement_text(graph_.mesh),
                    std::get<op::Probe>(instruction.op).name,
                    reference ? "does not equal the single-device result" : "has replicas that differ");
    const Fault fault = fault_at(instruction, ErrorCode::kFalseClaim, lead, found);
    // Without a counterpart, an earlier difference from one device does not explain why replicas differ.
    if (!differs_.of(value) || !reference) differs_.start(value, fault);
    if (!f64_.cause_of_false_claim) f64_.cause_of_false_claim = differs_.of(value);
    f64_.false_claims.push_back(fault);
  }

  // An output's pieces are freed once its whole has been put together.
  void compare_outputs() {
    using Side = std::pair<Ensemble*, ValueId>;
    const auto sides_of = [&](const Output& output) {
      return std::array<Side, 3>{{{&ranks_, output.value}, {&one_, output.reference}, {&one_, output.equals}}};
    };
    std::map<Side, int> uses;
    for (const Output& output : program_.outputs) {
      for (const Side& side : sides_of(output)) ++uses[side];
    }
    for (const Output& output : program_.outputs) {
      f64_.outputs.push_back(compare_output(output));
      for (const Side& side : sides_of(output)) {
        if (--uses[side] == 0 && side.second != kNoValue)
          side.first->update(side.second, [](const auto& /*old*/) { return eval::PerRankTensor(); });
      }
    }
  }

  F64Output compare_output(const Output& output) {
    const ValueId value = output.value;
    F64Output evaluated{.ranks = ranks_.whole(value),
                        .cause = differs_.of(value),
                        .divergence = diverged_.of(value),
                        .unresolved_from = unresolved_.of(value)};
    evaluated.as_expected =
        has_expected_pieces(output) ? pieces_of(ranks_.exact().value(value), graph_, value) : evaluated.ranks;
    const auto compare_with = [&](ValueId reference) -> Match {
      if (reference == kNoValue) return {};
      if (output.rel_error) return {evaluated.ranks, one_.whole(reference)};
      // Scaled gradients may give NaN on both sides, and that shows no fault.
      return compare(evaluated.ranks, value, reference,
                     scaling_.factor != 1 ? NanPolicy::kEqualsNan : NanPolicy::kDiffers);
    };
    evaluated.with_one_device = compare_with(output.reference);
    // Values that are equal without noise in f64 are the same for the measures of a narrower type, so one of them is
    // enough.
    if (Match& match = evaluated.with_one_device;
        context_.is_large() && !is_full_ && !output.rel_error && graph_.type(value).dtype != DType::kF64 &&
        match.outcome == Match::kEqual && match.want.exists() && match.got.is_real == match.want.is_real) {
      match.want.replicas[0].cells = match.got.replicas[0].cells;
    }
    evaluated.with_equals = compare_with(output.equals);
    if (has_expected_values(output) && !has_expected_pieces(output) && !output.rel_error)
      evaluated.among_replicas = compare(evaluated.ranks, value, std::nullopt);
    return evaluated;
  }

  void conclude() {
    for (const auto& [site, claim] : claims_) {
      if (claim.unresolved) f64_.unchecked_claims.push_back(*claim.unresolved);
      if (claim.is_checked) continue;
      f64_.unchecked_claims.push_back(
          {{ErrorCode::kUncheckedClaim,
            "the single-device run never reaches this claim, so there is nothing to check it against", claim.span,
            "move the `assume` after the loop, so that the single-device run reaches it too"}});
    }
    f64_.suspect_gradients = gradients_.suspects(context_.output_values());
    if (!program_.has_own_reference) f64_.hidden_factors = on_ranks_.factors_against(on_one_device_);
    for (const auto& [site, source] : gradient_sources_) {
      if (source.is_zero && source.has_elements)
        f64_.zero_gradients.emplace_back(source.probes.begin(), source.probes.end());
    }
  }

  Context& context_;
  bool is_full_;
  const GradientScaling& scaling_;
  const CheckedProgram& program_ = context_.program();
  const Graph& graph_ = context_.graph();
  // Noise would only tell a gap from a fault, which the placement rules exclude. A large run saves that time and
  // memory.
  bool is_proven_ = context_.is_large() && !can_be_wrong(program_);
  int copies_ = is_full_ ? 2 * noisy_pairs(program_) : 0;
  BothObserved observed_ = reserve_pass(context_, copies_);
  Ensemble ranks_{context_, &Context::on_ranks, copies_, {.precision = DType::kF64}, observed_.on_ranks};
  Ensemble one_{context_,
                &Context::on_one_device,
                copies_,
                {.copy = static_cast<uint64_t>(copies_), .precision = DType::kF64},
                observed_.on_one_device};
  eval::ProbeFinder finder_{one_.exact(), [this]() -> const Instruction& { return step(one_); }};
  // Names that should hold one device's value: the outputs, and those that have held it before, as a weight has. Zeros
  // do not count, since a local sum starts from them too.
  std::set<std::string> equal_names_;
  std::set<ValueId> output_values_;
  std::set<ValueId> bounded_values_;  // the outputs with a rel_error, whose claims are not checked
  // These become F64Output's cause, divergence and unresolved_from.
  FaultTracker differs_{graph_};
  FaultTracker diverged_{graph_};
  FaultTracker unresolved_{graph_};
  ValueSet was_unequal_ = ValueSet(graph_.values.size());
  // The probes that differed beyond noise and have not been equal since. One that may rightly differ has no fault.
  std::map<std::vector<int>, std::optional<Fault>> divergences_;
  GradientTracker gradients_{graph_};
  OperandMagnitudes on_ranks_{graph_};
  OperandMagnitudes on_one_device_{program_.reference};
  std::map<std::vector<int>, GradientSource> gradient_sources_;
  std::map<int, Claim> claims_;
  F64Result f64_;
};

}  // namespace

F64Result compare_with_one_device(Context& context, Pass pass, const GradientScaling& scaling) {
  return OneDeviceComparator(context, pass, scaling).run();
}

Diagnostic ill_conditioned(const std::string& name, Span span, const std::string& detail) {
  return {ErrorCode::kIllConditioned,
          fmt::format("even in f64, rounding changes {} so much that it could hide a fault of 0.1%: {}", name, detail),
          span,
          "compare an earlier value, run fewer iterations, or avoid what magnifies rounding here, such as a difference "
          "of huge numbers, a row that is wholly masked, or the sign or order of values that differ only by rounding"};
}

}  // namespace spmdrun::verification

#include "interpreter/verify/one_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/cost.h"

namespace spmdrun::verification {
namespace {

const Instruction& source_of(const Graph& graph, ValueId value) {
  while (std::holds_alternative<op::View>(graph.definer(value).op)) value = graph.definer(value).operands[0];
  return graph.definer(value);
}

class Examination {
 public:
  Examination(Subject& subject, Look look, const GradientScaling& scaling)
      : program_(subject.program()),
        graph_(subject.graph()),
        is_close_(look == Look::kClose),
        is_scaled_(scaling.factor != 1),
        both_(subject, is_close_ ? 2 * noisy_pairs(program_) : 0, scaling,
              [this](const plain::Evaluator& evaluator, const Instruction& instruction) {
                on_one_device_.follow(evaluator, instruction, nullptr);
              }),
        was_unequal_(graph_.values.size()) {
    agreement_.always_equal.resize(graph_.values.size());
    for (const InputSource& input : program_.inputs) {
      const auto* generated = std::get_if<GeneratedTensor>(&input.values);
      const bool is_zeros = generated != nullptr && generated->kind == GeneratedTensor::kZeros;
      const AxisSet own = input.layout.axes_where(Placement::kPartial) | input.layout.axes_where(Placement::kVarying);
      if (!is_zeros && own == 0) shared_names_.insert(input.name);
    }
    for (const Output& output : program_.outputs) {
      shared_names_.insert(output.name);
      for (const ValueId alias : aliases_of(graph_, output.value)) {
        output_values_.insert(alias);
        if (output.rel_error) bounded_values_.insert(alias);
      }
    }
  }

  Agreement run() {
    while (!both_.ranks().done()) {
      const Instruction& instruction = both_.step_ranks();
      on_ranks_.follow(both_.ranks(), instruction, &differs_);
      for (Taint* taint : {&differs_, &lasting_gap_, &unresolved_}) taint->flow(instruction);
      if (is_close_ && !program_.has_own_reference) follow_varying_inputs(instruction);
      const auto* probe = std::get_if<op::Probe>(&instruction.op);
      if (probe == nullptr) continue;
      if (probe->purpose == op::Probe::kClaim) visit_claim(instruction, claims_[probe->site]);
      if (probe->purpose == op::Probe::kGradient) visit_gradient(instruction);
      if (probe->purpose == op::Probe::kBinding && is_close_) visit_binding(instruction, *probe);
    }
    both_.finish_one_device();
    for (const Output& output : program_.outputs) agreement_.outputs.push_back(evaluate(output));
    conclude();
    return std::move(agreement_);
  }

 private:
  struct Claim {
    Span span;
    bool is_checked = false;
    bool is_false = false;
    Blame unresolved;
  };
  struct GradientSource {
    std::set<const Instruction*> probes;
    bool has_elements = false;
    bool is_zero = true;
  };

  bool is_varying(ValueId value) const { return graph_.layout(value).axes_where(Placement::kVarying) != 0; }
  std::vector<int64_t> iterations_at(const Instruction& probe) const {
    return both_.ranks().cursor().iterations(probe);
  }

  MatchedProbe meet(ValueId value, ValueId reference, NanPolicy nans = NanPolicy::kEqualsNan) {
    return both_.meet(both_.on_ranks(value), value, reference, nans);
  }

  Description describe_match(const Instruction& probe, const MatchedProbe& matched) const {
    return describe(matched.match.elements, matched.got, matched.want, graph_, probe.operands[0]);
  }

  Fault fault_at(const Instruction& probe, ErrorCode code, const std::string& lead, const Description& found) const {
    std::vector<int64_t> iterations = iterations_at(probe);
    const std::string message = fmt::format("{}{}: {}", lead, iteration_text(iterations), found.text);
    return {{code, message, graph_.location(probe).span, found.help}, std::move(iterations)};
  }

  Fault unresolved_at(const Instruction& probe, const std::string& name, const std::string& detail) const {
    std::vector<int64_t> iterations = iterations_at(probe);
    return {ill_conditioned(name + iteration_text(iterations), graph_.location(probe).span, detail),
            std::move(iterations)};
  }

  static void start(Taint& taint, ValueId value, Fault fault) {
    taint.start(value, std::move(fault.diagnostic), std::move(fault.iterations));
  }

  void clear(ValueId value) {
    for (Taint* taint : {&differs_, &lasting_gap_, &unresolved_}) taint->clear(value);
  }

  // One device takes rank 0's, so the others are wrong until a collective replaces them.
  void follow_varying_inputs(const Instruction& instruction) {
    if (const auto* input = std::get_if<op::Input>(&instruction.op)) {
      const ValueId value = instruction.results[0];
      if (graph_.mesh.group_size(graph_.layout(value).axes_where(Placement::kVarying)) == 1) return;
      const InputSource& source = program_.inputs[input->index];
      const Side replicas = both_.on_ranks(value);
      if (!disagreement(replicas, first_replica(replicas), {})) return;
      differs_.start(
          value,
          {ErrorCode::kDiffersFromOneDevice,
           fmt::format("each rank starts from a {} of its own, and one device from rank 0's", source.name), source.span,
           fmt::format("give all ranks the same one first, with broadcast({}, root=0) in a per_rank block",
                       source.name)});
    } else if (std::holds_alternative<op::Collective>(instruction.op)) {
      for (size_t k = 0; k < instruction.operands.size(); ++k) {
        if (std::holds_alternative<op::Input>(source_of(graph_, instruction.operands[k]).op))
          differs_.clear(instruction.results[k]);
      }
    }
  }

  // Nothing is claimed about a varying value, but one that is equal is in the clear, and one in a loop may drift.
  void visit_binding(const Instruction& instruction, const op::Probe& probe) {
    const ValueId value = instruction.operands[0];
    const bool is_in_loop = !iterations_at(instruction).empty();
    const bool is_tainted = differs_.of(value) || lasting_gap_.of(value) || unresolved_.of(value);
    if (is_varying(value) && !is_tainted && !is_in_loop) return;
    const std::optional<ValueId> reference = both_.counterpart(instruction);
    if (!reference) return;
    const MatchedProbe matched = meet(value, *reference);
    if (matched.match.outcome != Match::kEqual) was_unequal_[value] = true;
    agreement_.always_equal[value] = !was_unequal_[value];

    if (matched.match.outcome == Match::kEqual) {
      clear(value);
      if (!plain_gaps_.empty()) plain_gaps_.erase(plain::site_of_probe(graph_, instruction));
      if (!is_zero(matched.got)) shared_names_.insert(probe.name);
      if (is_in_loop) both_.restart_if_noisy(value, *reference, matched);
      return;
    }
    if (matched.match.outcome == Match::kDifferent) note_difference(instruction, probe, matched);
    const auto gap = is_in_loop ? plain_gaps_.find(plain::site_of_probe(graph_, instruction)) : plain_gaps_.end();
    if (gap != plain_gaps_.end() && gap->second) {
      if (!lasting_gap_.of(value)) start(lasting_gap_, value, *gap->second);
    } else if (matched.match.outcome == Match::kUnresolved && !unresolved_.of(value) && !is_varying(value)) {
      start(unresolved_, value, unresolved_at(instruction, probe.name, describe_match(instruction, matched).text));
    }
  }

  void note_difference(const Instruction& instruction, const op::Probe& probe, const MatchedProbe& matched) {
    const ValueId value = instruction.operands[0];
    const auto difference = [&] {
      return fault_at(instruction, ErrorCode::kDiffersFromOneDevice, probe.name + " leaves one device's value here",
                      describe_match(instruction, matched));
    };
    if (!is_varying(value) && !differs_.of(value) && !is_local_by_nature(value, matched.match.elements))
      start(differs_, value, difference());
    if (matched.match.elements.shapes_differ || graph_.type(value).is_number) return;
    const auto [gap, is_new] = plain_gaps_.try_emplace(plain::site_of_probe(graph_, instruction));
    if (!is_new) return;
    // Right programs have values that differ too, such as a local loss or a sum that is divided later.
    const bool should_be_equal = shared_names_.contains(probe.name) || output_values_.contains(value);
    if (should_be_equal ||
        (!is_varying(value) && !is_mesh_factor(constant_ratio(matched.got, matched.want), graph_.mesh)))
      gap->second = differs_.of(value) ? *differs_.of(value) : difference();
  }

  // A rank's sizes, and what it makes to those sizes, are meant to differ from one device's.
  bool is_local_by_nature(ValueId value, const Disagreement& found) const {
    return graph_.type(value).is_number ||
           (found.shapes_differ && !std::holds_alternative<op::Collective>(source_of(graph_, value).op));
  }

  void visit_gradient(const Instruction& instruction) {
    const ValueId value = instruction.operands[0];
    if (as_gradient_source(instruction) != nullptr) {
      if (!graph_.location(instruction).per_rank) return;
      GradientSource& source = gradient_sources_[plain::site_of_probe(graph_, instruction)];
      if (source.is_zero) {
        const Side pieces = pieces_of(both_.ranks().value(value), graph_, value);
        source.probes.insert(&instruction);
        source.has_elements |= count_elements(pieces) > 0;
        source.is_zero = is_zero(pieces);
      }
    }
    if (is_varying(value)) return;
    const std::optional<ValueId> reference = both_.counterpart(instruction);
    if (!reference) return;
    if (program_.lossy_values.contains(value)) return visit_lossy_gradient(instruction, *reference);
    const MatchedProbe matched = meet(value, *reference);
    if (matched.match.outcome == Match::kEqual) {
      gradients_.agrees(value);
      return clear(value);
    }
    if (matched.match.outcome == Match::kUnresolved) return;
    const auto difference = [&](ErrorCode code) {
      return fault_at(instruction, code, "this gradient differs from one device's",
                      describe_match(instruction, matched));
    };
    gradients_.differs(value, [&] {
      return GradientDifference{value, difference(ErrorCode::kHiddenFault),
                                is_mesh_factor(constant_ratio(matched.got, matched.want), graph_.mesh)};
    });
    if (is_close_ && !differs_.of(value) && !is_local_by_nature(value, matched.match.elements))
      start(differs_, value, difference(ErrorCode::kDiffersFromOneDevice));
  }

  // After a lossy codec only a factor is telling, and only before the weights have drifted from one device's.
  void visit_lossy_gradient(const Instruction& instruction, ValueId reference) {
    const ValueId value = instruction.operands[0];
    const std::vector<int64_t> iterations = iterations_at(instruction);
    if (std::any_of(iterations.begin(), iterations.end(), [](int64_t iteration) { return iteration > 0; })) return;
    const std::optional<double> factor =
        rough_mesh_factor(both_.on_ranks(value), both_.on_one_device(reference), graph_.mesh);
    if (!factor) return gradients_.agrees(value);
    gradients_.differs(value, [&] {
      return GradientDifference{value,
                                fault_at(instruction, ErrorCode::kHiddenFault,
                                         "this gradient differs from one device's by far more than its codec loses",
                                         describe_factor(*factor, graph_.mesh)),
                                true};
    });
  }

  // Where one device has no such value, the replicas at least must be equal.
  void visit_claim(const Instruction& instruction, Claim& claim) {
    const ValueId value = instruction.operands[0];
    claim.span = graph_.location(instruction).span;
    const bool is_bounded = bounded_values_.contains(value);
    const bool has_counterpart = !program_.has_own_reference && !program_.lossy_values.contains(value) && !is_bounded;
    const std::optional<ValueId> reference = has_counterpart ? both_.counterpart(instruction) : std::nullopt;
    claim.is_checked |= reference || !has_counterpart;
    if (is_bounded) return;

    const MatchedProbe matched =
        reference ? meet(value, *reference, NanPolicy::kDiffers) : both_.meet_replicas(both_.on_ranks(value), value);
    if (reference && matched.match.outcome == Match::kEqual) clear(value);
    if (matched.match.outcome == Match::kEqual || claim.is_false) return;
    Description found = reference ? describe_match(instruction, matched)
                                  : Description{describe_replicas(matched.match.elements, matched.got)};
    if (matched.match.outcome == Match::kUnresolved && !lasting_gap_.of(value)) {
      if (!unresolved_.of(value)) start(unresolved_, value, unresolved_at(instruction, "this value", found.text));
      if (!claim.unresolved) claim.unresolved = unresolved_.of(value);
      return;
    }
    claim.is_false = true;
    if (!reference) found.help = "look for a collective that is missing, or claim the placement that it really has";
    const std::string lead = fmt::format("taken as {}, {}", graph_.layout(value).placement_text(graph_.mesh),
                                         reference ? "this is not one device's value" : "its replicas differ");
    const Fault fault = fault_at(instruction, ErrorCode::kFalseClaim, lead, found);
    // What differs from one device after a lossy codec is no cause of replicas that differ.
    if (!differs_.of(value) || !reference) start(differs_, value, fault);
    if (!agreement_.cause_of_false_claim) agreement_.cause_of_false_claim = differs_.of(value);
    agreement_.false_claims.push_back(fault.diagnostic);
  }

  Evaluated evaluate(const Output& output) {
    const ValueId value = output.value;
    Evaluated evaluated{.ranks = both_.on_ranks(value),
                        .cause = differs_.of(value),
                        .lasting_gap = lasting_gap_.of(value),
                        .unresolved_from = unresolved_.of(value)};
    evaluated.as_expected =
        has_expected_pieces(output) ? pieces_of(both_.ranks().value(value), graph_, value) : evaluated.ranks;
    const auto compare = [&](ValueId reference, Side& side, Match& found) {
      if (reference == kNoValue) return;
      if (output.rel_error) {
        side = both_.on_one_device(reference);
        return;
      }
      // Scaled gradients may give NaN on both sides, and that shows no fault.
      MatchedProbe matched =
          both_.meet(evaluated.ranks, value, reference, is_scaled_ ? NanPolicy::kEqualsNan : NanPolicy::kDiffers);
      side = std::move(matched.want);
      found = std::move(matched.match);
    };
    compare(output.reference, evaluated.one_device, evaluated.with_one_device);
    compare(output.equals, evaluated.equals, evaluated.with_equals);
    if (has_expected_values(output) && !has_expected_pieces(output) && !output.rel_error)
      evaluated.among_replicas = both_.meet_replicas(evaluated.ranks, value).match;
    return evaluated;
  }

  void conclude() {
    for (const auto& [site, claim] : claims_) {
      if (claim.unresolved) agreement_.unchecked_claims.push_back(*claim.unresolved);
      if (claim.is_checked) continue;
      agreement_.unchecked_claims.push_back(
          {{ErrorCode::kUncheckedClaim, "one device never reaches this claim, so there is nothing to check it against",
            claim.span, "make the claim after the loop, where one device arrives too"}});
    }
    agreement_.suspect_gradients = gradients_.suspects(program_.outputs);
    if (!program_.has_own_reference) agreement_.hidden_factors = on_ranks_.factors_against(on_one_device_);
    for (const auto& [site, source] : gradient_sources_) {
      if (source.is_zero && source.has_elements)
        agreement_.zero_gradients.emplace_back(source.probes.begin(), source.probes.end());
    }
  }

  const CheckedProgram& program_;
  const Graph& graph_;
  bool is_close_;
  bool is_scaled_;
  Lockstep both_;
  // The outputs, and the names that have held one device's value. Zeros do not count: a local sum starts from them too.
  std::set<std::string> shared_names_;
  std::set<ValueId> output_values_;
  std::set<ValueId> bounded_values_;  // the outputs with a rel_error, which is all that they are held to
  Taint differs_{graph_};
  Taint lasting_gap_{graph_};
  Taint unresolved_{graph_};
  ValueSet was_unequal_;
  // The steps that plainly differed and have not been equal since. A right program may have those without a fault.
  std::map<std::vector<int>, std::optional<Fault>> plain_gaps_;
  GradientLedger gradients_{graph_};
  OperandMagnitudes on_ranks_{graph_};
  OperandMagnitudes on_one_device_{program_.reference};
  std::map<std::vector<int>, GradientSource> gradient_sources_;
  std::map<int, Claim> claims_;
  Agreement agreement_;
};

}  // namespace

Agreement compare_with_one_device(Subject& subject, Look look, const GradientScaling& scaling) {
  return Examination(subject, look, scaling).run();
}

Diagnostic ill_conditioned(const std::string& name, Span span, const std::string& detail) {
  return {
      ErrorCode::kIllConditioned,
      fmt::format("even in f64, rounding moves {} so far that a fault of 0.1% could hide behind it: {}", name, detail),
      span,
      "compare an earlier value, run fewer iterations, or avoid what magnifies rounding here, such as a difference "
      "of huge numbers, a row that is wholly masked, or the sign or order of values that are equal but for rounding"};
}

}  // namespace spmdrun::verification

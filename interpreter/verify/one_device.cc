#include "interpreter/verify/one_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/ensemble.h"
#include "interpreter/verify/gradient_ledger.h"

namespace spmdrun::verification {
namespace {

using plain::Evaluator;

constexpr const char* kPhase = "comparing with one device";

const Instruction& source_of(const Graph& graph, ValueId value) {
  while (std::holds_alternative<form::View>(graph.definer(value).form)) value = graph.definer(value).operands[0];
  return graph.definer(value);
}

// A value on the ranks and its counterpart on one device.
struct Meeting {
  Side got;
  Side want;
  std::optional<Disagreement> found;
};

class Examination {
 public:
  Examination(Subject& subject, Look look)
      : subject_(subject),
        graph_(subject.graph()),
        copies_(look == Look::kClose ? 2 * noisy_pairs(subject.program()) : 0),
        ranks_(subject, &Subject::on_ranks, copies_, {.precision = DType::kF64}),
        one_(subject, &Subject::on_one_device, copies_, {static_cast<uint64_t>(copies_), DType::kF64}),
        taint_(graph_) {}

  Agreement run() {
    while (!ranks_.exact().done()) {
      const Instruction& instruction = ranks_.step(kPhase);
      taint_.flow(instruction);
      if (copies_ > 0) follow_varying_inputs(instruction);
      if (const auto* mark = std::get_if<form::Mark>(&instruction.form)) visit(instruction, *mark);
    }
    while (!one_.exact().done()) one_.step(kPhase);
    compare_outputs();
    for (const auto& [site, claim] : claims_) {
      if (claim.is_reached) continue;
      agreement_.unreached_claims.push_back({.code = "unchecked-claim",
                                             .message = "one device never reaches this claim, so it is not checked",
                                             .span = claim.span,
                                             .help = "make the claim after the loop, where one device arrives too",
                                             .severity = Diagnostic::kWarning});
    }
    agreement_.hidden_fault = gradients_.unmended();
    return std::move(agreement_);
  }

 private:
  struct Claim {
    Span span;
    bool is_reached = false;
    bool is_false = false;
  };

  Meeting meet(ValueId value, ValueId reference, bool nan_equals_nan) const {
    Meeting meeting{ranks_.whole(value), one_.whole(reference)};
    Leeway leeway = tight_in_f64();
    leeway.nan_equals_nan = nan_equals_nan;
    meeting.found = disagreement(meeting.got, meeting.want, leeway);
    if (meeting.found && !meeting.found->shapes_differ && copies_ > 0) {
      leeway.wobbles = {ranks_.wobble(value, meeting.got), one_.wobble(reference, meeting.want)};
      meeting.found = disagreement(meeting.got, meeting.want, leeway);
    }
    return meeting;
  }

  std::vector<int64_t> iterations_at(const Instruction& mark) const { return ranks_.exact().cursor().iterations(mark); }

  Diagnostic report(const char* code, const std::string& lead, const Instruction& mark, const Meeting& meeting) const {
    const Description description = describe(*meeting.found, meeting.got, meeting.want, graph_, mark.operands[0]);
    const std::string when = iteration_text(iterations_at(mark));
    return {code, fmt::format("{}{}: {}", lead, when, description.text), graph_.origin(mark).span, description.help};
  }

  // One device takes rank 0's, so the others are wrong until a collective replaces them.
  void follow_varying_inputs(const Instruction& instruction) {
    if (const auto* input = std::get_if<form::Input>(&instruction.form)) {
      const ValueId value = instruction.results[0];
      if (graph_.mesh.group_size(graph_.layout(value).axes_where(Placement::kVarying)) == 1) return;
      const InputSource& source = subject_.program().inputs[input->index];
      const Side replicas = ranks_.whole(value);
      if (!disagreement(replicas, {replicas.is_real, false, {replicas.replicas[0]}}, {})) return;
      taint_.start(
          value,
          {"differs-from-one-device",
           fmt::format("each rank starts from a {} of its own, and one device from rank 0's", source.name), source.span,
           fmt::format("give all ranks the same one first, with broadcast({}, root=0) in a per_rank block",
                       source.name)});
    } else if (std::holds_alternative<form::Collective>(instruction.form)) {
      for (size_t k = 0; k < instruction.operands.size(); ++k) {
        if (std::holds_alternative<form::Input>(source_of(graph_, instruction.operands[k]).form))
          taint_.clear(instruction.results[k]);
      }
    }
  }

  void visit(const Instruction& instruction, const form::Mark& mark) {
    const ValueId value = instruction.operands[0];
    if (mark.purpose == form::Mark::kClaim && subject_.program().lossy_claims.contains(value)) return;
    const bool is_varying = graph_.layout(value).axes_where(Placement::kVarying) != 0;
    if (mark.purpose == form::Mark::kClaim) claims_[mark.site].span = graph_.origin(instruction).span;

    // Nothing is claimed about a varying value, but one that agrees is in the clear.
    const bool is_telling =
        mark.purpose == form::Mark::kBinding ? copies_ > 0 && (!is_varying || taint_.of(value)) : !is_varying;
    const std::optional<ValueId> reference =
        is_telling ? finder_.seek(ranks_.exact().cursor().key(instruction)) : std::nullopt;
    if (!reference) return;

    const Meeting meeting = meet(value, *reference, mark.purpose != form::Mark::kClaim);
    if (mark.purpose == form::Mark::kClaim) return check_claim(instruction, claims_[mark.site], meeting);
    const bool is_gradient = mark.purpose == form::Mark::kGradient;
    const auto difference = [&](const char* code) {
      return report(
          code, is_gradient ? "this gradient differs from one device's" : mark.name + " leaves one device's value here",
          instruction, meeting);
    };
    if (is_gradient) gradients_.record(instruction, !meeting.found, [&] { return difference("hidden-fault"); });
    if (!meeting.found) {
      taint_.clear(value);
    } else if (copies_ > 0 && !taint_.of(value) && !is_local_by_nature(value, *meeting.found)) {
      taint_.start(value, difference("differs-from-one-device"), iterations_at(instruction));
    }
  }

  // A rank's sizes, and what it makes to those sizes, are meant to differ from one device's.
  bool is_local_by_nature(ValueId value, const Disagreement& found) const {
    return graph_.type(value).is_number ||
           (found.shapes_differ && !std::holds_alternative<form::Collective>(source_of(graph_, value).form));
  }

  void check_claim(const Instruction& instruction, Claim& claim, const Meeting& meeting) {
    const ValueId value = instruction.operands[0];
    claim.is_reached = true;
    if (!meeting.found) return taint_.clear(value);
    if (claim.is_false) return;
    claim.is_false = true;
    const std::string placement = graph_.layout(value).placement_text(graph_.mesh);
    Diagnostic diagnostic = report("false-claim", fmt::format("taken as {}, this is not one device's value", placement),
                                   instruction, meeting);
    if (diagnostic.help.empty())
      diagnostic.help = "mend the steps that make the value, or claim the placement that it really has";
    if (!taint_.of(value)) taint_.start(value, diagnostic, iterations_at(instruction));
    if (!agreement_.cause_of_false_claim) agreement_.cause_of_false_claim = taint_.of(value);
    agreement_.false_claims.push_back(std::move(diagnostic));
  }

  void compare_outputs() {
    std::vector<Side> ranks = subject_.outputs_of(ranks_.exact(), kPhase);
    std::vector<Side> one_device = subject_.outputs_of(one_.exact(), kPhase);
    for (size_t i = 0; i < ranks.size(); ++i) {
      const Output& output = subject_.program().outputs[i];
      Evaluated evaluated{std::move(ranks[i]), std::move(one_device[i]), std::nullopt, taint_.of(output.value)};
      if (!has_expected_values(output) && !output.rel_error) {
        evaluated.disagreement = meet(output.value, wanted_value(output), false).found;
      }
      agreement_.outputs.push_back(std::move(evaluated));
    }
  }

  Subject& subject_;
  const Graph& graph_;
  int copies_;
  Ensemble ranks_;
  Ensemble one_;
  plain::MarkFinder finder_{one_.exact(), [this]() -> const Instruction& { return one_.step(kPhase); }};
  Taint taint_;
  GradientLedger gradients_{graph_};
  std::map<int, Claim> claims_;
  Agreement agreement_;
};

}  // namespace

bool Agreement::is_complete() const {
  return false_claims.empty() && !hidden_fault &&
         std::none_of(outputs.begin(), outputs.end(),
                      [](const Evaluated& output) { return output.disagreement.has_value(); });
}

Agreement compare_with_one_device(Subject& subject, Look look) { return Examination(subject, look).run(); }

}  // namespace spmdrun::verification

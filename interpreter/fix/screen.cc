#include "interpreter/fix/screen.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <set>

#include "interpreter/perf/traffic.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/verify.h"

namespace spmdrun::fix {
namespace {

using verification::Comparand;

constexpr double kNegligibleCost = 1e6;

double cost_of_both_sides(const CheckedProgram& program) {
  return verification::evaluation_cost(program.graph) + verification::evaluation_cost(program.reference);
}

// By the law of cosines, two vectors point the same way if their distance is the difference of their norms.
bool is_off_by_a_factor(const Comparand& got, const Comparand& want) {
  const Comparand first = first_replica(got);
  const double apart = verification::distance(first, first_replica(want)).finite;
  return apart > 0 && std::fabs(apart - std::fabs(norm(first) - norm(first_replica(want)))) <= kSameValue * apart;
}

}  // namespace

bool keeps_outputs(const CheckedProgram& before, const CheckedProgram& after) {
  const auto is_kept = [](const Placement& was, const Placement& now) {
    return was == now || (was.kind == Placement::kVarying && now.kind == Placement::kReplicated);
  };
  return std::ranges::equal(before.outputs, after.outputs, [&](const Output& a, const Output& b) {
    const Type& was = before.graph.type(a.value);
    const Type& now = after.graph.type(b.value);
    return a.name == b.name && was.dtype == now.dtype &&
           std::ranges::equal(was.layout.placements, now.layout.placements, is_kept);
  });
}

Screen::Screen(const Subject& subject, const Draft& original, const Overrides& overrides, const Timer& timer)
    : subject_(subject),
      original_(original),
      overrides_(overrides),
      timer_(timer),
      structure_(structure_of(original.program)),
      ranks_(evaluate_ranks(original.program, timer)),
      one_device_(evaluate_one_device(original.program, timer)),
      names_on_ranks_(names_on_ranks(original.program, timer)),
      names_on_one_device_(names_on_one_device(original.program, timer)) {
  // A missing gather can give each rank the work of all, but no right edit makes the work grow without bound.
  constexpr int kMaxGrowth = 16;

  max_cost_ = kNegligibleCost +
              cost_of_both_sides(original.program) * std::min(2 * original.program.graph.mesh.ranks(), kMaxGrowth);
  constexpr double kNegligibleBytes = 64 << 20;
  max_bytes_ = kNegligibleBytes + 2 * verification_bytes(original.program).alone;
  for (const Output& output : original.program.outputs) expected_.push_back(verification::expected_values(output));
  misfit_ = misfit_of(ranks_, one_device_);
}

Screen::Structure Screen::structure_of(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  std::vector<ValueId> outputs;
  for (const Output& output : program.outputs) outputs.push_back(output.value);
  const verification::ValueSet is_used = verification::ancestors(graph, outputs);
  std::set<int> claims;
  std::set<Span> collectives;
  Structure structure;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe != nullptr && probe->purpose == op::Probe::kClaim) claims.insert(probe->site);
    if (std::holds_alternative<op::Input>(instruction.op) && is_used[instruction.results[0]]) ++structure.used_inputs;
    if (std::holds_alternative<op::Collective>(instruction.op) &&
        std::ranges::any_of(instruction.results, [&](ValueId result) { return is_used[result]; }))
      collectives.insert(graph.location(instruction).span);
    if (!std::holds_alternative<op::DotGeneral>(instruction.op) && !verification::is_attention(instruction.op))
      continue;
    const Layout& result = graph.layout(instruction.results[0]);
    // The elements that it reads and writes are enough to tell whether a product has grown.
    auto work = static_cast<double>(element_count(result.local_shape(0)));
    for (const ValueId operand : instruction.operands)
      work += static_cast<double>(element_count(graph.layout(operand).local_shape(0)));
    work *= static_cast<double>(graph.executions(instruction));
    structure.work += work;
    structure.repeated_work += work * (1 - 1.0 / graph.mesh.group_size(result.axes_where(Placement::kReplicated)));
  }
  structure.claims = claims.size();
  structure.used_collectives = collectives.size();
  return structure;
}

Misfit Screen::misfit_of(const Values& ranks, const OneDevice& one_device) const {
  Misfit misfit;
  for (size_t i = 0; i < ranks.size(); ++i) {
    const Comparand& got = ranks[i];
    const Comparand& want = expected_[i].exists()           ? expected_[i]
                            : one_device.equals[i].exists() ? one_device.equals[i]
                                                            : one_device.outputs[i];
    // A bound is for the run, whose rounding may take it to either side of the f64 evaluation.
    const double bound = 2 * original_.program.outputs[i].rel_error.value_or(0);
    const double tolerance = std::max(bound, expected_[i].exists() ? kNearExpectedValues : kSameValue);
    const double error = error_between(got, want);
    if (error <= tolerance) continue;
    misfit.error += 1 - 1 / (1 + error);
    misfit.faults += !got.by_piece && std::isfinite(error) && is_off_by_a_factor(got, want) ? 1 : 2;
    if (!got.by_piece && error_between(got, first_replica(got)) > tolerance) ++misfit.faults;
  }
  return misfit;
}

bool Screen::is_affordable(const CheckedProgram& program) const {
  const double cost = cost_of_both_sides(program);
  return cost <= max_cost_ && (cost <= kNegligibleCost || verification_bytes(program).alone <= max_bytes_);
}

// An expectation that the ranks and one device miss alike shows a wrong formula. A factor of size() may meet it by
// luck.
bool Screen::leaves_one_device(const CheckedProgram& program, const Values& ranks) const {
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (!one_device_.outputs[i].exists() || program.outputs[i].rel_error) continue;
    const auto agrees = [&](const CheckedProgram& some, const Comparand& got) {
      const Comparand& whole = one_device_.outputs[i];
      const Comparand want = got.by_piece ? cut_into_pieces(whole, some.graph, some.outputs[i].value) : whole;
      return want.exists() && error_between(got, want) <= kSameValue;
    };
    if (agrees(original_.program, ranks_[i]) && !agrees(program, ranks[i])) return true;
  }
  return false;
}

// The outputs may not notice, as a softmax ignores its shift, or one wrong factor may cancel another.
bool Screen::spoils_a_named_value(const CheckedProgram& program) const {
  const NamedValues on_ranks = names_on_ranks(program, timer_);
  const NamedValues on_one_device = names_on_one_device(program, timer_);
  return std::ranges::any_of(names_on_one_device_, [&](const auto& entry) {
    const Fingerprint& right = entry.second;
    const auto is_whole = [&](const NamedValues& names, bool is_right) {
      const auto value = names.find(entry.first);
      return value != names.end() && value->second.replicas_agree && value->second.shape == right.shape &&
             right.matches(value->second) == is_right;
    };
    return is_whole(on_one_device, false) || (is_whole(names_on_ranks_, true) && is_whole(on_ranks, false));
  });
}

Screened Screen::test_program(const CheckedProgram& program, const EditKind& kind) const {
  const bool replaces_literal = kind.replaces_literal;
  if (!keeps_outputs(original_.program, program) || !is_affordable(program)) return {};
  // An edit may not pass by leaving a claim unchecked, or an input unused.
  const Structure structure = structure_of(program);
  if (structure.claims < structure_.claims || structure.used_inputs < structure_.used_inputs) return {};
  if (!kind.may_bypass_collectives && structure.used_collectives < structure_.used_collectives) return {};
  // Gathering the inputs, or cutting only the result, makes any program right.
  if (!kind.may_repeat_work && structure.work > structure_.work && structure.repeated_work > structure_.repeated_work)
    return {};
  const Values ranks = evaluate_ranks(program, timer_);
  if (replaces_literal && !are_same(ranks, ranks_)) return {};
  const Misfit misfit =
      replaces_literal ? misfit_of(ranks, evaluate_one_device(program, timer_)) : misfit_of(ranks, one_device_);
  if (misfit.faults > 0 || !program.warnings.empty()) return {Screened::kWrong, misfit};
  if (!replaces_literal &&
      (leaves_one_device(program, ranks) || !are_same(evaluate_one_device(program, timer_), one_device_) ||
       spoils_a_named_value(program)))
    return {};
  Screened passed = {Screened::kPassed};
  for (const TrafficRow& row : count_traffic(program.graph)) passed.bytes += row.bytes;
  return passed;
}

Screened Screen::test(const Candidate& candidate) const try {
  const Draft draft(subject_, apply_edits(original_.text(), candidate.edits), overrides_);
  return test_program(draft.program, candidate.kind);
} catch (const Refusal& refusal) {
  const bool needs_rule = refusal.diagnostics.front().code == ErrorCode::kGradientRuleUnstated ||
                          refusal.diagnostics.front().code == ErrorCode::kGradientThroughMax;
  return {needs_rule ? Screened::kNeedsGradientRule : Screened::kInvalid};
} catch (const OutOfTime&) {
  throw;
} catch (const std::exception&) {
  return {};
}

bool Screen::may_build_on(const Candidate& candidate) const try {
  if (candidate.kind.replaces_literal) return true;
  const Draft draft(subject_, apply_edits(original_.text(), candidate.edits), overrides_);
  return are_same(evaluate_one_device(draft.program, timer_), one_device_);
} catch (const Refusal&) {
  return false;
}

bool Screen::is_unused_on_ranks(Span literal) const try {
  const std::string other = "(" + std::string(original_.sources.text(literal)) + " + 1)";
  const Draft draft(subject_, apply_edits(original_.text(), {{literal, other}}), overrides_);
  return misfit_.faults > 0 && is_affordable(draft.program) && are_same(evaluate_ranks(draft.program, timer_), ranks_);
} catch (const Refusal&) {
  return false;
}

}  // namespace spmdrun::fix

#include "interpreter/verify/audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/conditions.h"
#include "interpreter/verify/error_bound.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/integer_audit.h"
#include "interpreter/verify/rounding.h"
#include "ops/ir/element.h"

namespace spmdrun::verification {
namespace {

constexpr const char* kMachineHelp =
    "the program is not at fault: suspect the hardware, a library or spmdrun itself, and try another back end";
constexpr const char* kOrderOrMachineHelp =
    "cuBLAS and NCCL choose the order of their sums, and one order may overflow where another does not. If the values "
    "come near their type's limit, scale them down or use a wider type. If not, suspect the hardware, a library or "
    "spmdrun itself, and try another back end";

// For a bucket, it also names the tensor that `result` is.
std::string name_of_step(const Instruction& instruction, size_t result) {
  if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
    const std::string kind(name_of(collective->kind));
    return collective->labels.size() > 1 ? fmt::format("the {} of {}", kind, collective->labels.at(result)) : kind;
  }
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map != nullptr && map->formula != ElementwiseOp::kCopy) return fmt::format("`{}`", name_of(map->formula));
  if (std::holds_alternative<op::Input>(instruction.op)) return "this input";
  if (const auto* attention = std::get_if<op::Attention>(&instruction.op);
      attention != nullptr && attention->is_spelt_out)
    return "the attention that contains this step";
  if (is_attention(instruction.op)) return "attention";
  return std::holds_alternative<op::DotGeneral>(instruction.op) ? "this matrix product" : "this step";
}

struct ElementIndex {
  int rank = 0;
  int64_t element = 0;
};

// The first element that is not finite and for which `is_wanted(value, index)` holds.
template <class IsWanted>
std::optional<ElementIndex> find_non_finite(const PerRankTensor& tensor, const IsWanted& is_wanted) {
  for (int rank = 0; rank < std::ssize(tensor); ++rank) {
    if (!tensor[rank] || (rank > 0 && tensor[rank] == tensor[rank - 1])) continue;
    const eval::Cells& cells = *tensor[rank];
    const auto first = eval::first_where(std::ssize(cells), [&](int64_t i) { return !std::isfinite(cells[i].real); });
    for (int64_t i = first.value_or(std::ssize(cells)); i < std::ssize(cells); ++i) {
      if (!std::isfinite(cells[i].real) && is_wanted(cells[i].real, ElementIndex{rank, i}))
        return ElementIndex{rank, i};
    }
  }
  return std::nullopt;
}

// Zeros of either sign are equal, and so are all NaNs.
std::optional<int> first_unequal_rank(const PerRankTensor& a, const PerRankTensor& b, DType dtype) {
  const auto same = [is_real = is_float(dtype)](eval::Cell x, eval::Cell y) {
    return x.integer == y.integer || (is_real && equal_or_both_nan(x.real, y.real));
  };
  for (int rank = 0; rank < std::ssize(b); ++rank) {
    if (!b[rank] || (rank > 0 && b[rank] == b[rank - 1] && a[rank] == a[rank - 1])) continue;
    if (!a[rank] || !std::ranges::equal(*b[rank], *a[rank], same)) return rank;
  }
  return std::nullopt;
}

Tolerance tolerance_between_runs(DType dtype) {
  // Neighbouring floats are at most two roundoffs apart.
  Tolerance tolerance = {.relative = 2 * unit_roundoff(dtype), .typical = 2 * unit_roundoff(dtype)};
  if (!is_narrow_float(dtype)) tolerance = dtype == DType::kF32 ? tight_in_f32() : tight_in_f64();
  tolerance.nan_equals_nan = true;
  return tolerance;
}

// Steps an evaluator beside the replay. Its rule checks the replay's results, and then adopts them.
class Auditor : public ReplayObserver {
 public:
  explicit Auditor(Context& context) : context_(context), noise_(context.program().outputs.size()) {
    const bool audits_integers = rounding_can_change_integers(context.program());
    context.reserve(kAuditing, [&] { return bytes_to_audit(context.program(), audits_integers); });
    if (audits_integers) integers_.emplace(context, evaluator_);
    for (size_t i = 0; i < context.program().outputs.size(); ++i) awaited_outputs_.emplace(context.output(i).value, i);
  }

  bool wants(int at) const override { return is_on_device(evaluator_, graph_.instructions[at]); }

  void observe(const Cursor& /*cursor*/, std::vector<Pieces> values) override {
    replayed_ = std::move(values);
    while (replayed_) step();
  }

  Audit finish() {
    while (!evaluator_.done()) step();
    if (!awaited_outputs_.empty()) fail(ErrorCode::kInternalError, {}, "the replay ended without one of the outputs");
    for (size_t i = 0; i < context_.program().outputs.size(); ++i) {
      const Output& output = context_.output(i);
      const ValueId value = output.value;
      // The audit sees only the replay, so the run's outputs must be the same as the replay's.
      if (const std::optional<int> rank = miscomputed_.of(value) ? std::nullopt : find_differing_rank(i)) {
        report_miscomputed(
            value, fmt::format("on rank {}, a second run gave a different {} than the first run", *rank, output.name),
            output.span, reordered_.of(value) ? kOrderOrMachineHelp : kMachineHelp);
      }
      audit_.outputs.push_back({miscomputed_.of(value), overflowed_.of(value), made_infinite_.of(value),
                                made_nan_.of(value), integers_ ? integers_->changed(value) : nullptr,
                                integers_ ? integers_->too_coarse(value) : nullptr, saturated_.of(value)});
    }
    return std::move(audit_);
  }

 private:
  void step() {
    const Instruction& next = graph_.instructions[evaluator_.cursor().at()];
    for (FaultTracker* tracker : {&miscomputed_, &overflowed_, &made_infinite_, &made_nan_, &saturated_, &reordered_})
      tracker->flow(next);
    if (!context_.run().is_deterministic && is_library_sum(graph_, next)) {
      for (const ValueId result : next.results) {
        if (is_float(graph_.type(result).dtype) && !reordered_.of(result)) reordered_.start(result, {});
      }
    }
    context_.step(evaluator_, kAuditing);
    if (integers_) integers_->step();
    if (decides_branch(evaluator_, next))
      audit_.conditions.push_back(eval::truth_of(evaluator_.value(next.results[0])));
    for (const ValueId value : evaluator_.results()) {
      while (const auto output = awaited_outputs_.extract(value)) {
        if (first_unequal_rank(in_the_run(output.mapped()), evaluator_.value(value), graph_.type(value).dtype))
          unequal_outputs_[output.mapped()] = evaluator_.value(value);
      }
    }
  }

  PerRankTensor in_the_run(size_t output) const {
    return eval::to_per_rank(context_.run().outputs[output], graph_.layout(context_.output(output).value), graph_.mesh);
  }

  std::vector<PerRankTensor> adopt(int at, const Operands& operands) {
    const Instruction& instruction = graph_.instructions[at];
    if (!wants(at)) return eval::compute(graph_, instruction, operands);
    std::vector<Pieces> replayed = std::exchange(replayed_, std::nullopt).value();
    replayed.resize(instruction.results.size());
    std::vector<PerRankTensor> results;
    for (size_t k = 0; k < replayed.size(); ++k) results.push_back(validated(std::move(replayed[k]), instruction, k));
    if (const std::optional<BoundViolation> violation = find_violation(graph_, instruction, operands, results)) {
      report_miscomputed(
          instruction.results[violation->result],
          fmt::format("the machine computed {} incorrectly{} is {}, but its operands give {}",
                      name_of_step(instruction, violation->result),
                      place_text(instruction, violation->result, {violation->rank, violation->element}),
                      number_text(violation->got, violation->exact), number_text(violation->exact, violation->got)),
          span_in_program(graph_, graph_.location(instruction)), kMachineHelp, iterations_at(instruction));
    } else if (std::holds_alternative<op::Input>(instruction.op)) {
      // The evaluator can then drop it, and read it again.
      results = eval::compute(graph_, instruction, operands);
    }
    for (size_t k = 0; k < results.size(); ++k) {
      follow_non_finite(instruction, operands, k, results[k]);
      follow_saturation(instruction, operands, k);
    }
    for (size_t k = 0; k < instruction.operands.size(); ++k) {
      if (overflowed_.of(instruction.operands[k]))
        audit_.overflow_tests.record(graph_, evaluator_.cursor(), operands, k, results[0]);
    }
    return results;
  }

  PerRankTensor validated(Pieces pieces, const Instruction& instruction, size_t result) const {
    const Type& type = graph_.type(instruction.results[result]);
    pieces.resize(graph_.mesh.ranks());
    for (int rank = 0; rank < graph_.mesh.ranks(); ++rank) {
      std::optional<HostTensor>& piece = pieces[rank];
      if (!type.layout.is_held_by(graph_.mesh, rank)) {
        piece.reset();
      } else if (!piece || piece->dtype != type.dtype ||
                 std::ssize(piece->bytes) != element_count(type.layout.local_shape(rank)) * byte_size(type.dtype)) {
        fail(ErrorCode::kInternalError, span_in_program(graph_, graph_.location(instruction)),
             fmt::format("the replay gave rank {} a local tensor of the wrong size", rank));
      }
    }
    return eval::to_per_rank(pieces, type.layout, graph_.mesh);
  }

  std::vector<int64_t> iterations_at(const Instruction& instruction) const {
    return evaluator_.cursor().iterations(instruction);
  }

  // It ends in the subject of a clause, such as "on rank 0, element [2]", which the caller completes.
  std::string place_text(const Instruction& instruction, size_t result, ElementIndex where) const {
    const Shape shape = graph_.layout(instruction.results[result]).local_shape(where.rank);
    return fmt::format("{}{}: on rank {}, {}", graph_.location(instruction).backward ? ", in the backward pass" : "",
                       iteration_text(iterations_at(instruction)), where.rank, element_text(where.element, shape));
  }

  void report_miscomputed(ValueId value, std::string message, Span span, const char* help,
                          std::vector<int64_t> iterations = {}) {
    if (miscomputed_.of(value)) return;
    miscomputed_.start(value, {{ErrorCode::kMiscomputed, std::move(message), span, help}, std::move(iterations)});
    if (!audit_.first_miscomputed) audit_.first_miscomputed = miscomputed_.of(value);
  }

  // Spelt-out attention makes its NaNs in the product with an operand that is not finite, and otherwise in the softmax.
  Span source_of_nan(const Instruction& instruction, const Operands& operands) const {
    const auto is_finite = [&](size_t operand) {
      return !find_non_finite(*operands[operand], [](double /*element*/, ElementIndex /*where*/) { return true; });
    };
    const Instruction* product = replaced_product(graph_, instruction);
    if (product == nullptr || !is_finite(2)) return span_in_program(graph_, graph_.location(instruction));
    if (!is_finite(0) || !is_finite(1)) return span_of_scores(instruction);
    const auto weights =
        std::ranges::find_if(product->operands, [&](ValueId factor) { return graph_.values[factor].is_replaced; });
    return graph_.location(graph_.definer(*weights)).span;
  }

  Span span_of_scores(const Instruction& attention) const {
    const Instruction* scores = replaced_scores(graph_, attention);
    return graph_.location(scores != nullptr ? *scores : attention).span;
  }

  // Records the steps at which NaNs and infinities first appear.
  void follow_non_finite(const Instruction& instruction, const Operands& operands, size_t result,
                         const PerRankTensor& got) {
    const ValueId value = instruction.results[result];
    const DType dtype = graph_.type(value).dtype;
    std::optional<ElementIndex> infinite;
    std::optional<ElementIndex> nan;
    if (is_float(dtype)) {
      find_non_finite(got, [&](double element, ElementIndex where) {
        std::optional<ElementIndex>& first = std::isnan(element) ? nan : infinite;
        if (!first) first = where;
        return nan && infinite;
      });
    }
    const Span span =
        nan ? source_of_nan(instruction, operands) : span_in_program(graph_, graph_.location(instruction));
    const auto says = [&](std::string_view what, ElementIndex where) {
      const double element = (*got[where.rank])[where.element].real;
      return fmt::format("{} {}{} is {}", name_of_step(instruction, result), what,
                         place_text(instruction, result, where), number_text(element, element));
    };
    const FaultPtr infinity = made_infinite_.of(value);
    if (!nan) made_nan_.clear(value);
    if (!infinite) made_infinite_.clear(value);
    if (nan && !made_nan_.of(value)) {
      Diagnostic first = {ErrorCode::kNotFinite, says("produces the first NaN", *nan), span,
                          "a NaN never passes verification: look for 0 / 0, inf - inf, the mean of an empty shard, or "
                          "the square root or logarithm of a negative number"};
      if (is_attention(instruction.op))
        first.help =
            "a NaN never passes verification: look for an operand that is infinite, or a row of scores that are all "
            "-inf";
      if (infinity)
        first.causes.push_back({infinity->diagnostic.span, "that step uses an infinity that is produced here"});
      made_nan_.start(value, {std::move(first), iterations_at(instruction)});
    }
    const auto* map = std::get_if<op::Elementwise>(&instruction.op);
    if (infinite && !made_infinite_.of(value) && map != nullptr && info_of(map->formula).has(ElementwiseInfo::kPole)) {
      made_infinite_.start(value,
                           {{ErrorCode::kNotFinite,
                             says("produces an infinity that exact arithmetic would not produce", *infinite), span,
                             "look for an operand that rounding has made zero; a wider type, or a small constant added "
                             "to it, may keep it from becoming zero"},
                            iterations_at(instruction)});
    }
    if ((!nan && !infinite) || overflowed_.of(value)) return;
    const PerRankTensor exact = eval::compute(graph_, instruction, operands)[result];
    const auto exact_at = [&](ElementIndex where) { return (*exact[where.rank])[where.element].real; };
    if (const auto where =
            find_non_finite(got, [&](double /*element*/, ElementIndex at) { return std::isfinite(exact_at(at)); })) {
      // A weighted mean of finite values cannot overflow, so only the scores can have.
      const bool is_in_scores = std::holds_alternative<op::Attention>(instruction.op);
      const std::string what = fmt::format("overflows {}{}", name_of(dtype), is_in_scores ? " in its scores" : "");
      overflowed_.start(value, {{ErrorCode::kOverflow,
                                 fmt::format("{} where it should be {:.6g}", says(what, *where), exact_at(*where)),
                                 is_in_scores ? span_of_scores(instruction) : span,
                                 dtype == DType::kF64 ? "scale the values down"
                                                      : "scale the values down, or cast them to a wider type first"},
                                iterations_at(instruction)});
    }
  }

  // Such an overflow leaves no infinity to find, so the exact result has to show it.
  void follow_saturation(const Instruction& instruction, const Operands& operands, size_t result) {
    const ValueId value = instruction.results[result];
    const DType dtype = graph_.type(value).dtype;
    const bool can_grow = std::holds_alternative<op::Elementwise>(instruction.op) || is_sum(instruction.op);
    if (!saturates(dtype) || !can_grow || saturated_.of(value)) return;
    const PerRankTensor exact = eval::compute(graph_, instruction, operands)[result];
    for (int rank = 0; rank < std::ssize(exact); ++rank) {
      if (!exact[rank]) continue;
      const Cells& cells = *exact[rank];
      const auto i = eval::first_where(std::ssize(cells), [&](int64_t at) { return overflows(cells[at].real, dtype); });
      if (!i) continue;
      const std::string help =
          is_sum(instruction.op)
              ? "scale the summed values down, or cast them to a wider type first"
              : fmt::format(
                    "scale the values down first, by the largest magnitude on any rank that shares the scale; if they "
                    "are meant to saturate, write clamp(x, -{0:g}, {0:g}) before the cast",
                    largest_finite(dtype));
      return saturated_.start(
          value, {{ErrorCode::kOverflow,
                   fmt::format("{} overflows {}{} is {:g} where it should be {:.6g}", name_of_step(instruction, result),
                               name_of(dtype), place_text(instruction, result, {rank, *i}),
                               eval::rounded(dtype, cells[*i].real), cells[*i].real),
                   span_in_program(graph_, graph_.location(instruction)), help},
                  iterations_at(instruction)});
    }
  }

  // After a sum whose order a library chooses, each element may differ by as much as rounding can move it.
  std::optional<int> find_differing_rank(size_t output) {
    const auto unequal = unequal_outputs_.find(output);
    if (unequal == unequal_outputs_.end()) return std::nullopt;
    const PerRankTensor& replayed = unequal->second;
    const ValueId value = context_.output(output).value;
    const DType dtype = graph_.type(value).dtype;
    const PerRankTensor run = in_the_run(output);
    if (!reordered_.of(value)) return first_unequal_rank(run, replayed, dtype);

    for (Tolerance tolerance = tolerance_between_runs(dtype);; add_noisy_copy()) {
      tolerance.noise = noise_[output];
      const std::optional<Disagreement> found =
          disagreement(pieces_of(run, graph_, value), pieces_of(replayed, graph_, value), tolerance);
      if (!found) return std::nullopt;
      if (copies_ == kMaxBackendCopies) return static_cast<int>(found->replica);
    }
  }

  void add_noisy_copy() {
    const WeightedCopy copy = copy_for_any_backend(context_, copies_++);
    for (size_t i = 0; i < copy.outputs.size(); ++i) {
      const ValueId value = context_.output(i).value;
      noise_[i].push_back(
          {pieces_of(copy.exact[i], graph_, value), {pieces_of(copy.outputs[i], graph_, value)}, copy.weight});
    }
  }

  Context& context_;
  const Graph& graph_ = context_.graph();
  eval::Evaluator evaluator_ = context_.on_ranks_keeping_nothing(std::bind_front(&Auditor::adopt, this));
  std::optional<std::vector<Pieces>> replayed_;  // until the evaluator reaches their instruction
  std::multimap<ValueId, size_t> awaited_outputs_;
  std::map<size_t, PerRankTensor> unequal_outputs_;  // the replay's values of those that are not the run's
  FaultTracker miscomputed_{graph_};
  FaultTracker overflowed_{graph_};
  FaultTracker made_infinite_{graph_};
  FaultTracker made_nan_{graph_};
  FaultTracker saturated_{graph_};
  FaultTracker reordered_{graph_};                // from the sums whose order a library chooses
  std::vector<std::vector<NoiseSamples>> noise_;  // for each output
  int copies_ = 0;
  std::optional<IntegerAudit> integers_;
  Audit audit_;
};

}  // namespace

bool is_on_device(const eval::Evaluator& evaluator, const Instruction& instruction) {
  return !instruction.results.empty() && !evaluator.skips(instruction) &&
         !evaluator.graph().type(instruction.results[0]).is_number &&
         !std::holds_alternative<op::View>(instruction.op) && !closes_region(instruction.op);
}

Audit audit(Context& context) {
  Auditor auditor(context);
  observe_replay(context.graph(), context.run().replay, auditor);
  return auditor.finish();
}

}  // namespace spmdrun::verification

#include "interpreter/verify/audit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/verify/compare/pattern.h"
#include "interpreter/verify/error_bounds.h"
#include "interpreter/verify/integers.h"
#include "interpreter/verify/plain/compute.h"
#include "interpreter/verify/repeatability.h"

namespace spmdrun::verification {
namespace {

using plain::Operands;
using plain::PerRankTensor;

constexpr const char* kBlameTheMachine =
    "the program is not at fault: suspect the hardware, a library or spmdrun itself, and try another back end";
constexpr const char* kBlameTheOrderOrTheMachine =
    "cuBLAS and NCCL choose the order of their sums, and one order may overflow where another does not. If the values "
    "come near their type's limit, scale them down or use a wider type. If not, suspect the hardware, a library or "
    "spmdrun itself, and try another back end";

// Views and numbers involve no device.
std::vector<bool> instructions_to_probe(const Graph& graph) {
  std::vector<bool> probed;
  for (const Instruction& instruction : graph.instructions) {
    const Op& op = instruction.op;
    probed.push_back(!instruction.results.empty() && !graph.type(instruction.results[0]).is_number &&
                     !std::holds_alternative<op::View>(op) && !std::holds_alternative<op::Yield>(op));
  }
  return probed;
}

std::string name_of_step(const Instruction& instruction) {
  if (const auto* collective = std::get_if<op::Collective>(&instruction.op))
    return std::string(name_of(collective->kind));
  if (const auto* map = std::get_if<op::Elementwise>(&instruction.op);
      map != nullptr && map->formula != ElementwiseOp::kCopy) {
    return fmt::format("`{}`", name_of(map->formula));
  }
  if (std::holds_alternative<op::Input>(instruction.op)) return "this input";
  return std::holds_alternative<op::DotGeneral>(instruction.op) ? "this product" : "this step";
}

// Whether it gives an infinity for an operand of zero.
bool has_pole(const Instruction& instruction) {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  return map != nullptr && (map->formula == ElementwiseOp::kDiv || map->formula == ElementwiseOp::kLog ||
                            map->formula == ElementwiseOp::kRsqrt || map->formula == ElementwiseOp::kPow ||
                            map->formula == ElementwiseOp::kFloorDiv);
}

struct Spot {
  int rank = 0;
  int64_t element = 0;
};

// The first element that is not finite and for which `is_wanted` holds.
template <class IsWanted>
std::optional<Spot> find_non_finite(const PerRankTensor& spread, const IsWanted& is_wanted) {
  for (int rank = 0; rank < std::ssize(spread); ++rank) {
    if (!spread[rank] || (rank > 0 && spread[rank] == spread[rank - 1])) continue;
    const plain::Cells& cells = *spread[rank];
    for (int64_t i = 0; i < std::ssize(cells); ++i) {
      if (!std::isfinite(cells[i].real) && is_wanted(cells[i].real, Spot{rank, i})) return Spot{rank, i};
    }
  }
  return std::nullopt;
}

class Auditor {
 public:
  explicit Auditor(Subject& subject)
      : subject_(subject),
        graph_(subject.graph()),
        probed_(instructions_to_probe(graph_)),
        replay_(subject.run().replay(probed_)),
        evaluator_(subject.on_ranks([this](int at, const Operands& operands) { return adopt(at, operands); })) {
    if (rounding_can_change_integers(subject.program())) integers_.emplace(subject, evaluator_);
  }

  Audit run() {
    while (!evaluator_.done()) {
      const Instruction& next = graph_.instructions[evaluator_.cursor().at()];
      for (Taint* taint : {&miscomputed_, &overflowed_, &made_infinite_, &made_nan_}) taint->flow(next);
      repeatability_.follow(next);
      subject_.step(evaluator_, "checking each step of the run");
      if (integers_) integers_->step();
    }
    for (size_t i = 0; i < subject_.program().outputs.size(); ++i) {
      const Output& output = subject_.program().outputs[i];
      check_that_it_repeats(i);
      const ValueId value = output.value;
      audit_.outputs.push_back({miscomputed_.of(value), overflowed_.of(value), made_infinite_.of(value),
                                made_nan_.of(value), integers_ ? integers_->changed(value) : nullptr,
                                integers_ ? integers_->too_coarse(value) : nullptr});
    }
    return std::move(audit_);
  }

 private:
  std::vector<PerRankTensor> adopt(int at, const Operands& operands) {
    const Instruction& instruction = graph_.instructions[at];
    if (!probed_[at]) return plain::compute(graph_, instruction, operands);
    std::vector<Pieces> reported = replay_->next(at);
    reported.resize(instruction.results.size());
    std::vector<PerRankTensor> results;
    for (size_t k = 0; k < reported.size(); ++k) results.push_back(accept(std::move(reported[k]), instruction, k));
    if (const std::optional<BoundViolation> violation = find_violation(graph_, instruction, operands, results))
      blame(instruction, *violation);
    for (size_t k = 0; k < results.size(); ++k) follow_non_finite(instruction, operands, k, results[k]);
    for (size_t k = 0; k < instruction.operands.size(); ++k) {
      if (overflowed_.of(instruction.operands[k]))
        audit_.overflow_tests.record(graph_, evaluator_.cursor(), operands, k, results[0]);
    }
    return results;
  }

  PerRankTensor accept(Pieces pieces, const Instruction& instruction, size_t result) const {
    const Type& type = graph_.type(instruction.results[result]);
    pieces.resize(graph_.mesh.ranks());
    for (int rank = 0; rank < graph_.mesh.ranks(); ++rank) {
      std::optional<HostTensor>& piece = pieces[rank];
      if (!type.layout.is_held_by(graph_.mesh, rank)) {
        piece.reset();
      } else if (!piece || piece->dtype != type.dtype ||
                 std::ssize(piece->bytes) != element_count(type.layout.local_shape(rank)) * byte_size(type.dtype)) {
        fail(ErrorCode::kInternalError, graph_.location(instruction).span,
             fmt::format("the replay gave rank {} a piece of the wrong size", rank));
      }
    }
    return plain::to_per_rank(pieces, type.layout, graph_.mesh);
  }

  std::vector<int64_t> iterations_at(const Instruction& instruction) const {
    return evaluator_.cursor().iterations(instruction);
  }

  std::string place_text(const Instruction& instruction, size_t result, Spot spot) const {
    const Shape shape = graph_.layout(instruction.results[result]).local_shape(spot.rank);
    return fmt::format("{}{}: on rank {}, {}", graph_.location(instruction).backward ? ", in the backward pass" : "",
                       iteration_text(iterations_at(instruction)), spot.rank, element_text(spot.element, shape));
  }

  void blame_the_machine(ValueId value, Span span, std::string message, const char* help,
                         std::vector<int64_t> iterations = {}) {
    if (miscomputed_.of(value)) return;
    miscomputed_.start(value, {ErrorCode::kMiscomputed, std::move(message), span, help}, std::move(iterations));
    if (!audit_.first_miscomputed) audit_.first_miscomputed = miscomputed_.of(value);
  }

  void blame(const Instruction& instruction, const BoundViolation& violation) {
    blame_the_machine(
        instruction.results[violation.result], graph_.location(instruction).span,
        fmt::format("the machine got {} wrong{} is {} where its operands give {}", name_of_step(instruction),
                    place_text(instruction, violation.result, {violation.rank, violation.element}),
                    number_text(violation.got, violation.exact), number_text(violation.exact, violation.got)),
        kBlameTheMachine, iterations_at(instruction));
  }

  void follow_non_finite(const Instruction& instruction, const Operands& operands, size_t result,
                         const PerRankTensor& got) {
    const ValueId value = instruction.results[result];
    const DType dtype = graph_.type(value).dtype;
    std::optional<Spot> infinite;
    std::optional<Spot> nan;
    if (is_float(dtype)) {
      find_non_finite(got, [&](double element, Spot spot) {
        std::optional<Spot>& first = std::isnan(element) ? nan : infinite;
        if (!first) first = spot;
        return nan && infinite;
      });
    }
    const Span span = graph_.location(instruction).span;
    const auto says = [&](std::string_view what, Spot spot) {
      return fmt::format("{} {}{}", name_of_step(instruction), what, place_text(instruction, result, spot));
    };
    const Blame infinity = made_infinite_.of(value);
    if (!nan) made_nan_.clear(value);
    if (!infinite) made_infinite_.clear(value);
    if (nan && !made_nan_.of(value)) {
      Diagnostic first = {ErrorCode::kNotFinite, says("makes the first NaN", *nan), span,
                          "NaN never passes: look for 0 / 0, inf - inf, the mean of an empty piece, or the root or "
                          "logarithm of a negative number"};
      if (infinity) first.causes.push_back({infinity->diagnostic.span, "it uses an infinity from here"});
      made_nan_.start(value, std::move(first), iterations_at(instruction));
    }
    if (infinite && !made_infinite_.of(value) && has_pole(instruction)) {
      made_infinite_.start(value,
                           {ErrorCode::kNotFinite, says("makes an infinity that exact arithmetic does not", *infinite),
                            span, "an operand was rounded to zero: add a small constant, or use a wider type"},
                           iterations_at(instruction));
    }
    if ((!nan && !infinite) || overflowed_.of(value)) return;
    const PerRankTensor exact = plain::compute(graph_, instruction, operands)[result];
    const auto exact_at = [&](Spot spot) { return (*exact[spot.rank])[spot.element].real; };
    if (const auto spot =
            find_non_finite(got, [&](double /*element*/, Spot at) { return std::isfinite(exact_at(at)); })) {
      overflowed_.start(value,
                        {ErrorCode::kOverflow,
                         fmt::format("{} should be {:.6g}", says(fmt::format("overflows {}", name_of(dtype)), *spot),
                                     exact_at(*spot)),
                         span, "scale the values down, or cast them to a wider type first"},
                        iterations_at(instruction));
    }
  }

  void check_that_it_repeats(size_t index) {
    const Output& output = subject_.program().outputs[index];
    if (miscomputed_.of(output.value)) return;
    if (const std::optional<int> rank = repeatability_.find_differing_rank(index, evaluator_.value(output.value))) {
      blame_the_machine(output.value, output.span,
                        fmt::format("a second run gave rank {} another {} than the first", *rank, output.name),
                        repeatability_.may_be_reordered(output.value) ? kBlameTheOrderOrTheMachine : kBlameTheMachine);
    }
  }

  Subject& subject_;
  const Graph& graph_;
  std::vector<bool> probed_;
  std::unique_ptr<Replay> replay_;
  plain::Evaluator evaluator_;
  Taint miscomputed_{graph_};
  Taint overflowed_{graph_};
  Taint made_infinite_{graph_};
  Taint made_nan_{graph_};
  Repeatability repeatability_{subject_};
  std::optional<IntegerAudit> integers_;
  Audit audit_;
};

}  // namespace

Audit audit(Subject& subject) { return Auditor(subject).run(); }

}  // namespace spmdrun::verification

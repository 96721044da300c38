// `assert`. A condition that is known is checked here, and any other by an instruction.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "interpreter/frontend/sema/elaborator.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

// The names and calls that a condition is made of.
void collect_operands(const syntax::Expr& expr, std::vector<const syntax::Expr*>& operands) {
  if (expr.kind == syntax::Expr::kName || expr.kind == syntax::Expr::kCall) {
    operands.push_back(&expr);
    return;
  }
  for (const syntax::Expr& item : expr.items) collect_operands(item, operands);
}

}  // namespace

// "LAYERS is 80 and size(pp) is 3".
std::string Elaborator::describe_numbers(const syntax::Expr& condition) {
  constexpr size_t kMaxShown = 6;
  std::vector<const syntax::Expr*> operands;
  collect_operands(condition, operands);
  std::vector<std::string> facts;
  for (const syntax::Expr* operand : operands) {
    try {
      const Object value = evaluate(*operand);
      if (!value.is_number() || !value.term().is_known() || value.term().varying_axes() != 0) continue;
      std::string fact =
          fmt::format("{} is {}", setup_.sources.text(operand->span), value.term().known().at(0).to_string());
      if (facts.size() < kMaxShown && std::ranges::count(facts, fact) == 0) facts.push_back(std::move(fact));
    } catch (const Refusal&) {
      // `and` or `or` passed over it.
    }
  }
  return facts.empty() ? "" : join_words(facts, "and");
}

void Elaborator::run_assert(const syntax::Step& step) {
  // It is about the real mesh, which the ranks' pass has. A `reference` has that too, and steps of its own.
  const bool is_own_step = setup_.has_own_reference() && at_.function == nullptr;
  if (role_ == kOneDeviceConstants || (role_ == kReference && !is_own_step)) return;
  const syntax::Expr& condition = step.values[0];
  // No value depends on a size that only an assertion reads.
  const auto sizes = std::pair(uses_mesh_size, builder.sizes_read);
  const Argument given{evaluate_condition(condition), condition.span};
  std::tie(uses_mesh_size, builder.sizes_read) = sizes;
  const std::optional<bool> holds = known_truth(given);
  if (holds == true) return;
  const ValueRef term = holds ? ValueRef(builder, Scalar::truth(false)) : given.value.term();
  set_location(condition.span);
  std::string message = "the assertion fails" + (step.message.empty() ? "" : ": " + step.message);
  const std::string help = "change the params, the mesh or the inputs so that it holds";
  if (term.is_known() && builder.graph.branch_around(builder.graph.open_region()) == nullptr && !builder.predicate()) {
    Diagnostic error{ErrorCode::kFailedAssertion, std::move(message), condition.span, help,
                     describe_numbers(condition)};
    if (holds) throw Refusal(std::move(error));
    int rank = 0;
    while (term.known().at(rank).as_real() != 0 || !builder.active().contains(rank)) ++rank;
    throw Refusal(on_rank(rank, std::move(error)));
  }
  if (const AxisSet axes = partial_axes_of(term); axes != 0) {
    builder.subject = {"assert", {{term.id(), condition.span}}};
    DiagnosticBuilder(builder, ErrorCode::kPartialNotLinear,
                      fmt::format("assert needs the whole value, but {}", describe(term, axes_in(axes)[0])))
        .remedy_by_replicating("reduce first", term, axes)
        .raise();
  }
  const ValueRef truth = term.dtype() == DType::kBool ? term : map(ElementwiseOp::kNotEqual, {term, 0});
  assert_that({ErrorCode::kFailedAssertion, std::move(message), help}, truth);
}

}  // namespace spmdrun

// Predication: all ranks run both sides of a condition that each decides by its own data. On a rank that would not have
// run a side, that side must not refuse the run.
#include <utility>

#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

ValueRef with_outer_predicate(const ValueRef& condition) {
  const std::optional<ValueRef> outer = condition.builder().predicate();
  return outer ? where(*outer, condition, *outer) : condition;
}

}  // namespace

PredicateGuard::PredicateGuard(const ValueRef& condition)
    : predicate_(with_outer_predicate(condition)), scope_(condition.builder(), Scope::kPredicated, "if") {
  condition.builder().scope().inputs = {predicate_.id()};
}

ValueRef guarded(const ValueRef& x, const ValueRef& harmless) {
  if (x.is_known()) return x;
  const std::optional<ValueRef> predicate = x.builder().predicate();
  return predicate ? where(*predicate, x, harmless) : x;
}

void assert_that(op::Assert assertion, const ValueRef& truth) {
  Builder& builder = truth.builder();
  ValueRef holds = truth;
  if (const std::optional<ValueRef> predicate = builder.predicate())
    holds = where(*predicate, as_pieces(as_tensor(truth)), ValueRef(builder, Scalar::truth(true)));
  if (holds.is_number() && !builder.active().is_all())
    holds = where(number(builder, builder.active().table()) > 0, holds, 1) > 0;
  builder.emit_several(std::move(assertion), {on_active_ranks(as_pieces(holds))}, {});
}

}  // namespace spmdrun

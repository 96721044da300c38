#include "ops/autograd/gradient_sum.h"

#include <algorithm>
#include <utility>

#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"
#include "placement/moves.h"

namespace spmdrun {

Layout gradient_layout(const Layout& value, bool per_rank) {
  if (!per_rank) return with_placement(value, value.axes_where(Placement::kPartial), Placement::replicated());
  return with_placement(value.as_pieces(), value.axes_where(Placement::kReplicated), Placement::varying());
}

ValueRef conform(ValueRef term, const Layout& value, bool per_rank) {
  const Layout goal = gradient_layout(value, per_rank);
  for (int axis = 0; axis < static_cast<int>(goal.placements.size()); ++axis) {
    const Placement wanted = goal.placements[axis];
    const Placement::Kind kind = term.placement(axis).kind;
    const Placement shared_out = wanted.kind == Placement::kReplicated ? Placement::partial() : wanted;
    if (wanted.kind == Placement::kOn) {
      term = only_on(term, axis, wanted.index);
    } else if (kind == Placement::kOn) {
      term = mask_to_rank(term, axis, shared_out, goal.dims);
    } else if (kind == Placement::kVarying || wanted.kind == Placement::kVarying) {
      term = place(term, with_placement(term.layout(), only_axis(axis), shared_out));
    }
  }
  return term;
}

ValueRef GradientSum::Term::or_zeros() const {
  const Builder::ActiveGuard guard(value.builder(), value.layout().ranks);
  return when.apply_to(value);
}

RankSet GradientSum::ranks() const {
  RankSet all = RankSet::none();
  for (const Term& term : terms_) all = all.united(term.value.builder().mesh(), term.value.layout().ranks);
  return all;
}

void GradientSum::add(Term added) {
  const RankSet ranks = added.value.layout().ranks;
  const auto same = std::ranges::find(terms_, ranks, [](const Term& other) { return other.value.layout().ranks; });
  if (same == terms_.end()) return terms_.push_back(std::move(added));
  const Builder::ActiveGuard guard(added.value.builder(), ranks);
  if (added.when != same->when) {
    added.value = added.or_zeros();
    *same = {same->or_zeros(), same->when.or_else(added.when)};
  }
  ValueRef& term = added.value;
  ValueRef* const sum = &same->value;
  // An 8-bit float may have been cast to several types.
  if (term.dtype() != sum->dtype()) {
    const DType common = term.dtype() == DType::kF64 ? DType::kF64 : arithmetic_type(sum->dtype());
    term = convert_to(term, common);
    *sum = convert_to(*sum, common);
  }
  const AxisSet so_far = partial_axes_of(*sum);
  const AxisSet of_term = partial_axes_of(term);
  const ValueRef earlier = as_partial(*sum, of_term & ~so_far);
  *sum = earlier + as_partial(term, so_far & ~of_term);
}

GradientSum::Term GradientSum::total(Layout layout) {
  Builder& builder = terms_[0].value.builder();
  const Mesh& mesh = builder.mesh();
  if (terms_.size() == 1 && terms_[0].value.layout().ranks == builder.active()) return terms_[0];
  std::vector<ValueRef> terms;
  for (const Term& term : std::exchange(terms_, {})) terms.push_back(term.or_zeros());
  // Where only some ranks have used a replica, each has a term of its gradient.
  AxisSet partial = 0;
  for (const ValueRef& term : terms) partial |= partial_axes_of(term);
  layout = with_placement(std::move(layout), partial, Placement::partial());
  // Terms of different ranks make one tensor, with no arithmetic.
  std::vector<Alternative> disjoint;
  RankSet covered = RankSet::none();
  for (const ValueRef& term : terms) {
    const RankSet ranks = term.layout().ranks;
    const bool fits =
        disjoint.empty() || (covered.intersection(mesh, ranks).empty() && term.dtype() == disjoint[0].second.dtype());
    if (!fits) add({select_by_rank(std::exchange(disjoint, {}), layout)});
    covered = fits ? covered.united(mesh, ranks) : ranks;
    disjoint.emplace_back(ranks, as_partial(term, partial & ~partial_axes_of(term) & ~ranks.axes()));
  }
  add({select_by_rank(disjoint, layout)});
  return terms_[0];
}

}  // namespace spmdrun

// What every call goes through, before and after its own operation.
#include <fmt/core.h>

#include <utility>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

void note_arguments(Builder& builder, const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    const std::vector<ValueRef> terms = argument.value.terms();
    for (size_t i = 0; i < terms.size(); ++i) {
      const Span span = argument.item_spans.size() == terms.size() ? argument.item_spans[i] : argument.span;
      builder.subject.arguments.push_back({terms[i].id(), span});
    }
  }
}

void refuse_varying(Builder& builder, const Argument& argument) {
  for (const ValueRef& term : argument.value.terms()) {
    if (term.varying_axes() == 0) continue;
    const std::string text(builder.sources.text(argument.span));
    const int axis = axes_in(term.varying_axes())[0];
    DiagnosticBuilder(builder, ErrorCode::kVaryingOutsidePerRank,
                      fmt::format("{} is varying{}, so only per_rank code can use it", text,
                                  over(builder.mesh(), term.varying_axes())))
        .because("nothing is known about how its pieces make a whole")
        .trace(term, axis)
        .help(fmt::format("move this step into a per_rank block, or say what the pieces are: assume({0}, replicated), "
                          "assume({0}, sharded(0)) or assume({0}, partial)",
                          text))
        .raise();
  }
}

Object pieces_of(const Object& object) {
  std::vector<ValueRef> terms = object.terms();
  for (ValueRef& term : terms) term = as_pieces(term);
  return object.with_terms(terms);
}

// A result is never the very value that was passed in. Whether it could be depends on the mesh, and `grad` would
// then tell the two apart on some meshes only.
Object checked_result(Builder& builder, const Object& result, ValueId first_new) {
  std::vector<ValueRef> terms = result.terms();
  for (ValueRef& term : terms) {
    if (term.ndim() > kMaxDims) {
      refuse(ErrorCode::kTooBig, builder.location().span,
             fmt::format("the result has {} dimensions, and the most is {}", term.ndim(), kMaxDims),
             "merge some with reshape");
    }
    if (!term.is_number() && term.id() < first_new) term = pass_through(term);
  }
  return result.with_terms(terms);
}

}  // namespace

Object invoke(Builder& builder, const Operation& operation, std::vector<Argument> arguments, StepMemory memory) {
  const auto first_new = static_cast<ValueId>(builder.graph.values.size());
  builder.subject.name = operation.name == "negate" ? "-" : operation.name;
  builder.subject.arguments.clear();
  note_arguments(builder, arguments);
  const bool per_rank = builder.location().per_rank;
  for (Argument& argument : arguments) {
    if (!per_rank && operation.name != "assume" && operation.name != "len") refuse_varying(builder, argument);
    if (per_rank && operation.is_maths) argument.value = pieces_of(argument.value);
  }
  const Builder::ScopeGuard scope(builder, Scope::kOperation, operation.name);
  Call call(builder, operation, std::move(arguments), std::move(memory));
  return checked_result(builder, operation.build(call), first_new);
}

}  // namespace spmdrun

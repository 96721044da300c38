#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/frontend/sema/library.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

void refuse_if_partial(Builder& builder, const std::string& function, const Argument& argument, ErrorCode code) {
  const std::vector<ValueRef> terms = argument.value.terms();
  const auto partial = std::ranges::find_if(terms, partial_axes_of);
  if (partial == terms.end()) return;
  const AxisSet axes = partial_axes_of(*partial);
  const int axis = axes_in(axes)[0];
  builder.subject = {function, {}};
  argument.for_each_leaf(builder.sources, [&](const std::string& name, const Object& leaf) {
    if (leaf.is_tensor()) builder.subject.arguments.push_back({leaf.term().id(), argument.span, name});
  });
  DiagnosticBuilder error(builder, code,
                          fmt::format("{} needs the whole sum, but {}", function, describe(*partial, axis)));
  error.because("each rank would use only its own partial sum").trace(*partial, axis);
  if (std::ranges::all_of(terms, [&](const ValueRef& term) { return partial_axes_of(term) == axes; })) {
    error.remedy_by_replicating("reduce first", *partial, axes).raise();
  }
  const std::string_view tree = builder.sources.text(argument.span);
  error
      .remedy("reduce each tensor first, along the axes on which it is partial",
              {{argument.span, fmt::format("all_reduce({0}, axis=partial_axes({0}))", tree)}})
      .raise();
}

}  // namespace

void refuse_library_call(Builder& builder, const std::string& function, const std::vector<Argument>& arguments,
                         const std::vector<Argument>& written, const Diagnostic& inside) {
  if (inside.code == ErrorCode::kPartialNotLinear || inside.code == ErrorCode::kCountedPerRank) {
    for (const Argument& argument : written) refuse_if_partial(builder, function, argument, inside.code);
  }
  // The factor came in through an argument, so the error reads the same at the call.
  if (inside.code == ErrorCode::kConstantSize) {
    Diagnostic at_call = inside;
    at_call.span = builder.location().span;
    std::erase_if(at_call.causes, [](const Label& label) { return label.kind == Label::kCallStack; });
    throw Refusal(std::move(at_call));
  }
  std::string given;
  for (const Argument& argument : arguments) {
    const bool is_tensor = argument.value.kind() == Object::kTerm && !argument.value.term().is_number();
    given += fmt::format("{} {} is {}{}", given.empty() ? ":" : ";", argument.keyword, argument.value.description(),
                         is_tensor ? ", " + argument.value.term().layout().placement_text(builder.mesh()) : "");
  }
  DiagnosticBuilder(builder, inside.code, fmt::format("inside {}, {}", function, inside.message))
      .also(inside.span, inside.why.empty() ? "this step is refused" : inside.why)
      .help("check its arguments" + given)
      .raise();
}

}  // namespace spmdrun

#include <fmt/core.h>

#include <utility>

#include "ops/autograd/gradient.h"
#include "ops/library/communication.h"
#include "ops/library/families.h"

namespace spmdrun {
namespace {

ValueRef checked_loss(const Call& call) {
  ValueRef loss = call.tensor("loss");
  const Span span = call.argument("loss").span;
  const std::string text = call.text(span);
  if (!is_float(loss.dtype()) && !call.term("loss").is_number()) {
    call.reject("loss", fmt::format("the loss must be a float, but {} is {}", text, name_of(loss.dtype())),
                "a count or a comparison has no gradient", ErrorCode::kWrongType);
  }
  for (const Dim& dim : loss.layout().dims) {
    const Extent& size = call.in_per_rank() ? dim.local() : dim.whole;
    if (size.axes() == 0 && size.at(0) == 1) continue;
    DiagnosticBuilder(
        call.builder, ErrorCode::kLossNotScalar,
        fmt::format("the loss must be a single number, but {} has shape {}", text, loss.layout().shape_text()))
        .remedy("take its mean or its sum", {{span, fmt::format("mean({})", text)}})
        .raise();
  }
  return loss;
}

void warn_of_no_gradient(const ValueRef& loss, const ValueRef& target, const std::string& label) {
  Builder& builder = loss.builder();
  const size_t earlier = builder.warnings.size();
  builder.warn(ErrorCode::kNoGradient, fmt::format("the loss does not depend on {}, so its gradient is zero", label),
               "take the gradient with respect to the value that the loss used; a name that has been assigned again "
               "refers to a new value");
  const Span stop = builder.warnings.size() > earlier ? gradient_stop(loss, target) : Span();
  if (!stop.exists()) return;
  Diagnostic& warning = builder.warnings.back();
  warning.message = fmt::format("no gradient flows back to {}, so its gradient is zero", label);
  warning.causes = {{stop, "the gradient stops here"}};
  warning.help = "detach, grad=none, round, sign, `//`, comparisons and integers all stop a gradient";
}

Object grad(Call& call) {
  Builder& builder = call.builder;
  const int beginning = builder.next_instruction();
  const ValueRef loss = checked_loss(call);
  for (const Argument& argument : call.variadic()) {
    argument.for_each_leaf(builder.sources, [&](const std::string& name, const Object& leaf) {
      if (leaf.kind() != Object::kTerm || (leaf.is_tensor() && is_float(leaf.term().dtype()))) return;
      refuse(ErrorCode::kWrongType, argument.span,
             fmt::format("only float tensors have gradients, and {} is {}", argument.value.is_tree() ? name : "this",
                         leaf.is_number() ? "a number" : name_of(leaf.term().dtype())),
             leaf.is_number() ? "make it an input, as in {data: 0.5}" : "cast it before the loss uses it");
    });
  }
  const TensorList targets(call);
  std::vector<ValueRef> results;
  for (const std::optional<ValueRef>& gradient : differentiate(loss, targets.tensors)) {
    if (!gradient) warn_of_no_gradient(loss, targets.tensors[results.size()], targets.labels[results.size()]);
    results.push_back(gradient ? pass_through(*gradient) : zero_gradient(targets.tensors[results.size()]));
    if (call.in_per_rank()) builder.ancestry[results.back().id()].latest_gradient = beginning;
  }
  return targets.arranged(results);
}

Object len(Call& call) {
  const Object& list = call.argument("list").value;
  if (!list.is_tree())
    call.reject("list", fmt::format("len needs a list, but this is {}", list.description()),
                "for the size of a tensor, write shape(x, dim)");
  return number(call.builder, static_cast<int64_t>(list.items().size()));
}

Object partial_axes_in(const Call& call, const Object& x) {
  std::vector<Object> items;
  if (x.is_tree()) {
    for (const Object& item : x.items()) items.push_back(partial_axes_in(call, item));
    return x.with_items(std::move(items));
  }
  if (x.kind() != Object::kTerm) call.reject("x", "partial_axes needs tensors, but this is " + x.description());
  for (const int axis : axes_in(partial_axes_of(x.term()))) items.push_back(Object::word(call.mesh().name(axis)));
  return Object::list(std::move(items));
}

Object partial_axes(Call& call) { return partial_axes_in(call, call.argument("x").value); }

}  // namespace

Family gradient_family() {
  return {
      "Gradients and lists",
      Family::kPlain,
      {
          {"grad",
           "loss, values...",
           "Computes the gradient of the scalar loss with respect to each of the values, as torch.autograd.grad does.",
           {"grad(sum(tanh(x) * y), x)"},
           grad},
          // The checker puts the instructions of its argument in a kRecompute scope.
          {"recompute",
           "expression",
           "Gives the value of the expression, but saves none of its results for the backward pass, which computes the "
           "expression again. This is activation checkpointing.",
           {"recompute(all_gather(shard(x))) * shard(y)"},
           [](Call& call) { return call.argument("expression").value; }},
          {"len",
           "list",
           "Gives the number of entries in a list, or the number of fields in a record.",
           {"x * len([x, y])"},
           len},
          {"partial_axes",
           "x",
           "Gives the mesh axes along which x is partial, for use as the axis= of a communication step. For a list or "
           "a record, it gives the axes of each tensor. A step that is given no axes does nothing.",
           {"all_reduce(sum(x), axis=partial_axes(sum(x)))"},
           partial_axes},
      }};
}

}  // namespace spmdrun

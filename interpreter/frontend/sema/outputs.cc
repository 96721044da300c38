#include "interpreter/frontend/sema/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ops/library/call.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

void add_tensors(const Object& object, const std::string& name, Span span, std::vector<NamedTensor>& tensors) {
  if (object.kind() == Object::kWord)
    refuse(ErrorCode::kWrongType, span, fmt::format("{} is {}, which cannot be compared", name, object.description()),
           "name a tensor or a number");
  if (object.kind() == Object::kTerm) {
    tensors.push_back({name, convert_to(object.term(), object.term().dtype()).id()});
    return;
  }
  for (size_t i = 0; i < object.items().size(); ++i)
    add_tensors(object.items()[i], fmt::format("{}[{}]", name, i), span, tensors);
}

std::vector<NamedTensor> tensors_in(const Object& object, const syntax::Word& name, Elaborator& pass) {
  pass.set_location(name.span);
  std::vector<NamedTensor> tensors;
  add_tensors(object, name.text, name.span, tensors);
  return tensors;
}

void check_placement(const syntax::Placements& written, const NamedTensor& tensor, Builder& ranks,
                     Elaborator& constants) {
  const ValueRef term(ranks, tensor.value);
  Layout wanted = term.layout();
  for (const auto& [axis, placement] : evaluate_placements(written, term.ndim(), constants))
    wanted.placements[axis] = placement;
  for (int axis = 0; axis < ranks.mesh().axis_count(); ++axis) {
    if (wanted.placements[axis] == term.placement(axis)) continue;
    ranks.set_location({written.span});
    const std::string actual = term.layout().placement_text(ranks.mesh());
    DiagnosticBuilder(
        ranks, ErrorCode::kUnmetExpectation,
        fmt::format("{} is expected to be {}, but it is {}", tensor.name, wanted.placement_text(ranks.mesh()), actual))
        .trace(term, axis)
        .help(fmt::format("add the step that moves it, or expect `placement: {}`", actual))
        .raise();
  }
}

void check_shape(const syntax::Expr& written, const NamedTensor& tensor, const Builder& ranks, Elaborator& constants) {
  const Layout& layout = ranks.graph.layout(tensor.value);
  const std::string wanted = to_string(evaluate_shape(written, constants));
  if (wanted == layout.shape_text()) return;
  refuse(ErrorCode::kUnmetExpectation, written.span,
         fmt::format("{} is expected to have shape {}, but it has {}", tensor.name, wanted, layout.shape_text()),
         "this is the shape of the whole tensor, not of a piece");
}

double non_negative(const syntax::Expr& written, std::string_view what, Elaborator& constants) {
  const double value = to_scalar(constants.evaluate(written), written.span, what).as_real();
  if (!(value >= 0 && std::isfinite(value)))
    refuse(ErrorCode::kBadArgument, written.span, fmt::format("{} must be finite and not negative", what),
           "give an upper bound");
  return value;
}

void add_expectation(const syntax::Expectation& expected, const NamedTensor& tensor, Builder& ranks,
                     const Overrides& overrides, Elaborator& constants, Output& output) {
  if (expected.placement) check_placement(*expected.placement, tensor, ranks, constants);
  if (expected.shape) check_shape(*expected.shape, tensor, ranks, constants);
  output.has_expected_shape = expected.shape.has_value();
  if (expected.rel_error) output.rel_error = non_negative(*expected.rel_error, "rel_error", constants);
  if (expected.data) output.expected = expected.data;
  if (expected.file) output.expected = find_file(*expected.file, overrides);
  if (expected.pieces) output.expected = expected.pieces;
  if (output.expected.index() != 0 && tensor.name != expected.name.text) {
    refuse(ErrorCode::kBadArgument, expected.name.span,
           fmt::format("{} is a list, and the expected values are one tensor", expected.name.text),
           "stack the list in a step, or use `equals`");
  }
  if (expected.pieces && static_cast<int>(expected.pieces->size()) != ranks.mesh().ranks()) {
    refuse(ErrorCode::kUnmetExpectation, expected.name.span,
           fmt::format("there are {} expected pieces for {} ranks", expected.pieces->size(), ranks.mesh().ranks()),
           "give one for each rank, with null where a rank holds nothing; `data` suits any mesh");
  }
}

}  // namespace

bool needs_reference(const Compared& compared) {
  const syntax::Expectation* expected = compared.expectation;
  return compared.is_listed || expected == nullptr ||
         !(expected->data || expected->file || expected->pieces || expected->equals);
}

std::vector<Compared> names_to_compare(const syntax::Program& program) {
  std::vector<Compared> all;
  std::map<std::string, size_t> positions;
  const auto entry = [&](const syntax::Word& name) -> Compared& {
    const auto [position, is_new] = positions.emplace(name.text, all.size());
    if (is_new) all.push_back({name});
    return all[position->second];
  };
  for (const syntax::Word& name : program.outputs) entry(name).is_listed = true;
  for (const syntax::Expectation& expectation : program.expect) entry(expectation.name).expectation = &expectation;
  return all;
}

std::vector<NamedTensor> tensors_of(const Compared& compared, Elaborator& pass) {
  if (pass.builder.is_reference && !pass.is_bound(compared.name.text)) {
    if (!needs_reference(compared)) return {};
    refuse(ErrorCode::kUnknownName, compared.name.span,
           fmt::format("the reference does not bind {}, so there is nothing to compare it with", compared.name.text),
           fmt::format("outputs are compared by name: add a step `- {}: ...` to `reference`, or give its values under "
                       "`expect` and leave it out of `outputs`",
                       compared.name.text));
  }
  return tensors_in(pass.look_up(compared.name), compared.name, pass);
}

std::vector<NamedTensor> tensors_of_equals(const Compared& compared, Elaborator& reference) {
  if (compared.expectation == nullptr || !compared.expectation->equals) return {};
  return tensors_in(reference.evaluate(*compared.expectation->equals), compared.name, reference);
}

Output describe_output(const Compared& compared, const NamedTensor& tensor, Builder& ranks, const Overrides& overrides,
                       Elaborator& constants) {
  Output output{tensor.name, compared.name.span, tensor.value};
  output.is_listed = compared.is_listed;
  if (compared.expectation != nullptr)
    add_expectation(*compared.expectation, tensor, ranks, overrides, constants, output);
  const Span codec = ranks.ancestry[tensor.value].lossy_codec;
  if (!codec.exists() || output.rel_error) return output;
  Diagnostic error{ErrorCode::kLossyWithoutBound,
                   fmt::format("a lossy codec reaches {}, so say how much error you accept", tensor.name),
                   compared.name.span, fmt::format("under `expect`, add `{}: {{rel_error: 0.05}}`", compared.name.text),
                   "the reference stays exact"};
  error.causes = {{codec, "this loses more than rounding does"}};
  throw Refusal(std::move(error));
}

Budget evaluate_budget(const syntax::Program& program, Elaborator& constants) {
  Budget budget;
  for (const syntax::Definition& entry : program.budget) {
    constants.attempt([&] {
      const Bound bound{Scalar::real(non_negative(entry.value, "a budget", constants)).as_integer(), entry.value.span};
      if (entry.name.text == "bytes") budget.bytes = bound;
      if (entry.name.text == "collectives") budget.collectives = bound;
      if (entry.name.text == "memory") budget.memory = bound;
    });
  }
  return budget;
}

}  // namespace spmdrun

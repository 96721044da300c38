#include "interpreter/frontend/sema/outputs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "interpreter/frontend/sema/file_pattern.h"
#include "ops/ir/leaf_name.h"
#include "ops/library/call.h"
#include "ops/primitives/diagnostic_builder.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

syntax::Word root_of(const syntax::Word& name) { return {root_name(name.text), name.span}; }

// What a name such as `layers[3].up` stands for.
Object look_up_part(const syntax::Word& name, Elaborator& pass) {
  Object part = pass.look_up(root_of(name));
  for (std::string reached = root_name(name.text); reached != name.text;) {
    const size_t count = part.is_tree() ? part.items().size() : 0;
    size_t item = 0;
    while (item < count && !is_within(name.text, reached + part.path_of(item))) ++item;
    if (item == count) {
      refuse(ErrorCode::kUnknownName, name.span,
             fmt::format("there is no {}, since {} is {}", name.text, reached, part.description()),
             "name an entry of a list or a field of a record; for anything else, assign it to a name in a step");
    }
    reached += part.path_of(item);
    part = Object(part.items()[item]);
  }
  return part;
}

std::vector<NamedTensor> tensors_in(const Object& object, const syntax::Word& name, Elaborator& pass) {
  pass.set_location(name.span);
  std::vector<NamedTensor> tensors;
  object.for_each_leaf(name.text, [&](const std::string& path, const Object& leaf) {
    if (leaf.kind() == Object::kHandle) pass.refuse_handle_as_output(leaf, path, name.span);
    if (leaf.kind() != Object::kTerm) {
      refuse(ErrorCode::kWrongType, name.span,
             fmt::format("{} is {}, which cannot be compared", path, leaf.description()), "name a tensor or a number");
    }
    tensors.push_back({path, convert_to(leaf.term(), leaf.term().dtype()).id()});
  });
  return tensors;
}

// With its indices in the lists within `tree`.
Leaf leaf_within(const std::string& name, const std::string& tree) {
  Leaf leaf{name};
  for (size_t at = name.find('[', tree.size()); at != std::string::npos; at = name.find('[', at + 1))
    leaf.indices.push_back(std::stoll(name.substr(at + 1)));
  return leaf;
}

FilePattern expected_file_of(const std::string& name, const std::string& tree, const syntax::FileReference& file,
                             const std::string& folder) {
  const Leaf leaf = leaf_within(name, tree);
  const InputFile whole = {tree, file.path.text, file.key ? std::optional(file.key->text) : std::nullopt};
  return name == tree ? FilePattern(file, folder, leaf) : FilePattern(folder, whole, leaf, {}, file.path.span);
}

void add_expected_file(const syntax::Expectation& expected, const syntax::FileReference& file, const Graph& graph,
                       Checkpoints& checkpoints, const std::string& folder, Output& output) {
  const FilePattern pattern = expected_file_of(output.name, expected.name.text, file, folder);
  if (!pattern.is_for_each_rank()) {
    output.expected = pattern.find(checkpoints);
    return;
  }
  output.expected = std::make_shared<const StoredPieces>(
      pattern.find_pieces(checkpoints, graph.mesh, graph.layout(output.value), expected.placement.has_value()));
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
    const std::string expected = wanted.placement_text(ranks.mesh());
    std::string help = term.placement(axis).kind == Placement::kVarying
                           ? "if the ranks already hold the right values, say how they are placed with `assume` at the "
                             "end of the per_rank block"
                           : "add a communication step that gives it this placement";
    if (written.span.source == 0) help += fmt::format(", or expect `placement: {}`", actual);  // not in an exercise
    DiagnosticBuilder(ranks, ErrorCode::kUnmetExpectation,
                      fmt::format("{} is expected to be {}, but it is {}", tensor.name, expected, actual))
        .trace(term, axis)
        .help(help)
        .raise();
  }
}

void check_shape(const syntax::Expr& written, const NamedTensor& tensor, const Builder& ranks, Elaborator& constants) {
  const Layout& layout = ranks.graph.layout(tensor.value);
  const std::string wanted = to_string(evaluate_shape(written, constants));
  if (wanted == layout.shape_text()) return;
  refuse(ErrorCode::kUnmetExpectation, written.span,
         fmt::format("{} is expected to have shape {}, but it has {}", tensor.name, wanted, layout.shape_text()),
         "`shape` is the shape of the whole tensor, not of a shard");
}

double non_negative(const syntax::Expr& written, std::string_view what, Elaborator& constants) {
  const double value = to_scalar(constants.evaluate(written), written.span, what).as_real();
  if (!(value >= 0 && std::isfinite(value)))
    refuse(ErrorCode::kBadArgument, written.span, fmt::format("{} must be finite and not negative", what),
           "give an upper bound");
  return value;
}

void add_expectation(const syntax::Expectation& expected, const NamedTensor& tensor, Builder& ranks, const Setup& setup,
                     const Overrides& overrides, Elaborator& constants, Output& output) {
  if (expected.placement) check_placement(*expected.placement, tensor, ranks, constants);
  if (expected.shape) check_shape(*expected.shape, tensor, ranks, constants);
  output.has_expected_shape = expected.shape.has_value();
  if (expected.rel_error) output.rel_error = non_negative(*expected.rel_error, "rel_error", constants);
  if (expected.data) output.expected = expected.data;
  if (expected.file)
    add_expected_file(expected, *expected.file, ranks.graph, *setup.options.checkpoints, overrides.folder, output);
  if (expected.pieces) output.expected = expected.pieces;
  if ((expected.data || expected.pieces) && tensor.name != expected.name.text) {
    refuse(
        ErrorCode::kBadArgument, expected.name.span,
        fmt::format("{} is a {}, and the expected values are one tensor", expected.name.text,
                    tensor.name[expected.name.text.size()] == '[' ? "list" : "record"),
        fmt::format("give the values for one of its tensors, such as `{}`, or use `equals` or a `file`", tensor.name));
  }
  if (expected.pieces && static_cast<int>(expected.pieces->size()) != ranks.mesh().ranks()) {
    refuse(
        ErrorCode::kUnmetExpectation, expected.name.span,
        fmt::format("the expected `pieces` list has {} entries for {} ranks", expected.pieces->size(),
                    ranks.mesh().ranks()),
        "give one entry for each rank, with null where a rank holds nothing; or use `data`, which works with any mesh");
  }
}

bool asks_for_terms(const Compared& compared) {
  const syntax::Expectation* expected = compared.expectation;
  return expected != nullptr &&
         (expected->placement || expected->pieces || (expected->file && is_for_each_rank(*expected->file)));
}

// A reduction by hand in per_rank, such as a ring of size() - 1 hops, takes no step on one rank. Its result is then
// still the partial that it started from, although that rank holds the whole value.
bool is_reduced_by_hand_on_one_rank(const std::string& name, const std::vector<ValueRef>& terms, const Graph& graph) {
  const auto is_whole = [&](const ValueRef& term) { return graph.mesh.group_size(partial_axes_of(term)) == 1; };
  const auto binds_name = [&](const Instruction& instruction) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    return probe != nullptr && probe->purpose == op::Probe::kBinding && is_within(probe->name, name);
  };
  if (!std::ranges::all_of(terms, is_whole)) return false;
  const auto last = std::find_if(graph.instructions.rbegin(), graph.instructions.rend(), binds_name);
  return last != graph.instructions.rend() && graph.location(*last).per_rank;
}

// An expression for `value`, which is written `text`, with its partial tensors reduced.
std::string reduced_text(const Object& value, const std::string& text) {
  const std::vector<ValueRef> terms = value.terms();
  if (std::ranges::none_of(terms, partial_axes_of)) return text;
  const auto reduced = [&](const ValueRef& term) {
    return partial_axes_of(term) == 0 ? text : replicated_text(term, partial_axes_of(term), text);
  };
  std::string as_one = reduced(terms[0]);
  if (std::ranges::all_of(terms, [&](const ValueRef& term) { return reduced(term) == as_one; })) return as_one;
  // A model's tree is too long to write out.
  constexpr size_t kMaxWrittenOut = 8;
  const auto needs_only_sums = [](const ValueRef& term) {
    const auto is_other = [](const Placement& one) {
      return one.kind == Placement::kPartial && one != Placement::partial();
    };
    return term.varying_axes() == 0 && std::ranges::none_of(term.layout().placements, is_other);
  };
  if (terms.size() > kMaxWrittenOut && std::ranges::all_of(terms, needs_only_sums))
    return fmt::format("all_reduce({0}, axis=partial_axes({0}))", text);
  std::string entries;
  const bool is_record = value.kind() == Object::kRecord;
  for (size_t i = 0; i < value.items().size(); ++i) {
    entries += fmt::format("{}{}{}", i > 0 ? ", " : "", is_record ? value.fields()[i] + "=" : "",
                           reduced_text(value.items()[i], text + value.path_of(i)));
  }
  return is_record ? "record(" + entries + ")" : "[" + entries + "]";
}

// The text that adds the step `name: ...` after the last one. A new step leaves the earlier uses of the name alone.
std::string reducing_step(const std::string& name, const Object& value, const syntax::StepsEnd& end) {
  const std::string expression = reduced_text(value, name);
  const std::vector<ValueRef> terms = value.terms();
  const bool is_varying = std::ranges::any_of(terms, [](const ValueRef& t) { return t.varying_axes() != 0; });
  std::string step = fmt::format(R"({{"{}": "{}"}})", name, expression);
  if (is_varying) step = fmt::format(R"({{"per_rank": [{}]}})", step);
  if (!end.indent) return ", " + step;
  if (!is_varying && !expression.starts_with('[')) step = fmt::format("{}: {}", name, expression);
  return fmt::format("\n{}- {}", std::string(*end.indent, ' '), step);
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
  if (pass.builder.is_reference && !pass.is_bound(root_name(compared.name.text))) {
    if (!needs_reference(compared)) return {};
    refuse(ErrorCode::kUnknownName, compared.name.span,
           fmt::format("the reference does not assign {}, so there is nothing to compare it with", compared.name.text),
           fmt::format("outputs are compared by name: add a step `- {}: ...` to `reference`, or give its values under "
                       "`expect` and leave it out of `outputs`",
                       root_name(compared.name.text)));
  }
  return tensors_in(look_up_part(compared.name, pass), compared.name, pass);
}

std::vector<NamedTensor> tensors_of_equals(const Compared& compared, Elaborator& reference) {
  if (compared.expectation == nullptr || !compared.expectation->equals) return {};
  return tensors_in(reference.evaluate(*compared.expectation->equals), compared.name, reference);
}

Output describe_output(const Compared& compared, const NamedTensor& tensor, Builder& ranks, const Setup& setup,
                       const Overrides& overrides, Elaborator& constants) {
  Output output{tensor.name, compared.name.span, tensor.value};
  output.is_listed = compared.is_listed;
  if (compared.expectation != nullptr)
    add_expectation(*compared.expectation, tensor, ranks, setup, overrides, constants, output);
  const Span codec = ranks.ancestry[tensor.value].lossy_codec;
  if (!codec.exists() || output.rel_error) return output;
  Diagnostic error{
      ErrorCode::kLossyWithoutBound,
      fmt::format("{} depends on a lossy codec, so you need to say how much error you accept", tensor.name),
      compared.name.span, fmt::format("under `expect`, add `{}: {{rel_error: 0.05}}`", compared.name.text),
      "this is compared with a reference that uses no codec"};
  error.causes = {{codec, "this codec causes more error than rounding does"}};
  throw Refusal(std::move(error));
}

void require_expected_entries(const Compared& compared, Elaborator& ranks, const Setup& setup,
                              const Overrides& overrides) {
  const syntax::Expectation* expected = compared.expectation;
  if (expected == nullptr || !(expected->file || expected->data || expected->pieces)) return;
  const Object whole = look_up_part(compared.name, ranks);
  const std::string& tree = compared.name.text;
  if (whole.terms().empty()) {
    refuse(ErrorCode::kUnmetExpectation, expected->name.span,
           fmt::format("{} is {}, so it has no tensor to compare with the expected values", tree, whole.description()),
           "check the last step that assigns it");
  }
  if (!expected->file) return;
  const syntax::FileReference& file = *expected->file;
  const std::function<void(const Object&, const std::string&)> visit = [&](const Object& part,
                                                                           const std::string& name) {
    if (!part.is_tree() || part.items().empty()) return;
    const size_t count = part.items().size();
    for (size_t i = 0; i < count; ++i) visit(part.items()[i], name + part.path_of(i));
    if (part.kind() != Object::kList) return;
    part.items().back().for_each_leaf("", [&](const std::string& below, const Object& /*leaf*/) {
      const auto entry = [&](size_t i) {
        return expected_file_of(name + part.path_of(i) + below, tree, file, overrides.folder);
      };
      if (!entry(count).finds_another_than(entry(count - 1), *setup.options.checkpoints)) return;
      refuse(ErrorCode::kUnmetExpectation, expected->name.span,
             fmt::format("{} is {}, but {} also has {}{}{}", name, part.description(), file.path.text, name,
                         part.path_of(count), below),
             fmt::format("look for the step that drops entries; to compare only some, give each its own expectation, "
                         "as `\"{}[0]\"`",
                         name));
    });
  };
  visit(whole, tree);
}

Budget evaluate_budget(const syntax::Program& program, Elaborator& constants) {
  Budget budget;
  for (const syntax::Definition& entry : program.budget) {
    constants.attempt([&] {
      // A formula such as 2 * (N - 1) / N * BYTES may come out a rounding error below a whole number.
      const double most = non_negative(entry.value, "a budget", constants);
      const Bound bound{Scalar::real(most + std::min(most * 1e-12, 1e-3)).as_integer(), entry.value.span};
      if (entry.name.text == "rank_bytes") budget.rank_bytes = bound;
      if (entry.name.text == "rank_flops") budget.rank_flops = bound;
      if (entry.name.text == "bytes") budget.bytes = bound;
      if (entry.name.text == "collectives") budget.collectives = bound;
      if (entry.name.text == "memory") budget.memory = bound;
    });
  }
  return budget;
}

void refuse_partial_outputs(const std::vector<Compared>& names, const syntax::StepsEnd& end, Elaborator& ranks) {
  std::vector<syntax::Word> partial;
  std::set<std::string> reduced;
  std::string steps;
  for (const Compared& compared : names) {
    if (asks_for_terms(compared)) continue;
    const Object value = look_up_part(compared.name, ranks);
    const std::vector<ValueRef> terms = value.terms();
    if (std::ranges::none_of(terms, partial_axes_of)) continue;
    if (is_reduced_by_hand_on_one_rank(compared.name.text, terms, ranks.builder.graph)) continue;
    partial.push_back(compared.name);
    // A step binds a whole name.
    const syntax::Word root = root_of(compared.name);
    if (reduced.insert(root.text).second) steps += reducing_step(root.text, ranks.look_up(root), end);
  }
  if (partial.empty()) return;

  const std::string& name = partial[0].text;
  const syntax::Word root = root_of(partial[0]);
  std::string leaf_name;
  ValueRef term;
  look_up_part(partial[0], ranks).for_each_leaf(name, [&](const std::string& path, const Object& leaf) {
    if (!leaf_name.empty() || partial_axes_of(leaf.term()) == 0) return;
    leaf_name = path;
    term = leaf.term();
  });
  const Mesh& mesh = ranks.builder.mesh();
  const int axis = axes_in(partial_axes_of(term))[0];
  ranks.set_location(partial[0].span);
  DiagnosticBuilder error(ranks.builder, ErrorCode::kPartialOutput,
                          fmt::format("the output {} is {}{}, so no rank holds its value", leaf_name,
                                      term.placement(axis).to_string(), over(mesh, partial_axes_of(term))));
  error.because("each rank has only a partial result").trace(term, axis);
  for (size_t i = 1; i < partial.size(); ++i) error.also(partial[i].span, "this output is partial too");
  if (end.span.exists()) error.fix({{end.span, steps}});
  error.help(fmt::format("reduce it in a last step: {}: {}", root.text, reduced_text(ranks.look_up(root), root.text)));
  // An expected placement holds for every leaf.
  const auto is_alike = [&](const ValueRef& leaf) { return leaf.layout().placements == term.layout().placements; };
  const bool is_of_exercise = partial[0].span.source != 0;
  if (!is_of_exercise && std::ranges::all_of(look_up_part(partial[0], ranks).terms(), is_alike)) {
    error.or_else(fmt::format("if you want the partial results, add `{}: {{placement: {}}}` under `expect`", name,
                              term.layout().placement_text(mesh)));
  }
  error.raise();
}

}  // namespace spmdrun

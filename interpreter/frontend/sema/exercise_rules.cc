#include "interpreter/frontend/sema/exercise_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/frontend/sema/file_pattern.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

// Every step that can send, forward or backward, has one of these options.
bool can_send(const Operation& operation) {
  return std::ranges::any_of(operation.parameters, [](const Parameter& each) {
    return is_among(each.name, {"async", "bucket_mb"});
  });
}

std::string_view canonical_step(std::string_view name) {
  if (name == "scatter") return "shard";
  if (name == "broadcast") return "replicate";
  return name == "recv" ? "send" : name;
}

std::vector<std::string> texts_of(const std::vector<syntax::Word>& words) {
  std::vector<std::string> texts(words.size());
  std::ranges::transform(words, texts.begin(), &syntax::Word::text);
  return texts;
}

bool is_allowed(const syntax::AllowList& allow, std::string_view step) {
  return std::ranges::any_of(
      allow.names, [&](const syntax::Word& name) { return canonical_step(name.text) == canonical_step(step); });
}

[[noreturn]] void refuse_step(const syntax::AllowList& allow, std::string message, Span call) {
  Diagnostic error = {ErrorCode::kNotAllowed, std::move(message), call,
                      allow.names.empty() ? "compute the outputs without communication"
                                          : "use only " + join_words(texts_of(allow.names), "and")};
  error.causes = {{allow.span, "these are allowed"}};
  throw Refusal(std::move(error));
}

int fewest_float_digits(const Graph& graph, DType default_float) {
  int fewest = info_of(default_float).digits;
  for (const Value& value : graph.values) {
    if (is_float(value.type->dtype)) fewest = std::min(fewest, info_of(value.type->dtype).digits);
  }
  return fewest;
}

void adapt_error(const syntax::Program& program, const Sources& sources, Diagnostic& error) {
  const bool is_in_exercise = error.span.source == program.mesh_span.source;
  const auto is_at = [&](const syntax::Word& name) { return name.span.contains(error.span); };
  const bool is_output = std::ranges::any_of(program.outputs, is_at) ||
                         std::ranges::any_of(program.expect, is_at, &syntax::Expectation::name);
  if (error.code == ErrorCode::kUnknownName && is_output) {
    error.message = fmt::format("the exercise asks for {}, but no step assigns it", sources.text(error.span));
    error.help = fmt::format("add a step `- {}: ...`", root_name(sources.text(error.span)));
  } else if (error.code == ErrorCode::kLossyWithoutBound) {
    error.message = "a lossy codec changes an output for which the exercise accepts only rounding errors";
    error.help = "leave out the codec";
  }
  if (std::ranges::any_of(error.fix, [](const Edit& edit) { return edit.span.source != 0; })) error.fix.clear();
  const bool is_unknown = error.code == ErrorCode::kUnknownName || error.code == ErrorCode::kUnknownFunction;
  for (const syntax::Word& key : program.submission.value().ignored_keys) {
    const bool could_define = error.code == ErrorCode::kUnknownName ? is_among(key.text, {"params", "inputs"})
                                                                    : is_among(key.text, {"import", "function"});
    if (is_unknown && could_define && !is_in_exercise)
      error.causes.push_back({key.span, "this key is ignored: a submission gives only `steps` and `functions`"});
  }
}

}  // namespace

void validate_allow_list(const syntax::Program& program) {
  if (!program.allow) return;
  std::vector<std::string> steps;
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      if (can_send(operation)) steps.emplace_back(operation.name);
    }
  }
  for (const syntax::Word& name : program.allow->names) {
    // The last three send nothing and need no permission, but it is natural to list them.
    if (std::ranges::count(steps, name.text) > 0 || is_among(name.text, {"wait", "assume", "as_partial"})) continue;
    const std::string own = own_name_for(name.text);
    const std::string near = nearest_name(own.empty() ? name.text : own, steps);
    refuse(ErrorCode::kBadValue, name.span,
           fmt::format("`allow` lists {}, which is not a communication step", name.text),
           near.empty() ? "the communication steps are " + join_words(steps, "and")
                        : fmt::format("did you mean {}?", near));
  }
}

void require_allowed(const syntax::Program& program, const Operation& operation, Span call) {
  if (!program.allow || !can_send(operation) || is_allowed(*program.allow, operation.name)) return;
  refuse_step(*program.allow, fmt::format("{} is not among the allowed communication steps", operation.name), call);
}

void require_allowed_gradients(const syntax::Program& program, const Graph& graph, const Graph& reference) {
  if (!program.allow || std::ranges::any_of(reference.locations, &Location::backward)) return;
  for (const Instruction& instruction : graph.instructions) {
    const auto* collective = std::get_if<op::Collective>(&instruction.op);
    const Location& location = graph.location(instruction);
    // The gradient of a message or a shift is another, in the opposite direction.
    if (collective == nullptr || !location.backward || collective->kind == CollectiveKind::kShift) continue;
    const std::string_view step = name_of(collective->kind);
    if (is_allowed(*program.allow, step)) continue;
    refuse_step(
        *program.allow,
        fmt::format("the gradient of this step needs {}, which is not among the allowed communication steps", step),
        location.span);
  }
}

void require_sharded_outputs(const std::vector<Compared>& names, const std::vector<Output>& outputs,
                             const Graph& graph) {
  const Mesh& mesh = graph.mesh;
  std::map<Span, Span> placements;  // by the span of the name
  for (const Compared& compared : names) {
    const syntax::Expectation* expected = compared.expectation;
    if (expected != nullptr && expected->placement && !expected->pieces)
      placements[compared.name.span] = expected->placement->span;
  }
  for (const Output& output : outputs) {
    const auto placement = placements.find(output.span);
    if (placement == placements.end()) continue;
    for (const Dim& dim : graph.layout(output.value).dims) {
      for (size_t i = 0; i < dim.cuts.size(); ++i) {
        const int axis = dim.cuts[i].axis;
        const Extent& undivided = i == 0 ? dim.whole : dim.cuts[i - 1].size;
        for (int rank = 0; rank < mesh.ranks() && mesh.size(axis) > 1; ++rank) {
          if (undivided.at(rank) < 2 || dim.cuts[i].size.at(rank) < undivided.at(rank)) continue;
          refuse(ErrorCode::kUnmetExpectation, placement->second,
                 fmt::format("{} is expected to be sharded, but rank {} holds all of the sharded dimension",
                             output.name, rank),
                 "divide it among the ranks");
        }
      }
    }
  }
}

void require_precision_of_exercise(const std::vector<Output>& outputs, const Graph& graph, const Graph& reference,
                                   DType default_float) {
  if (std::ranges::all_of(outputs, [](const Output& output) { return output.rel_error.has_value(); })) return;
  const int digits = fewest_float_digits(reference, default_float);
  for (const Value& value : graph.values) {
    const DType dtype = value.type->dtype;
    if (!is_float(dtype) || info_of(dtype).digits >= digits) continue;
    refuse(ErrorCode::kNotAllowed, graph.location(graph.instructions[value.definer]).span,
           fmt::format("{} is less precise than every float type of the exercise", name_of(dtype)),
           "leave out the cast");
  }
}

void add_outputs_of_exercise(const Compared& compared, const std::vector<NamedTensor>& in_reference,
                             const std::vector<NamedTensor>& of_equals, Elaborator& constants,
                             CheckedProgram& exercise) {
  const syntax::Expectation none;
  const syntax::Expectation& expected = compared.expectation != nullptr ? *compared.expectation : none;
  const Output whole = {.name = compared.name.text, .span = compared.name.span, .is_listed = compared.is_listed};
  if (in_reference.empty() && of_equals.empty() && !needs_reference(compared)) exercise.outputs.push_back(whole);
  for (const NamedTensor& tensor : in_reference.empty() ? of_equals : in_reference) {
    const Layout& layout = exercise.reference.layout(tensor.value);
    const Claims claims =
        expected.placement ? evaluate_placements(*expected.placement, layout.ndim(), constants) : Claims();
    if (expected.shape && needs_reference(compared) &&
        evaluate_shape(*expected.shape, constants) != layout.whole_shape()) {
      refuse(ErrorCode::kUnmetExpectation, expected.shape->span,
             fmt::format("the reference gives {} the shape {}, so no submission could pass", tensor.name,
                         layout.shape_text()),
             "give the shape of the whole tensor, or leave `shape` out");
    }
    Output& output = exercise.outputs.emplace_back(whole);
    output.name = tensor.name;
    if (expected.data) output.expected = expected.data;
    if (expected.rel_error)
      output.rel_error =
          to_scalar(constants.evaluate(*expected.rel_error), expected.rel_error->span, "rel_error").as_real();
    // Values for each rank may be meant to differ from the reference.
    const bool is_by_rank = expected.pieces || (expected.file && is_for_each_rank(*expected.file));
    const auto is_varying = [](const auto& claim) { return claim.second.kind == Placement::kVarying; };
    if (is_by_rank && !compared.is_listed && (claims.empty() || std::ranges::any_of(claims, is_varying))) continue;
    (in_reference.empty() ? output.equals : output.reference) = tensor.value;
  }
}

void adapt_errors_to_exercise(const syntax::Program& program, const Sources& sources, std::vector<Diagnostic>& errors) {
  if (program.submission) {
    for (Diagnostic& error : errors) adapt_error(program, sources, error);
  } else if (program.steps.empty() && !program.reference.empty()) {
    errors = {
        {ErrorCode::kMissingKey, "this file is an exercise: it has a `reference`, and no `steps` to run",
         program.reference_key,
         fmt::format("write the steps in a file of their own, and run `spmdrun grade {} FILE`", sources.name(0))}};
  }
}

}  // namespace spmdrun

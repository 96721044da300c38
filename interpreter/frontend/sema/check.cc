#include "interpreter/frontend/sema/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>

#include "interpreter/frontend/sema/elaborator.h"
#include "interpreter/frontend/sema/exercise_rules.h"
#include "interpreter/frontend/sema/outputs.h"
#include "interpreter/frontend/sema/precheck.h"
#include "interpreter/frontend/sema/setup.h"
#include "interpreter/frontend/syntax/parse.h"
#include "ops/ir/elision.h"

namespace spmdrun {
namespace {

struct Pass {
  std::unique_ptr<Elaborator> elaborator;
  std::vector<std::vector<NamedTensor>> tensors;  // of each compared name
  std::vector<std::vector<NamedTensor>> equals;   // likewise, in the reference
};

// A later step may show that a loop has to be unrolled, or attention spelt out, and then the pass starts again.
Pass run_pass(Setup& setup, Elaborator::Role role, const std::vector<Compared>& names, Unrolling& unrolling) {
  const std::vector<std::vector<NamedTensor>> none(names.size());
  for (int restarts = 0;; ++restarts) {
    // A program that needs many loops unrolled would otherwise take a pass for each.
    if (restarts == 8) unrolling.up_to_count = 256;
    Pass pass{std::make_unique<Elaborator>(setup, role, unrolling), none, none};
    pass.elaborator->builder.spells_out_attention = unrolling.spells_out_attention;
    pass.elaborator->builder.fuses_f16_attention = setup.options.attention == AttentionFusion::kAlsoInF16;
    try {
      pass.elaborator->run_program();
      for (size_t i = 0; i < names.size(); ++i) {
        pass.elaborator->attempt([&] { pass.tensors[i] = tensors_of(names[i], *pass.elaborator); });
        if (role == Elaborator::kReference)
          pass.elaborator->attempt([&] { pass.equals[i] = tensors_of_equals(names[i], *pass.elaborator); });
      }
      pass.elaborator->require_all_waited_for();
      return pass;
    } catch (const MustUnroll& needed) {
      unrolling.sites.insert(pass.elaborator->site_of_loop(needed.loop_begin));
    } catch (const MustSpellOutAttention&) {
      unrolling.spells_out_attention = true;
    }
  }
}

void refuse_if_any(std::vector<Diagnostic> errors, const std::vector<Diagnostic>& more = {}) {
  errors.insert(errors.end(), more.begin(), more.end());
  if (!errors.empty()) throw Refusal(std::move(errors));
}

// What to do about a program that runs on the mesh, but not on one device.
std::string one_device_help(const Setup& setup, std::string_view remedy) {
  std::vector<std::string> changed;
  for (const syntax::Definition& param : setup.program.params) {
    if ((setup.params.at(param.name.text).sizes_read & ~setup.axes_sizing_inputs) != 0)
      changed.push_back(param.name.text);
  }
  const std::string in_params =
      changed.empty()
          ? ""
          : fmt::format(". There size() is 1 in {} too, since no input depends on it", join_words(changed, "and"));
  return fmt::format(
      "{}{}. For a count that must stay the same, such as that of a pipeline's stages, write a literal; or say under "
      "`reference:` what a single device computes",
      remedy, in_params);
}

// Without steps of its own, any error of the reference that the ranks' pass did not have comes from the mesh's sizes.
void refuse_reference_errors(const Setup& setup, const Pass& reference, const std::vector<Compared>& names) {
  std::vector<Diagnostic> errors = reference.elaborator->errors;
  for (Diagnostic& error : errors) {
    const auto is_in_equals = [&](const Compared& compared) {
      const syntax::Expectation* expected = compared.expectation;
      return expected != nullptr && expected->equals && expected->equals->span.contains(error.span);
    };
    if (setup.has_own_reference() || std::ranges::any_of(names, is_in_equals)) continue;
    const bool needs_others = error.code == ErrorCode::kWouldHang || error.code == ErrorCode::kNoSuchRank;
    error.code = ErrorCode::kNotOnOneDevice;
    error.message = "on a single device, " + error.message;
    error.cycle.clear();
    error.cycle_length = 0;
    error.help =
        needs_others
            ? "the single-device reference is rank 0 of 1, and this program needs other ranks. Say under `reference:` "
              "what a single device computes"
            : one_device_help(setup,
                              "take sizes from shape(x, dim) and size(), and assign names before a "
                              "repeat that may not run: the single-device reference runs "
                              "this program with rank() = 0, size() = 1 and whole tensors");
    error.fix.clear();
  }
  refuse_if_any(std::move(errors));
}

std::string first_unpaired(const std::vector<NamedTensor>& own, const std::vector<NamedTensor>& others,
                           std::string_view other_side) {
  std::map<std::string_view, int> sides;
  for (const auto* side : {&own, &others}) {
    for (const NamedTensor& tensor : *side) ++sides[tensor.name];
  }
  for (const auto* side : {&own, &others}) {
    for (const NamedTensor& tensor : *side) {
      if (sides[tensor.name] == 1)
        return fmt::format(": only {} {}", side == &own ? "the ranks have" : other_side, tensor.name);
    }
  }
  return "";
}

void link_to_reference(const Setup& setup, const std::vector<Compared>& names, const Pass& ranks, const Pass& reference,
                       std::vector<Output>& outputs) {
  auto output = outputs.begin();
  for (size_t i = 0; i < names.size(); ++i) {
    const std::vector<NamedTensor>& own = ranks.tensors[i];
    const auto link = [&](const std::vector<NamedTensor>& others, ValueId Output::*member, bool is_needed) {
      // By name, since the fields of a record may come in any order.
      std::map<std::string_view, ValueId> by_name;
      for (const NamedTensor& other : others) by_name[other.name] = other.value;
      const auto is_paired = [&](const NamedTensor& one) { return by_name.contains(one.name); };
      if (own.size() == others.size() && std::ranges::all_of(own, is_paired)) {
        for (ptrdiff_t k = 0; k < std::ssize(own); ++k) output[k].*member = by_name.at(own[k].name);
      } else if (is_needed) {
        const std::string remedy = "a list is compared entry by entry, and a record field by field";
        const bool is_equals = member == &Output::equals;
        const bool is_written = is_equals || setup.has_own_reference();
        refuse(is_written ? ErrorCode::kShapeMismatch : ErrorCode::kNotOnOneDevice, names[i].name.span,
               fmt::format("the tensors of {} do not pair up with those that it is compared with ({} against {}){}",
                           names[i].name.text, own.size(), others.size(),
                           first_unpaired(own, others, is_equals ? "`equals` has" : "the reference has")),
               is_written ? fmt::format("{}, so give it the same entries in `steps` and in `{}`", remedy,
                                        is_equals ? "equals" : "reference")
                          : one_device_help(setup, remedy + ", so give it a length that does not depend on the ranks"));
      }
    };
    link(reference.tensors[i], &Output::reference, needs_reference(names[i]));
    link(reference.equals[i], &Output::equals, names[i].expectation != nullptr && names[i].expectation->equals);
    output += std::ssize(own);
  }
}

std::set<ValueId> lossy_values_in(const Builder& builder) {
  std::set<ValueId> lossy;
  for (const Instruction& instruction : builder.graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe != nullptr && probe->purpose != op::Probe::kBinding &&
        builder.ancestry[instruction.operands[0]].lossy_codec.exists())
      lossy.insert(instruction.operands[0]);
  }
  return lossy;
}

void elide_unused_scores(CheckedProgram& program) {
  std::vector<ValueId> on_ranks;
  std::vector<ValueId> on_one_device;
  for (const Output& output : program.outputs) {
    on_ranks.push_back(output.value);
    for (const ValueId value : {output.reference, output.equals}) {
      if (value != kNoValue) on_one_device.push_back(value);
    }
  }
  elide_replaced_values(program.graph, on_ranks);
  elide_replaced_values(program.reference, on_one_device);
}

Budget evaluate_constants(Setup& setup, const Overrides& overrides, Elaborator& constants) {
  evaluate_params(setup, overrides, constants);
  describe_inputs(setup, overrides, constants);
  constants.attempt([&] { validate_allow_list(setup.program); });
  return evaluate_budget(setup.program, constants);
}

CheckedProgram check_without_steps(Setup& setup, const Overrides& overrides) {
  Unrolling no_loops{.up_to_count = INT64_MAX};
  Elaborator constants(setup, Elaborator::kConstants, no_loops);
  CheckedProgram checked = {.has_own_reference = true, .budget = evaluate_constants(setup, overrides, constants)};
  const std::vector<Compared> names = names_to_compare(setup.program);
  Unrolling unrolling;
  const Pass reference = run_pass(setup, Elaborator::kReference, names, unrolling);
  refuse_if_any(constants.errors, reference.elaborator->errors);
  checked.reference = std::move(reference.elaborator->builder.graph);
  precheck_numbers(checked.reference);
  checked.graph.mesh = setup.mesh;
  for (size_t i = 0; i < names.size(); ++i) {
    constants.attempt(
        [&] { add_outputs_of_exercise(names[i], reference.tensors[i], reference.equals[i], constants, checked); });
  }
  refuse_if_any(constants.errors);
  if (checked.outputs.empty()) {
    refuse(ErrorCode::kNothingToCompare, setup.program.reference_key,
           "the exercise names nothing to compare, so every submission would pass",
           "list the names that a submission must assign under `outputs`");
  }
  checked.inputs = std::move(setup.inputs);
  return checked;
}

CheckedProgram check_with_steps(Setup& setup, const Overrides& overrides) {
  Unrolling no_loops{.up_to_count = INT64_MAX};
  Elaborator constants(setup, Elaborator::kConstants, no_loops);
  CheckedProgram checked;
  checked.budget = evaluate_constants(setup, overrides, constants);

  const std::vector<Compared> names = names_to_compare(setup.program);
  Unrolling unrolling{.spells_out_attention = setup.options.attention == AttentionFusion::kNone};
  const Pass ranks = run_pass(setup, Elaborator::kRanks, names, unrolling);
  Builder& builder = ranks.elaborator->builder;
  refuse_if_any(constants.errors, ranks.elaborator->errors);
  for (size_t i = 0; i < names.size(); ++i) {
    for (const NamedTensor& tensor : ranks.tensors[i]) {
      const auto describe = [&] {
        checked.outputs.push_back(describe_output(names[i], tensor, builder, setup, overrides, constants));
      };
      if (!constants.attempt(describe)) break;
    }
  }
  refuse_if_any(constants.errors);
  for (const Compared& compared : names) require_expected_entries(compared, *ranks.elaborator, setup, overrides);
  if (checked.outputs.empty() && !names.empty()) {
    refuse(ErrorCode::kNothingToCompare, names[0].name.span,
           fmt::format("{} holds no tensors, so no run could show a fault", names[0].name.text),
           "check the last step that assigns it, or name another output");
  }
  if (checked.outputs.empty()) {
    const std::vector<syntax::Step>& steps = setup.program.steps;
    const bool ends_with_name = !steps.empty() && steps.back().kind == syntax::Step::kBind;
    refuse(ErrorCode::kNothingToCompare, steps.empty() ? Span() : steps.back().span,
           "the program names nothing to compare, so no run could show a fault",
           fmt::format("add `outputs: [{}]`", ends_with_name ? steps.back().names[0].text : "y"));
  }
  refuse_partial_outputs(names, setup.program.steps_end, *ranks.elaborator);
  precheck_numbers(builder.graph);

  checked.has_own_reference = setup.has_own_reference();
  no_loops.work = 0;
  Elaborator one_device_constants(setup, Elaborator::kOneDeviceConstants, no_loops);
  if (!checked.has_own_reference) evaluate_one_device_params(setup, one_device_constants);
  unrolling.work = 0;
  const Pass reference = run_pass(setup, Elaborator::kReference, names, unrolling);
  refuse_reference_errors(setup, reference, names);
  link_to_reference(setup, names, ranks, reference, checked.outputs);
  checked.is_submission = setup.program.submission.has_value();
  if (checked.is_submission) {
    require_allowed_gradients(setup.program, builder.graph, reference.elaborator->builder.graph);
    require_sharded_outputs(names, checked.outputs, builder.graph);
    require_precision_of_exercise(checked.outputs, builder.graph, reference.elaborator->builder.graph,
                                  setup.default_float);
  }
  if (checked.has_own_reference) {
    precheck_numbers(reference.elaborator->builder.graph);
    // A function that both passes call gives its warnings twice.
    for (const Diagnostic& warning : reference.elaborator->builder.warnings) {
      if (!is_reported(warning, builder.warnings)) builder.warnings.push_back(warning);
    }
  }
  checked.has_unfused_f16_attention = builder.has_unfused_f16_attention;
  checked.uses_mesh_size = ranks.elaborator->uses_mesh_size;
  checked.rank_and_size_uses = std::move(ranks.elaborator->rank_and_size_uses);
  checked.rank_and_size_uses.merge(reference.elaborator->rank_and_size_uses);
  checked.name_uses = std::move(ranks.elaborator->name_uses);
  checked.lossy_values = lossy_values_in(builder);
  checked.inputs = std::move(setup.inputs);
  checked.graph = std::move(builder.graph);
  checked.reference = std::move(reference.elaborator->builder.graph);
  checked.warnings = std::move(setup.input_warnings);
  checked.warnings.insert(checked.warnings.end(), builder.warnings.begin(), builder.warnings.end());
  elide_unused_scores(checked);
  return checked;
}

CheckedProgram set_up_and(CheckedProgram (*check)(Setup&, const Overrides&), const syntax::Program& program,
                          const Overrides& overrides, Sources& sources, const CheckOptions& options) {
  const DType default_float = overrides.dtype.value_or(program.dtype.value_or(DType::kF32));
  Setup setup{program, sources, mesh_of(program, overrides), default_float, options};
  Checkpoints checkpoints;
  if (options.checkpoints == nullptr) setup.options.checkpoints = &checkpoints;
  setup.seed = overrides.seed.value_or(program.seed);
  if (!is_arithmetic_float(setup.default_float)) {
    refuse(ErrorCode::kBadOption, {},
           fmt::format("the default type is for arithmetic on floats, which is not done in {}",
                       name_of(setup.default_float)),
           "use f64, f32, bf16 or f16; an input may have its own dtype");
  }
  try {
    return check(setup, overrides);
  } catch (const ExpansionLimitExceeded& exceeded) {
    throw Refusal(exceeded.diagnostic);
  }
}

}  // namespace

syntax::Program load_program(Sources& sources, const Overrides& overrides) {
  if (const std::optional<ExerciseFile>& exercise = overrides.exercise)
    return syntax::load_submission(sources, exercise->path, exercise->text, overrides.folder);
  syntax::Program program = syntax::parse_program(sources, 0);
  syntax::load_imports(program, overrides.folder, sources);
  return program;
}

CheckedProgram check_program(const syntax::Program& program, const Overrides& overrides, Sources& sources,
                             const CheckOptions& options) try {
  return set_up_and(check_with_steps, program, overrides, sources, options);
} catch (Refusal& refusal) {
  adapt_errors_to_exercise(program, sources, refusal.diagnostics);
  throw;
}

CheckedProgram check_exercise(const syntax::Program& program, const Overrides& overrides, Sources& sources,
                              const CheckOptions& options) {
  return set_up_and(check_without_steps, program, overrides, sources, options);
}

}  // namespace spmdrun

// What an exercise asks of a submission beyond the values of its outputs. Each function throws a Refusal.
#pragma once

#include <vector>

#include "interpreter/frontend/sema/checked_program.h"
#include "interpreter/frontend/sema/outputs.h"
#include "interpreter/frontend/syntax/tree.h"
#include "ops/library/operation.h"

namespace spmdrun {

// These two hold for any program that has `allow`.
void validate_allow_list(const syntax::Program& program);
void require_allowed(const syntax::Program& program, const Operation& operation, Span call);

// A gradient's collectives need permission too, unless the exercise takes a gradient. Otherwise the gradient of an
// allowed scatter, say, would serve as an all_gather.
void require_allowed_gradients(const syntax::Program& program, const Graph& graph, const Graph& reference);
// Shards of any sizes count as `sharded`, so one rank could keep everything and still have the expected placement.
void require_sharded_outputs(const std::vector<Compared>& names, const std::vector<Output>& outputs,
                             const Graph& graph);
// The tolerance is derived from the types in the steps. A submission could widen it, and send fewer bytes, by a cast.
void require_precision_of_exercise(const std::vector<Output>& outputs, const Graph& graph, const Graph& reference,
                                   DType default_float);

// Adds an exercise's outputs for one name, as far as they are known without steps. Those that the reference cannot
// judge get neither `reference` nor `equals`.
void add_outputs_of_exercise(const Compared& compared, const std::vector<NamedTensor>& in_reference,
                             const std::vector<NamedTensor>& of_equals, Elaborator& constants,
                             CheckedProgram& exercise);

// Rewords the errors whose usual remedy is an edit of the exercise, or a key that a submission cannot have.
void adapt_errors_to_exercise(const syntax::Program& program, const Sources& sources, std::vector<Diagnostic>& errors);

}  // namespace spmdrun

// Which values a value is computed from, whatever the iteration.
#pragma once

#include <vector>

#include "ops/ir/graph.h"

namespace spmdrun::verification {

// One flag for each value of a graph.
using ValueSet = std::vector<bool>;

// The values that `value` is directly computed from. Each tensor of a bucket or a loop has its own.
std::vector<ValueId> operands_of(const Graph& graph, ValueId value);

// `values`, and all that they are computed from. The search neither takes nor passes the values in `stops`.
ValueSet ancestors(const Graph& graph, std::vector<ValueId> values, const ValueSet& stops = {});
// `values`, and all that are computed from them.
ValueSet descendants(const Graph& graph, std::vector<ValueId> values);

// `value`, and the values with the same elements that it comes from, by views and the ends of loops.
std::vector<ValueId> aliases_of(const Graph& graph, ValueId value);

// The step that gave `value` its elements; `otherwise` if no step did.
Span step_that_binds(const Graph& graph, ValueId value, Span otherwise);

}  // namespace spmdrun::verification

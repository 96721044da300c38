// Estimates of time and memory, which decide how much verification is done and whether it fits.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "interpreter/verify/lifetimes.h"
#include "interpreter/verify/verify.h"

namespace spmdrun::verification {

// Over all ranks, with replicas counted once.
double bytes_in_f64(const Graph& graph, ValueId value);
// The values of the outputs and of `equals` in one of the program's two graphs.
std::vector<ValueId> outputs_in(const CheckedProgram& program, const Graph& graph);

// Of one plain evaluation, roughly, in units of one element of an elementwise step.
double evaluation_cost(const Graph& graph);
// Whether one plain evaluation takes more than about ten milliseconds.
bool is_costly(const Graph& graph);

// False if the placement rules alone guarantee that the ranks agree with one device.
bool can_be_wrong(const CheckedProgram& program);

// Whether the run is first compared with one device alone.
bool may_take_shortcut(const CheckedProgram& program);

// How many pairs of noisy copies of each graph run side by side.
int noisy_pairs(const CheckedProgram& program);

// The elided values that a step binds, and for which `is_wanted(name)` holds.
std::vector<ValueId> elided_bindings(const Graph& graph,
                                     const std::function<bool(const std::string& name)>& is_wanted = nullptr);

// What an evaluation of the ranks, and one of one device, are observed for.
struct BothObserved {
  eval::Observed on_ranks = {.bindings = false};
  eval::Observed on_one_device = {.bindings = false};
};
// Every binding, with or without the elided ones.
BothObserved all_bindings(const CheckedProgram& program, bool with_elided);

// The memory that each stage needs, beyond what is held when it starts.
VerificationBytes bytes_to_audit(const CheckedProgram& program, bool audits_integers);
// With so many noisy copies of each side.
VerificationBytes bytes_to_compare(const CheckedProgram& program, int copies, const BothObserved& observed);
// For so many evaluations of the ranks in step, of which the last rounds or has noise.
VerificationBytes bytes_to_perturb(const CheckedProgram& program, int evaluations, const eval::Observed& observed);
// For a replay that gives the observed values, perhaps with one device beside it.
VerificationBytes bytes_to_inspect(const CheckedProgram& program, const BothObserved& observed, bool compares);

}  // namespace spmdrun::verification

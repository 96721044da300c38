// What is compared after the run.
#pragma once

#include <string>
#include <vector>

#include "interpreter/frontend/sema/elaborator.h"

namespace spmdrun {

// A name in `outputs` or `expect`. It may be that of a part of a value.
struct Compared {
  syntax::Word name;
  const syntax::Expectation* expectation = nullptr;
  bool is_listed = false;  // under `outputs`
};
std::vector<Compared> names_to_compare(const syntax::Program& program);
// Whether one device must bind the name too. It need not if `expect` alone names it, and gives its values.
bool needs_reference(const Compared& compared);

struct NamedTensor {
  std::string name;
  ValueId value = kNoValue;
};
// The tensors that a name holds after the last step. None in the reference, if it lacks a name that it need not have.
std::vector<NamedTensor> tensors_of(const Compared& compared, Elaborator& pass);
// The tensors that its `equals` gives, if it has one.
std::vector<NamedTensor> tensors_of_equals(const Compared& compared, Elaborator& reference);

// Checks what `expect` says of the tensor before the run, and describes the rest. The reference is left to fill in.
Output describe_output(const Compared& compared, const NamedTensor& tensor, Builder& ranks, const Setup& setup,
                       const Overrides& overrides, Elaborator& constants);

// Refuses a list that has fewer entries than its expected values, since the rest would not be compared.
void require_expected_entries(const Compared& compared, Elaborator& ranks, const Setup& setup,
                              const Overrides& overrides);

Budget evaluate_budget(const syntax::Program& program, Elaborator& constants);

// No rank holds a partial value, so comparing its sum would hide a forgotten all_reduce. Refuses those names whose
// `expect` does not ask for one. It is one error, so that its fix mends them all.
void refuse_partial_outputs(const std::vector<Compared>& names, const syntax::StepsEnd& end, Elaborator& ranks);

}  // namespace spmdrun

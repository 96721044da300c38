// The cheap test that most edits fail: the checker, and one plain evaluation in f64.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "interpreter/fix/draft.h"
#include "interpreter/fix/edits/candidate.h"

namespace spmdrun::fix {

// How far the ranks' outputs are from what they should be.
struct Misfit {
  // For each output: 1 if it is off by just a factor, 2 if by more, and 1 more if its replicas differ.
  int faults = 0;
  double error = 0;  // summed over the outputs, each counting less than 1
};

struct Screened {
  enum Outcome : uint8_t {
    kInvalid,  // it is refused, or breaks a condition other than those on the ranks' values
    kNeedsGradientRule,
    kWrong,
    kPassed,
  };

  Outcome outcome = kInvalid;
  Misfit misfit;      // of kWrong
  int64_t bytes = 0;  // of kPassed: its traffic
};

// Whether each output has the type and the placement that it had, or is replicated where it was varying.
bool keeps_outputs(const CheckedProgram& before, const CheckedProgram& after);

class Screen {
 public:
  Screen(const Subject& subject, const Draft& original, const Overrides& overrides, const Timer& timer);

  const Misfit& misfit() const { return misfit_; }
  // It throws only OutOfTime, and any thread may call it.
  Screened test(const Candidate& candidate) const;
  // Whether an edit that is still wrong leaves one device's result as it was, if its kind has to.
  bool may_build_on(const Candidate& candidate) const;
  // Whether the ranks' outputs are wrong, and would be just the same with another number in place of `literal`.
  bool is_unused_on_ranks(Span literal) const;

 private:
  struct Structure {
    size_t claims = 0;
    size_t used_inputs = 0;
    size_t used_collectives = 0;
    double work = 0;           // of a rank's matrix products
    double repeated_work = 0;  // the part of it that other ranks do too
  };
  static Structure structure_of(const CheckedProgram& program);

  bool is_affordable(const CheckedProgram& program) const;
  bool leaves_one_device(const CheckedProgram& program, const Values& ranks) const;
  bool spoils_a_named_value(const CheckedProgram& program) const;
  Screened test_program(const CheckedProgram& program, const EditKind& kind) const;
  Misfit misfit_of(const Values& ranks, const OneDevice& one_device) const;

  const Subject& subject_;
  const Draft& original_;
  const Overrides& overrides_;
  const Timer& timer_;
  double max_cost_ = 0;
  double max_bytes_ = 0;
  Structure structure_;
  Values ranks_;
  OneDevice one_device_;
  NamedValues names_on_ranks_;
  NamedValues names_on_one_device_;
  Values expected_;
  Misfit misfit_;
};

}  // namespace spmdrun::fix

// One text of the program, checked, and what it computes in f64.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/fix/subject.h"
#include "interpreter/fix/timer.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/verify/compare/comparand.h"

namespace spmdrun::fix {

struct Draft {
  // Throws a Refusal.
  Draft(const Subject& subject, std::string program_text, const Overrides& overrides, CheckOptions options = {});
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const std::string& text() const { return sources.text(0); }

  Sources sources;
  syntax::Program tree;
  CheckedProgram program;
};

// Null if it is refused.
std::unique_ptr<Draft> try_draft(const Subject& subject, std::string text, const Overrides& overrides);

// The last that `overrides` gives for it, or else the program's own.
std::string_view text_of_param(const syntax::Definition& param, const Overrides& overrides, const Sources& sources);

// One for each output.
using Values = std::vector<verification::Comparand>;

// An entry does not exist where the output has no such value.
struct OneDevice {
  Values outputs;
  Values equals;
};

// These throw a Refusal for an index out of range, and OutOfTime.
Values evaluate_ranks(const CheckedProgram& program, const Timer& timer);
OneDevice evaluate_one_device(const CheckedProgram& program, const Timer& timer);

// Enough of a value to tell whether it is the same as another, without keeping it.
struct Fingerprint {
  Shape shape;
  double projection = 0;  // onto a fixed pseudo-random vector
  double norm = 0;        // L1
  bool replicas_agree = true;

  bool matches(const Fingerprint& other) const;
};
// Of the last value under each name that reaches an output.
using NamedValues = std::map<std::string, Fingerprint>;
NamedValues names_on_ranks(const CheckedProgram& program, const Timer& timer);
NamedValues names_on_one_device(const CheckedProgram& program, const Timer& timer);

// Relative to `want`. It is infinite if the shapes differ or there is a NaN.
double error_between(const verification::Comparand& got, const verification::Comparand& want);
// Two evaluations of the same maths in another order differ by far less, unless the program is ill-conditioned.
constexpr double kSameValue = 1e-9;
// Expected values may have been computed in 16 bits.
constexpr double kNearExpectedValues = 0.1;
bool are_same(const Values& a, const Values& b);
bool are_same(const OneDevice& a, const OneDevice& b);

}  // namespace spmdrun::fix

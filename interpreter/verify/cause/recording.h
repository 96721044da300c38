// What the search for a cause works on: the named values of a run, what each was made from, and how each relates to one
// device's. Nothing here depends on the language that the program was written in.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/verify/cause/relation.h"
#include "support/source.h"

namespace spmdrun::cause {

// What the ranks did to get a value from its operands.
struct Effects {
  bool moves = false;          // reshaped, sliced, joined or sent elements
  bool computes = false;       // made new ones
  bool communicates = false;   // used a collective
  bool reduces = false;        // used one that combines terms
  bool takes_extreme = false;  // took a maximum or a minimum, or was given terms of one

  bool is_alias() const { return !moves && !computes; }
};

struct RecordedValue {
  enum Role : uint8_t {
    kInput,
    kTensor,
    kNumber,    // a size, an index or the like, which lives on the host
    kGradient,  // as a backward pass gave it
    kClaim,     // the program says what placement it has
    kOutput,    // it has to be one device's value, under its placement
  };
  Role role = kTensor;
  std::string name;
  std::string when;  // such as " in iteration 3"
  Span span;
  std::vector<int> operands;  // earlier recorded values
  std::optional<int> loss;    // of a gradient: the operand that it was taken of, if that is recorded
  Effects effects;
  Relation relation;
  int ndim = 0;
  DType dtype = DType::kF32;
  bool uses_rank_or_size = false;
  // One device has no such step, or runs it fewer times. The relation is then to its latest value of this name.
  bool is_only_on_ranks = false;
  // Under its placement, it is not one device's value. This is set for claims, what follows false ones, and outputs.
  bool is_misplaced = false;
  // Whether a right program has its factor too, as the gradient of a mean over each rank's own rows does. Unless this
  // is given, only terms whose average is right have such a factor.
  std::optional<bool> is_factor_meant;
  AxisSet varying = 0;    // of an input: the axes along which each rank has its own
  std::string placement;  // of a claim
  std::string numbers;    // of a number that is not one device's: what it is on each side
};

struct Recording {
  Mesh mesh;
  std::vector<RecordedValue> values;  // in the order of execution
};

}  // namespace spmdrun::cause

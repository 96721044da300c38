#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "ops/ir/graph.h"
#include "ops/ir/input.h"
#include "support/diagnostic.h"

namespace spmdrun {

// A tensor to compare after the run. A list or a record gives one for each leaf.
struct Output {
  std::string name;
  Span span;
  ValueId value = kNoValue;
  // These two are in the reference graph. The first is the same name, and may be missing if the output is not listed
  // and has an expectation with values.
  ValueId reference = kNoValue;
  ValueId equals = kNoValue;
  bool is_listed = false;  // under `outputs`
  std::variant<std::monostate, StoredTensor, std::shared_ptr<const WrittenTensor>, std::shared_ptr<const WrittenPieces>,
               std::shared_ptr<const StoredPieces>>
      expected;
  std::optional<double> rel_error;
  bool has_expected_shape = false;
};

struct Bound {
  int64_t most = 0;
  Span span;
};

struct Budget {
  std::optional<Bound> bytes;
  std::optional<Bound> collectives;
  std::optional<Bound> memory;
  std::optional<Bound> rank_bytes;
  std::optional<Bound> rank_flops;
};

struct CheckedProgram {
  std::vector<InputSource> inputs;
  Graph graph;
  // The same program on one device. Its values keep their declared types, but every float stands for an f64. It has
  // no Collective, and its Input instructions mean whole_input().
  Graph reference;
  // Whether that is made from the program's `reference` steps, whose probes do not correspond to the ranks'.
  bool has_own_reference = false;
  bool is_submission = false;
  bool has_unfused_f16_attention = false;
  // Whether a step uses size(), or a param that has another value on one device.
  bool uses_mesh_size = false;
  std::set<Span> rank_and_size_uses;  // each place where a step or an `equals` has one of those, or rank()
  // The claimed values and the gradients that a lossy codec reaches. One device has other values there.
  std::set<ValueId> lossy_values;
  std::map<Span, std::string> name_uses;  // each place where a step reads a variable, with its name
  std::vector<Output> outputs;
  Budget budget;
  std::vector<Diagnostic> warnings;
};

}  // namespace spmdrun

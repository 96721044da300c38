// Follows a fault through the values that are computed from it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ops/ir/graph.h"
#include "support/diagnostic.h"

namespace spmdrun::verification {

struct Fault {
  Diagnostic diagnostic;
  std::vector<int64_t> iterations;
  int64_t time = 0;
};
// Null for a value that nothing is held against.
using Blame = std::shared_ptr<const Fault>;

class Taint {
 public:
  explicit Taint(const Graph& graph) : graph_(graph), blames_(graph.values.size()) {}

  // Each result takes the earliest blame of the operands that it is made from.
  void flow(const Instruction& instruction);
  const Blame& of(ValueId value) const { return blames_[value]; }
  void start(ValueId value, Diagnostic diagnostic, std::vector<int64_t> iterations = {});
  void clear(ValueId value) { blames_[value] = nullptr; }

 private:
  const Graph& graph_;
  std::vector<Blame> blames_;
  int64_t started_ = 0;
};

}  // namespace spmdrun::verification

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "interpreter/frontend/syntax/tree.h"

namespace spmdrun {

// Which names a later step may read before it binds them again. Only those have to outlast an `if`.
class Liveness {
 public:
  using Names = std::set<std::string>;

  explicit Liveness(const syntax::Program& program) : program_(program) {}

  // `branch` is an `if` somewhere in `body`, which is a function's, or the program's `steps` or `reference`.
  const Names& after(const syntax::Step& branch, const std::vector<syntax::Step>& body);

 private:
  // Turns the names that are live after the steps into those that are live before them.
  void go_back(const std::vector<syntax::Step>& steps, Names& live);
  const Names& read_by_iteration(const syntax::Step& loop);

  const syntax::Program& program_;
  std::set<const std::vector<syntax::Step>*> analysed_;
  std::map<const syntax::Step*, Names> after_branches_;
  std::map<const syntax::Step*, Names> read_by_iterations_;
};

}  // namespace spmdrun

// The key from which a random step draws.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "interpreter/frontend/sema/setup.h"
#include "ops/ir/builder.h"

namespace spmdrun {

// A call is known by its callee's name and by how many calls of that name come before it in its function, in `steps` or
// in `reference`. Unlike its site, that survives other edits, so a fix leaves one device's values as they were.
class RandomKeys {
 public:
  explicit RandomKeys(const Setup& setup) : setup_(setup) {}

  // For the call at `site` in `frame`: an integer that depends on the seed, the calls that led there, and the
  // iterations around them. It is the same whether or not a loop is unrolled.
  ValueRef key_of(Builder& builder, int frame, int site);

 private:
  using CallCounts = std::map<std::string, uint64_t>;

  uint64_t identity_of_call(int site);
  void number_calls(const std::vector<syntax::Function>& functions);
  void number_calls(const std::vector<syntax::Step>& steps, CallCounts& counts);
  void number_calls(const syntax::Expr& expr, CallCounts& counts);

  const Setup& setup_;
  std::unordered_map<int, uint64_t> identities_;  // by site; empty until a step draws
};

}  // namespace spmdrun

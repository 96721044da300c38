#include "interpreter/frontend/sema/random_keys.h"

#include <optional>

#include "ops/primitives/primitives.h"
#include "support/hash.h"

namespace spmdrun {
namespace {

uint64_t hashed_with(uint64_t hash, uint64_t word) { return splitmix64(hash + (word + 1) * kSplitMix64Gamma); }

}  // namespace

void RandomKeys::number_calls(const syntax::Expr& expr, CallCounts& counts) {
  for (const syntax::Expr& item : expr.items) number_calls(item, counts);
  if (expr.kind != syntax::Expr::kCall) return;
  const std::string callee = expr.text == "map" && !expr.items.empty() ? "map " + expr.items[0].text : expr.text;
  uint64_t identity = 0;
  for (const char c : callee) identity = hashed_with(identity, static_cast<unsigned char>(c));
  identities_[expr.site] = hashed_with(identity, counts[callee]++);
}

void RandomKeys::number_calls(const std::vector<syntax::Step>& steps, CallCounts& counts) {
  for (const syntax::Step& step : steps) {
    for (const syntax::Expr& value : step.values) number_calls(value, counts);
    number_calls(step.body, counts);
    number_calls(step.otherwise, counts);
  }
}

void RandomKeys::number_calls(const std::vector<syntax::Function>& functions) {
  for (const syntax::Function& function : functions) {
    CallCounts counts;
    for (const std::optional<syntax::Expr>& otherwise : function.defaults) {
      if (otherwise) number_calls(*otherwise, counts);
    }
    number_calls(function.body, counts);
  }
}

uint64_t RandomKeys::identity_of_call(int site) {
  if (identities_.empty()) {
    for (const auto* steps : {&setup_.program.steps, &setup_.program.reference}) {
      CallCounts counts;
      number_calls(*steps, counts);
    }
    number_calls(setup_.program.functions);
    number_calls(setup_.program.imported_functions);
  }
  // Any other call, such as one in `equals` or in the built-in library, is known by its site.
  const auto found = identities_.find(site);
  return found == identities_.end() ? static_cast<uint64_t>(site) : found->second;
}

ValueRef RandomKeys::key_of(Builder& builder, int frame, int site) {
  uint64_t of_calls = hashed_with(splitmix64(setup_.seed), identity_of_call(site));
  std::vector<ValueRef> iterations;
  for (int at = frame; at != 0; at = builder.graph.frames[at].parent) {
    const CallFrame& around = builder.graph.frames[at];
    if (!around.is_repeat) {
      // A call of `map` has an iteration for each leaf.
      of_calls = hashed_with(hashed_with(of_calls, identity_of_call(around.site)), around.iteration);
    } else {
      iterations.push_back(around.index == kNoValue ? ValueRef(around.iteration) : ValueRef(builder, around.index));
    }
  }
  ValueRef key(builder, Scalar::integer(static_cast<int64_t>(of_calls)));
  for (const ValueRef& iteration : iterations) key = map(ElementwiseOp::kRandomBits, {key, iteration, 0});
  return key;
}

}  // namespace spmdrun

// `&`, `|` and `~`. They take only bools: on integers PyTorch works bit by bit, which no primitive does.
#include <fmt/core.h>

#include "ops/library/families.h"

namespace spmdrun {
namespace {

ValueRef truth_operand(const Call& call, std::string_view name) {
  ValueRef x = call.term(name);
  if (x.dtype() == DType::kBool) return x;
  const std::string_view symbol = call.operation.name;
  const std::string text = call.text(call.argument(name).span);
  std::string help = symbol == "~" ? "put a comparison in brackets, as in ~(a > 1)"
                                   : fmt::format("put each comparison in brackets, as in (a > 1) {} (b < 2)", symbol);
  if (is_integer(x.dtype())) help += "; there is no bitwise arithmetic, so extract bits with // and %";
  call.reject(
      name, fmt::format("{} needs bools, but {} is {}", symbol, text, x.is_number() ? "a number" : name_of(x.dtype())),
      help, ErrorCode::kWrongType);
}

// A choice between numbers that are known only in the run is an integer.
ValueRef as_truth(const ValueRef& x) { return x.dtype() == DType::kBool ? x : x > 0; }

Object logical_and(Call& call) {
  const ValueRef a = truth_operand(call, "a");
  return as_truth(where(a, truth_operand(call, "b"), ValueRef(call.builder, Scalar::truth(false))));
}

Object logical_or(Call& call) {
  const ValueRef a = truth_operand(call, "a");
  return as_truth(where(a, ValueRef(call.builder, Scalar::truth(true)), truth_operand(call, "b")));
}

Object logical_not(Call& call) { return equal(truth_operand(call, "x"), 0); }

}  // namespace

Family logic_family() {
  return {"Logic",
          Family::kMaths,
          {
              {"&",
               "a, b",
               "Gives true where the bools a and b are both true.",
               {"(x > 0) & (v < 1)", "(k > 0) & true"},
               logical_and},
              {"|",
               "a, b",
               "Gives true where at least one of the bools a and b is true.",
               {"(x > 0) | (v < 1)", "false | (k > 0)"},
               logical_or},
              {"~", "x", "Gives true where the bool x is false.", {"~(x > 0)"}, logical_not},
          }};
}

}  // namespace spmdrun

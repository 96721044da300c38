#include "interpreter/frontend/syntax/python_habits.h"

#include <fmt/core.h>

#include <array>

#include "interpreter/frontend/syntax/text.h"
#include "ops/ir/dtype.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

struct Habit {
  std::string_view tokens;
  std::string_view message;
  std::string_view help;
};

constexpr auto kHabits = std::to_array<Habit>({
    {"and & &&", "expressions have no `{}`", "for `a and b`, write where(a, b, false)"},
    {"or | ||", "expressions have no `{}`", "for `a or b`, write where(a, true, b)"},
    {"not ~ !", "expressions have no `{}`", "for `not a`, write where(a, false, true), or turn the comparison round"},
    {"if else ?", "expressions have no `{}`", "for `a if c else b`, write where(c, a, b)"},
    {"for", "expressions have no `{}`", "build a list in a `repeat` block: `ys: ys + [f(xs[i])]`"},
    {"lambda", "expressions have no `{}`", "define the function under `functions`"},
    {"is in", "expressions have no `{}`", "compare with == or !="},
    {"^", "expressions have no `{}`", "for a power, write a ** b"},
    {"<< >>", "expressions have no `{}`", "multiply or divide by a power of two: a * 2 ** n, a // 2 ** n"},
    {":", "expressions have no slices", "for x[a:b], write narrow(x, 0, a, b - a); for x[:, i], write select(x, 1, i)"},
    {"=", "`{}` only gives a call's argument its keyword",
     "to compare, write ==; to bind a name, write `- name: value`"},
    {";", "a step has one expression, and no `{}`", "put each step on a line of its own"},
    {"#", "this `{}` is inside the expression, so it starts no comment",
     "put the comment after the expression and a space, outside any quotes"},
    {"\\", "an expression needs no `{}` to go on", "remove it, and indent the next line further than the step's name"},
    {"{ }", "expressions have no maps", "give options by keyword: assume(x, dp=sharded(0))"},
    {"− – —", "`{}` is not the minus sign of ASCII", "write -"},
    {"× ·", "`{}` is not an operator", "write *, or @ for a matrix product"},
    {"“ ” ‘ ’", "`{}` is a typographic quote", "write \""},
    {"\u00a0", "this is a no-break space (U+00A0)", "write a plain space"},
});

// {0} is the object, and {1} the arguments.
struct Method {
  std::string_view names;
  std::string_view spelling;
};

constexpr auto kMethods = std::to_array<Method>({
    {"T mT t", "transpose({0})"},
    {"shape", "shape({0}, dim)"},
    {"size", "shape({0}, {1})"},
    {"grad", "grad(loss, {0})"},
    {"backward", "grad({0}, w)"},
    {"data", "detach({0})"},
    {"item contiguous clone cuda cpu", "{0}"},
    {"float", "cast({0}, f32)"},
    {"double", "cast({0}, f64)"},
    {"half", "cast({0}, f16)"},
    {"bfloat16", "cast({0}, bf16)"},
    {"long", "cast({0}, i64)"},
    {"to astype type", "cast({0}, {1})"},
    {"view reshape", "reshape({0}, [{1}])"},
    {"permute", "permute({0}, [{1}])"},
    {"flatten", "reshape({0}, [-1])"},
    {"pow", "{0} ** {1}"},
    {"square", "{0} ** 2"},
    {"mm bmm dot", "matmul({0}, {1})"},
    {"append", "{0} + [{1}]"},
});

}  // namespace

void refuse_if_python_token(std::string_view token, Span span) {
  for (const Habit& habit : kHabits) {
    if (!is_among(token, habit.tokens)) continue;
    refuse(ErrorCode::kBadExpression, span, fmt::format(fmt::runtime(habit.message), token), std::string(habit.help));
  }
}

bool is_module(std::string_view name) {
  return is_among(name,
                  "torch dist distributed F nn functional funcol c10d np numpy jax jnp lax math MPI mpi comm nccl");
}

std::string spelling_of_attribute(std::string_view object, std::string_view attribute,
                                  std::optional<std::string_view> arguments) {
  if (is_module(object)) {
    if (attribute == "pi") return "3.141592653589793";
    if (const auto dtype = dtype_named(attribute)) return std::string(name_of(*dtype));
    for (const std::string_view op : {"SUM sum", "MAX max", "MIN min", "AVG avg"}) {
      if (attribute == op.substr(0, 3)) return std::string(op.substr(4));
    }
    return std::string(attribute);
  }
  std::string_view inside = trimmed(arguments.value_or(""));
  for (const Method& method : kMethods) {
    if (!is_among(attribute, method.names)) continue;
    const bool is_list = inside.size() > 1 && is_one_of(inside.front(), "[(") && is_one_of(inside.back(), "])");
    if (is_list && method.spelling.ends_with("])")) inside = inside.substr(1, inside.size() - 2);
    return fmt::format(fmt::runtime(method.spelling), object, inside.empty() ? "dim" : inside);
  }
  if (!arguments) return "";
  return fmt::format("{}({}{}{})", attribute, object, inside.empty() ? "" : ", ", inside);
}

}  // namespace spmdrun::syntax

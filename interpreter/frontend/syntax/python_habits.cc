#include "interpreter/frontend/syntax/python_habits.h"

#include <fmt/core.h>

#include <array>
#include <cstdint>
#include <utility>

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
    {"&&", "expressions have no `{}`", "write `a and b`, or for bool tensors `a & b`"},
    {"||", "expressions have no `{}`", "write `a or b`, or for bool tensors `a | b`"},
    {"!", "expressions have no `{}`", "write `not a`, or for a bool tensor `~a`"},
    {"not", "`{}` is not an operator here",
     "it goes before its operand, and only in a program that has nothing of its own named `not`"},
    {"else ?", "this `{}` has no `if` before it", "a choice is written `a if c else b`"},
    {"for", "expressions have no `{}`", "for [f(x) for x in xs], write map(f, xs)"},
    {"lambda", "expressions have no `{}`", "define the function under `functions`"},
    {"in", "expressions have no `{}`", "compare with == or !="},
    {"^", "expressions have no `{}`", "for a power, write a ** b"},
    {"<< >>", "expressions have no `{}`", "multiply or divide by a power of two: a * 2 ** n, a // 2 ** n"},
    {":", "a `{}` belongs only in a slice", "a slice is x[start:stop] or x[start:stop:step]"},
    {"=", "`{}` only gives a call's argument its keyword",
     "to compare, write ==; to assign a name, write `- name: value`"},
    {";", "a step has one expression, and no `{}`", "put each step on a line of its own"},
    {"#", "this `{}` is inside the expression, so it starts no comment",
     "put the comment after the expression and a space, outside any quotes"},
    {"\\", "an expression needs no `{}` to continue on the next line",
     "remove it, and indent the next line further than the step's name"},
    {"{ }", "expressions have no maps",
     "make a record with record(up=a, down=b), and give options by keyword: assume(x, dp=sharded(0))"},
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
    {"t", "{0}.T"},
    {"shape", "shape({0}, dim)"},
    {"size", "shape({0}, {1})"},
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
    {"gather", "take_along_dim({0}, indices, dim)"},
    {"scatter scatter_add", "index_add({0}, dim, indices, source)"},
});

struct Statement {
  enum Form : uint8_t {
    kCall,       // name(..), with or without an object
    kMethod,     // object.name(..), or a bare step name(..): a program may have a function with this name
    kAttribute,  // object.name
    kWord,
  };
  std::string_view names;
  Form form;
  std::string_view advice;  // {0} is the object, or `object` if that is not a plain name
  std::string_view object;
};

constexpr auto kStatements = std::to_array<Statement>({
    {"print pprint breakpoint", Statement::kCall,
     "a step prints nothing. On the command line, `--show` prints each rank's local tensor for the names under "
     "`outputs`, and `--watch NAME` prints a value each time that a step assigns it"},
    {"backward", Statement::kMethod,
     "ask for the gradient of each weight, and give it a name: `- dw: grad({0}, w)`, or `- dw, db: grad({0}, w, b)`",
     "loss"},
    {"zero_grad", Statement::kCall, "leave it out: each `grad(loss, w)` gives a new value, and nothing accumulates"},
    {"step", Statement::kMethod,
     "an update assigns the weight again, as in `- w: w - lr * grad(loss, w)`; the functions `sgd`, `adam` and `adamw` "
     "are PyTorch's optimizers"},
    {"grad", Statement::kAttribute, "a gradient is a value with a name of its own: `- d{0}: grad(loss, {0})`", "w"},
    {"requires_grad requires_grad_ retain_grad", Statement::kWord,
     "leave it out: `grad(loss, w)` works for any float value"},
    {"no_grad", Statement::kCall, "leave it out; where no gradient may pass, write detach(x)"},
    {"barrier", Statement::kCall, "every step assigns a name, so write `- _: barrier()`"},
    {"wait", Statement::kCall, "it gives the call's value, as in `- total: wait(handle)`"},
    {"synchronize", Statement::kCall, "leave it out: a rank waits automatically when it needs a result"},
});

bool has_form(Statement::Form form, const Token& before, const Token& after) {
  switch (form) {
    case Statement::kCall:
      return after.is("(") || (before.is("-") && after.kind != Token::kSymbol);
    case Statement::kMethod:
      return after.is("(") && (before.is(".") || before.is("-") || before.kind == Token::kEnd);
    case Statement::kAttribute:
      return before.is(".") && !after.is("(");
    case Statement::kWord:
      break;
  }
  return true;
}

}  // namespace

void refuse_if_python_token(std::string_view token, Span span) {
  for (const Habit& habit : kHabits) {
    if (!is_among(token, habit.tokens)) continue;
    refuse(ErrorCode::kBadExpression, span, fmt::format(fmt::runtime(habit.message), token), std::string(habit.help));
  }
}

void refuse_spelling(std::string_view written, Span span, std::string_view reason, const std::string& spelling) {
  refuse(ErrorCode::kBadExpression, span, fmt::format("`{}` is Python; here {}", excerpt(written), reason),
         spelling.empty() ? "operations are functions, as in sum(x, dim=0)" : "write " + excerpt(spelling));
}

std::string advice_for_statement(std::string_view line) {
  Token object;
  Token before;
  for (Token token = token_at(line, 0); token.kind != Token::kEnd && !token.is("#");) {
    const Token after = token_at(line, token.end());
    for (const Statement& statement : kStatements) {
      if (token.kind != Token::kName || !is_among(token.text, statement.names)) continue;
      if (!has_form(statement.form, before, after)) continue;
      const bool is_named = before.is(".") && object.kind == Token::kName && !is_module(object.text);
      return fmt::format(fmt::runtime(statement.advice), is_named ? excerpt(object.text) : statement.object);
    }
    object = std::exchange(before, std::exchange(token, after));
  }
  return "";
}

bool is_module(std::string_view name) {
  return is_among(
      name, "torch autograd dist distributed F nn functional funcol c10d np numpy jax jnp lax math MPI mpi comm nccl");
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

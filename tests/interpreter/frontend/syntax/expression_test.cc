#include <doctest/doctest.h>

#include <cmath>
#include <utility>

#include "tests/interpreter/frontend/syntax/support.h"

namespace spmdrun::syntax {
namespace {

constexpr const char* kStep = "mesh: 2\nsteps:\n  - y: ";

Expr expression(const std::string& text) {
  Sources sources;
  return parse_expression(sources, sources.add("--set", text));
}

// The text under each span, operands first.
std::string spans(const Reading& reading, const Expr& expr) {
  std::string text;
  for (const Expr& item : expr.items) text += spans(reading, item);
  return text + "<" + reading.text(expr.span) + ">";
}

TEST_CASE("expressions have Python's precedence") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a + b * c", "(a + (b * c))"},
      {"a - b - c", "((a - b) - c)"},
      {"a @ b * c // d % e / f", "(((((a @ b) * c) // d) % e) / f)"},
      {"a ** b ** c", "(a ** (b ** c))"},
      {"-a ** -b * c", "((-(a ** (-b))) * c)"},
      {"- + a", "(-(+a))"},
      {"(a + b) * c", "((a + b) * c)"},
      {"a + b <= c * d", "((a + b) <= (c * d))"},
      {"(a < b) == (c != d)", "((a < b) == (c != d))"},
      {"a>=b", "(a >= b)"},
      {"ws[i + 1][0] ** 2", "(ws[(i + 1)][0] ** 2)"},
      {"f(a, b == c, dim=[0, -1],)", "f(a, (b == c), dim=[0, (-1)])"},
      {"f()[0] + []", "(f()[0] + [])"},
      {"reshape(x, (2, 3)) + f((2,), ())", "(reshape(x, [2, 3]) + f([2], []))"},
      {"einsum(\"ij,jk->ik\", a, 'b')", "einsum('ij,jk->ik', a, 'b')"},
      {"torch.distributed.all_reduce(x)", "torch.distributed.all_reduce(x)"},
      {"rank + in * lambda", "(rank + (in * lambda))"},
      {"η * ß1", "(η * ß1)"},
      {"0xe+1", "(14 + 1)"},
      {"a or b and not c == d", "(a or (b and (not (c == d))))"},
      {"a < b and b < c or not not d", "(((a < b) and (b < c)) or (not (not d)))"},
      {"not(a) % 2", "(not (a % 2))"},
      {"a + 1 if b or c else d if e else f", "((a + 1) if (b or c) else (d if e else f))"},
      {"a | b & ~c ** 2 + d < e", "((a | (b & ((~(c ** 2)) + d))) < e)"},
      {"-a.b[0].T @ F.up.inf", "((-a.b[0].T) @ F.up.inf)"},
      {"x[1:, ::2, ..., None, :, -1, a:b:c,]", "x[1::, ::2, ..., None, ::, (-1), a:b:c]"},
      {"not a is not None and b is none", "((not (a is not None)) and (b is none))"},
      {"and + or(if, else)", "(and + or(if, else))"},
  };
  for (const auto& each : cases) CHECK(outline(expression(each.first)) == each.second);
}

TEST_CASE("numbers are read as Python, YAML and JSON write them") {
  const std::vector<std::pair<std::string, Scalar>> cases = {
      {"1_000", Scalar::integer(1000)}, {"0", Scalar::integer(0)},
      {"0x1F", Scalar::integer(31)},    {"0o17", Scalar::integer(15)},
      {"0b1_01", Scalar::integer(5)},   {"9223372036854775807", Scalar::integer(INT64_MAX)},
      {"1e3", Scalar::real(1000)},      {"1E-3", Scalar::real(0.001)},
      {"1.5e+2", Scalar::real(150)},    {".5", Scalar::real(0.5)},
      {"2.", Scalar::real(2)},          {"1e-999", Scalar::real(0)},
      {"5e-324", Scalar::real(5e-324)}, {"inf", Scalar::real(INFINITY)},
      {".inf", Scalar::real(INFINITY)}, {"True", Scalar::truth(true)},
      {"false", Scalar::truth(false)},
  };
  for (const auto& each : cases) {
    INFO(each.first);
    CHECK(expression(each.first).number == each.second);
  }
  CHECK(std::isnan(expression(".nan").number.as_real()));
  for (const char* word : {"y", "n", "on", "off", "yes", "no"}) CHECK(expression(word).kind == Expr::kName);
}

TEST_CASE("spans are exact in every kind of scalar") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"(a + b) * -c  # note", "<a><b><a + b><c><-c><(a + b) * -c>"},
      {"((a))", "<a>"},
      {"f(é, k=ws[0])", "<é><ws><0><ws[0]><f(é, k=ws[0])>"},
      {"a +\n\n       b", "<a><b><a +\n\n       b>"},
      {"\" [a] + b \"", "<a><[a]><b><[a] + b>"},
      {R"-("f(\"i\",\tb)")-", R"(<\"i\"><b><f(\"i\",\tb)>)"},
      {R"("\u00e9\x20+ b")", R"(<\u00e9><b><\u00e9\x20+ b>)"},
      {"\"a + \\\n      b\"", "<a><b><a + \\\n      b>"},
      {"'f(''i'', b)'", "<''i''><b><f(''i'', b)>"},
      {"|  # a\n      a +\n        b\n", "<a><b><a +\n        b>"},
      {">-\n      a\n      * b\n", "<a><b><a\n      * b>"},
      {"&name !!str a + b", "<a><b><a + b>"},
      {"[]", "<[]>"},
      {"[ # ]\n      ]", "<[ # ]\n      ]>"},
      {"[4 * M, \"f(a, b)\", [c], ]", "<4><M><4 * M><a><b><f(a, b)><c><[c]><[4 * M, \"f(a, b)\", [c], ]>"},
      {"\n    - a\n    - b\n", "<a><b><- a\n    - b>"},
  };
  for (const auto& each : cases) {
    const Reading reading(kStep + each.first);
    INFO(reading.outline());
    REQUIRE(reading.errors.empty());
    CHECK(spans(reading, reading.program.steps[0].values[0]) == each.second);
  }
}

TEST_CASE("an alias has the spans of its anchor, and sites of its own") {
  const Reading reading(std::string(kStep) + "&twice \"2 *\n      y\"\n  - z: *twice\n");
  REQUIRE(reading.program.steps.size() == 2);
  const Step& second = reading.program.steps[1];
  CHECK(spans(reading, second.values[0]) == "<2><y><2 *\n      y>");
  CHECK(reading.text(second.span) == "z");
  CHECK(second.values[0].items[0].site > reading.program.steps[0].site);
}

TEST_CASE("Python that the language lacks is answered with its spelling") {
  check_mistakes(kStep, {
                            {"(a @ b).sum()", "bad-expression", "(a @ b).sum()", "sum((a @ b))"},
                            {"x.mean(dim=0)", "bad-expression", "x.mean(dim=0)", "mean(x, dim=0)"},
                            {"x.view(2, -1)", "bad-expression", "x.view(2, -1)", "reshape(x, [2, -1])"},
                            {"x.reshape((2, 3))", "bad-expression", "x.reshape((2, 3))", "reshape(x, [2, 3])"},
                            {"x.float()", "bad-expression", "x.float()", "cast(x, f32)"},
                            {"f([w for w in ws])", "bad-expression", "for", "map(f, xs)"},
                            {"layer.up.sum()", "bad-expression", "layer.up.sum()", "sum(layer.up)"},
                            {"a && b", "bad-expression", "&&", "a and b"},
                            {"a > 1 & b < 2", "bad-expression", "<", "(a > 1) & (b < 2)"},
                            {"a if c", "bad-expression", "if", "no `else`"},
                            {"a + not b", "bad-expression", "not", "(not a)"},
                            {"a is not b", "bad-expression", "is", "=="},
                            {"x[1:2:3:4]", "bad-expression", ":", "x[start:stop:step]"},
                            {"a ^ 2", "bad-expression", "^", "**"},
                            {"a < b < c", "bad-expression", "<", "chained"},
                            {"a = b", "bad-expression", "=", "=="},
                            {"sum(x, dim: 0)", "bad-yaml", ":", "dim=0"},
                        });
}

TEST_CASE("an expression that YAML would split is shown in quotes") {
  check_mistakes(kStep, {
                            {"x[i : i + 2]  # two", "needs-quotes", "x[i : i + 2]", "\"x[i : i + 2]\""},
                            {"f(x[g(i[0]): 2], 1)", "needs-quotes", "f(x[g(i[0]): 2], 1)", "quotes"},
                            {"[a, b] if c else [a]", "needs-quotes", "[a, b] if c else [a]", "quotes"},
                            {"x\nexpect:\n  y: {equals: x[:, 1 : 2]}", "needs-quotes", "x[:, 1 : 2]", "quotes"},
                            {"x\nexpect:\n  y: {equals: ~m[0] & m[1]}", "needs-quotes", "~m[0] & m[1]", "quotes"},
                        });
}

TEST_CASE("a condition has its sites before those of the value that it chooses") {
  const Expr choice = expression("f(a) if g(c) else b");
  CHECK(choice.items[0].site < choice.items[1].items[0].site);
  CHECK(choice.items[1].site < choice.items[2].site);
}

TEST_CASE("a broken expression is refused at its fault") {
  check_mistakes(kStep, {
                            {"relu(x\n  - z: y", "bad-expression", "(", "never closed"},
                            {"relu(x))", "bad-expression", ")", "brackets match"},
                            {"a +", "bad-expression", "+", "ends where a value should come"},
                            {"a b", "bad-expression", "b", "expected an operator"},
                            {"f(a b)", "bad-expression", "b", "a comma"},
                            {"f(k=1, a)", "bad-expression", "a", "without a keyword"},
                            {"f(k=1, k=2)", "duplicate-name", "k", "twice"},
                            {"einsum(\"ij, a)", "bad-expression", "\"ij, a)", "never closed"},
                            {"a − b", "bad-expression", "−", "write -"},
                            {"a \u200b+ b", "bad-expression", "\u200b", "U+200B"},
                            {"a# note", "bad-expression", "#", "comment"},
                            {"2x", "bad-number", "2x", "2 * x"},
                            {"1.2.3", "bad-number", "1.2.3", "not a number"},
                            {"1e", "bad-number", "1e", "not a number"},
                            {"1__0", "bad-number", "1__0", "not a number"},
                            {"010", "bad-number", "010", "octal"},
                            {"1e999", "bad-number", "1e999", "too large"},
                            {"9223372036854775808", "bad-number", "9223372036854775808", "64 bits"},
                        });
  CHECK_THROWS_AS(expression(" "), Refusal);
  CHECK_THROWS_AS(expression("1, 2"), Refusal);
}

}  // namespace
}  // namespace spmdrun::syntax

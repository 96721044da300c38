#include <doctest/doctest.h>

#include "tests/interpreter/frontend/syntax/support.h"

namespace spmdrun::syntax {
namespace {

constexpr const char* kEverything = R"(version: 1
description: >
  Every
  key.
budget: {bytes: 4 * N, memory: 1_000}
steps:
  - a, b: f(x), 2
  - (c, _, _): (a, b, a)
  - as: i
    repeat: N - 1
    steps:
      - per_rank:
          - steps: rank()
mesh: {dp: 2, tp: 1e1}
params: {N: size(), M: 2 * N}
dtype: bfloat16
seed: 18446744073709551615
inputs:
  x: {shape: [4 * M, 8], std: 0.5, count: N, placement: {tp: sharded(0), dp: partial(max)}}
  ids: {shape: [], init: randint, low: -1, high: M, dtype: i32}
  d: {data: [[1, -2.5], [-.inf, -9223372036854775808]]}
  e: {data: [[], []]}
  w: {file: my weights.safetensors, key: h.0.weight}
  p: {pieces: [[1], [], null, ~, 3], placement: varying}
functions:
  f(g, eps=1e-8):
    - per_rank:
        - return: g, eps
outputs: [a, b]
expect:
  a: {equals: x @ w, rel_error: 0.1, shape: [2], placement: replicated}
  b:
  c: {pieces: [1, 2]}
)";

TEST_CASE("every key reaches the tree") {
  const Reading reading(kEverything);
  REQUIRE(reading.outline() == R"(mesh dp=2, tp=10
description Every key.
dtype bf16
seed 18446744073709551615
params N: size(), M: (2 * N)
input x shape=[(4 * M), 8] placement={tp: sharded(0), dp: partial(max)} std=0.5 count=N
input ids shape=[] init=2 low=(-1) high=M i32
input d data=[2, 2](1, -2.5, -inf, -9223372036854775808)
input e data=[2, 0]()
input w file=my weights.safetensors:h.0.weight
input p pieces=[1](1), [0](), null, null, [](3) placement={: varying}
function f(g, eps) {per_rank {return g, eps}}
steps a, b: f(x), 2, c, _, _: a, b, a, repeat (N - 1) as i {per_rank {steps: rank()}}
outputs a, b
expect a shape=[2] placement={: replicated} equals=(x @ w) rel_error=0.1
expect b
expect c pieces=[](1), [](2)
budget bytes: (4 * N), memory: 1000)");
  const Function& function = reading.program.functions[0];
  REQUIRE(function.defaults.size() == 2);
  CHECK(!function.defaults[0]);
  CHECK(function.defaults[1].value_or(Expr()).number == Scalar::real(1e-8));
  CHECK(reading.text(function.name.span) == "f");
  CHECK(reading.text(function.parameters[1].span) == "eps");
  CHECK(reading.text(reading.program.mesh_span) == "{dp: 2, tp: 1e1}");
  const std::vector<Step>& steps = reading.program.steps;
  CHECK(reading.text(steps[0].span) == "a, b: f(x), 2");
  CHECK(reading.text(steps[0].names[1].span) == "b");
  CHECK(reading.text(steps[2].span) == "repeat: N - 1");
  CHECK(reading.text(steps[2].body[0].span) == "per_rank");
}

void append_sites(const Expr& expr, std::vector<int>& sites) {
  for (const Expr& item : expr.items) append_sites(item, sites);
  sites.push_back(expr.site);
}

void append_sites(const std::vector<Step>& steps, std::vector<int>& sites) {
  for (const Step& step : steps) {
    for (const Expr& value : step.values) append_sites(value, sites);
    sites.push_back(step.site);
    append_sites(step.body, sites);
  }
}

TEST_CASE("sites rise in the order of evaluation, and from one source to the next") {
  Reading reading(kEverything);
  std::vector<int> sites = {0};
  for (const Definition& param : reading.program.params) append_sites(param.value, sites);
  append_sites(reading.program.functions.at(0).body, sites);
  append_sites(reading.program.steps, sites);
  append_sites(reading.program.expect.at(0).equals.value_or(Expr()), sites);
  const int library = reading.sources.add("library.yaml", "description: d\nfunctions:\n  g(x): [return: -x]\n");
  append_sites(parse_library(reading.sources, library).functions.at(0).body, sites);
  append_sites(parse_expression(reading.sources, reading.sources.add("--set", "1 + 2")), sites);
  for (size_t i = 1; i < sites.size(); ++i) CHECK(sites[i] > sites[i - 1]);
  CHECK_THROWS_WITH(parse_library(reading.sources, reading.sources.add("other.yaml", "mesh: 2")),
                    "a library has no key `mesh`");
}

TEST_CASE("the settings are checked") {
  check_mistakes("", {
                         {"seed: 1", "missing-key", "seed", "`mesh`"},
                         {"world_size: 2", "unknown-key", "world_size", "`mesh`"},
                         {"mesh: 0", "bad-value", "0", "at least 1"},
                         {"mesh: 2.5", "bad-value", "2.5", "whole number"},
                         {"mesh: true", "bad-value", "true", "whole number"},
                         {"mesh: [2, 4]", "bad-value", "[2, 4]", "{dp: 2, tp: 4}"},
                         {"mesh: {}", "bad-value", "{}", "at least one axis"},
                         {"mesh: {dp: N}", "bad-value", "N", "whole number"},
                         {"mesh: {data-parallel: 2}", "bad-name", "data-parallel", "not a name"},
                     });
  check_mistakes("mesh: 2\n", {
                                  {"version: 2", "bad-value", "2", "version 1"},
                                  {"ouputs: [y]", "unknown-key", "ouputs", "`outputs`"},
                                  {"zzz: 1", "unknown-key", "zzz", "the allowed keys are version, "},
                                  {"description: [a]", "bad-value", "[a]", "text"},
                                  {"dtype: i64", "bad-value", "i64", "not a float"},
                                  {"dtype: bf61", "bad-value", "bf61", "`bf16`"},
                                  {"seed: -1", "bad-value", "-1", "at least 0"},
                                  {"params: [N]", "bad-value", "[N]", "a map"},
                                  {"params: {inf: 1}", "bad-name", "inf", "reserved"},
                                  {"params: {N: 1}\ninputs: {N: {data: 1}}", "duplicate-name", "N", "twice"},
                                  {"outputs: [y, y]", "duplicate-name", "y", "twice"},
                                  {"outputs:\n  - ws[-1]", "bad-name", "ws[-1]", "indices from 0"},
                                  {"params:\n  ws[0]: 1", "bad-name", "ws[0]", "w0: ws[0]"},
                                  {"import: {a: b}", "bad-value", "{a: b}", "a list of files"},
                                  {"budget: {byte: 1}", "unknown-key", "byte", "`bytes`"},
                                  {"expect_verdict: verifed", "bad-value", "verifed", "`verified`"},
                                  {"expect_verdict: mismatch\nexpect_error: bad-yaml", "conflicting-keys",
                                   "expect_error", "refused"},
                              });
}

TEST_CASE("an input has one source, and only the keys that go with it") {
  check_mistakes("mesh: 2\ninputs:\n  x: ",
                 {
                     {"{shpe: [4]}", "unknown-key", "shpe", "`shape`"},
                     {"{shape: [4], placment: replicated}", "unknown-key", "placment", "`placement`"},
                     {"{dtype: f32}", "missing-key", "x", "shape, data, file, pieces or fields"},
                     {"[4, 6]", "bad-value", "[4, 6]", "x: {shape: [4, 6]}"},
                     {"{shape: [2], data: [1, 2]}", "conflicting-keys", "data", "keep one"},
                     {"{data: 1, init: zeros}", "conflicting-keys", "init", "`shape`"},
                     {"{data: 1, count: 2}", "conflicting-keys", "count", "`shape`, `file` or `fields`"},
                     {"{file: a, key: h.{i}.w, count: 2}", "needs-quotes", "h.{i}.w", "\"h.{i}.w\""},
                     {"{file: r{rank:02d}.npy}", "needs-quotes", "r{rank:02d}.npy", "quotes"},
                     {"{fields: {}}", "bad-value", "{}", "at least one field"},
                     {"{fields: {a: {dtype: f32}}}", "missing-key", "a", "values of `a`"},
                     {"{std: 2, fields: {a: {shape: [], init: ones}}}", "conflicting-keys", "std", "no field"},
                     {"{file: f, fields: {a: {shape: []}}}", "conflicting-keys", "file", "no field"},
                     {"{dtype: f64, fields: {a: {data: 1, dtype: f32}}}", "conflicting-keys", "dtype", "no field"},
                     {"{shape: [], data: 1, fields: {a: {}}}", "conflicting-keys", "data", "both say"},
                     {"{shape: [], fields: {a: {init: ones, std: 2}}}", "conflicting-keys", "std", "goes only with"},
                     {"{shape: [4], key: w}", "conflicting-keys", "key", "`file`"},
                     {"{shape: [4], low: 0}", "conflicting-keys", "low", "uniform"},
                     {"{shape: [4], init: uniform, std: 2}", "conflicting-keys", "std", "normal"},
                     {"{shape: [4], init: randint}", "missing-key", "x", "`high`"},
                     {"{shape: [4], init: unifrom, low: 1}", "bad-value", "unifrom", "`uniform`"},
                     {"{shape: [4], placement: [replicated]}", "bad-value", "[replicated]", "a map from axes"},
                     {"{file: }", "bad-value", "file", "text"},
                     {"{data: }", "bad-value", "data", "nested lists"},
                     {"{data: [[1, 2], [3]]}", "ragged-data", "[3]", "a list of 1"},
                     {"{data: [[1], 2]}", "ragged-data", "2", "a single number"},
                     {"{data: [1, [2]]}", "ragged-data", "[2]", "a single number"},
                     {"{data: [[], [1]]}", "ragged-data", "[1]", "a list of 0"},
                     {"{data: [1 2]}", "bad-number", "1 2", "commas"},
                     {"{data: [1, null]}", "bad-number", "null", "not a number"},
                     {"{data: [1, , 2]}", "bad-number", "", "missing"},
                     {"{data: [yes]}", "bad-number", "yes", "not a number"},
                     {"{pieces: [1, , 2]}", "bad-number", "", "missing"},
                     {"{pieces: 3}", "bad-value", "3", "each rank"},
                     {"{pieces: [[1], [[2], []]]}", "ragged-data", "[]", "ragged"},
                 });
  check_mistakes("mesh: 2\nexpect:\n  y: ", {
                                                {"[1, 2]", "bad-value", "[1, 2]", "y: {data: "},
                                                {"{data: 1, equals: x}", "conflicting-keys", "equals", "keep one"},
                                                {"{rtol: 0.1}", "unknown-key", "rtol", "`rel_error`"},
                                                {"{key: y}", "conflicting-keys", "key", "`file`"},
                                            });
}

TEST_CASE("a step is one statement or one block") {
  check_mistakes(
      "mesh: 2\nsteps:\n  ",
      {
          {"- {op: shard, input: x, output: y}", "bad-step", "{op: shard, input: x, output: y}", "y: shard(x)"},
          {"- {type: f, dim: 1, inputs: [a, b], name: c}", "bad-step", "{type: f, dim: 1, inputs: [a, b], name: c}",
           "c: f(a, b, dim=1)"},
          {"- z: {op: shard, input: w}", "bad-step", "z: {op: shard, input: w}", "z: shard(w)"},
          {"- shard: {input: w, output: z}", "bad-step", "shard: {input: w, output: z}", "z: shard(w)"},
          {"- a: x\n    b: a", "bad-step", "b", "no dash"},
          {"- a: x\n    a: a + 1", "bad-step", "a", "no dash"},
          {"- a: x\n    repeat: 2\n    steps: []", "bad-step", "repeat", "no dash"},
          {"- repeat: 2\n    steps: []\n    b: a", "bad-step", "b", "no dash"},
          {"a: x\n  b: a", "bad-step", "a", "no dash"},
          {"- y = relu(x)", "bad-step", "y = relu(x)", "`- y: relu(x)`"},
          {"- y:relu(x)", "bad-step", "y:relu(x)", "`- y: relu(x)`"},
          {"- w -= a + b", "bad-step", "w -= a + b", "`- w: w - (a + b)`"},
          {"- all_reduce(x, op=max)", "bad-step", "all_reduce(x, op=max)", "`- y: all_reduce(x, op=max)`"},
          {"- y:\n  - z: 1", "bad-value", "y", "empty"},
          {"- a, a: f(x)", "duplicate-name", "a", "twice"},
          {"- a,, b: f(x)", "bad-name", "a,, b", "missing"},
          {"- a, return: f(x)", "bad-name", "return", "reserved"},
          {"- null: 1", "bad-name", "null", "reserved"},
          {"- ws[0]: x", "bad-name", "ws[0]", "whole value"},
          {"- repeat: 3", "missing-key", "repeat: 3", "`steps`"},
          {"- repeat: 3\n    step: []", "unknown-key", "step", "`steps`"},
          {"- repeat: 3\n    as: 1\n    steps: []", "bad-name", "1", "not a name"},
          {"- repeat:\n    - y: x", "bad-value", "- y: x", "a count"},
          {"- for: 3\n    steps: []", "bad-step", "for", "repeat: COUNT"},
          {"- per_rank:\n  - y: x", "bad-step", "per_rank", "no steps"},
          {"- perrank:\n    - y: x", "bad-step", "perrank", "`per_rank:`"},
          {"- return: x", "bad-step", "return: x", "outside any function"},
      });
}

TEST_CASE("a function has names for parameters and ends with its only return") {
  check_mistakes("mesh: 2\nfunctions:\n  ",
                 {
                     {"f(x): [y: x]", "bad-step", "f(x)", "no `return`"},
                     {"f(x): [return: x, y: x]", "bad-step", "return: x", "last step"},
                     {"f(x): [{repeat: 2, steps: [return: x]}]", "bad-step", "return: x", "last step"},
                     {"f(x): [return: x +]", "bad-expression", "+", "ends"},
                     {"f(x): 2 * x", "bad-value", "2 * x", "list of steps"},
                     {"f: [return: 1]", "bad-name", "f", "`f(x, y):`"},
                     {"f(x, 2): [return: x]", "bad-name", "2", "parameter"},
                     {"f(x, x): [return: x]", "duplicate-name", "x", "twice"},
                     {"repeat(x): [return: x]", "bad-name", "repeat", "reserved"},
                     {"f(x): [return: x]\n  f(y): [return: y]", "duplicate-name", "f", "twice"},
                 });
}

TEST_CASE("independent errors come together, in the order of the file") {
  const Reading reading("steps:\n  - a: x.t()\n  - b: (\ninputs:\n  x: {shape: [4], dtype: f31, foo: 1}\nmesh: 0\n");
  std::string places;
  for (const Diagnostic& error : reading.errors) places += reading.text(error.span) + " ";
  CHECK(places == "x.t() ( f31 foo 0 ");
  CHECK(Reading("mesh: 2\nsteps:\n" + repeated("  - a: x.t()\n", 1000)).errors.size() == 20);
  CHECK(Reading("mesh: 2\nsteps: [a: &bad x.t(), b: *bad]").errors.size() == 1);
}

TEST_CASE("the expected outcome is read even from a program that is refused") {
  const auto outcome = [](std::string_view text) {
    const Reading reading(text);
    return reading.expected.verdict + " " + reading.expected.error;
  };
  CHECK(outcome("mesh: 2") == "verified ");
  CHECK(outcome("mesh: 2\nexpect_verdict: mismatch") == "mismatch ");
  CHECK(outcome("mesh: 2\nexpect_verdict: inconclusive\nexpect_error: lost-precision") ==
        "inconclusive lost-precision");
  CHECK(outcome("mesh: [\nexpect_verdict: inconclusive") == "inconclusive ");
  CHECK(outcome("mesh: 0\nexpect_error: bad-value") == "refused bad-value");
  CHECK(outcome(repeated("a: 1\n", 50) + "expect_verdict: refused") == "refused ");
  CHECK(outcome("mesh: [\nexpect_verdict: 'refused'\nexpect_error: bad-yaml # why") == "refused bad-yaml");
  CHECK(outcome("{\"mesh\": [, \"expect_verdict\": \"refused\"}") == "refused ");
  CHECK(outcome("mesh: [\n# expect_verdict: refused") == "verified ");
  CHECK(outcome("mesh: [\n# \"expect_verdict\": refused") == "verified ");
}

}  // namespace
}  // namespace spmdrun::syntax

#include "interpreter/verify/evaluator.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/io/inputs.h"

namespace spmdrun {
namespace {

using Numbers = std::vector<double>;

CheckedProgram checked(const std::string& steps, const std::string& dtype = "f32") {
  Sources sources;
  const int source = sources.add("test.yaml", "mesh: 3\ndtype: " + dtype + R"(
inputs:
  a: {data: [[1, 2, 3], [4, 5, 6]], placement: replicated}
  s: {data: [1, 2, 3, 4], placement: sharded(0)}
  i: {data: [1, 0, 1], dtype: i64, placement: replicated}
steps:
)" + steps + "\noutputs: [y]\n");
  return check_program(syntax::parse_program(sources, source), {}, sources);
}

// Each rank's piece of y.
std::vector<Numbers> pieces_of(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  const auto inputs = [&](int index) {
    const InputSource& input = program.inputs[index];
    return eval::on_each_rank(graph.mesh, {input.dtype, input.layout}, {},
                              [&](int rank) { return eval::to_cells(input_piece(input, graph.mesh, rank)); });
  };
  const ValueId y = program.outputs[0].value;
  eval::Evaluator evaluator(graph, inputs, {y});
  while (!evaluator.done()) evaluator.step();
  std::vector<Numbers> pieces;
  for (const eval::Piece& piece : evaluator.value(y)) {
    Numbers& numbers = pieces.emplace_back();
    if (!piece) continue;
    for (const eval::Cell cell : *piece) numbers.push_back(eval::real_of(cell, is_float(graph.type(y).dtype)));
  }
  return pieces;
}

TEST_CASE("each form has its meaning") {
  const std::vector<std::pair<std::string, Numbers>> cases = {
      {"a * i - 1", {0, -1, 2, 3, -1, 5}},
      {"sum(a, dim=0)", {5, 7, 9}},
      {"max(a, dim=1)", {3, 6}},
      {"a @ transpose(a)", {14, 32, 32, 77}},
      {"einsum(\"ij,ik->kj\", a, narrow(a, 1, 0, 2))", {17, 22, 27, 22, 29, 36}},
      {"cast(a, i32) @ cast(i, i32)", {4, 10}},
      {"transpose(a)", {1, 4, 2, 5, 3, 6}},
      {"pad(narrow(a, 1, 1, 1), 1, 1, 0)", {0, 2, 0, 5}},
      {"concat([narrow(a, 1, 2, 1), a], dim=1)", {3, 1, 2, 3, 6, 4, 5, 6}},
      {"embedding(i, a)", {4, 5, 6, 1, 2, 3, 4, 5, 6}},
      {"index_add(a, 1, i, a)", {3, 6, 3, 9, 15, 6}},
      {"cumsum(a, 1)", {1, 3, 6, 4, 9, 15}},
      {"argmax(i, 0)", {0}},
      {"cast(a, i8) * 50", {50, 100, -106, -56, -6, 44}},
      {"arange(3)", {0, 1, 2}},
  };
  for (const auto& item : cases) {
    INFO(item.first);
    CHECK(pieces_of(checked("  - y: " + item.first)) == std::vector<Numbers>(3, item.second));
  }
}

TEST_CASE("collectives move uneven and empty blocks") {
  const std::vector<std::pair<std::string, std::vector<Numbers>>> cases = {
      {"- y: sum(s)\nexpect: {y: {placement: partial}}", {{3}, {7}, {0}}},
      {"- y: gather(s, root=2)", {{}, {}, {1, 2, 3, 4}}},
      {"- y: all_reduce(min(s), op=min)", {{1}, {1}, {1}}},
      {"- y: reduce_scatter(sum(s) * a, dim=1)", {{10, 40}, {20, 50}, {30, 60}}},
      {"- y: all_to_all(shard(a), dim=1)", {{1, 4}, {2, 5}, {3, 6}}},
      {"- y: as_partial(sum(a))\nexpect: {y: {placement: partial}}", {{21}, {0}, {0}}},
      {"- per_rank:\n      - y: shift(sum(s) + rank(), wrap=false)", {{0}, {3}, {8}}},
  };
  for (const auto& item : cases) {
    INFO(item.first);
    CHECK(pieces_of(checked("  " + item.first)) == item.second);
  }
}

TEST_CASE("floats are never rounded") {
  CHECK(pieces_of(checked("  - y: sum(a) / 9 + 1e-12", "bf16"))[0][0] ==
        doctest::Approx(21.0 / 9 + 1e-12).epsilon(1e-15));
}

TEST_CASE("a loop's carried values change all at once, and its memory does not grow") {
  const CheckedProgram program = checked(R"(
  - y: sum(a) * 0
  - next: y + 1
  - repeat: 50
    steps:
      - old: y
      - y: next
      - next: old + next)");
  CHECK(pieces_of(program)[0] == Numbers{12586269025});

  const auto inputs = [&](int index) {
    const HostTensor piece = input_piece(program.inputs[index], program.graph.mesh, 0);
    return eval::PerRankTensor(3, eval::share(eval::to_cells(piece)));
  };
  eval::Evaluator evaluator(program.graph, inputs, {});
  std::vector<std::weak_ptr<const eval::Cells>> made;
  while (!evaluator.done()) {
    for (const ValueId result : evaluator.step().results) {
      if (!evaluator.value(result).empty()) made.emplace_back(evaluator.value(result)[0]);
    }
    CHECK(std::count_if(made.begin(), made.end(), [](const auto& piece) { return !piece.expired(); }) < 12);
  }
  CHECK(made.size() > 50);
}

TEST_CASE("faults that only the values show are refusals") {
  CHECK_THROWS_AS(pieces_of(checked("  - y: embedding(i + 1, a)")), Refusal);
  CHECK_THROWS_AS(pieces_of(checked("  - y: i // i")), Refusal);
}

}  // namespace
}  // namespace spmdrun

// Relations are found from values alone, and a trail from a recording that no program made.
#include "interpreter/verify/cause/relation.h"

#include <doctest/doctest.h>

#include <deque>
#include <string>
#include <vector>

#include "interpreter/verify/cause/trail.h"

namespace spmdrun::cause {
namespace {

LocalTensor tensor(Shape shape, const std::vector<double>& elements) {
  eval::Cells cells;
  for (const double element : elements) cells.push_back({.real = element});
  return {std::move(shape), eval::share(std::move(cells))};
}

LocalTensor vector_of(const std::vector<double>& elements) { return tensor({std::ssize(elements)}, elements); }

const Mesh kPair({{"world", 2}});
const Mesh kSquare({{"dp", 2}, {"tp", 2}});
const LocalTensor kMatrix = tensor({2, 4}, {1, 2, 3, 4, 5, 6, 7, 9});

Relation on_two(const LocalTensor& first, const LocalTensor& second, const LocalTensor& one_device = kMatrix,
                Extremes extremes = Extremes::kNotTaken) {
  return relate(kPair, {first, second}, one_device, extremes);
}

TEST_CASE("copies, shards and terms are told apart") {
  const Relation copy = on_two(kMatrix, kMatrix);
  CHECK((copy.kind == Relation::kPlaced && copy.parts == 0 && copy.terms == 0 && copy.factor == 1));

  const Relation columns = on_two(tensor({2, 3}, {1, 2, 3, 5, 6, 7}), tensor({2, 1}, {4, 9}));
  CHECK((columns.kind == Relation::kPlaced && columns.parts == 1 && columns.dims[0] == 1 && columns.is_uneven));

  const Relation average = on_two(vector_of({1, 5}), vector_of({3, 1}), vector_of({2, 3}));
  CHECK((average.terms == 1 && is_average(average, kPair)));

  const Relation on_rank_1 = on_two({}, kMatrix);
  CHECK((on_rank_1.kind == Relation::kPlaced && on_rank_1.parts == 0));
}

TEST_CASE("a factor counts only if it is a group's size") {
  const auto times = [](double factor) {
    return on_two(vector_of({factor, 3 * factor}), vector_of({factor, 3 * factor}), vector_of({1, 3}));
  };
  CHECK(times(0.5).factor == 0.5);
  CHECK(times(4).factor == 4);
  CHECK(times(3).kind == Relation::kNone);
  CHECK(times(3).is_replicated);
  CHECK(times(1 + 1e-7).kind == Relation::kNone);
  CHECK(times(1 + 1e-13).kind == Relation::kPlaced);
}

TEST_CASE("a mask does not hide a difference in the other elements") {
  CHECK(on_two(vector_of({-1e30, 1.5}), vector_of({-1e30, 1.5}), vector_of({-1e30, 1.4})).kind == Relation::kNone);
}

TEST_CASE("terms of a maximum count only where one was taken") {
  const auto kind_with = [](Extremes extremes) {
    return on_two(vector_of({0.3}), vector_of({0.8}), vector_of({0.8}), extremes).kind;
  };
  CHECK(kind_with(Extremes::kTaken) == Relation::kPlaced);
  CHECK(kind_with(Extremes::kNotTaken) == Relation::kNone);
}

TEST_CASE("each axis has a relation of its own, and either may cut the other's blocks") {
  const Relation mixed = relate(kSquare, {vector_of({1}), vector_of({2}), vector_of({10}), vector_of({20})},
                                vector_of({11, 22}), Extremes::kNotTaken);
  CHECK((mixed.terms == only_axis(0) && mixed.parts == only_axis(1)));

  const Relation tp_first = relate(kSquare, {vector_of({1}), vector_of({5}), vector_of({2}), vector_of({7})},
                                   vector_of({1, 2, 5, 7}), Extremes::kNotTaken);
  CHECK((tp_first.kind == Relation::kPlaced && tp_first.parts == kSquare.all_axes()));
}

TEST_CASE("padding, reshaping and reordering are recognised") {
  CHECK(on_two(vector_of({1, 2}), vector_of({4, 0}), vector_of({1, 2, 4})).is_padded);
  const LocalTensor flat = vector_of({1, 2, 3, 4, 5, 6, 7, 9});
  CHECK(on_two(vector_of({1, 2, 5, 6}), vector_of({3, 4, 7, 9}), flat).kind == Relation::kInterleaved);
  CHECK(on_two(vector_of({5, 6, 7, 9}), vector_of({1, 2, 3, 4}), flat).kind == Relation::kAllBlocks);
  CHECK(on_two(vector_of({1, 2, 7, 9}), vector_of({3, 4, 5, 6}), flat).kind == Relation::kRearranged);
  CHECK(on_two(tensor({1, 2}, {1, 2}), tensor({1, 2}, {7, 9})).kind == Relation::kSomeBlocks);
  CHECK(on_two(vector_of({1, 4, 6}), vector_of({-3, 0, 2}), vector_of({1, 4, 6})).kind == Relation::kOffset);
  // Both ranks have the first block, as with an `arange` that lacks the rank's offset.
  CHECK(on_two(vector_of({1, 2, 3, 4}), vector_of({1, 2, 3, 4}), flat).kind == Relation::kNone);
}

TEST_CASE("a trail needs only a recording") {
  Recording recording{kPair};
  const auto record = [&](const char* name, std::vector<int> operands, const Relation& relation) {
    recording.values.push_back({.name = name,
                                .span = {0, static_cast<uint32_t>(recording.values.size())},
                                .operands = std::move(operands),
                                .effects = {.computes = true},
                                .relation = relation});
  };
  const LocalTensor other = tensor({2, 2}, {0.1, 0.2, 0.3, 0.4});
  record("h", {}, on_two(tensor({2, 2}, {1, 2, 5, 6}), tensor({2, 2}, {3, 4, 7, 9})));
  record("local", {0}, on_two(vector_of({0.1}), vector_of({0.7}), vector_of({0.9})));
  record("g", {1}, on_two(kMatrix, kMatrix));
  record("normed", {0}, on_two(other, tensor({2, 2}, {0.5, 0.6, 0.7, 0.8})));
  record("y", {1, 2, 3}, on_two(other, other, tensor({2, 2}, {1, 1, 2, 2})));

  CHECK_FALSE(find_trail(recording, 2));
  const Trail trail = find_trail(recording, 4).value_or(Trail());
  REQUIRE(trail.path == std::deque{3, 4});
  std::vector<std::string> lines;
  for (const Label& line : explain(recording, trail).trail) lines.push_back(line.text);
  CHECK(lines == std::vector<std::string>{"`h` is the single-device result, split as sharded(1)",
                                          "`normed`, computed from the value above, does not match the single-device "
                                          "result as a copy, as shards or as partial sums",
                                          "`y` depends on the value above, and differs from the single-device result"});
}

}  // namespace
}  // namespace spmdrun::cause

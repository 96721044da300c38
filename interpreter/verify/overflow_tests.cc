#include "interpreter/verify/overflow_tests.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interpreter/verify/compare/side.h"
#include "interpreter/verify/plain/compute.h"

namespace spmdrun::verification {
namespace {

using plain::Cell;
using plain::Cells;
using plain::Operands;
using plain::Spread;

// A comparison with a limit this large is a test for overflow; f16 ends at 65,504.
constexpr double kLeastLimit = 1e4;

// The comparisons of a backward pass, as relu's, are not the program's own.
const form::Map* written_comparison(const Graph& graph, const Instruction& instruction) {
  const auto* map = std::get_if<form::Map>(&instruction.form);
  const bool compares = map != nullptr && is_comparison(map->formula) && is_float(map->arithmetic);
  return compares && !graph.origin(instruction).backward ? map : nullptr;
}

// Such as `abs(g) < inf`, `abs(g) > 65504`, `g != g` and `g * 0 == 0`.
bool tests_for_overflow(Formula formula, const plain::Work& work, size_t tested) {
  const Cells& own = work.cells(tested);
  const Cells& other = work.cells(1 - tested);
  const bool equates = formula == Formula::kEqual || formula == Formula::kNotEqual;
  const auto has_same_bits = [](Cell a, Cell b) { return a.integer == b.integer; };
  if (equates && std::equal(own.begin(), own.end(), other.begin(), other.end(), has_same_bits)) return true;
  if (other.size() != 1) return false;
  const double limit = plain::real_of(other[0], is_float(work.dtype(1 - tested)));
  return (equates && limit == 0) || std::fabs(limit) >= kLeastLimit;
}

std::vector<int64_t> by_falling_magnitude(const plain::MapOperand& operand, int64_t count) {
  const auto magnitude = [&](int64_t i) { return std::isnan(operand[i].real) ? INFINITY : std::fabs(operand[i].real); };
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return magnitude(a) > magnitude(b); });
  return order;
}

}  // namespace

void OverflowTests::record(const Graph& graph, const plain::Cursor& cursor, const Operands& operands, size_t tested,
                           const Spread& result) {
  const Instruction& instruction = graph.instructions[cursor.at()];
  const form::Map* comparison = written_comparison(graph, instruction);
  if (comparison == nullptr) return;
  Test test{tested, std::vector<std::vector<Answer>>(result.size())};
  Spread flags(result.size());
  for (int rank = 0; rank < std::ssize(result); ++rank) {
    if (!result[rank]) continue;
    const plain::Work work{graph, instruction, operands, rank};
    if (!tests_for_overflow(comparison->formula, work, tested)) return;
    const plain::MapOperand operand(work, tested, true);
    Cells is_infinite(result[rank]->size());
    for (int64_t i = 0; i < std::ssize(is_infinite); ++i) {
      if (std::isfinite(operand[i].real)) continue;
      is_infinite[i].integer = 1;
      test.by_rank[rank].push_back({i, (*result[rank])[i]});
    }
    flags[rank] = plain::share(std::move(is_infinite));
  }
  const Side flagged = wholes_of(flags, graph, instruction.results[0]);
  const Side outcomes = wholes_of(result, graph, instruction.results[0]);
  test.shape = flagged.replicas[0].shape;
  for (size_t r = 0; r < flagged.replicas.size(); ++r) {
    const Replica& replica = flagged.replicas[r];
    if (replica.shape != test.shape) test.shape.reset();
    for (int64_t i = 0; i < std::ssize(*replica.cells); ++i) {
      if ((*replica.cells)[i].integer != 0) test.in_wholes.push_back({i, (*outcomes.replicas[r].cells)[i]});
    }
  }
  if (!test.in_wholes.empty()) tests_.emplace(cursor.position(instruction), std::move(test));
}

const OverflowTests::Test* OverflowTests::find(const Graph& graph, const plain::Cursor& cursor) const {
  const Instruction& instruction = graph.instructions[cursor.at()];
  if (written_comparison(graph, instruction) == nullptr) return nullptr;
  const auto found = tests_.find(cursor.position(instruction));
  return found == tests_.end() ? nullptr : &found->second;
}

plain::Override OverflowTests::on_ranks(const Graph& graph) const {
  if (empty()) return nullptr;
  return [this, &graph](const plain::Cursor& cursor, const Operands& /*operands*/, Spread& result) {
    const Test* test = find(graph, cursor);
    for (size_t rank = 0; test != nullptr && rank < result.size(); ++rank) {
      if (test->by_rank[rank].empty() || !result[rank]) continue;
      Cells cells = *result[rank];
      for (const Answer& answer : test->by_rank[rank]) {
        if (answer.element < std::ssize(cells)) cells[answer.element] = answer.outcome;
      }
      result[rank] = plain::share(std::move(cells));
    }
  };
}

plain::Override OverflowTests::on_one_device(const Graph& reference) const {
  if (empty()) return nullptr;
  return [this, &reference](const plain::Cursor& cursor, const Operands& operands, Spread& result) {
    const Test* test = find(reference, cursor);
    if (test == nullptr) return;
    const plain::Work work{reference, reference.instructions[cursor.at()], operands, 0};
    const Cells& own = *result[0];
    // Nothing says where the ranks' pieces of a varying value lie in the whole, so the largest elements overflow.
    const bool is_aligned = test->shape == work.result_shape();
    const std::vector<int64_t> largest =
        is_aligned ? std::vector<int64_t>() : by_falling_magnitude({work, test->tested, true}, std::ssize(own));
    Cells cells = own;
    for (size_t k = 0; k < test->in_wholes.size() && !own.empty(); ++k) {
      const Answer& answer = test->in_wholes[k];
      const int64_t element = is_aligned ? answer.element : largest[k % largest.size()];
      if (answer.outcome.integer != own[element].integer) cells[element] = answer.outcome;
    }
    result[0] = plain::share(std::move(cells));
  };
}

}  // namespace spmdrun::verification

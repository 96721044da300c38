#include "interpreter/verify/overflow_tests.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "interpreter/verify/compare/comparand.h"

namespace spmdrun::verification {
namespace {

// A comparison with a limit this large is a test for overflow; f16 ends at 65,504.
constexpr double kMinOverflowLimit = 1e4;

// A float comparison that the program wrote. Those in a backward pass, such as relu's, do not count.
const op::Elementwise* written_comparison(const Graph& graph, const Instruction& instruction) {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  const bool compares = map != nullptr && is_comparison(map->formula) && is_float(map->arithmetic);
  return compares && !graph.location(instruction).backward ? map : nullptr;
}

// Such as `abs(g) < inf`, `norm > 100`, `g != g` and `g * 0 == 0`.
bool tests_for_overflow(ElementwiseOp formula, const eval::Work& work, size_t tested) {
  const int64_t count = element_count(work.result_shape());
  if (std::ssize(work.cells(tested)) != count) return false;
  const eval::ElementwiseOperand own(work, tested);
  const eval::ElementwiseOperand other(work, 1 - tested);
  const bool is_limit = work.cells(1 - tested).size() == 1;
  if (is_limit && (std::fabs(other[0].real) >= kMinOverflowLimit || (count == 1 && other[0].real != 0))) return true;
  if (formula != ElementwiseOp::kEqual && formula != ElementwiseOp::kNotEqual) return false;
  for (int64_t i = 0; i < count; ++i) {
    if (std::isfinite(own[i].real) && own[i].real != other[i].real) return false;
  }
  return true;
}

std::vector<int64_t> key_of(std::vector<int64_t> place, const op::Elementwise& comparison) {
  place.push_back(static_cast<int64_t>(comparison.formula));
  return place;
}

std::vector<int64_t> by_falling_magnitude(const eval::ElementwiseOperand& operand, int64_t count) {
  const auto magnitude = [&](int64_t i) { return std::isnan(operand[i].real) ? INFINITY : std::fabs(operand[i].real); };
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return magnitude(a) > magnitude(b); });
  return order;
}

}  // namespace

void OverflowTests::record(const Graph& graph, const Cursor& cursor, const Operands& operands, size_t tested,
                           const PerRankTensor& result) {
  const Instruction& instruction = graph.instructions[cursor.at()];
  const op::Elementwise* comparison = written_comparison(graph, instruction);
  if (comparison == nullptr) return;
  Test test{tested, std::vector<std::vector<Outcome>>(result.size())};
  PerRankTensor flags(result.size());
  for (int rank = 0; rank < std::ssize(result); ++rank) {
    if (!result[rank]) continue;
    const eval::Work work{graph, instruction, operands, rank};
    if (!tests_for_overflow(comparison->formula, work, tested)) return;
    const eval::ElementwiseOperand operand(work, tested);
    Cells is_infinite(result[rank]->size());
    for (int64_t i = 0; i < std::ssize(is_infinite); ++i) {
      if (std::isfinite(operand[i].real)) continue;
      is_infinite[i].integer = 1;
      test.by_rank[rank].push_back({i, (*result[rank])[i]});
    }
    flags[rank] = eval::share(std::move(is_infinite));
  }
  const Comparand flagged = wholes_of(flags, graph, instruction.results[0]);
  const Comparand outcomes = wholes_of(result, graph, instruction.results[0]);
  test.shape = flagged.replicas[0].shape;
  for (size_t r = 0; r < flagged.replicas.size(); ++r) {
    const Replica& replica = flagged.replicas[r];
    if (replica.shape != test.shape) test.shape.reset();
    for (int64_t i = 0; i < std::ssize(*replica.cells); ++i) {
      if ((*replica.cells)[i].integer != 0) test.in_wholes.push_back({i, (*outcomes.replicas[r].cells)[i]});
    }
  }
  if (test.in_wholes.empty()) return;
  const auto entry = tests_.emplace(key_of(cursor.position(instruction), *comparison), std::move(test)).first;
  by_iteration_.emplace(key_of(cursor.iterations(instruction), *comparison), entry->first);
}

const OverflowTests::Test* OverflowTests::find(const Graph& graph, const Cursor& cursor) const {
  const Instruction& instruction = graph.instructions[cursor.at()];
  const op::Elementwise* comparison = written_comparison(graph, instruction);
  if (comparison == nullptr) return nullptr;
  const auto found = tests_.find(key_of(cursor.position(instruction), *comparison));
  return found == tests_.end() ? nullptr : &found->second;
}

const OverflowTests::Test* OverflowTests::find_in_own_reference(const Cursor& cursor, const eval::Work& work) const {
  const op::Elementwise* comparison = written_comparison(work.graph, work.instruction);
  if (comparison == nullptr) return nullptr;
  const auto found = by_iteration_.find(key_of(cursor.iterations(work.instruction), *comparison));
  if (found == by_iteration_.end()) return nullptr;
  const Test& test = tests_.at(found->second);
  return tests_for_overflow(comparison->formula, work, test.tested) ? &test : nullptr;
}

eval::Override OverflowTests::on_ranks(const Graph& graph) const {
  if (tests_.empty()) return nullptr;
  return [this, &graph](const Cursor& cursor, const Operands& /*operands*/, PerRankTensor& result) {
    const Test* test = find(graph, cursor);
    for (size_t rank = 0; test != nullptr && rank < result.size(); ++rank) {
      if (test->by_rank[rank].empty() || !result[rank]) continue;
      Cells cells = *result[rank];
      for (const Outcome& recorded : test->by_rank[rank]) {
        if (recorded.element < std::ssize(cells)) cells[recorded.element] = recorded.outcome;
      }
      result[rank] = eval::share(std::move(cells));
    }
  };
}

eval::Override OverflowTests::on_one_device(const CheckedProgram& program) const {
  if (tests_.empty()) return nullptr;
  return [this, &program](const Cursor& cursor, const Operands& operands, PerRankTensor& result) {
    const eval::Work work{program.reference, program.reference.instructions[cursor.at()], operands, 0};
    const Test* test =
        program.has_own_reference ? find_in_own_reference(cursor, work) : find(program.reference, cursor);
    if (test == nullptr) return;
    const Cells& own = *result[0];
    // Nothing says where the pieces of a varying value lie in the whole, so the largest elements are taken to overflow.
    const bool is_aligned = test->shape == work.result_shape();
    const std::vector<int64_t> largest =
        is_aligned ? std::vector<int64_t>() : by_falling_magnitude({work, test->tested}, std::ssize(own));
    Cells cells = own;
    for (size_t k = 0; k < test->in_wholes.size() && !own.empty(); ++k) {
      const Outcome& recorded = test->in_wholes[k];
      const int64_t element = is_aligned ? recorded.element : largest[k % largest.size()];
      if (recorded.outcome.integer != own[element].integer) cells[element] = recorded.outcome;
    }
    result[0] = eval::share(std::move(cells));
  };
}

}  // namespace spmdrun::verification

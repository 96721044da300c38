#include "interpreter/frontend/sema/precheck.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// Whether it computes a number, or slices from a start that is known only in the run.
bool can_go_wrong(const Graph& graph, const Instruction& instruction) {
  if (const auto* slice = std::get_if<op::DynamicSlice>(&instruction.op)) return slice->must_fit;
  return std::holds_alternative<op::Elementwise>(instruction.op) && graph.type(instruction.results[0]).is_number;
}

// Interprets one rank's numbers through all iterations, and leaves out the tensors.
class Precheck {
 public:
  Precheck(const Graph& graph, int rank) : graph_(graph), rank_(rank), numbers_(graph.values.size()) {}

  void run() {
    constexpr int kMaxSteps = 4'000'000;
    std::vector<bool> matters;
    for (const Instruction& instruction : graph_.instructions) {
      matters.push_back(traits_of(instruction.op).kind == OpTraits::kControl || can_go_wrong(graph_, instruction));
    }
    for (int at = 0, steps = 0; at < graph_.size() && steps < kMaxSteps; ++steps) at = matters[at] ? step(at) : at + 1;
  }

 private:
  // Returns the next instruction.
  int step(int at) {
    const Instruction& instruction = graph_.instructions[at];
    if (const auto* literal = std::get_if<op::Literal>(&instruction.op)) {
      numbers_[instruction.results[0]] = literal->value.at(rank_);
    } else if (const auto* map = std::get_if<op::Elementwise>(&instruction.op)) {
      calculate_number(instruction, map->formula);
    } else if (const auto* slice = std::get_if<op::DynamicSlice>(&instruction.op)) {
      check_slice(instruction, slice->dim);
    } else if (const auto* begin = std::get_if<op::For>(&instruction.op)) {
      numbers_[instruction.results[0]] = Scalar::integer(begin->first);
      assign(instruction.operands, instruction.results);
    } else if (std::holds_alternative<op::Yield>(instruction.op)) {
      const Instruction& start = graph_.instructions[graph_.body(instruction).begin];
      const auto& loop = std::get<op::For>(start.op);
      Scalar& index = numbers_[start.results[0]];
      const bool is_last = index.as_integer() + 1 == loop.first + loop.count;
      assign(instruction.operands, is_last ? instruction.results : start.results);
      index = Scalar::integer(index.as_integer() + 1);
      if (!is_last) return graph_.body(instruction).begin + 1;
    }
    return at + 1;
  }

  std::vector<Scalar> read(const std::vector<ValueId>& values) const {
    std::vector<Scalar> read(values.size());
    std::transform(values.begin(), values.end(), read.begin(), [&](ValueId value) { return numbers_[value]; });
    return read;
  }

  // To the last of `to`, all at once.
  void assign(const std::vector<ValueId>& from, const std::vector<ValueId>& to) {
    const std::vector<Scalar> values = read(from);
    for (size_t i = 0; i < values.size(); ++i) numbers_[to[to.size() - values.size() + i]] = values[i];
  }

  void calculate_number(const Instruction& instruction, ElementwiseOp formula) {
    const std::vector<Scalar> operands = read(instruction.operands);
    const std::optional<Scalar> result = calculate(formula, operands);
    if (!result) {
      refuse(ErrorCode::kBadArithmetic, graph_.location(instruction).span,
             fmt::format("in some iteration this is {} {} {}, which {}", operands[0].to_string(), name_of(formula),
                         operands.back().to_string(),
                         operands.back().as_real() == 0 ? "divides by zero" : "overflows a 64-bit integer"),
             "check it for the loop's first and last iterations");
    }
    numbers_[instruction.results[0]] = *result;
  }

  void check_slice(const Instruction& instruction, int dim) const {
    const Layout& result = graph_.layout(instruction.results[0]);
    const int64_t start = numbers_[instruction.operands[1]].as_integer();
    const int64_t length = result.dims[dim].local().at(rank_);
    const int64_t size = graph_.layout(instruction.operands[0]).dims[dim].local().at(rank_);
    if (!result.is_held_by(graph_.mesh, rank_) || (start >= 0 && start <= size - length)) return;
    refuse(ErrorCode::kIndexOutOfRange, graph_.location(instruction).span,
           fmt::format("in some iteration this takes {} from index {} of dimension {}, which has {} entries", length,
                       start < 0 ? start - size : start, dim, size),
           "shorten the loop, or wrap the index round with %");
  }

  const Graph& graph_;
  int rank_;
  std::vector<Scalar> numbers_;
};

}  // namespace

void precheck_numbers(const Graph& graph) {
  const auto is_checked = [&](const Instruction& instruction) { return can_go_wrong(graph, instruction); };
  if (std::ranges::none_of(graph.instructions, is_checked)) return;
  Precheck(graph, 0).run();
  if (graph.mesh.ranks() > 1) Precheck(graph, graph.mesh.ranks() - 1).run();
}

}  // namespace spmdrun

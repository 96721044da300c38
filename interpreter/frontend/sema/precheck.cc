#include "interpreter/frontend/sema/precheck.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// Whether it computes or tests a number, or slices from a start that is known only in the run.
bool depends_on_numbers(const Graph& graph, const Instruction& instruction) {
  if (const auto* slice = std::get_if<op::DynamicSlice>(&instruction.op)) return slice->must_fit;
  if (std::holds_alternative<op::If>(instruction.op) || std::holds_alternative<op::Assert>(instruction.op)) return true;
  return std::holds_alternative<op::Elementwise>(instruction.op) && graph.type(instruction.results[0]).is_number;
}

// Interprets one rank's numbers through all iterations, and leaves out the tensors. A number that a tensor decides is
// unknown, and nothing is refused in a branch on such a number.
class Precheck {
 public:
  Precheck(Graph& graph, int rank) : graph_(graph), rank_(rank), numbers_(graph.values.size()) {}

  void run() {
    constexpr int kMaxSteps = 4'000'000;
    // Beyond its limit, the counts of a program with branches are only upper bounds.
    constexpr int kMaxStepsWithBranches = 20'000'000;
    std::vector<int> next(graph_.size() + 1, graph_.size());  // that matters, from each instruction on
    for (int at = graph_.size(); at-- > 0;) {
      const Instruction& instruction = graph_.instructions[at];
      const bool is_control =
          traits_of(instruction.op).kind == OpTraits::kControl && !std::holds_alternative<op::Probe>(instruction.op);
      next[at] = is_control || depends_on_numbers(graph_, instruction) ? at : next[at + 1];
    }
    const bool records = rank_ == 0 && std::ranges::any_of(graph_.regions, &Region::is_branch);
    int at = next[0];
    for (int left = records ? kMaxStepsWithBranches : kMaxSteps; at < graph_.size() && left > 0; --left)
      at = next[step(at)];
    if (!records) return;
    for (size_t i = 0; i < graph_.regions.size(); ++i) {
      Region& region = graph_.regions[i];
      region.outcomes = std::move(outcomes_[i]);
      region.has_unknown_outcomes = region.is_branch && (is_unknown_[i] || at < graph_.size());
    }
    graph_.count_executions();
  }

 private:
  using Known = std::optional<Scalar>;

  // Returns the next instruction.
  int step(int at) {
    const Instruction& instruction = graph_.instructions[at];
    if (const auto* literal = std::get_if<op::Literal>(&instruction.op)) {
      numbers_[instruction.results[0]] = literal->value.at(rank_);
    } else if (const auto* map = std::get_if<op::Elementwise>(&instruction.op)) {
      calculate_number(instruction, map->formula);
    } else if (const auto* slice = std::get_if<op::DynamicSlice>(&instruction.op)) {
      check_slice(instruction, slice->dim);
    } else if (const auto* assertion = std::get_if<op::Assert>(&instruction.op)) {
      check_assertion(instruction, *assertion);
    } else if (const auto* branch = std::get_if<op::If>(&instruction.op)) {
      if (!enter_branch(branch->body, numbers_[instruction.operands[0]])) return graph_.body(instruction).end + 1;
    } else if (std::holds_alternative<op::EndIf>(instruction.op)) {
      leave_branch(instruction);
    } else if (const auto* begin = std::get_if<op::For>(&instruction.op)) {
      numbers_[instruction.results[0]] = Scalar::integer(begin->first);
      assign(instruction.operands, instruction.results);
    } else if (std::holds_alternative<op::Yield>(instruction.op)) {
      const Instruction& start = graph_.instructions[graph_.body(instruction).begin];
      const auto& loop = std::get<op::For>(start.op);
      const int64_t following = numbers_[start.results[0]].value().as_integer() + 1;
      const bool is_last = following == loop.first + loop.count;
      assign(instruction.operands, is_last ? instruction.results : start.results);
      numbers_[start.results[0]] = Scalar::integer(following);
      if (!is_last) return graph_.body(instruction).begin + 1;
    }
    return at + 1;
  }

  bool enter_branch(int region, const Known& condition) {
    const bool is_taken = !condition || condition->as_real() != 0;
    outcomes_[region].push_back(is_taken);
    if (!condition) is_unknown_[region] = true;
    if (!condition) unknown_branches_.push_back(region);
    if (is_taken) return true;
    for (const ValueId result : graph_.instructions[graph_.regions[region].end].results) {
      if (graph_.type(result).is_number) numbers_[result] = Scalar();
    }
    return false;
  }

  void leave_branch(const Instruction& end) {
    assign(end.operands, end.results);
    if (unknown_branches_.empty() || unknown_branches_.back() != end.region) return;
    unknown_branches_.pop_back();
    for (const ValueId result : end.results) numbers_[result].reset();
  }

  // To the last of `to`, all at once.
  void assign(const std::vector<ValueId>& from, const std::vector<ValueId>& to) {
    passed_.clear();
    for (const ValueId value : from) passed_.push_back(numbers_[value]);
    for (size_t i = 0; i < passed_.size(); ++i) numbers_[to[to.size() - passed_.size() + i]] = passed_[i];
  }

  void calculate_number(const Instruction& instruction, ElementwiseOp formula) {
    Known& result = numbers_[instruction.results[0]];
    result.reset();
    operands_.clear();
    for (const ValueId operand : instruction.operands) {
      const Known& number = numbers_[operand];
      if (!number) return;
      operands_.push_back(*number);
    }
    result = calculate(formula, operands_);
    if (result || !unknown_branches_.empty()) return;
    refuse(ErrorCode::kBadArithmetic, graph_.location(instruction).span,
           fmt::format("in some iteration this is {} {} {}, which {}", operands_[0].to_string(), name_of(formula),
                       operands_.back().to_string(),
                       operands_.back().as_real() == 0 ? "divides by zero" : "overflows a 64-bit integer"),
           "check it for the loop's first and last iterations");
  }

  void check_slice(const Instruction& instruction, int dim) const {
    const Known& known_start = numbers_[instruction.operands[1]];
    if (!known_start || !unknown_branches_.empty()) return;
    const Layout& result = graph_.layout(instruction.results[0]);
    const int64_t start = known_start->as_integer();
    const int64_t length = result.dims[dim].local().at(rank_);
    const int64_t size = graph_.layout(instruction.operands[0]).dims[dim].local().at(rank_);
    if (!result.is_held_by(graph_.mesh, rank_) || (start >= 0 && start <= size - length)) return;
    refuse(ErrorCode::kIndexOutOfRange, graph_.location(instruction).span,
           fmt::format("in some iteration this takes {} from index {} of dimension {}, which has {} entries", length,
                       start < 0 ? start - size : start, dim, size),
           "shorten the loop, or wrap the index around with %");
  }

  void check_assertion(const Instruction& instruction, const op::Assert& assertion) const {
    const Known& holds = numbers_[instruction.operands[0]];
    if (!holds || holds->as_real() != 0 || !unknown_branches_.empty()) return;
    const Location& location = graph_.location(instruction);
    Diagnostic error{assertion.code, assertion.message, location.span, assertion.help};
    for (int at = location.frame; at != 0; at = graph_.frames[at].parent) {
      const CallFrame& frame = graph_.frames[at];
      const int64_t iteration =
          frame.index == kNoValue ? frame.iteration : numbers_[frame.index].value_or(Scalar()).as_integer();
      error.causes.push_back(
          {frame.span, frame.is_repeat ? fmt::format("in iteration {}, counting from 0", iteration) : frame.label(),
           Label::kCallStack});
    }
    throw Refusal(std::move(error));
  }

  Graph& graph_;
  int rank_;
  std::vector<Known> numbers_;
  std::vector<std::vector<bool>> outcomes_ = std::vector<std::vector<bool>>(graph_.regions.size());
  std::vector<bool> is_unknown_ = std::vector<bool>(graph_.regions.size());
  std::vector<int> unknown_branches_;  // that it is in
  // These two are kept to spare an allocation at each step.
  std::vector<Known> passed_;
  std::vector<Scalar> operands_;
};

}  // namespace

void precheck_numbers(Graph& graph) {
  const auto is_checked = [&](const Instruction& instruction) { return depends_on_numbers(graph, instruction); };
  if (std::ranges::none_of(graph.instructions, is_checked)) return;
  Precheck(graph, 0).run();
  if (graph.mesh.ranks() > 1) Precheck(graph, graph.mesh.ranks() - 1).run();
}

}  // namespace spmdrun

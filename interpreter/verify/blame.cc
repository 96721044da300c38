#include "interpreter/verify/blame.h"

#include <utility>

namespace spmdrun::verification {

void Taint::flow(const Instruction& instruction) {
  if (started_ == 0) return;
  std::vector<Blame> given;
  given.reserve(instruction.operands.size());
  for (const ValueId operand : instruction.operands) given.push_back(blames_[operand]);
  const auto pass_on = [&](const std::vector<ValueId>& values, size_t first) {
    for (size_t i = 0; i < given.size(); ++i) blames_[values[first + i]] = given[i];
  };
  if (std::holds_alternative<op::For>(instruction.op)) {
    pass_on(instruction.results, 1);
  } else if (std::holds_alternative<op::Yield>(instruction.op)) {
    pass_on(graph_.instructions[graph_.body(instruction).begin].results, 1);
    pass_on(instruction.results, 0);
  } else if (std::holds_alternative<op::Collective>(instruction.op)) {
    pass_on(instruction.results, 0);
  } else {
    Blame earliest;
    for (const Blame& blame : given) {
      if (blame && (!earliest || blame->time < earliest->time)) earliest = blame;
    }
    for (const ValueId result : instruction.results) blames_[result] = earliest;
  }
}

void Taint::start(ValueId value, Diagnostic diagnostic, std::vector<int64_t> iterations) {
  blames_[value] = std::make_shared<const Fault>(Fault{std::move(diagnostic), std::move(iterations), ++started_});
}

}  // namespace spmdrun::verification

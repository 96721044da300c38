// Each carried value has a buffer or a slot of its own, which is written only on the way back to the loop's start. So
// the final values are simply the next values of the last iteration.
#include <unordered_set>
#include <utility>

#include "interpreter/compiler/lower_ops.h"

namespace spmdrun {
namespace {

struct Carry {
  ValueId start;
  ValueId carried;
  ValueId next;
};

std::vector<Carry> carries_of(const Planner& planner, const Region& body) {
  const Instruction& begin = planner.graph().instructions[body.begin];
  const Instruction& end = planner.graph().instructions[body.end];
  std::vector<Carry> carries;
  for (size_t i = 0; i < begin.operands.size(); ++i) {
    const ValueId carried = begin.results[i + 1];
    if (planner.holds(carried) && planner.analysis().last_read[carried] != GraphAnalysis::kNeverRead) {
      carries.push_back({begin.operands[i], carried, end.operands[i]});
    }
  }
  return carries;
}

void copy_number(Planner& planner, Number from, Number to) {
  planner.add(step::Calculate{ElementwiseOp::kCopy, {from}, to.slot});
}

Number copied_number(Planner& planner, ValueId value) {
  const Number copy = planner.new_number();
  copy_number(planner, planner.number(value), copy);
  return copy;
}

void carry_numbers(Planner& planner, const std::vector<Carry>& carries) {
  std::vector<std::pair<Number, Number>> copies;
  for (const Carry& carry : carries) {
    if (!planner.graph().type(carry.carried).is_number || carry.next == carry.carried) continue;
    copies.emplace_back(copied_number(planner, carry.next), planner.number(carry.carried));
  }
  for (const auto& [from, to] : copies) copy_number(planner, from, to);
}

// The copies that are left once next values have been made in their carried values' buffers where they can.
std::vector<Copy> share_buffers(Planner& planner, const std::vector<Carry>& carries, const Instruction& end) {
  Buffers& buffers = planner.buffers();
  std::unordered_set<BufferId> still_needed;
  for (const ValueId next : end.operands) {
    if (planner.holds(next) && !planner.analysis().skipped[next] && !planner.graph().type(next).is_number) {
      still_needed.insert(buffers.owner(planner.tensor(next).place.buffer));
    }
  }
  std::vector<Copy> copies;
  for (const Carry& carry : carries) {
    if (planner.graph().type(carry.carried).is_number || carry.next == carry.carried) continue;
    const Tensor& next = planner.tensor(carry.next);
    const Tensor& carried = planner.tensor(carry.carried);
    const BufferId buffer = carried.place.buffer;
    const bool is_there = planner.fills_its_buffer(next) &&
                          (buffers.owner(next.place.buffer) == buffer ||
                           (!still_needed.contains(buffer) && buffers.try_to_share(buffer, next.place.buffer)));
    if (!is_there) copies.push_back({next, carried});
  }
  return copies;
}

// A parallel copy: a source in a buffer that is about to be written goes through a temporary.
void parallel_copy(Planner& planner, std::vector<Copy> copies) {
  std::unordered_set<BufferId> written;
  for (const Copy& copy : copies) written.insert(copy.to.place.buffer);
  for (Copy& copy : copies) {
    if (!written.contains(planner.buffers().owner(copy.from.place.buffer))) continue;
    Tensor temporary = planner.new_tensor(copy.from.dtype, copy.from.shape);
    planner.copy(copy.from, temporary);
    copy.from = std::move(temporary);
  }
  for (const Copy& copy : copies) planner.copy(copy.from, copy.to);
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::For& loop) {
  // A probe in the body would otherwise put a wait there for an exchange from outside.
  if (!planner.analysis().probed.empty()) planner.wait_for_all();
  for (const Carry& carry : carries_of(planner, planner.graph().body(instruction))) {
    if (carry.next == carry.carried) {
      planner.bind_alike(carry.carried, carry.start);
    } else if (planner.graph().type(carry.carried).is_number) {
      planner.bind(carry.carried, copied_number(planner, carry.start));
    } else {
      planner.bind(carry.carried, planner.moved(planner.tensor(carry.start)));
      planner.carry(planner.tensor(carry.carried).place.buffer, carry.next);
    }
  }
  const Number index = planner.new_number();
  planner.bind(instruction.results[0], index);
  planner.begin_loop(loop, index.slot);
}

void lower(Planner& planner, const Instruction& instruction, const op::Yield& /*yield*/) {
  launch_fusion_group(planner);
  const Region& body = planner.graph().body(instruction);
  const op::For& loop = planner.graph().loop(body);
  const int index = planner.number(planner.graph().instructions[body.begin].results[0]).slot;
  const std::vector<Carry> carries = carries_of(planner, body);
  std::vector<Copy> copies = share_buffers(planner, carries, instruction);

  const int exit = planner.add(step::LoopExit{index, loop.first + (loop.count - 1)});
  carry_numbers(planner, carries);
  parallel_copy(planner, std::move(copies));
  planner.end_loop(loop, index, exit);
  planner.forward_operands(instruction);
}

}  // namespace spmdrun

// The steps that each form takes on one rank.
#pragma once

#include <vector>

#include "interpreter/compiler/planner.h"

namespace spmdrun {

void lower(Planner& planner, const Instruction& instruction, const form::Input& input);
void lower(Planner& planner, const Instruction& instruction, const form::Literal& literal);
void lower(Planner& planner, const Instruction& instruction, const form::Map& map);
void lower(Planner& planner, const Instruction& instruction, const form::Iota& iota);
void lower(Planner& planner, const Instruction& instruction, const form::Reduce& reduce);
void lower(Planner& planner, const Instruction& instruction, const form::Contract& contract);
void lower(Planner& planner, const Instruction& instruction, const form::View& view);
void lower(Planner& planner, const Instruction& instruction, const form::Permute& permute);
void lower(Planner& planner, const Instruction& instruction, const form::Window& window);
void lower(Planner& planner, const Instruction& instruction, const form::Concat& concat);
void lower(Planner& planner, const Instruction& instruction, const form::Take& take);
void lower(Planner& planner, const Instruction& instruction, const form::Put& put);
void lower(Planner& planner, const Instruction& instruction, const form::Scan& scan);
void lower(Planner& planner, const Instruction& instruction, const form::TopK& top);
void lower(Planner& planner, const Instruction& instruction, const form::Keep& keep);
void lower(Planner& planner, const Instruction& instruction, const form::Collective& collective);

// Lowers the ends of loops, and remembers those that are open.
class LoopLowering {
 public:
  void begin(Planner& planner, const Instruction& instruction, const form::LoopBegin& loop);
  void end(Planner& planner, const Instruction& instruction, const form::LoopEnd& loop);

 private:
  std::vector<int> bodies_;  // the first step of each
};

}  // namespace spmdrun

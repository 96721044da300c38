#include "ops/ir/graph.h"

#include "support/saturating.h"

namespace spmdrun {

int Graph::open_region() const {
  if (instructions.empty()) return 0;
  const Instruction& last = instructions.back();
  if (const auto* loop = std::get_if<op::For>(&last.op)) return loop->body;
  return std::holds_alternative<op::Yield>(last.op) ? regions[last.region].parent : last.region;
}

void Graph::append(Instruction instruction) {
  instruction.region = open_region();
  Region& region = regions[instruction.region];
  if (auto* loop = std::get_if<op::For>(&instruction.op)) {
    loop->body = static_cast<int>(regions.size());
    regions.push_back({.parent = instruction.region,
                       .begin = size(),
                       .depth = region.depth + 1,
                       .executions = saturating_multiply(region.executions, loop->count)});
  } else if (std::holds_alternative<op::Yield>(instruction.op)) {
    region.end = size();
  }
  instructions.push_back(std::move(instruction));
}

void Graph::truncate(int size) {
  instructions.resize(size);
  while (regions.back().begin >= size) regions.pop_back();
}

const Region& Graph::body(const Instruction& instruction) const {
  const auto* loop = std::get_if<op::For>(&instruction.op);
  return regions[loop != nullptr ? loop->body : instruction.region];
}

const Scope* Graph::enclosing(const Instruction& instruction, Scope::Kind kind) const {
  for (int at = instruction.scope; at != 0; at = scopes[at].parent) {
    if (scopes[at].kind == kind) return &scopes[at];
  }
  return nullptr;
}

}  // namespace spmdrun

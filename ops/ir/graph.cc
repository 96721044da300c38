#include "ops/ir/graph.h"

#include <algorithm>

#include "support/saturating.h"

namespace spmdrun {

int Graph::open_region() const {
  if (instructions.empty()) return 0;
  const Instruction& last = instructions.back();
  if (regions.back().begin == size() - 1) return static_cast<int>(regions.size()) - 1;
  return closes_region(last.op) ? regions[last.region].parent : last.region;
}

void Graph::append(Instruction instruction) {
  instruction.region = open_region();
  Region& region = regions[instruction.region];
  Region body = {instruction.region, size(), -1, region.depth + 1, region.executions};
  if (auto* loop = std::get_if<op::For>(&instruction.op)) {
    loop->body = static_cast<int>(regions.size());
    body.executions = saturating_multiply(region.executions, loop->count);
    regions.push_back(body);
  } else if (auto* branch = std::get_if<op::If>(&instruction.op)) {
    branch->body = static_cast<int>(regions.size());
    body.is_branch = body.has_unknown_outcomes = true;
    regions.push_back(body);
  } else if (closes_region(instruction.op)) {
    region.end = size();
  }
  instructions.push_back(std::move(instruction));
}

void Graph::count_executions() {
  for (size_t i = 1; i < regions.size(); ++i) {
    Region& region = regions[i];
    const int64_t entries = regions[region.parent].executions;
    region.executions = region.is_branch ? entries - std::ranges::count(region.outcomes, false)
                                         : saturating_multiply(entries, loop(region).count);
  }
}

const Region* Graph::branch_around(int region) const {
  while (region != 0 && !regions[region].is_branch) region = regions[region].parent;
  return region == 0 ? nullptr : &regions[region];
}

void Graph::truncate(int size) {
  instructions.resize(size);
  while (regions.back().begin >= size) regions.pop_back();
}

const Region& Graph::body(const Instruction& instruction) const {
  if (const auto* branch = std::get_if<op::If>(&instruction.op)) return regions[branch->body];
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

#include "ops/ir/cursor.h"

#include <algorithm>

namespace spmdrun {

Cursor::Cursor(const Graph& graph) : graph_(graph), entries_(graph.regions.size()) {
  for (const Instruction& instruction : graph.instructions)
    total_ += static_cast<double>(graph.executions(instruction));
}

void Cursor::advance(std::optional<bool> takes_branch) {
  const Instruction& instruction = graph_.instructions[at_++];
  ++executed_;
  has_skipped_ = false;
  if (const auto* branch = std::get_if<op::If>(&instruction.op)) {
    const Region& body = graph_.regions[branch->body];
    has_skipped_ = !takes_branch.value_or(body.is_taken(entries_[branch->body]++));
    if (has_skipped_) at_ = body.end;
  } else if (const auto* begin = std::get_if<op::For>(&instruction.op)) {
    loops_.push_back({instruction.results[0], begin->first, begin->first + begin->count - 1});
  } else if (std::holds_alternative<op::Yield>(instruction.op)) {
    if (repeats()) {
      ++loops_.back().index;
      at_ = graph_.body(instruction).begin + 1;
    } else {
      loops_.pop_back();
    }
  }
}

int64_t Cursor::iteration_of(const CallFrame& frame) const {
  if (frame.index == kNoValue) return frame.iteration;
  const auto loop = std::ranges::find(loops_, frame.index, &Loop::counter);
  return loop == loops_.end() ? 0 : loop->index;
}

std::vector<int64_t> Cursor::key(const Instruction& probe) const {
  const auto& point = std::get<op::Probe>(probe.op);
  std::vector<int64_t> key = {point.part, point.purpose, point.site};
  for (int at = graph_.location(probe).frame; at != 0; at = graph_.frames[at].parent) {
    key.push_back(iteration_of(graph_.frames[at]));
    key.push_back(graph_.frames[at].site);
  }
  std::ranges::reverse(key);
  return key;
}

std::vector<int64_t> Cursor::position(const Instruction& instruction) const {
  const Location& location = graph_.location(instruction);
  std::vector<int64_t> position = iterations(instruction);
  position.insert(position.end(), {location.span.source, location.span.begin, location.span.end});
  for (int at = location.frame; at != 0; at = graph_.frames[at].parent) {
    position.push_back(graph_.frames[at].site);
    if (!graph_.frames[at].leaf.empty()) position.push_back(graph_.frames[at].iteration);
  }
  return position;
}

std::vector<int64_t> Cursor::iterations(const Instruction& instruction) const {
  std::vector<int64_t> found;
  for (int at = graph_.location(instruction).frame; at != 0; at = graph_.frames[at].parent) {
    if (graph_.frames[at].is_repeat) found.push_back(iteration_of(graph_.frames[at]));
  }
  std::ranges::reverse(found);
  return found;
}

std::vector<int> site_of_probe(const Graph& graph, const Instruction& probe) {
  const auto& point = std::get<op::Probe>(probe.op);
  std::vector<int> site = {point.site, point.part, point.purpose};
  for (int at = graph.location(probe).frame; at != 0; at = graph.frames[at].parent) {
    site.push_back(graph.frames[at].site);
    if (!graph.frames[at].leaf.empty()) site.push_back(static_cast<int>(graph.frames[at].iteration));
  }
  return site;
}

}  // namespace spmdrun

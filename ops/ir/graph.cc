#include "ops/ir/graph.h"

#include <algorithm>
#include <array>

namespace spmdrun {

std::string_view name_of(CollectiveKind kind) {
  static constexpr std::array<std::string_view, 10> kNames = {
      "scatter",    "broadcast",      "gather",     "reduce", "all_gather",
      "all_reduce", "reduce_scatter", "all_to_all", "send",   "send"};
  return kNames[static_cast<int>(kind)];
}

std::vector<int64_t> probe_key(const Graph& graph, const Instruction& probe,
                               const std::function<int64_t(ValueId)>& loop_index) {
  const auto& point = std::get<op::Probe>(probe.op);
  std::vector<int64_t> key = {point.part, point.purpose, point.site};
  for (int at = graph.location(probe).frame; at != 0; at = graph.frames[at].parent) {
    const CallFrame& frame = graph.frames[at];
    key.push_back(frame.index == kNoValue ? frame.iteration : loop_index(frame.index));
    key.push_back(frame.site);
  }
  std::reverse(key.begin(), key.end());
  return key;
}

}  // namespace spmdrun

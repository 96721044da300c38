#include "ops/ir/print.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <utility>

#include "ops/ir/elision.h"

namespace spmdrun {
namespace {

std::string value_list(const std::vector<ValueId>& values) {
  return values.empty() ? "" : fmt::format("%{}", fmt::join(values, ", %"));
}

std::string types_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::string text;
  for (const ValueId value : values) {
    const Type& type = graph.type(value);
    text += text.empty() ? " : " : ", ";
    text += type.is_number ? "number"
                           : fmt::format("{}{} {}", name_of(type.dtype), type.layout.shape_text(),
                                         type.layout.placement_text(graph.mesh));
    if (!type.layout.ranks.is_all()) text += " on " + type.layout.ranks.to_string(graph.mesh);
  }
  return text;
}

// "recompute/softmax", outermost first.
std::string scope_path(const Graph& graph, int innermost) {
  const Scope& scope = graph.scopes[innermost];
  return scope.parent == 0 ? scope.name : scope_path(graph, scope.parent) + "/" + scope.name;
}

// " on ranks 0-3, 8", or nothing for all of them.
std::string rank_list(const CollectiveSchedule& schedule, const std::set<int>& classes) {
  if (classes.size() == schedule.classes.size()) return "";
  const auto is_listed = [&](int rank_class) { return classes.contains(rank_class); };
  const std::vector<int>& all = schedule.class_of_rank;
  std::vector<std::string> runs;
  for (auto end = all.begin(), run = end; (run = std::find_if(end, all.end(), is_listed)) != all.end();) {
    end = std::find_if_not(run, all.end(), is_listed);
    runs.push_back(std::to_string(run - all.begin()) +
                   (end - run > 1 ? fmt::format("-{}", end - all.begin() - 1) : ""));
  }
  return fmt::format(" on rank{} {}", std::ranges::count_if(all, is_listed) > 1 ? "s" : "", fmt::join(runs, ", "));
}

}  // namespace

std::string print_graph(const Graph& graph, const Sources& sources) {
  std::map<std::pair<ProgramPoint, ProgramPoint>, std::set<int>> dones;  // (before, start) to the classes that wait
  std::set<int> started;
  for (int rank_class = 0; rank_class < std::ssize(graph.schedule.classes); ++rank_class) {
    for (const auto& [start, before] : graph.schedule.classes[rank_class]) {
      dones[{before, start}].insert(rank_class);
      started.insert(start.instruction);
    }
  }
  const std::vector<bool> skipped = skipped_values(graph);
  std::string text;
  const auto print_line = [&](const Instruction& instruction, const std::string& line) {
    const Location& location = graph.location(instruction);
    const bool is_imported = location.span.source > 0 && sources.is_user_code(location.span);
    text += fmt::format("{:>4}{} {:{}}{}{}\n", sources.position(location.span).line, location.backward ? "'" : " ", "",
                        2 * graph.regions[instruction.region].depth, line,
                        is_imported ? fmt::format("  # in {:?}", sources.name(location.span.source)) : "");
  };
  const auto print_dones_up_to = [&](ProgramPoint point) {
    for (; !dones.empty() && dones.begin()->first.first <= point; dones.erase(dones.begin())) {
      const auto& [points, classes] = *dones.begin();
      const Instruction& start = graph.instructions[points.second.instruction];
      print_line(start,
                 fmt::format("done %{}{}", start.results[points.second.operand], rank_list(graph.schedule, classes)));
    }
  };
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    const int last_operand = std::holds_alternative<op::Collective>(instruction.op) ? 0 : INT_MAX;
    print_dones_up_to({at, last_operand});
    print_line(instruction, fmt::format("{}{}{}{}{}{}{}{}{}", is_skipped(instruction, skipped) ? "elided " : "",
                                        value_list(instruction.results), instruction.results.empty() ? "" : " = ",
                                        started.contains(at) ? "start " : "", to_string(instruction.op, graph.mesh),
                                        instruction.operands.empty() ? "" : " ", value_list(instruction.operands),
                                        types_of(graph, instruction.results),
                                        instruction.scope == 0 ? "" : "  # " + scope_path(graph, instruction.scope)));
  }
  print_dones_up_to({graph.size()});
  return text;
}

}  // namespace spmdrun

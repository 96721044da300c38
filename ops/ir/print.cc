#include "ops/ir/print.h"

#include <fmt/core.h>

namespace spmdrun {
namespace {

std::string listed(const std::vector<ValueId>& values) {
  std::string text;
  for (const ValueId value : values) text += fmt::format("{}%{}", text.empty() ? "" : ", ", value);
  return text;
}

std::string types_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::string text;
  for (const ValueId value : values) {
    const Type& type = graph.type(value);
    text += text.empty() ? " : " : ", ";
    text += type.is_number ? "number"
                           : fmt::format("{}{} {}", name_of(type.dtype), type.layout.shape_text(),
                                         type.layout.placement_text(graph.mesh));
  }
  return text;
}

}  // namespace

std::string print_graph(const Graph& graph, const Sources& sources) {
  std::string text;
  size_t indent = 0;
  for (const Instruction& instruction : graph.instructions) {
    const Location& location = graph.location(instruction);
    text += fmt::format(
        "{:>4}{} {:{}}{}{}{}{}{}{}\n", sources.position(location.span).line, location.backward ? "'" : " ", "", indent,
        listed(instruction.results), instruction.results.empty() ? "" : " = ", to_string(instruction.op, graph.mesh),
        instruction.operands.empty() ? "" : " ", listed(instruction.operands), types_of(graph, instruction.results));
    if (std::holds_alternative<op::For>(instruction.op)) indent += 2;
    if (std::holds_alternative<op::Yield>(instruction.op)) indent -= 2;
  }
  return text;
}

}  // namespace spmdrun

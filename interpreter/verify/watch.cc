#include <algorithm>

#include "interpreter/io/inputs.h"
#include "interpreter/verify/subject.h"
#include "interpreter/verify/verify.h"

namespace spmdrun {
namespace {

bool is_watched(const Instruction& instruction, const std::vector<std::string>& names) {
  const auto* mark = std::get_if<form::Mark>(&instruction.form);
  if (mark == nullptr || mark->purpose != form::Mark::kBinding) return false;
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& name) { return mark->name == name || mark->name.starts_with(name + "["); });
}

}  // namespace

void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(Sighting)>& see) {
  const Graph& graph = run.program.graph;
  std::vector<bool> probed;
  for (const Instruction& instruction : graph.instructions) probed.push_back(is_watched(instruction, names));
  if (std::find(probed.begin(), probed.end(), true) == probed.end()) return;

  verification::Subject subject(run);
  plain::Evaluator one_device = subject.on_one_device();
  plain::MarkFinder finder(one_device, [&]() -> const Instruction& { return subject.step(one_device, "watching"); });
  const std::unique_ptr<Replay> replay = run.replay(probed);
  for (plain::Cursor cursor(graph); !cursor.done(); cursor.advance()) {
    if (!probed[cursor.at()]) continue;
    const Instruction& mark = graph.instructions[cursor.at()];
    const Layout& layout = graph.layout(mark.operands[0]);
    Sighting sighting{std::get<form::Mark>(mark.form).name, graph.origin(mark).span, cursor.iterations(mark),
                      layout.placement_text(graph.mesh), std::move(replay->next(cursor.at()).at(0))};
    if (layout.axes_where(Placement::kVarying) == 0) sighting.whole = assemble(sighting.pieces, layout, graph.mesh);
    if (const std::optional<ValueId> value = finder.seek(cursor.key(mark))) {
      const Type& type = run.program.reference.type(*value);
      sighting.reference = plain::to_tensor(*one_device.value(*value)[0], type.dtype, type.layout.whole_shape());
    }
    see(std::move(sighting));
  }
}

}  // namespace spmdrun

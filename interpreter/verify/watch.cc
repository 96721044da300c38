#include <algorithm>

#include "interpreter/io/inputs.h"
#include "interpreter/verify/subject.h"
#include "interpreter/verify/verify.h"

namespace spmdrun {
namespace {

bool is_watched(const Instruction& instruction, const std::vector<std::string>& names) {
  const auto* probe = std::get_if<op::Probe>(&instruction.op);
  if (probe == nullptr || probe->purpose != op::Probe::kBinding) return false;
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return probe->name == name || probe->name.starts_with(name + "[");
  });
}

}  // namespace

void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(WatchEvent)>& see) {
  const Graph& graph = run.program.graph;
  std::vector<bool> probed;
  for (const Instruction& instruction : graph.instructions) probed.push_back(is_watched(instruction, names));
  if (std::find(probed.begin(), probed.end(), true) == probed.end()) return;

  verification::Subject subject(run);
  plain::Evaluator one_device = subject.on_one_device();
  plain::ProbeFinder finder(one_device, [&]() -> const Instruction& { return subject.step(one_device, "watching"); });
  const std::unique_ptr<Replay> replay = run.replay(probed);
  for (plain::Cursor cursor(graph); !cursor.done(); cursor.advance()) {
    if (!probed[cursor.at()]) continue;
    const Instruction& probe = graph.instructions[cursor.at()];
    const Layout& layout = graph.layout(probe.operands[0]);
    WatchEvent event{std::get<op::Probe>(probe.op).name, graph.location(probe).span, cursor.iterations(probe),
                     layout.placement_text(graph.mesh), std::move(replay->next(cursor.at()).at(0))};
    if (layout.axes_where(Placement::kVarying) == 0) event.whole = assemble(event.pieces, layout, graph.mesh);
    if (const std::optional<ValueId> value = finder.seek(cursor.key(probe))) {
      const Type& type = run.program.reference.type(*value);
      event.reference = plain::to_tensor(*one_device.value(*value)[0], type.dtype, type.layout.whole_shape());
    }
    see(std::move(event));
  }
}

}  // namespace spmdrun

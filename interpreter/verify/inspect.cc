#include "interpreter/verify/inspect.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/verify/expectation.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun {
namespace {

using verification::Comparand;

std::optional<ValuePair> worst_pair(const Comparand& got, const Comparand& want) {
  std::optional<size_t> worst;
  double most = 0;
  bool all_alike = !got.by_piece;
  for (size_t r = 0; r < got.replicas.size() && want.exists(); ++r) {
    if (!got.at(r).cells || !want.at(r).cells || (worst && !got.by_piece && got.repeats(r))) continue;
    const verification::Distance off = distance(one_replica(got, r), one_replica(want, r));
    const double error =
        off.infinite_share > 0 && !off.has_nan ? INFINITY : relative_error(off, norm(one_replica(want, r)));
    all_alike &= !worst || verification::equal_or_both_nan(error, most);
    if (worst && (std::isnan(most) || error <= most)) continue;
    worst = r;
    most = error;
  }
  if (!worst) return std::nullopt;
  const auto tensor_of = [r = *worst](const Comparand& side) {
    return eval::to_tensor(*side.at(r).cells, side.is_real ? DType::kF64 : DType::kI64, side.at(r).shape);
  };
  return ValuePair{tensor_of(got), tensor_of(want), all_alike ? std::vector<int>() : got.at(*worst).ranks, most};
}

verification::BothObserved watched_bindings(const CheckedProgram& program, const std::vector<std::string>& names) {
  const auto is_wanted = [&](const std::string& name) { return is_watched(name, names); };
  return {{.elided = verification::elided_bindings(program.graph, is_wanted)},
          {.elided = verification::elided_bindings(program.reference, is_wanted)}};
}

struct Watcher : ReplayObserver {
  Watcher(const FinishedRun& run, const std::vector<std::string>& watched, const std::function<void(WatchEvent)>& sink)
      : graph(run.program.graph),
        names(watched),
        see(sink),
        one_device(run, "watching", watched_bindings(run.program, watched)) {}

  bool wants(int at) const override {
    const auto* probe = std::get_if<op::Probe>(&graph.instructions[at].op);
    return probe != nullptr && probe->purpose == op::Probe::kBinding && is_watched(probe->name, names);
  }

  void observe(const Cursor& cursor, std::vector<Pieces> values) override {
    const Instruction& probe = graph.instructions[cursor.at()];
    const Layout& layout = graph.layout(probe.operands[0]);
    WatchEvent event{std::get<op::Probe>(probe.op).name, graph.location(probe).span, cursor.iterations(probe),
                     layout.placement_text(graph.mesh), std::move(values.at(0))};
    // Each leaf of a `map` is a series of its own.
    for (int at = graph.location(probe).frame; at != 0; at = graph.frames[at].parent) {
      if (!graph.frames[at].leaf.empty()) event.name += " for " + graph.frames[at].leaf;
    }
    if (layout.axes_where(Placement::kVarying) == 0) event.whole = assemble(event.pieces, layout, graph.mesh);
    event.reference = one_device.value_at(cursor);
    see(std::move(event));
  }

  const Graph& graph;
  const std::vector<std::string>& names;
  const std::function<void(WatchEvent)>& see;
  OneDeviceValues one_device;
};

}  // namespace

bool is_watched(const std::string& name, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& other) { return is_within(name, other); });
}

VerificationBytes watching_bytes(const CheckedProgram& program, const std::vector<std::string>& names) {
  return bytes_to_inspect(program, watched_bindings(program, names), /*compares=*/true);
}

bool has_room_for_elided(const FinishedRun& run, bool compares) {
  return verification::Context(run).try_to_reserve([&] {
    return bytes_to_inspect(run.program, verification::all_bindings(run.program, /*with_elided=*/true), compares);
  });
}

OneDeviceValues::OneDeviceValues(const FinishedRun& run, const char* phase, const verification::BothObserved& observed)
    : context_(run), phase_(phase), one_device_(context_.on_one_device(nullptr, observed.on_one_device)) {
  context_.reserve(phase, [&] { return bytes_to_inspect(run.program, observed, /*compares=*/true); });
}

std::optional<HostTensor> OneDeviceValues::value_at(const Cursor& cursor) {
  const std::optional<ValueId> value = seek(cursor);
  if (!value) return std::nullopt;
  const Type& type = one_device_.graph().type(*value);
  return eval::to_tensor(*one_device_.value(*value)[0], type.dtype, type.layout.whole_shape());
}

std::optional<ValuePair> OneDeviceValues::compare_at(const Cursor& cursor, const Pieces& pieces) {
  const Graph& graph = context_.graph();
  const Instruction& instruction = graph.instructions[cursor.at()];
  const bool is_input = std::holds_alternative<op::Input>(instruction.op);
  const ValueId value = is_input ? instruction.results[0] : instruction.operands[0];
  const Comparand got =
      verification::wholes_of(eval::to_per_rank(pieces, graph.layout(value), graph.mesh), graph, value);
  if (is_input) return worst_pair(got, first_replica(got));
  const std::optional<ValueId> reference = seek(cursor);
  if (!reference) return std::nullopt;
  return worst_pair(got, verification::wholes_of(one_device_.value(*reference), one_device_.graph(), *reference));
}

std::optional<ValuePair> OneDeviceValues::compare_output(size_t output) {
  if (wanted_.empty()) wanted_ = context_.outputs_of(one_device_, phase_);
  const Comparand expected = verification::expected_values(context_.output(output));
  return worst_pair(context_.run_output(output), expected.exists() ? expected : wanted_[output]);
}

void watch(const FinishedRun& run, const std::vector<std::string>& names, const std::function<void(WatchEvent)>& see) {
  Watcher watcher(run, names, see);
  observe_replay(run.program.graph, run.replay, watcher);
}

}  // namespace spmdrun

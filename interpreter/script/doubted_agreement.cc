// Runs that agree wherever they were compared, and still show too little: see doubts.h.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "interpreter/perf/traffic.h"
#include "interpreter/report/plain_text.h"
#include "interpreter/script/doubts.h"

namespace spmdrun::script {
namespace {

constexpr const char* kSameModel =
    "the script has to train the same model at every world size, with sizes that the number of ranks divides. If it "
    "cannot, give a reference that does the same on one device";

Diagnostic runs_differ(const ProcessRecording& process, int value, std::string message, std::string help,
                       SourceMap& sources) {
  return {ErrorCode::kRunsDiffer, std::move(message), sources.span(process, process.values[value].site),
          std::move(help)};
}

std::optional<Diagnostic> output_on_one_side(const Runs& runs, SourceMap& sources) {
  std::set<std::string> on_ranks;
  std::set<std::string> on_one_device;
  for (const MarkedOutput& output : runs.one_device.outputs)
    on_one_device.insert(runs.one_device.values[output.value].key);
  const auto lone = [&](const ProcessRecording& process, int value, std::string_view sides) {
    return runs_differ(
        process, value,
        fmt::format("{} the output {} more often than {}",
                    sides == "ranks" ? "the ranks reach" : "the single-device run reaches", process.values[value].name,
                    sides == "ranks" ? "the single-device run does" : "the ranks do"),
        "mark the output at a line that both runs reach equally often, such as after the loop", sources);
  };
  for (const ProcessRecording& process : runs.ranks) {
    for (const MarkedOutput& output : process.outputs) {
      if (!on_one_device.contains(process.values[output.value].key)) return lone(process, output.value, "ranks");
      on_ranks.insert(process.values[output.value].key);
    }
  }
  for (const MarkedOutput& output : runs.one_device.outputs) {
    if (!on_ranks.contains(runs.one_device.values[output.value].key)) return lone(runs.one_device, output.value, "one");
  }
  return std::nullopt;
}

std::optional<Diagnostic> stopped_too_soon(const Runs& runs, SourceMap& sources) {
  const auto line_of = [&](const ProcessRecording& process, int site) {
    const Span span = sources.span(process, site);
    return std::pair(span.source, sources.sources().line_number(span));
  };
  // A mark inside the loop is also on a later line.
  std::set<std::pair<int, int>> reached;
  for (const ProcessRecording& process : runs.ranks) {
    for (const MarkedOutput& output : process.outputs)
      reached.insert(line_of(process, process.values[output.value].site));
  }
  for (const ProcessRecording& process : runs.ranks) {
    for (const Unreached& each : process.unreached) {
      if (reached.contains(line_of(process, each.site))) continue;
      return Diagnostic{
          ErrorCode::kNothingToCompare,
          fmt::format("the script was stopped after {} steps, before this {}", process.ending.value_or(Ending()).step,
                      each.what == "output" ? "output was reached" : "optimizer took its first step"),
          sources.span(process, each.site), "let the script take fewer steps, or raise --steps"};
    }
  }
  return std::nullopt;
}

// The axes along which no forward computation differs between the ranks.
AxisSet axes_with_equal_work(const Dataflow& dataflow) {
  const std::vector<Node>& nodes = dataflow.nodes();
  const auto count = static_cast<int>(nodes.size());
  AxisSet equal = 0;
  for (const int axis : axes_in(dataflow.mesh().all_axes()))
    equal |= dataflow.mesh().size(axis) > 1 ? only_axis(axis) : 0;
  bool has_model = false;
  for (int node = 0; node < count; ++node) has_model |= dataflow.value(node).is_backward;
  // Pickled objects travel as bytes, which the dataflow cannot follow. What is made from them seems to come from
  // outside.
  const bool sends_objects = std::ranges::count(dataflow.runs().ranks[0].calls, "uint8", &Call::dtype) > 0;
  for (int node = 0; node < count && sends_objects && !has_model; ++node) {
    if (dataflow.value(node).origin == Value::kExternal) return 0;
  }
  for (int node = 0; node < count && equal != 0; ++node) {
    const Value& value = dataflow.value(node);
    const bool is_work = value.is_trained && value.computes && !value.is_plumbing && !value.writes_parameter;
    if (!has_model || (is_work && !dataflow.follows_backward_pass(node))) equal &= ~dataflow.unequal_axes(node);
  }
  return equal;
}

}  // namespace

Diagnostic equal_data(const Dataflow& dataflow, AxisSet axes, SourceMap& sources) {
  const auto is_shard = [&](int node) {
    const Join* join = dataflow.join(node);
    return join != nullptr && join->kind == Join::kConcatenated && join->initializes &&
           dataflow.unequal_axes(node) == 0;
  };
  for (int node = 0; node < std::ssize(dataflow.nodes()); ++node) {
    if (!is_shard(node)) continue;
    return {ErrorCode::kEqualData,
            "the ranks have the same data, and their shards of this weight are equal too, so they all do the same work",
            sources.span(dataflow.process(node), dataflow.value(node).site),
            "give each rank its own seed while it initializes its shards, or slice the shards from one whole weight"};
  }
  // The place to look is where the data comes from.
  Span span;
  for (int node = 0; node < std::ssize(dataflow.nodes()) && !span.exists(); ++node) {
    if (dataflow.value(node).role != Value::kData) continue;
    for (const int at : dataflow.ancestors(node, [](int) { return true; })) {
      if (at == node || dataflow.value(at).origin != Value::kComputed)
        span = sources.span(dataflow.process(at), dataflow.value(at).site);
    }
  }
  const Mesh& mesh = dataflow.mesh();
  const std::string who =
      axes == mesh.all_axes() ? "all ranks" : "the ranks along " + join_words(axis_names(mesh, axes), "and");
  return {ErrorCode::kEqualData,
          who + " work on the same data, so the result would be the same even if they did not communicate", span,
          "give each rank its own rows: use a DistributedSampler, take x.chunk(world_size)[rank], or seed the data by "
          "rank and mark it with x = spmd.input(x, \"sharded(0)\")"};
}

std::optional<Diagnostic> doubt_about_pairing(const Runs& runs, const Pairing& pairing, SourceMap& sources) {
  const ProcessRecording& one_device = runs.one_device;
  if (const std::optional<Shard>& stray = pairing.stray) {
    const ProcessRecording& process = runs.ranks[stray->rank];
    const int value = process.parameters[stray->parameter].initial;
    return runs_differ(
        process, value,
        fmt::format("rank {} trains {}, and no parameter of the single-device run starts from the same values",
                    stray->rank, process.values[value].name),
        kSameModel, sources);
  }
  for (size_t at = 0; at < pairing.parameters.size(); ++at) {
    const Parameter& whole = one_device.parameters[at];
    const PairedParameter& paired = pairing.parameters[at];
    const auto doubt = [&](std::string_view message, std::string help) {
      return runs_differ(one_device, whole.initial, one_device.values[whole.initial].name + std::string(message),
                         std::move(help), sources);
    };
    if (paired.shards.empty()) continue;
    if (!paired.fits)
      return doubt(" has a shape in the single-device run that the ranks' shards do not add up to", kSameModel);
    for (const Shard& shard : paired.shards) {
      const size_t steps = runs.ranks[shard.rank].parameters[shard.parameter].updates.size();
      if (steps == whole.updates.size()) continue;
      return doubt(fmt::format(" takes {} on rank {}, but {} in the single-device run",
                               counted(static_cast<int64_t>(steps), "step"), shard.rank, whole.updates.size()),
                   "give every rank as many steps as the single-device run takes, or compare fewer with --steps");
    }
    // Only the next step's gradients can show that the others were sent the new weights.
    const auto idle =
        std::ranges::find_if(runs.ranks, [](const ProcessRecording& rank) { return rank.parameters.empty(); });
    if (idle != runs.ranks.end() && whole.updates.size() < 2) {
      return doubt(fmt::format(" is never updated by an optimizer on rank {}, and one step cannot show that this rank "
                               "receives the new weights",
                               idle - runs.ranks.begin()),
                   "take at least two steps");
    }
  }
  return output_on_one_side(runs, sources);
}

std::optional<Diagnostic> doubt_about_agreement(const Dataflow& dataflow, const std::vector<Compared>& compared,
                                                SourceMap& sources) {
  if (compared.empty()) {
    return Diagnostic{
        ErrorCode::kNothingToCompare,
        "the script takes no optimizer step and marks no output, so there is nothing to compare",
        {},
        "mark a result, as in spmd.output(\"y\", y, \"replicated\"), after `import spmdrun.torch as spmd`"};
  }
  const ProcessRecording& one_device = dataflow.runs().one_device;
  const auto is_evidence = [](const Compared& each) { return !each.is_zero; };
  const auto is_gradient = [](const Compared& each) { return each.role == Value::kGradient; };
  const bool has_gradients = std::ranges::any_of(compared, is_gradient);
  if (std::ranges::none_of(compared, [&](const Compared& each) {
        return is_evidence(each) && (each.role != Value::kWeights || !has_gradients);
      })) {
    const int value = compared[0].on_one_device;
    return Diagnostic{
        ErrorCode::kEmptyComparison,
        "every gradient and output is zero or missing, and zeros come out the same however they are reduced",
        value == kNone ? Span() : sources.span(one_device, one_device.values[value].site),
        "call backward() before step() and zero_grad() after it, on data that gives a gradient"};
  }
  for (int node = 0; node < std::ssize(dataflow.nodes()); ++node) {
    const Join* join = dataflow.join(node);
    if (join == nullptr || !join->repeated_row) continue;
    return Diagnostic{
        ErrorCode::kRepeatedRows,
        fmt::format("two ranks are given row {} of the data set, so it counts twice in what was compared, "
                    "and once in a real run on one device",
                    *join->repeated_row),
        sources.span(dataflow.process(node), dataflow.value(node).site),
        "a DistributedSampler pads the data set to a multiple of the number of ranks. Give it drop_last=True, or a "
        "data set whose size is such a multiple. If the repeats are intended, mark the batch with x = spmd.input(x, "
        "\"sharded(0)\"), and likewise its labels"};
  }
  if (std::optional<Diagnostic> doubt = stopped_too_soon(dataflow.runs(), sources)) return doubt;
  const AxisSet equal = axes_with_equal_work(dataflow);
  return equal == 0 ? std::nullopt : std::optional(equal_data(dataflow, equal, sources));
}

std::vector<Diagnostic> warnings_of_agreement(const Runs& runs, const std::vector<Compared>& compared,
                                              SourceMap& sources) {
  const ProcessRecording& one_device = runs.one_device;
  std::vector<Diagnostic> warnings;
  for (const Parameter& parameter : one_device.parameters) {
    const auto is_zero = [&](const Update& update) {
      return update.gradient != kNone && std::ranges::all_of(*one_device.load(update.gradient).cells,
                                                             [](eval::Cell cell) { return cell.real == 0; });
    };
    if (!warnings.empty() || !std::ranges::all_of(parameter.updates, is_zero)) continue;
    const Value& value = one_device.values[parameter.initial];
    warnings.push_back({ErrorCode::kEmptyComparison,
                        fmt::format("the gradient of {} is exactly zero in every compared step, so a missing reduction "
                                    "would not show in it",
                                    value.name),
                        sources.span(one_device, value.site),
                        "if the gradient becomes nonzero in later steps, raise --steps"});
  }
  const int steps =
      std::ranges::max(compared, {}, [](const Compared& each) { return each.comparison.step; }).comparison.step;
  std::map<int, double> ratios;  // of the first group, by step
  for (const Hyperparameter& each : one_device.hyperparameters) {
    if (each.name == "lr") ratios.try_emplace(each.step, std::atof(each.taken.c_str()) / std::atof(each.own.c_str()));
  }
  for (int step = 1; step < steps; ++step) {
    const auto ratio_at = [&](int at) { return ratios.contains(at) ? ratios[at] : 1; };
    const bool both_learn = std::ranges::all_of(one_device.parameters, [&](const Parameter& each) {
      return std::ssize(each.updates) <= step || each.updates[step - 1].learns;
    });
    if (!both_learn || !(std::fabs(ratio_at(step) / ratio_at(step - 1) - 1) > 1e-9)) continue;
    warnings.push_back(
        {ErrorCode::kRunsDiffer,
         fmt::format("the ranks' learning rate is {:g} times that of the single-device run at step {}, and {:g} times "
                     "at step {}. The single-device run used the ranks' learning rate",
                     ratio_at(step - 1), step, ratio_at(step), step + 1),
         sources.span(one_device, one_device.hyperparameters[0].site),
         "if the schedule is not meant to depend on the world size, check how often the scheduler's step() is called"});
    break;
  }
  for (Diagnostic& warning : warnings) warning.severity = Diagnostic::kWarning;
  return warnings;
}

}  // namespace spmdrun::script

#include "interpreter/script/judge.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/script/blame.h"
#include "interpreter/script/summary.h"

namespace spmdrun::script {
namespace {

void conclude(Report& report, Verdict verdict, Diagnostic error) {
  report.verdict = verdict;
  report.cause = {error.span, error.message};
  report.diagnostics.push_back(std::move(error));
  if (verdict != Verdict::kInconclusive) return;
  for (Comparison& output : report.outputs) output.is_inconclusive = !output.ok;
}

Diagnostic unclear_comparison(const Runs& runs, const Compared& compared, SourceMap& sources) {
  const ProcessRecording& one_device = runs.one_device;
  const int site = compared.on_one_device == kNone ? kNone : one_device.values[compared.on_one_device].site;
  return {compared.doubt, fmt::format("{} cannot be compared: {}", subject_of(compared), compared.comparison.detail),
          sources.span(one_device, site),
          compared.doubt == ErrorCode::kNotFinite ? "find where the NaN starts, with torch.autograd.detect_anomaly()"
                                                  : "compare fewer steps with --steps, or lower the learning rate"};
}

struct Clipped {
  int node = kNone;
  Compared compared;
};

// Clipping scales a gradient by a number that is made from the gradients, and so takes a wrong factor out. This gives
// the gradient as it was before, if it had such a factor.
std::optional<Clipped> before_clipping(const Dataflow& dataflow, const Compared& compared) {
  const int gradient = compared.role == Value::kGradient ? dataflow.node_of(compared) : kNone;
  if (gradient == kNone) return std::nullopt;
  const auto is_number = [&](int node) {
    return element_count(dataflow.value(node).tensor.value_or(StoredTensor()).shape) == 1;
  };
  const auto is_made_from_gradients = [&](int node) { return is_number(node) && dataflow.follows_backward_pass(node); };
  const auto is_after_backward = [&](int node) { return !dataflow.value(node).is_backward && !is_number(node); };
  for (const int scaled : dataflow.nodes()[gradient].operands) {
    const std::vector<int>& operands = dataflow.nodes()[scaled].operands;
    if (!is_after_backward(scaled) || std::ranges::none_of(operands, is_made_from_gradients)) continue;
    for (const int before : operands) {
      const cause::Relation relation = is_number(before) ? cause::Relation() : dataflow.relation_of(before);
      if (relation.factor == 1 || relation.terms != 0) continue;
      Clipped clipped{before, compared};
      Comparison& comparison = clipped.compared.comparison;
      comparison.ok = false;
      comparison.passed_by = Criterion::kNone;
      comparison.ratio = relation.factor;
      comparison.detail =
          fmt::format("it is {:g} times what it should be, but clipping then hides the factor", relation.factor);
      return clipped;
    }
  }
  return std::nullopt;
}

}  // namespace

void judge(const Runs& runs, int steps, SourceMap& sources, Report& report) {
  const Mesh& mesh = report.mesh.emplace(mesh_of(runs.ranks));
  const Pairing pairing = pair_parameters(runs, mesh);
  const std::vector<Compared> compared = compare(runs, mesh, pairing);
  ScriptRun& summary = report.script.emplace(ScriptRun{inputs_of(runs, sources)});
  for (const Compared& each : compared) {
    report.outputs.push_back(each.comparison);
    summary.steps = std::max(summary.steps, each.comparison.step);
  }
  if (const Ending ending = runs.ranks[0].ending.value_or(Ending()); ending.kind == Ending::kStopped)
    summary.stopped_after = ending.step;
  report.communication = traffic_of(runs, mesh, std::max(steps, summary.steps), sources);

  const Dataflow dataflow(runs, mesh, compared);
  const auto first = std::ranges::find_if(compared, [](const Compared& each) { return !each.comparison.ok; });
  std::optional<Diagnostic> doubt = doubt_about_pairing(runs, pairing, sources);
  // Runs that train different models differ for that reason.
  const bool have_one_model = !pairing.stray && std::ranges::all_of(pairing.parameters, &PairedParameter::fits);
  const auto untrained =
      std::ranges::find_if(pairing.parameters, [](const PairedParameter& each) { return each.shards.empty(); });
  if (have_one_model && untrained != pairing.parameters.end()) {
    const Value& value =
        runs.one_device.values[runs.one_device.parameters[untrained - pairing.parameters.begin()].initial];
    return conclude(
        report, Verdict::kMismatch,
        {ErrorCode::kDiffersFromOneDevice, fmt::format("the single-device run trains {}, but no rank does", value.name),
         sources.span(runs.one_device, value.site),
         "check whether some rank's optimizer has this parameter, and whether that rank calls step()"});
  }
  if (first != compared.end() && first->comparison.is_inconclusive) {
    doubt = unclear_comparison(runs, *first, sources);
  } else if (first != compared.end() && have_one_model) {
    const Clipped wrong = before_clipping(dataflow, *first).value_or(Clipped{dataflow.node_of(*first), *first});
    const Mismatch mismatch = trace_mismatch(dataflow, wrong.compared, wrong.node, sources);
    doubt = doubt_about_mismatch(dataflow, mismatch, sources);
    if (!doubt) return conclude(report, Verdict::kMismatch, blame(dataflow, mismatch, sources));
  }
  for (size_t at = 0; !doubt && at < compared.size(); ++at) {
    const std::optional<Clipped> clipped = before_clipping(dataflow, compared[at]);
    if (!clipped) continue;
    report.outputs[at] = clipped->compared.comparison;
    Diagnostic error = blame(dataflow, trace_mismatch(dataflow, clipped->compared, clipped->node, sources), sources);
    error.code = ErrorCode::kHiddenFault;
    return conclude(report, Verdict::kMismatch, std::move(error));
  }
  if (!doubt) doubt = doubt_about_agreement(dataflow, compared, sources);
  if (doubt) return conclude(report, Verdict::kInconclusive, std::move(*doubt));
  report.verdict = Verdict::kVerified;
  report.diagnostics = warnings_of_agreement(runs, compared, sources);
}

void judge_refusal_on_one_device(const Runs& runs, Diagnostic error, SourceMap& sources, Report& report) {
  const ProcessRecording& one_device = runs.one_device;
  const Ending ending = one_device.ending.value_or(Ending());
  if (error.code != ErrorCode::kScriptError && error.code != ErrorCode::kWouldHang)
    return report.stop(Verdict::kRefused, {error});
  error.code = ErrorCode::kNotOnOneDevice;
  error.message =
      fmt::format("the script ran on {}, but not on one device: {}", runs.ranks.size() == 1 ? "its rank" : "the ranks",
                  ending.message.empty() ? error.message : ending.message);
  error.help =
      "the single-device run is the same script at world size 1. Make the script work at that size too, or use "
      "--reference to give a script that computes the same result on one device";
  const auto resized = std::ranges::find_if(
      one_device.values.rbegin(), one_device.values.rend(),
      [](const Value& value) { return value.join && value.join->is_resized && value.join->kind != Join::kMarked; });
  // PyTorch raises a RuntimeError or a ValueError for shapes that do not fit.
  const bool may_be_shapes =
      ending.message.find("size") != std::string::npos || ending.message.find("shape") != std::string::npos;
  if (resized == one_device.values.rend() || !may_be_shapes) return report.stop(Verdict::kRefused, {error});
  error.code = ErrorCode::kGuessedJoin;
  error.causes.push_back({sources.span(one_device, resized->site),
                          "here the single-device run got " +
                              join_text(resized->join.value_or(Join()), static_cast<int>(runs.ranks.size()))});
  error.help =
      "the batch of the single-device run has the rows of all ranks, so take the batch size from the tensor, as in "
      "x.view(len(x), -1). If the join is wrong, mark the tensor with spmd.input";
  report.script.emplace();
  conclude(report, Verdict::kInconclusive, std::move(error));
}

}  // namespace spmdrun::script

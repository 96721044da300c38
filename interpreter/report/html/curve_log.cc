#include "interpreter/report/html/curve_log.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/perf/gradient_flow.h"
#include "interpreter/report/tensor_text.h"
#include "ops/ir/element.h"
#include "ops/ir/leaf_name.h"

namespace spmdrun::page {
namespace {

constexpr size_t kMaxChosenCurves = 4;
constexpr size_t kMaxCurves = 12;
constexpr size_t kMaxPoints = 256;
constexpr size_t kMaxRanks = 8;
constexpr double kMinBindings = 4;
// In a shorter repeat, such as one of epochs, each binding is a point.
constexpr int64_t kMinIterations = 8;

struct Candidate {
  std::string name;
  std::vector<int> probes;
  double bindings = 0;
  int64_t iterations = 0;
  bool is_nested = false;
  int repeat = 0;  // its site
};

// What the steps of an outermost repeat do with a name.
struct Assignments {
  bool adds = false;           // as `total: total + x` does
  bool starts_afresh = false;  // a step assigns it without reading it
};

bool step_reads(const CheckedProgram& program, Span step, const std::string& name) {
  auto use = program.name_uses.lower_bound({step.source, step.begin, 0});
  for (; use != program.name_uses.end() && step.contains(use->first); ++use) {
    if (use->second == root_name(name)) return true;
  }
  return false;
}

bool is_sum_or_difference(const Graph& graph, ValueId value) {
  const Instruction* definer = &graph.definer(value);
  while (definer->operands.size() == 1 && (is_view(definer->op) || std::holds_alternative<op::Collective>(definer->op)))
    definer = &graph.definer(definer->operands[0]);
  return is_formula(definer->op, ElementwiseOp::kAdd) || is_formula(definer->op, ElementwiseOp::kSub);
}

// By name, and by the site of the repeat. A function's own names are other variables.
std::map<std::pair<std::string, int>, Assignments> assignments_in_repeats(const CheckedProgram& program) {
  const Graph& graph = program.graph;
  std::map<std::pair<std::string, int>, Assignments> all;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding) continue;
    const CallFrame* repeat = outermost_repeat(graph, instruction);
    int frame = graph.location(instruction).frame;
    while (graph.frames[frame].is_repeat) frame = graph.frames[frame].parent;
    if (repeat == nullptr || frame != 0) continue;
    Assignments& own = all[{probe->name, repeat->site}];
    const bool reads_itself = step_reads(program, graph.location(instruction).step, probe->name);
    own.starts_afresh |= !reads_itself;
    own.adds |= reads_itself && is_sum_or_difference(graph, instruction.operands[0]);
  }
  return all;
}

std::vector<Candidate> scalars_in_repeats(const Graph& graph, const std::vector<std::string>& names) {
  // Places in `all`, by name, the site of the outermost repeat, and the ranks that have the value.
  std::map<std::tuple<std::string, int, RankSet>, size_t> places;
  std::vector<Candidate> all;
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding) continue;
    const Type& type = graph.type(instruction.operands[0]);
    const CallFrame* outermost = outermost_repeat(graph, instruction);
    int repeats = 0;
    bool is_in_function = false;
    for (int frame = graph.location(instruction).frame; frame != 0; frame = graph.frames[frame].parent) {
      is_in_function |= !graph.frames[frame].is_repeat;
      if (graph.frames[frame].is_repeat) ++repeats;
    }
    const bool is_wanted =
        names.empty() ? !is_in_function && !type.is_number && is_float(type.dtype) : is_watched(probe->name, names);
    if (!is_wanted || outermost == nullptr || type.layout.ndim() != 0) continue;
    const auto [place, is_new] = places.try_emplace({probe->name, outermost->site, type.layout.ranks}, all.size());
    if (is_new) all.push_back({.name = probe->name, .repeat = outermost->site});
    Candidate& candidate = all[place->second];
    const auto* loop = outermost->index == kNoValue ? nullptr : &std::get<op::For>(graph.definer(outermost->index).op);
    candidate.probes.push_back(at);
    candidate.bindings += static_cast<double>(graph.executions(instruction));
    candidate.iterations = std::max(candidate.iterations, loop ? loop->first + loop->count : outermost->iteration + 1);
    candidate.is_nested |= repeats > 1;
  }
  return all;
}

}  // namespace

CurveLog::CurveLog(const CheckedProgram& program, const std::vector<std::string>& names) : graph_(program.graph) {
  auto assignments = assignments_in_repeats(program);
  const std::vector<bool> from_gradients = values_from_gradients(graph_, 0, graph_.size());
  const bool takes_gradients = std::ranges::count(from_gradients, true) > 0;
  const auto follows_update = [&](int probe) { return from_gradients[graph_.instructions[probe].operands[0]]; };
  for (const Candidate& candidate : scalars_in_repeats(graph_, names)) {
    if (series_.size() == (names.empty() ? kMaxChosenCurves : kMaxCurves)) break;
    const auto [adds, starts_afresh] = assignments[{candidate.name, candidate.repeat}];
    // A sum over micro-batches rises with each one, and would look like a loss that gets worse.
    const bool is_running_total = adds && !starts_afresh;
    const bool is_short = std::min<double>(candidate.bindings, candidate.iterations) < kMinBindings;
    // The losses of micro-batches under the same weights show no progress either.
    const bool has_fixed_weights = takes_gradients && std::ranges::none_of(candidate.probes, follows_update);
    if (names.empty() && (is_running_total || is_short || has_fixed_weights)) continue;
    for (const int probe : candidate.probes) series_of_[probe] = series_.size();
    // Of a sum that starts again in each iteration, only the finished value is a point.
    const bool by_iteration = !candidate.is_nested || candidate.iterations >= kMinIterations || (adds && starts_afresh);
    series_.push_back({{candidate.name, by_iteration, is_running_total}});
  }
}

void CurveLog::add(const Cursor& cursor, const Pieces& pieces, std::optional<double> reference) {
  const Instruction& probe = graph_.instructions[cursor.at()];
  const Layout& layout = graph_.layout(probe.operands[0]);
  Series& series = series_[series_of_.at(cursor.at())];
  Curve& curve = series.curve;
  Curve::Point point = {curve.by_iteration ? cursor.iterations(probe)[0] : series.bindings++, {}, reference};
  curve.ranks.clear();
  if (has_whole(layout)) {
    point.values = {element(assemble(pieces, layout, graph_.mesh), 0)};
  } else {
    for (int rank = 0; rank < graph_.mesh.ranks() && curve.ranks.size() < kMaxRanks; ++rank) {
      if (!pieces[rank]) continue;
      curve.ranks.push_back(rank);
      point.values.push_back(element(*pieces[rank], 0));
    }
  }
  const int64_t x = point.x;
  series.points.add(x, std::move(point), kMaxPoints);
}

std::vector<Curve> CurveLog::finish() {
  std::vector<Curve> curves;
  for (Series& series : series_) curves.emplace_back(std::move(series.curve)).points = series.points.take();
  return curves;
}

}  // namespace spmdrun::page

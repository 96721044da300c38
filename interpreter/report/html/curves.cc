#include "interpreter/report/html/curves.h"

#include <algorithm>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/verify/inspect.h"
#include "ops/ir/element.h"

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
  int repeat = 0;  // the site of the outermost
  std::vector<int> probes;
  double bindings = 0;
  int64_t iterations = 0;
  bool is_nested = false;
};

std::vector<Candidate> scalars_in_repeats(const Graph& graph, const std::vector<std::string>& names) {
  std::map<std::pair<std::string, int>, size_t> places;
  std::vector<Candidate> all;
  for (int at = 0; at < graph.size(); ++at) {
    const Instruction& instruction = graph.instructions[at];
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding) continue;
    const Type& type = graph.type(instruction.operands[0]);
    const CallFrame* outermost = nullptr;
    int repeats = 0;
    bool is_in_function = false;
    for (int frame = graph.location(instruction).frame; frame != 0; frame = graph.frames[frame].parent) {
      is_in_function |= !graph.frames[frame].is_repeat;
      if (graph.frames[frame].is_repeat) outermost = &graph.frames[frame], ++repeats;
    }
    const bool is_wanted =
        names.empty() ? !is_in_function && !type.is_number && is_float(type.dtype) : is_watched(probe->name, names);
    if (!is_wanted || outermost == nullptr || type.layout.ndim() != 0) continue;
    const auto [place, is_new] = places.try_emplace({probe->name, outermost->site}, all.size());
    if (is_new) all.push_back({probe->name, outermost->site});
    Candidate& candidate = all[place->second];
    const auto* loop = outermost->index == kNoValue ? nullptr : &std::get<op::For>(graph.definer(outermost->index).op);
    candidate.probes.push_back(at);
    candidate.bindings += static_cast<double>(graph.executions(instruction));
    candidate.iterations = std::max(candidate.iterations, loop ? loop->first + loop->count : outermost->iteration + 1);
    candidate.is_nested |= repeats > 1;
  }
  return all;
}

double number_in(const HostTensor& scalar) { return load_element<double>(scalar.dtype, scalar.bytes.data(), 0); }

}  // namespace

CurveLog::CurveLog(const Graph& graph, const std::vector<std::string>& names) : graph_(graph) {
  for (const Candidate& candidate : scalars_in_repeats(graph, names)) {
    if (series_.size() == (names.empty() ? kMaxChosenCurves : kMaxCurves)) break;
    if (names.empty() && std::min<double>(candidate.bindings, candidate.iterations) < kMinBindings) continue;
    for (const int probe : candidate.probes) series_of_[probe] = series_.size();
    series_.push_back({{candidate.name, !candidate.is_nested || candidate.iterations >= kMinIterations}});
  }
}

// An iteration's last binding stands for it.
void CurveLog::add(const Cursor& cursor, const Pieces& pieces, std::optional<double> reference) {
  const Instruction& probe = graph_.instructions[cursor.at()];
  const Layout& layout = graph_.layout(probe.operands[0]);
  Series& series = series_[series_of_.at(cursor.at())];
  Curve& curve = series.curve;
  Curve::Point point = {curve.by_iteration ? cursor.iterations(probe)[0] : series.bindings++, {}, reference};
  curve.ranks.clear();
  if (layout.axes_where(Placement::kVarying) == 0) {
    point.values = {number_in(assemble(pieces, layout, graph_.mesh))};
  } else {
    for (int rank = 0; rank < graph_.mesh.ranks() && curve.ranks.size() < kMaxRanks; ++rank) {
      if (!pieces[rank]) continue;
      curve.ranks.push_back(rank);
      point.values.push_back(number_in(*pieces[rank]));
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

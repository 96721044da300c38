#include "interpreter/script/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace spmdrun::script {
namespace {

// By the conventions of docs/traffic.md.
int64_t bytes_of(const std::vector<ProcessRecording>& ranks, const Match& match) {
  int64_t bytes = 0;
  for (const RankCall at : match) {
    const Call& call = ranks[at.rank].calls[at.call];
    if (call.name == "all_reduce") return 2 * (std::ssize(match) - 1) * call.sends.at(0) * call.element_bytes;
    for (size_t i = 0; i < call.sends.size(); ++i) {
      if ((call.is_message() ? call.peer : call.members.at(i)) != at.rank) bytes += call.sends[i] * call.element_bytes;
    }
  }
  return bytes;
}

std::vector<std::string> axes_of_group(const Call& call, const Mesh& mesh) {
  for (AxisSet axes = 1; axes <= mesh.all_axes(); ++axes) {
    if (mesh.group(call.members[0], axes) == call.members) return axis_names(mesh, axes);
  }
  return {fmt::format("ranks {}", fmt::join(call.members, ","))};
}

std::string kind_of(const Value& value) {
  if (value.origin == Value::kBatch) return "batch";
  if (value.origin == Value::kMark) return "mark";
  return value.join && value.join->initializes ? "weights" : "random";
}

}  // namespace

Mesh mesh_of(const std::vector<ProcessRecording>& ranks) {
  if (!ranks[0].mesh.empty()) return Mesh(ranks[0].mesh);
  const auto size = static_cast<int>(ranks.size());
  // A group with a constant stride spans the axes from that stride up to the stride times its size.
  std::set<int, std::greater<>> strides = {1, size};
  for (const ProcessRecording& process : ranks) {
    for (const Call& call : process.calls) {
      if (call.members.size() < 2 || call.members[0] != 0) continue;
      strides.insert({call.members[1], call.members[1] * static_cast<int>(call.members.size())});
    }
  }
  const auto does_not_divide = [](int outer, int inner) { return outer % inner != 0; };
  if (strides.size() <= 2 || *strides.begin() != size ||
      std::ranges::adjacent_find(strides, does_not_divide) != strides.end())
    return Mesh({{"world", size}});
  std::vector<MeshAxis> axes;
  for (auto outer = strides.begin(); *outer != 1; ++outer) {
    const int stride = *std::next(outer);
    axes.push_back({stride == 1 ? "inner" : axes.empty() ? "outer" : fmt::format("stride{}", stride), *outer / stride});
  }
  return Mesh(axes);
}

std::vector<TrafficRow> traffic_of(const Runs& runs, const Mesh& mesh, int steps, SourceMap& sources) {
  const bool goes_on = runs.ranks[0].ending.value_or(Ending()).step > steps;
  // In the order of each rank's calls, which the order of matching is not.
  std::vector<const Match*> matches;
  matches.reserve(runs.matches.size());
  for (const Match& match : runs.matches) matches.push_back(&match);
  std::ranges::sort(matches, {}, [](const Match* match) { return std::pair((*match)[0].call, (*match)[0].rank); });
  std::vector<TrafficRow> rows;
  std::map<std::tuple<Span, std::string, bool, std::vector<std::string>>, size_t> indices;
  std::map<std::pair<size_t, int>, int64_t> calls_of_rank;
  for (const Match* match : matches) {
    const RankCall first = match->front();
    const Call& call = runs.ranks[first.rank].calls[first.call];
    if (call.is_hidden || call.members.size() == 1 || (goes_on && call.step >= steps)) continue;
    const TrafficRow own{sources.span(runs.ranks[first.rank], call.site), call.name, call.is_backward,
                         axes_of_group(call, mesh)};
    const size_t row =
        indices.try_emplace({own.span, own.collective, own.backward, own.axes}, rows.size()).first->second;
    if (row == rows.size()) rows.push_back(own);
    // As for programs, what all groups do together is one call.
    rows[row].calls = std::max(rows[row].calls, ++calls_of_rank[{row, first.rank}]);
    rows[row].bytes += bytes_of(runs.ranks, *match);
  }
  return rows;
}

std::string join_text(const Join& join, int ranks) {
  const std::string whose = std::ssize(join.ranks) == ranks
                                ? "the ranks' tensors"
                                : fmt::format("the tensors of ranks {}", fmt::join(join.ranks, ", "));
  switch (join.kind) {
    case Join::kOwn:
      return "its own tensor, since the ranks have none that fits";
    case Join::kCopied:
      return join.ranks.size() == 1 && ranks > 1
                 ? fmt::format("rank {}'s tensor, the only one that is used", join.ranks[0])
                 : "the tensor that the ranks share";
    case Join::kFirst:
      return fmt::format("rank {}'s tensor, although the ranks' tensors differ", join.ranks.at(0));
    case Join::kConcatenated:
    case Join::kGuessed:
      return fmt::format("{}, concatenated along dimension{} {}{}", whose, join.dims.size() > 1 ? "s" : "",
                         fmt::join(join.dims, " and "), join.kind == Join::kGuessed ? ", which is a guess" : "");
    case Join::kCollated:
      return "the ranks' rows, read again and collated as one batch";
    case Join::kMarked:
      break;
  }
  return fmt::format("{}, joined {}", whose, join.mark.empty() ? "by the mark's function" : "as " + join.mark);
}

std::vector<ScriptInput> inputs_of(const Runs& runs, SourceMap& sources) {
  constexpr std::array<const char*, 7> kJoins = {"own",     "copied", "first",   "concatenated",
                                                 "guessed", "marked", "collated"};
  const ProcessRecording& process = runs.one_device;
  int last_step = 0;
  std::vector<bool> is_needed(process.values.size());
  for (size_t at = process.values.size(); at-- > 0;) {
    const Value& value = process.values[at];
    if (value.is_compared()) last_step = std::max(last_step, value.step);
    if (!value.is_compared() && !is_needed[at]) continue;
    for (const int operand : value.operands) is_needed[operand] = true;
  }
  std::vector<ScriptInput> inputs;
  const auto add = [&](const ScriptInput& input) {
    const auto found = std::ranges::find_if(inputs, [&](const ScriptInput& each) {
      return each.span.source == input.span.source && each.kind == input.kind && each.text == input.text &&
             sources.sources().line_number(each.span) == sources.sources().line_number(input.span);
    });
    ++(found == inputs.end() ? inputs.emplace_back(input) : *found).count;
  };
  for (size_t at = 0; at < process.values.size(); ++at) {
    const Value& value = process.values[at];
    const Span span = value.origin == Value::kComputed ? Span() : sources.span(process, value.site);
    // Indices that Python reads are needed too, although the dataflow does not show it.
    const bool may_be_index = value.join && value.join->is_used && value.tensor && !value.tensor->is_float;
    if (value.join && (is_needed[at] || (may_be_index && value.step <= last_step))) {
      add({span, kind_of(value), kJoins.at(value.join->kind), 0,
           join_text(*value.join, static_cast<int>(runs.ranks.size()))});
    } else if (value.origin == Value::kExternal && is_needed[at] && value.tensor &&
               element_count(value.tensor->shape) > 1) {
      add({span, "external", "own", 0, "its own tensor, since the values come from outside PyTorch"});
    }
  }
  std::set<std::string> named;
  for (const Hyperparameter& each : process.hyperparameters) {
    if (!named.insert(each.name).second) continue;
    add({sources.span(process, each.site), "hyperparameter", "first", 0,
         fmt::format("the ranks' {} of {}, in place of its own {}", each.name, each.taken, each.own)});
  }
  return inputs;
}

}  // namespace spmdrun::script

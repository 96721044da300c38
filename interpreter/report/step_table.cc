#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "interpreter/report/report.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxGradients = 3;

class Tabulator {
 public:
  Tabulator(const Graph& graph, const std::vector<InputSource>& inputs)
      : graph_(graph), inputs_(inputs), backward_of_(graph.instructions.size(), {-1, -1}) {}

  // `communication` is the row of traffic that begins with the instruction, or -1.
  void add(int index, int communication) {
    const Instruction& instruction = graph_.instructions[index];
    const Location& location = graph_.location(instruction);
    if (const auto* input = std::get_if<op::Input>(&instruction.op)) {
      const int row = row_at(inputs_[input->index].span, 0);
      rows_[row].is_input = true;
      bind(row, inputs_[input->index].name, instruction.results[0], 1);
    } else if (location.backward) {
      add_backward(index, location, communication);
    } else if (const auto* probe = std::get_if<op::Probe>(&instruction.op)) {
      if (probe->purpose == op::Probe::kBinding) {
        bind(row_at(location.step, location.frame), probe->name, instruction.operands[0],
             graph_.executions(instruction));
      }
    } else if (communication >= 0) {
      rows_[row_at(location.step, location.frame)].sends.push_back(communication);
    } else if (std::holds_alternative<op::Wait>(instruction.op)) {
      row_at(location.step, location.frame);
    } else if (std::holds_alternative<op::SelectByRank>(instruction.op)) {
      if (graph_.enclosing(instruction, Scope::kOperation) != nullptr) add_makers(instruction);
    }
    if (const RankSet* ranks = location.backward ? nullptr : ranks_in(instruction))
      takers_[location.step].insert(*ranks);
    for (const ValueId operand : instruction.operands) note_use(operand, index);
  }

  std::vector<StepRow> finish() {
    for (const auto& [key, binding] : bindings_) {
      StepRow& row = rows_[key.first];
      row.count = std::max(row.count, most_on_one_rank(binding.counts));
      if (binding.last == binding.first) continue;
      StepResult& result = row.results[binding.result];
      const StepResult last = describe(binding.last);
      for (const auto field : {&StepResult::shape, &StepResult::dtype, &StepResult::placement}) {
        if (last.*field != result.*field) result.*field += " .. " + last.*field;
      }
    }
    for (StepRow& row : rows_) {
      if (!is_by_rank(row)) continue;
      RankSet all = RankSet::none();
      for (const RankSet& ranks : takers_.at(row.span)) all = all.united(graph_.mesh, ranks);
      if (!all.is_all()) row.ranks = all.to_string(graph_.mesh);
    }
    return in_reading_order();
  }

 private:
  struct Binding {
    int result = 0;
    ValueId first = kNoValue;
    ValueId last = kNoValue;
    std::map<RankSet, int64_t> counts;  // of its executions, by the ranks that have the value
  };

  // The ranks that the instruction shows to be in its step, or null. A view may be of more ranks than use it.
  const RankSet* ranks_in(const Instruction& instruction) const {
    const Op& op = instruction.op;
    if (const auto* wait = std::get_if<op::Wait>(&op)) return &wait->ranks;
    const auto* collective = std::get_if<op::Collective>(&op);
    if (std::holds_alternative<op::Probe>(op) || (collective != nullptr && collective->is_message))
      return &graph_.layout(instruction.operands[0]).ranks;
    if (is_view(op) || instruction.results.empty() || graph_.type(instruction.results[0]).is_number) return nullptr;
    return &graph_.layout(instruction.results[0]).ranks;
  }

  // Whether some ranks have taken the step without the others.
  bool is_by_rank(const StepRow& row) const {
    const auto takers = takers_.find(row.span);
    return takers != takers_.end() && !std::ranges::all_of(takers->second, &RankSet::is_all);
  }

  int64_t most_on_one_rank(const std::map<RankSet, int64_t>& counts) const {
    if (counts.size() == 1) return counts.begin()->second;
    AxisSet axes = 0;
    for (const auto& [ranks, count] : counts) axes |= ranks.axes();
    int64_t most = 0;
    for (const int rank : graph_.mesh.group(0, axes)) {
      int64_t own = 0;
      for (const auto& [ranks, count] : counts) own = saturating_add(own, ranks.contains(rank) ? count : 0);
      most = std::max(most, own);
    }
    return most;
  }

  // Calls on several lines become one collective on one of them. The other steps are known only by what they give it.
  void add_makers(const Instruction& select) {
    const RankSet& callers = graph_.layout(select.results[0]).ranks;
    for (const ValueId value : select.operands) {
      takers_[graph_.location(select).step].insert(callers.intersection(graph_.mesh, graph_.layout(value).ranks));
      const Instruction& definer = graph_.definer(value);
      if (traits_of(definer.op).kind == OpTraits::kControl || std::holds_alternative<op::SelectByRank>(definer.op))
        continue;
      const Location& maker = graph_.location(definer);
      if (!graph_.layout(value).ranks.is_all() && !maker.backward && graph_.is_user_code(maker.step))
        row_at(maker.step, maker.frame);
    }
  }

  StepResult describe(ValueId value) const {
    const Type& type = graph_.type(value);
    return {"", type.is_number ? "number" : type.layout.shape_text(), std::string(name_of(type.dtype)),
            type.layout.placement_text(graph_.mesh)};
  }

  // Steps do not overlap, so there is at most one. Otherwise -1.
  int row_around(Span span) const {
    const auto after = by_start_.upper_bound({span.source, span.begin});
    if (after == by_start_.begin()) return -1;
    const int row = std::prev(after)->second;
    return rows_[row].span.contains(span) ? row : -1;
  }

  // The step that first called the row's function, or -1. A `return` has no row, so its own caller stands in for it.
  int caller_of(int row) const {
    for (int frame = frames_[row]; frame != 0; frame = graph_.frames[frame].parent) {
      const int caller = graph_.frames[frame].is_repeat ? -1 : row_around(graph_.frames[frame].span);
      if (caller >= 0 && caller != row) return caller;
    }
    return -1;
  }

  // Puts each run of steps that ranks take apart into the order of the text. `rows` has the last row first.
  void sort_steps_by_rank(std::vector<int>& rows) const {
    const auto is_apart = [&](int row) { return is_by_rank(rows_[row]); };
    for (auto end = rows.begin(); end != rows.end();) {
      const auto begin = std::find_if(end, rows.end(), is_apart);
      end = std::find_if_not(begin, rows.end(), is_apart);
      std::sort(begin, end, [&](int a, int b) { return rows_[b].span < rows_[a].span; });
    }
  }

  // A function's steps run before the step that calls it has bound anything, but are read after it.
  std::vector<StepRow> in_reading_order() {
    std::vector<std::vector<int>> called(rows_.size());
    std::vector<int> pending;
    for (int row = static_cast<int>(rows_.size()) - 1; row >= 0; --row) {
      const int caller = caller_of(row);
      (caller < 0 ? pending : called[caller]).push_back(row);
    }
    sort_steps_by_rank(pending);
    for (std::vector<int>& rows : called) sort_steps_by_rank(rows);
    std::vector<StepRow> ordered;
    while (!pending.empty()) {
      const int row = pending.back();
      pending.pop_back();
      for (const int inner : called[row]) {
        rows_[inner].call_depth = rows_[row].call_depth + 1;
        pending.push_back(inner);
      }
      ordered.push_back(std::move(rows_[row]));
    }
    return ordered;
  }

  // A `grad` may be met before its step, and its row then grows into that of the step.
  int row_at(Span span, int frame) {
    if (const int known = row_around(span); known >= 0) return known;
    const auto after = by_start_.upper_bound({span.source, span.begin});
    int row = static_cast<int>(rows_.size());
    if (after != by_start_.end() && span.contains(rows_[after->second].span)) {
      row = after->second;
      by_start_.erase(after);
    } else {
      rows_.emplace_back();
      frames_.push_back(0);
    }
    rows_[row].span = span;
    frames_[row] = frame;
    by_start_[{span.source, span.begin}] = row;
    return row;
  }

  void bind(int row, const std::string& name, ValueId value, int64_t executions) {
    std::vector<StepResult>& results = rows_[row].results;
    Binding& binding = bindings_[{row, name}];
    if (binding.first == kNoValue) {
      binding = {static_cast<int>(results.size()), value};
      results.emplace_back(describe(value)).name = name;
    }
    binding.last = value;
    int64_t& count = binding.counts[graph_.layout(value).ranks];
    count = saturating_add(count, executions);
  }

  void add_backward(int index, const Location& location, int communication) {
    const int row = row_at(location.grad, 0);
    std::vector<BackwardStep>& steps = rows_[row].backward;
    const auto [entry, is_new] = backward_steps_.try_emplace({row, location.span}, static_cast<int>(steps.size()));
    if (is_new) steps.push_back({location.span});
    BackwardStep& step = steps[entry->second];
    if (step.reason.find(location.reason) == std::string::npos) {
      step.reason += (step.reason.empty() ? "" : "; ") + location.reason;
    }
    if (communication >= 0) step.sends.push_back(communication);
    backward_of_[index] = {row, entry->second};
  }

  // What a backward step hands on to anything else is a gradient that it gives.
  void note_use(ValueId value, int user) {
    const std::pair<int, int> maker = backward_of_[graph_.values[value].definer];
    if (maker.first < 0 || maker == backward_of_[user] || graph_.type(value).is_number) return;
    std::vector<StepResult>& gradients = rows_[maker.first].backward[maker.second].gradients;
    if (gradients.size() == kMaxGradients) return;
    StepResult gradient = describe(value);
    const bool known = std::ranges::any_of(gradients, [&](const StepResult& other) {
      return other.shape == gradient.shape && other.placement == gradient.placement;
    });
    if (!known) gradients.push_back(std::move(gradient));
  }

  const Graph& graph_;
  const std::vector<InputSource>& inputs_;
  std::vector<StepRow> rows_;
  std::vector<int> frames_;  // in which each row first ran
  std::map<std::pair<int, uint32_t>, int> by_start_;
  std::map<std::pair<int, std::string>, Binding> bindings_;
  std::map<Span, std::set<RankSet>> takers_;  // of each step
  std::map<std::pair<int, Span>, int> backward_steps_;
  std::vector<std::pair<int, int>> backward_of_;  // for each instruction, its row and its backward step
};

}  // namespace

std::vector<StepRow> tabulate_steps(const Graph& graph, const std::vector<InputSource>& inputs,
                                    const std::vector<TrafficRow>& traffic) {
  std::vector<int> first_of_row(graph.instructions.size(), -1);
  for (int row = 0; row < std::ssize(traffic); ++row) first_of_row[traffic[row].instructions.front()] = row;
  Tabulator tabulator(graph, inputs);
  for (int i = 0; i < graph.size(); ++i) tabulator.add(i, first_of_row[i]);
  return tabulator.finish();
}

}  // namespace spmdrun

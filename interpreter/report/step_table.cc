#include <algorithm>
#include <map>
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
    }
    for (const ValueId operand : instruction.operands) note_use(operand, index);
  }

  std::vector<StepRow> finish() {
    for (const auto& [key, binding] : bindings_) {
      StepRow& row = rows_[key.first];
      row.count = std::max(row.count, binding.count);
      if (binding.last == binding.first) continue;
      StepResult& result = row.results[binding.result];
      const StepResult last = describe(binding.last);
      for (const auto field : {&StepResult::shape, &StepResult::dtype, &StepResult::placement}) {
        if (last.*field != result.*field) result.*field += " .. " + last.*field;
      }
    }
    return in_reading_order();
  }

 private:
  struct Binding {
    int result = 0;
    ValueId first = kNoValue;
    ValueId last = kNoValue;
    int64_t count = 0;
  };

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

  // A function's steps run before the step that calls it has bound anything, but are read after it.
  std::vector<StepRow> in_reading_order() {
    std::vector<std::vector<int>> called(rows_.size());
    std::vector<int> pending;
    for (int row = static_cast<int>(rows_.size()) - 1; row >= 0; --row) {
      const int caller = caller_of(row);
      (caller < 0 ? pending : called[caller]).push_back(row);
    }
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
    binding.count = saturating_add(binding.count, executions);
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

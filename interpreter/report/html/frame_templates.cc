#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "interpreter/report/html/page_model.h"
#include "interpreter/report/plain_text.h"
#include "ops/ir/leaf_name.h"
#include "support/saturating.h"

namespace spmdrun::page {
namespace {

constexpr size_t kMaxReads = 3;
constexpr size_t kMaxGiven = 8;
constexpr size_t kMaxNamesOfAValue = 8;
constexpr size_t kMaxValuesSearched = 200;
constexpr int kWidestName = 48;
constexpr size_t kLongestTextRead = 400;

class FrameTemplateFinder {
 public:
  FrameTemplateFinder(const CheckedProgram& program, const Report& report)
      : program_(program), sources_(report.sources), cause_(report.cause ? report.cause->span : Span()) {
    for (const TrafficRow& row : report.communication) {
      for (size_t i = 0; i < row.instructions.size(); ++i) bytes_[row.instructions[i]] = &row.operand_bytes[i];
    }
    for (int at = 0; at < graph_.size(); ++at) {
      for (const ValueId operand : instruction(at).operands) users_[operand].push_back(at);
    }
  }

  std::vector<FrameTemplate> find() {
    for (int at = 0; at < graph_.size();) at = visit(at);
    for (FrameTemplate& found : templates_) {
      if (found.gives.size() <= kMaxGiven) continue;
      found.left_out = static_cast<int>(found.gives.size() - kMaxGiven);
      found.gives.resize(kMaxGiven);
      found.reads.resize(std::min(found.reads.size(), kMaxGiven));
    }
    return std::move(templates_);
  }

 private:
  const Instruction& instruction(int at) const { return graph_.instructions[at]; }
  const Location& location(int at) const { return graph_.location(instruction(at)); }
  int definer(ValueId value) const { return graph_.values[value].definer; }
  template <class Op>
  const Op* as(int at) const {
    return std::get_if<Op>(&instruction(at).op);
  }
  std::string text_of(Span span) const {
    return span.exists() ? one_line(sources_.text(span).substr(0, kLongestTextRead), kWidestName) : "";
  }

  // Returns the next instruction to visit.
  int visit(int at) {
    const Instruction& present = instruction(at);
    if (const auto* input = as<op::Input>(at)) {
      add_input(at, program_.inputs[input->index]);
    } else if (as<op::For>(at) != nullptr) {
      for (size_t i = 0; i < present.operands.size(); ++i) {
        names_[present.results[i + 1]] = names_[present.operands[i]];
        for (const int user : users_[instruction(graph_.body(present).end).operands[i]]) {
          if (const std::string* name = bound_name(user)) note_name(present.results[i + 1], *name);
        }
      }
    } else if (graph_.scopes[present.scope].kind == Scope::kMerge) {
      for (const ValueId operand : present.operands) {
        if (names_[present.results[0]].empty() && !graph_.type(operand).is_number)
          names_[present.results[0]] = names_[operand];
      }
    } else if (as<op::Yield>(at) != nullptr || (as<op::EndIf>(at) != nullptr && !location(at).backward)) {
      for (size_t i = 0; i < present.operands.size(); ++i) names_[present.results[i]] = names_[present.operands[i]];
    } else if (as<op::Probe>(at) != nullptr) {
      if (bound_name(at) != nullptr) return add_step(at);
      if (location(at).span == cause_) {
        templates_.push_back(
            {FrameTemplate::kComparison, at, location(at), {}, {{text_of(cause_), present.operands[0], at}}});
      }
    } else if (location(at).backward) {
      return add_backward_pass(at);
    } else if (const auto* wait = as<op::Wait>(at)) {
      waiters_[location(at).step] = wait->ranks;
    } else if (as<op::SelectByRank>(at) != nullptr) {
      names_[present.results[0]] = common_names(present.operands);
    } else if (as<op::Collective>(at) != nullptr) {
      if (present.operands.size() == 1 || is_ragged(present)) add_unnamed(behind_views(present.operands[0]), at);
      add_collective(at);
    } else if (last_grad_.exists() && location(at).span == last_grad_) {
      for (const ValueId result : present.results) is_gradient_[result] = true;
    }
    return at + 1;
  }

  void note_name(ValueId value, const std::string& name) {
    std::vector<std::string_view>& names = names_[value];
    if (names.size() == kMaxNamesOfAValue) names.erase(names.begin());
    names.emplace_back(name);
  }

  std::vector<std::string_view> common_names(const std::vector<ValueId>& values) const {
    std::vector<std::string_view> names = names_[behind_views(values[0])];
    for (const ValueId value : values) {
      const std::vector<std::string_view>& own = names_[behind_views(value)];
      std::erase_if(names, [&](std::string_view name) { return std::ranges::count(own, name) == 0; });
    }
    return names;
  }

  // Null unless the instruction is the probe of a binding.
  const std::string* bound_name(int at) const {
    const auto* probe = as<op::Probe>(at);
    return probe != nullptr && probe->purpose == op::Probe::kBinding ? &probe->name : nullptr;
  }

  // A value may have had several names. This prefers the latest one that the step reads.
  std::string name_in(Span step, ValueId value) const {
    const std::vector<std::string_view>& names = names_[value];
    const auto first = program_.name_uses.lower_bound({step.source, step.begin, 0});
    for (auto name = names.rbegin(); name != names.rend() && names.size() > 1; ++name) {
      auto use = first;
      for (size_t i = 0; i < kMaxValuesSearched && use != program_.name_uses.end() && step.contains(use->first); ++i) {
        if (use++->second == root_name(*name)) return std::string(*name);
      }
    }
    return std::string(names.back());
  }

  ValueId behind_views(ValueId value) const {
    while (names_[value].empty() && as<op::View>(definer(value)) != nullptr) {
      if (as<op::View>(definer(value))->purpose == op::View::kReshape) break;
      value = graph_.definer(value).operands[0];
    }
    return value;
  }

  // "" if no earlier template has shown the value.
  std::string shown_as(ValueId value, Span step) const {
    const int at = definer(value);
    if (!names_[value].empty()) return name_in(step, value);
    if (is_gradient_[value]) return text_of(location(at).backward ? location(at).grad : location(at).span);
    const auto* collective = as<op::Collective>(at);
    if (collective == nullptr) return "";
    if (collective->is_message) return "the received tensor";
    return "the result of " +
           std::string(collective->kind == CollectiveKind::kShift ? "shift" : name_of(collective->kind));
  }

  // The nearest tensors that `values` were made from, and that an earlier template has shown.
  std::vector<NamedValue> sources_of(const std::vector<ValueId>& values, Span step) const {
    std::vector<NamedValue> found;
    std::set<ValueId> seen;
    std::vector<NamedValue> pending;
    for (size_t i = values.size(); i-- > 0;) pending.push_back({.value = values[i]});
    while (!pending.empty() && seen.size() < kMaxValuesSearched) {
      NamedValue named = std::move(pending.back());
      pending.pop_back();
      for (NamedValue& other : found) {
        if (other.value == named.value) other.used = nullptr;
      }
      if (graph_.type(named.value).is_number || !seen.insert(named.value).second) continue;
      const int at = definer(named.value);
      if (named.name = shown_as(named.value, step); !named.name.empty()) {
        if (found.size() < kMaxReads) found.push_back(std::move(named));
      } else if (as<op::For>(at) == nullptr && !closes_region(instruction(at).op)) {
        const std::vector<ValueId>& operands = instruction(at).operands;
        for (size_t i = operands.size(); i-- > 0;) {
          pending.push_back({.value = operands[i]});
          if (is_local_cut(at)) pending.back().used = named.used ? named.used : graph_.values[named.value].type;
        }
      }
    }
    return found;
  }

  bool is_local_cut(int at) const {
    const auto* window = as<op::DynamicSlice>(at);
    if (window == nullptr) return false;
    const Dim& before = graph_.layout(instruction(at).operands[0]).dims[window->dim];
    return graph_.layout(instruction(at).results[0]).dims[window->dim].cuts.size() > before.cuts.size();
  }

  void add_input(int at, const InputSource& input) {
    if (templates_.empty() || templates_.back().location.span != input.span) {
      templates_.push_back({FrameTemplate::kInput, at, {input.span, input.span}});
    }
    templates_.back().gives.push_back({input.name, instruction(at).results[0], input.span == cause_ ? at : kNone});
    note_name(instruction(at).results[0], input.name);
  }

  int add_step(int first) {
    FrameTemplate found = {FrameTemplate::kCompute, first, location(first)};
    found.takes_gradient = location(first).step.contains(last_grad_);
    if (const auto waiters = waiters_.extract(location(first).step)) {
      found.waits = graph_.layout(instruction(first).operands[0]).ranks.contains(waiters.mapped().first());
    }
    std::vector<ValueId> values;
    int at = first;
    for (; at < graph_.size() && location(at).step == found.location.step && location(at).frame == found.location.frame;
         ++at) {
      const std::string* name = bound_name(at);
      if (name == nullptr) break;
      found.at = at;
      found.gives.push_back({*name, instruction(at).operands[0], at});
      if (!is_gradient_[instruction(at).operands[0]]) values.push_back(instruction(at).operands[0]);
    }
    if (!names_last_collective(found)) {
      found.reads = sources_of(values, found.location.step);
      std::erase_if(found.reads, [&](const NamedValue& read) { return std::ranges::count(values, read.value); });
      if (graph_.is_user_code(found.location.step) || found.location.step == cause_) templates_.push_back(found);
    }
    for (int probe = first; probe < at; ++probe) {
      const ValueId value = instruction(probe).operands[0];
      const Location& maker = location(definer(value));
      if (maker.step == found.location.step && !maker.backward && at == first + 1) {
        bound_to_[maker.span] = *bound_name(probe);
      }
      note_name(value, *bound_name(probe));
    }
    return at;
  }

  // `y: all_reduce(p)` is one template.
  bool names_last_collective(const FrameTemplate& step) {
    if (templates_.empty()) return false;
    FrameTemplate& last = templates_.back();
    const auto is_same = [&](const NamedValue& moved, const NamedValue& bound) {
      return moved.value == behind_views(bound.value);
    };
    if (!last.collective || last.location.backward || last.location.step != step.location.step ||
        !std::ranges::equal(last.gives, step.gives, is_same)) {
      return false;
    }
    for (size_t i = 0; i < last.gives.size(); ++i) {
      last.gives[i].name = step.gives[i].name;
      last.gives[i].probe = step.gives[i].probe;
    }
    return true;
  }

  // The product in `all_reduce(x @ w)` gets a template of its own, and so does the loss in `grad(sum(y), w)`.
  void add_unnamed(ValueId value, int user) {
    const Location& maker = location(definer(value));
    if (maker.backward || maker.step != location(user).step || !graph_.is_user_code(maker.span)) return;
    if (!shown_as(value, maker.step).empty() || (maker.span == location(user).span && !location(user).backward)) return;
    templates_.push_back(
        {FrameTemplate::kCompute, user, maker, sources_of({value}, maker.step), {{text_of(maker.span), value}}});
  }

  // A 16-bit average divides before it sums, so that the sum does not overflow.
  bool is_divided_first(ValueId operand, int collective) const {
    const int at = definer(behind_views(operand));
    return is_formula(instruction(at).op, ElementwiseOp::kDiv) && location(at).span == location(collective).span;
  }

  // Whether any instruction of the call that the collective belongs to passes the test.
  bool call_has(const Instruction& collective, bool (*test)(const Instruction&)) const {
    const Scope* call = graph_.enclosing(collective, Scope::kOperation);
    const auto first = graph_.instructions.begin();
    return call != nullptr && std::any_of(first + call->begin, first + call->end, test);
  }

  // A call that both communicates and divides is an average.
  bool is_in_average(const Instruction& collective) const {
    return call_has(collective, [](const Instruction& each) { return is_formula(each.op, ElementwiseOp::kDiv); });
  }

  void add_collective(int at) {
    const Instruction& present = instruction(at);
    FrameTemplate found = {FrameTemplate::kCollective, at, location(at)};
    found.collective = *as<op::Collective>(at);
    if (!location(at).backward) {
      found.is_encoded = graph_.enclosing(present, Scope::kCodec) != nullptr;
      found.averages = !found.is_encoded && is_in_average(present);
      found.takes_gradient = location(at).span.contains(last_grad_);
      found.sends_counts = !is_ragged(present) && call_has(present, is_ragged);
    }
    const std::vector<std::string> labels = std::exchange(found.collective->labels, {});
    const std::string prefix = location(at).backward && is_gradient_[present.results[0]] ? "gradient of " : "";
    const size_t moved = is_ragged(present) ? 1 : present.operands.size();
    for (size_t i = 0; i < moved; ++i) {
      const std::string name = prefix + (i < labels.size() ? one_line(labels[i], kWidestName) : "a part");
      const bool goes_back_alone = !prefix.empty() && moved == 1;
      found.reads.push_back({goes_back_alone ? prefix + subject_of(location(at).span) : name, present.operands[i]});
      if (is_divided_first(present.operands[i], at)) found.reads.back().name += " / N";
      found.gives.push_back({name, present.results[i], kNone, bytes_.at(at)->at(i)});
      found.bytes = saturating_add(found.bytes, found.gives.back().bytes);
    }
    if (is_ragged(present)) {
      found.reads.push_back({"counts", present.operands[1]});
      found.is_bound = !graph_.ragged_bytes.contains(at);
    }
    templates_.push_back(std::move(found));
  }

  // A pass begins with the loss's own gradient. What does not depend on that is a recomputed forward value.
  int add_backward_pass(int first) {
    last_grad_ = location(first).grad;
    const Instruction& previous = instruction(first - 1);
    if (location(first - 1).span == location(first).span && previous.results.size() == 1)
      add_unnamed(previous.results[0], first);
    int end = first;
    bool is_seeded = false;
    for (; end < graph_.size() && location(end).backward && location(end).grad == location(first).grad; ++end) {
      const bool depends = std::ranges::any_of(
          instruction(end).operands, [&](ValueId value) { return is_gradient_[value] && definer(value) >= first; });
      for (const ValueId result : instruction(end).results) {
        if (!graph_.type(result).is_number) is_gradient_[result] = depends || !std::exchange(is_seeded, true);
      }
    }
    for (int begin = first, at = first + 1; at <= end; ++at) {
      if (at == end || location(at).span != location(begin).span) add_backward_step(std::exchange(begin, at), at);
    }
    return end;
  }

  void add_backward_step(int begin, int end) {
    FrameTemplate found = {FrameTemplate::kCompute, end - 1, location(begin)};
    std::vector<NamedValue> recomputed;
    bool sends = false;
    for (int at = begin; at < end; ++at) {
      const Instruction& present = instruction(at);
      if (as<op::Collective>(at) != nullptr) {
        add_collective(at);
        sends = true;
      }
      if (!location(at).reason.empty()) found.location.reason = location(at).reason;
      for (const ValueId operand : present.operands) {
        if (!is_gradient_[operand] || definer(operand) >= begin || !found.reads.empty()) continue;
        found.reads.push_back({"gradient of " + subject_of(found.location.span), operand});
      }
      for (const ValueId result : present.results) {
        if (graph_.type(result).is_number || users_[result].empty() || users_[result].back() < end) continue;
        if (is_gradient_[result]) found.gives.push_back({gradient_name(result), result});
        if (!is_gradient_[result] && as<op::View>(at) == nullptr) recomputed = {{text_of(found.location.span), result}};
      }
    }
    if (found.gives.empty()) found = {FrameTemplate::kRecompute, end - 1, location(begin), {}, recomputed};
    if (!sends && !found.gives.empty()) templates_.push_back(std::move(found));
  }

  std::string subject_of(Span expression) const {
    const auto bound = bound_to_.find(expression);
    return bound == bound_to_.end() ? text_of(expression) : bound->second;
  }

  // Follows the data to the backward step that consumes the gradient, whose span is that of the forward value.
  std::string gradient_name(ValueId gradient) const {
    const Location& maker = location(definer(gradient));
    std::string part;
    for (size_t searched = 0; searched < kMaxValuesSearched && !users_[gradient].empty(); ++searched) {
      const std::vector<int>& users = users_[gradient];
      const auto next = std::ranges::find_if(users, [&](int at) { return !location(at).backward; });
      const int user = next == users.end() ? users.back() : *next;
      if (location(user).backward) {
        if (is_formula(instruction(user).op, ElementwiseOp::kAdd)) {
          part = "part of ";
        } else if (!leads_to_sum(user)) {
          if (location(user).span == maker.span) return "a gradient";
          return (part.empty() ? "gradient of " : "part of the gradient of ") + subject_of(location(user).span);
        }
      } else if (const auto binding = std::ranges::find_if(users, [&](int at) { return bound_name(at) != nullptr; });
                 binding != users.end()) {
        return part + *bound_name(*binding);
      } else if (location(user).span != maker.grad || instruction(user).results.empty()) {
        break;
      }
      gradient = instruction(user).results[0];
    }
    return part + text_of(maker.grad);
  }

  // Whether the instruction only places a gradient's term before it is added to the other terms.
  bool leads_to_sum(int at) const {
    for (int steps = 0; steps < kMaxDims; ++steps) {
      if (as<op::MaskToRank>(at) == nullptr && as<op::View>(at) == nullptr) break;
      const std::vector<int>& users = users_[instruction(at).results[0]];
      if (users.size() != 1 || location(users[0]).span != location(at).span) break;
      at = users[0];
      if (is_formula(instruction(at).op, ElementwiseOp::kAdd)) return true;
    }
    return false;
  }

  const CheckedProgram& program_;
  const Graph& graph_ = program_.graph;
  const Sources& sources_;
  Span cause_;
  Span last_grad_;                                    // the `grad` call of the latest backward pass
  std::map<int, const std::vector<int64_t>*> bytes_;  // of each Collective's operands
  std::vector<std::vector<std::string_view>> names_{graph_.values.size()};  // that each value has had so far
  std::vector<std::vector<int>> users_{graph_.values.size()};
  std::vector<bool> is_gradient_ = std::vector<bool>(graph_.values.size());
  std::map<Span, std::string> bound_to_;  // for expressions that are a whole step
  std::map<Span, RankSet> waiters_;       // in steps that have not yet bound their names
  std::vector<FrameTemplate> templates_;
};

}  // namespace

std::vector<FrameTemplate> find_frame_templates(const CheckedProgram& program, const Report& report) {
  return FrameTemplateFinder(program, report).find();
}

}  // namespace spmdrun::page

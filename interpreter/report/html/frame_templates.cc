#include "interpreter/report/html/frame_templates.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "interpreter/compiler/saturating.h"
#include "interpreter/report/plain_text.h"

namespace spmdrun::page {
namespace {

constexpr size_t kMostReads = 3;
constexpr size_t kMostGiven = 8;
constexpr size_t kMostNamesOfAValue = 8;
constexpr size_t kMostValuesSearched = 200;
constexpr int kWidestName = 48;
constexpr size_t kLongestTextSearched = 400;

bool mentions(std::string_view text, std::string_view name) {
  const auto is_word = [&](size_t at) {
    return at < text.size() && (std::isalnum(text[at] & 0xff) || text[at] == '_');
  };
  text = text.substr(0, kLongestTextSearched);
  name = name.substr(0, name.find('['));
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    if (!is_word(at - 1) && !is_word(at + name.size())) return true;
  }
  return false;
}

class SceneFinder {
 public:
  SceneFinder(const CheckedProgram& program, const Sources& sources, const std::vector<TrafficRow>& traffic, Span cause)
      : program_(program),
        graph_(program.graph),
        sources_(sources),
        cause_(cause),
        names_(graph_.values.size()),
        users_(graph_.values.size()),
        is_gradient_(graph_.values.size()) {
    for (const TrafficRow& row : traffic) {
      for (size_t i = 0; i < row.instructions.size(); ++i) bytes_[row.instructions[i]] = &row.operand_bytes[i];
    }
    for (int at = 0; at < size(); ++at) {
      for (const ValueId operand : instruction(at).operands) users_[operand].push_back(at);
    }
  }

  std::vector<Scene> find() {
    for (int at = 0; at < size();) at = visit(at);
    for (Scene& scene : scenes_) {
      if (scene.gives.size() <= kMostGiven) continue;
      scene.left_out = static_cast<int>(scene.gives.size() - kMostGiven);
      scene.gives.resize(kMostGiven);
      scene.reads.resize(std::min(scene.reads.size(), kMostGiven));
    }
    return std::move(scenes_);
  }

 private:
  int size() const { return static_cast<int>(graph_.instructions.size()); }
  const Instruction& instruction(int at) const { return graph_.instructions[at]; }
  const Origin& origin(int at) const { return graph_.origin(instruction(at)); }
  int definer(ValueId value) const { return graph_.values[value].definer; }
  template <class Form>
  const Form* as(int at) const {
    return std::get_if<Form>(&instruction(at).form);
  }
  std::string text_of(Span span) const {
    return span.exists() ? one_line(sources_.text(span).substr(0, kLongestTextSearched), kWidestName) : "";
  }

  // Returns the next instruction to visit.
  int visit(int at) {
    const Instruction& present = instruction(at);
    if (const auto* input = as<form::Input>(at)) {
      add_input(at, program_.inputs[input->index]);
    } else if (const auto* loop = as<form::LoopBegin>(at)) {
      for (size_t i = 0; i < present.operands.size(); ++i) {
        names_[present.results[i + 1]] = names_[present.operands[i]];
        for (const int user : users_[instruction(loop->end).operands[i]]) note_binding(user, present.results[i + 1]);
      }
    } else if (as<form::LoopEnd>(at) != nullptr) {
      for (size_t i = 0; i < present.operands.size(); ++i) names_[present.results[i]] = names_[present.operands[i]];
    } else if (const auto* mark = as<form::Mark>(at)) {
      if (mark->purpose == form::Mark::kBinding) return add_step(at);
      if (origin(at).span == cause_) {
        scenes_.push_back({Scene::kComparison, at, origin(at), {}, {{text_of(cause_), present.operands[0], at}}});
      }
    } else if (origin(at).backward) {
      return add_backward_pass(at);
    } else if (as<form::Collective>(at) != nullptr) {
      if (present.operands.size() == 1) add_unnamed(behind_views(present.operands[0]), at);
      add_collective(at);
    } else if (origin(at).span == last_grad_) {
      for (const ValueId result : present.results) is_gradient_[result] = true;
    }
    return at + 1;
  }

  void note_name(ValueId value, const std::string& name) {
    std::vector<std::string_view>& names = names_[value];
    if (names.size() == kMostNamesOfAValue) names.erase(names.begin());
    names.emplace_back(name);
  }

  void note_binding(int at, ValueId value) {
    const auto* mark = as<form::Mark>(at);
    if (mark != nullptr && mark->purpose == form::Mark::kBinding) note_name(value, mark->name);
  }

  // A value may have had several names. The step's own word for it is the best.
  std::string name_in(Span step, ValueId value) const {
    const std::vector<std::string_view>& names = names_[value];
    const auto used = std::find_if(names.rbegin(), names.rend(), [&](std::string_view name) {
      return step.exists() && mentions(sources_.text(step), name);
    });
    return std::string(used == names.rend() ? names.back() : *used);
  }

  ValueId behind_views(ValueId value) const {
    while (names_[value].empty() && as<form::View>(definer(value)) != nullptr) {
      const ValueId operand = graph_.definer(value).operands[0];
      if (as<form::View>(definer(value))->purpose == form::View::kReshape) break;
      value = operand;
    }
    return value;
  }

  // "" if no earlier scene has shown the value.
  std::string shown_as(ValueId value, Span step) const {
    const int at = definer(value);
    if (!names_[value].empty()) return name_in(step, value);
    if (is_gradient_[value]) return text_of(origin(at).backward ? origin(at).grad : origin(at).span);
    const auto* collective = as<form::Collective>(at);
    if (collective == nullptr) return "";
    return "what " + std::string(collective->kind == CollectiveKind::kShift ? "shift" : name_of(collective->kind)) +
           " gave";
  }

  // The nearest tensors that `values` were made from, and that an earlier scene has shown.
  std::vector<Role> sources_of(const std::vector<ValueId>& values, Span step) const {
    std::vector<Role> found;
    std::set<ValueId> seen;
    std::vector<Role> pending;
    for (size_t i = values.size(); i-- > 0;) pending.push_back({.value = values[i]});
    while (!pending.empty() && seen.size() < kMostValuesSearched) {
      Role role = std::move(pending.back());
      pending.pop_back();
      for (Role& other : found) {
        if (other.value == role.value) other.used = nullptr;
      }
      if (graph_.type(role.value).is_number || !seen.insert(role.value).second) continue;
      const int at = definer(role.value);
      if (role.name = shown_as(role.value, step); !role.name.empty()) {
        if (found.size() < kMostReads) found.push_back(std::move(role));
      } else if (as<form::LoopBegin>(at) == nullptr && as<form::LoopEnd>(at) == nullptr) {
        const std::vector<ValueId>& operands = instruction(at).operands;
        for (size_t i = operands.size(); i-- > 0;) {
          pending.push_back({.value = operands[i]});
          if (is_local_cut(at)) pending.back().used = role.used ? role.used : graph_.values[role.value].type;
        }
      }
    }
    return found;
  }

  bool is_local_cut(int at) const {
    const auto* window = as<form::Window>(at);
    if (window == nullptr) return false;
    const Dim& before = graph_.layout(instruction(at).operands[0]).dims[window->dim];
    return graph_.layout(instruction(at).results[0]).dims[window->dim].cuts.size() > before.cuts.size();
  }

  void add_input(int at, const InputSource& input) {
    if (scenes_.empty() || scenes_.back().origin.span != input.span) {
      scenes_.push_back({Scene::kInput, at, {input.span, input.span}});
    }
    scenes_.back().gives.push_back({input.name, instruction(at).results[0], input.span == cause_ ? at : kNone});
    note_name(instruction(at).results[0], input.name);
  }

  int add_step(int first) {
    Scene scene = {Scene::kCompute, first, origin(first)};
    std::vector<ValueId> values;
    int at = first;
    for (; at < size() && origin(at).step == scene.origin.step && origin(at).frame == scene.origin.frame; ++at) {
      const auto* mark = as<form::Mark>(at);
      if (mark == nullptr || mark->purpose != form::Mark::kBinding) break;
      scene.at = at;
      scene.gives.push_back({mark->name, instruction(at).operands[0], at});
      if (!is_gradient_[instruction(at).operands[0]]) values.push_back(instruction(at).operands[0]);
    }
    if (!names_last_collective(scene)) {
      scene.reads = sources_of(values, scene.origin.step);
      std::erase_if(scene.reads,
                    [&](const Role& read) { return std::count(values.begin(), values.end(), read.value); });
      if (scene.origin.step.source == 0 || scene.origin.step == cause_) scenes_.push_back(scene);
    }
    for (int mark = first; mark < at; ++mark) {
      const ValueId value = instruction(mark).operands[0];
      const Origin& maker = origin(definer(value));
      if (maker.step == scene.origin.step && !maker.backward && at == first + 1) {
        bound_to_[key_of(maker.span)] = as<form::Mark>(mark)->name;
      }
      note_binding(mark, value);
    }
    return at;
  }

  // `y: all_reduce(p)` is one scene.
  bool names_last_collective(const Scene& step) {
    if (scenes_.empty()) return false;
    Scene& last = scenes_.back();
    const auto is_same = [&](const Role& moved, const Role& bound) { return moved.value == behind_views(bound.value); };
    if (!last.collective || last.origin.backward || last.origin.step != step.origin.step ||
        !std::equal(last.gives.begin(), last.gives.end(), step.gives.begin(), step.gives.end(), is_same)) {
      return false;
    }
    for (size_t i = 0; i < last.gives.size(); ++i) {
      last.gives[i].name = step.gives[i].name;
      last.gives[i].mark = step.gives[i].mark;
    }
    return true;
  }

  // The product in `all_reduce(x @ w)` gets a scene of its own, and so does the loss in `grad(sum(y), w)`.
  void add_unnamed(ValueId value, int user) {
    const Origin& maker = origin(definer(value));
    if (maker.backward || maker.step != origin(user).step || maker.span.source != 0) return;
    if (!shown_as(value, maker.step).empty() || (maker.span == origin(user).span && !origin(user).backward)) return;
    scenes_.push_back({Scene::kCompute, user, maker, sources_of({value}, maker.step), {{text_of(maker.span), value}}});
  }

  // A 16-bit average is.
  bool is_divided_first(ValueId operand, int collective) const {
    const int at = definer(behind_views(operand));
    const auto* map = as<form::Map>(at);
    return map != nullptr && map->formula == Formula::kDiv && origin(at).span == origin(collective).span;
  }

  void add_collective(int at) {
    const Instruction& present = instruction(at);
    Scene scene = {Scene::kCollective, at, origin(at)};
    scene.collective = *as<form::Collective>(at);
    const std::vector<std::string> labels = std::exchange(scene.collective->labels, {});
    const std::string prefix = origin(at).backward && is_gradient_[present.results[0]] ? "gradient of " : "";
    const auto bytes = bytes_.find(at);
    for (size_t i = 0; i < present.operands.size(); ++i) {
      const std::string name = prefix + (i < labels.size() ? one_line(labels[i], kWidestName) : "a part");
      const bool goes_back_alone = !prefix.empty() && present.operands.size() == 1;
      scene.reads.push_back({goes_back_alone ? prefix + subject_of(origin(at).span) : name, present.operands[i]});
      if (is_divided_first(present.operands[i], at)) scene.reads.back().name += " / N";
      scene.gives.push_back({name, present.results[i], kNone, bytes == bytes_.end() ? 0 : bytes->second->at(i)});
      scene.bytes = saturating_add(scene.bytes, scene.gives.back().bytes);
    }
    scenes_.push_back(std::move(scene));
  }

  // A pass begins with the loss's own gradient. What does not depend on that is a forward value, made again.
  int add_backward_pass(int first) {
    last_grad_ = origin(first).grad;
    const Instruction& previous = instruction(first - 1);
    if (origin(first - 1).span == origin(first).span && previous.results.size() == 1)
      add_unnamed(previous.results[0], first);
    int end = first;
    bool is_seeded = false;
    for (; end < size() && origin(end).backward && origin(end).grad == origin(first).grad; ++end) {
      const std::vector<ValueId>& operands = instruction(end).operands;
      const bool depends = std::any_of(operands.begin(), operands.end(),
                                       [&](ValueId value) { return is_gradient_[value] && definer(value) >= first; });
      for (const ValueId result : instruction(end).results) {
        if (!graph_.type(result).is_number) is_gradient_[result] = depends || !std::exchange(is_seeded, true);
      }
    }
    for (int begin = first, at = first + 1; at <= end; ++at) {
      if (at == end || origin(at).span != origin(begin).span) add_backward_step(std::exchange(begin, at), at);
    }
    return end;
  }

  void add_backward_step(int begin, int end) {
    Scene scene = {Scene::kCompute, end - 1, origin(begin)};
    std::vector<Role> recomputed;
    bool sends = false;
    for (int at = begin; at < end; ++at) {
      const Instruction& present = instruction(at);
      if (as<form::Collective>(at) != nullptr) {
        add_collective(at);
        sends = true;
      }
      if (!origin(at).reason.empty()) scene.origin.reason = origin(at).reason;
      for (const ValueId operand : present.operands) {
        if (!is_gradient_[operand] || definer(operand) >= begin || !scene.reads.empty()) continue;
        scene.reads.push_back({"gradient of " + subject_of(scene.origin.span), operand});
      }
      for (const ValueId result : present.results) {
        if (graph_.type(result).is_number || users_[result].empty() || users_[result].back() < end) continue;
        if (is_gradient_[result]) scene.gives.push_back({gradient_name(result), result});
        if (!is_gradient_[result] && as<form::View>(at) == nullptr) recomputed = {{text_of(scene.origin.span), result}};
      }
    }
    if (scene.gives.empty()) scene = {Scene::kRecompute, end - 1, origin(begin), {}, recomputed};
    if (!sends && !scene.gives.empty()) scenes_.push_back(std::move(scene));
  }

  static std::tuple<int, uint32_t, uint32_t> key_of(Span span) { return {span.source, span.begin, span.end}; }

  std::string subject_of(Span expression) const {
    const auto bound = bound_to_.find(key_of(expression));
    return bound == bound_to_.end() ? text_of(expression) : bound->second;
  }

  // The graph does not say what a gradient is of, but the step that takes it up does: it goes back over that value.
  std::string gradient_name(ValueId gradient) const {
    const Origin& maker = origin(definer(gradient));
    std::string part;
    for (size_t searched = 0; searched < kMostValuesSearched && !users_[gradient].empty(); ++searched) {
      const std::vector<int>& users = users_[gradient];
      const auto next = std::find_if(users.begin(), users.end(), [&](int at) { return !origin(at).backward; });
      const int user = next == users.end() ? users.back() : *next;
      if (origin(user).backward) {
        const auto* map = as<form::Map>(user);
        if (map != nullptr && map->formula == Formula::kAdd) {
          part = "part of ";
        } else if (!leads_to_sum(user)) {
          if (origin(user).span == maker.span) return "a gradient";
          return (part.empty() ? "gradient of " : "part of the gradient of ") + subject_of(origin(user).span);
        }
      } else if (const std::string* name = name_bound_to(gradient)) {
        return part + *name;
      } else if (origin(user).span != maker.grad || instruction(user).results.empty()) {
        break;
      }
      gradient = instruction(user).results[0];
    }
    return part + text_of(maker.grad);
  }

  const std::string* name_bound_to(ValueId value) const {
    for (const int user : users_[value]) {
      const auto* mark = as<form::Mark>(user);
      if (mark != nullptr && mark->purpose == form::Mark::kBinding) return &mark->name;
    }
    return nullptr;
  }

  // A term is made partial, or cut to match, before it joins the others.
  bool leads_to_sum(int at) const {
    for (int steps = 0; steps < kMaxDims; ++steps) {
      if (as<form::Keep>(at) == nullptr && as<form::View>(at) == nullptr) break;
      const std::vector<int>& users = users_[instruction(at).results[0]];
      if (users.size() != 1 || origin(users[0]).span != origin(at).span) break;
      at = users[0];
      if (const auto* map = as<form::Map>(at)) return map->formula == Formula::kAdd;
    }
    return false;
  }

  const CheckedProgram& program_;
  const Graph& graph_;
  const Sources& sources_;
  Span cause_;
  std::optional<Span> last_grad_;
  std::map<int, const std::vector<int64_t>*> bytes_;  // of each Collective's operands
  std::vector<std::vector<std::string_view>> names_;  // that each value has had so far
  std::vector<std::vector<int>> users_;
  std::vector<bool> is_gradient_;
  std::map<std::tuple<int, uint32_t, uint32_t>, std::string> bound_to_;  // for expressions that are a whole step
  std::vector<Scene> scenes_;
};

}  // namespace

std::vector<Scene> find_scenes(const CheckedProgram& program, const Sources& sources,
                               const std::vector<TrafficRow>& traffic, Span cause) {
  return SceneFinder(program, sources, traffic, cause).find();
}

}  // namespace spmdrun::page

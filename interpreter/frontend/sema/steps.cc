#include <fmt/core.h>

#include <utility>

#include "interpreter/frontend/sema/elaborator.h"

namespace spmdrun {
namespace {

Mesh collapsed(const Mesh& mesh, AxisSet kept = 0) {
  std::vector<MeshAxis> axes = mesh.axes();
  for (const int axis : axes_in(mesh.all_axes() & ~kept)) axes[axis].size = 1;
  return Mesh(std::move(axes));
}

const Params& params_for(const Setup& setup, Elaborator::Role role) {
  const bool on_one_device =
      role == Elaborator::kOneDeviceConstants || (role == Elaborator::kReference && !setup.has_own_reference());
  return on_one_device ? setup.one_device_params : setup.params;
}

ValueRef emit_input(Builder& builder, const InputSource& input, int index) {
  const Layout layout =
      builder.is_reference ? Layout::replicated(builder.mesh(), input.layout.whole_shape()) : input.layout;
  ValueRef term = builder.emit(op::Input{index}, {}, {input.dtype, layout});
  const auto* generated = std::get_if<GeneratedTensor>(&input.values);
  if (generated != nullptr && generated->kind == GeneratedTensor::kZeros) builder.zero_inputs.insert(term.id());
  return term;
}

}  // namespace

Elaborator::Elaborator(Setup& setup, Role role, Unrolling& unrolling)
    : builder(role == kReference ? collapsed(setup.mesh) : setup.mesh, setup.sources, setup.default_float,
              role == kReference),
      setup_(setup),
      role_(role),
      params_(params_for(setup, role)),
      unrolling_(unrolling) {
  builder.matcher = &calls_;
  at_.scope = &globals_;
  at_.per_rank = evaluates_constants();
  if (role == kOneDeviceConstants) builder.counted_mesh = collapsed(setup.mesh, setup.axes_sizing_inputs);
  if (role == kReference && setup.has_own_reference()) builder.counted_mesh = setup.mesh;
  for (const syntax::Function& function : setup.program.functions)
    (setup.program.submission ? submitted_functions_ : functions_)[function.name.text] = &function;
  for (const syntax::Function& function : setup.program.imported_functions) functions_[function.name.text] = &function;
}

Elaborator::PositionGuard::PositionGuard(Elaborator& elaborator, Span span)
    : outside(elaborator.at_), elaborator_(elaborator) {
  // The reader bounds each expression, but calls stack them.
  constexpr int kMaxDepth = 1200;
  if (outside.depth >= kMaxDepth)
    refuse(ErrorCode::kTooBig, span, "calls and expressions nest too deeply here",
           "assign some of the inner values to names in separate steps");
  elaborator.charge(1, span);
  ++elaborator.at_.depth;
}

void Elaborator::set_location(Span span) {
  builder.set_location({span, at_.step.exists() ? at_.step : span, at_.frame, at_.per_rank});
}

void Elaborator::enter_frame(CallFrame frame) {
  frame.parent = at_.frame;
  at_.frame = static_cast<int>(builder.graph.frames.size());
  builder.graph.frames.push_back(frame);
}

// Grows with the program's text, so that only what a short text unfolds to is bounded.
int64_t Elaborator::instruction_limit() const {
  return setup_.options.max_instructions + static_cast<int64_t>(setup_.sources.text(0).size());
}

void Elaborator::charge(int64_t work, Span span) {
  constexpr int64_t kWorkPerInstruction = 6;
  unrolling_.work += work;
  if (builder.next_instruction() <= instruction_limit() && unrolling_.work <= kWorkPerInstruction * instruction_limit())
    return;
  throw ExpansionLimitExceeded{
      {ErrorCode::kTooBig,
       fmt::format("with its functions inlined and its loops unrolled, the program exceeds {} instructions",
                   instruction_limit()),
       span,
       "a repeat is unrolled if a shape, a root, a peer, a list index or a test of the rank depends on its counter, if "
       "its values keep changing type, or if a gradient crosses it; give that repeat fewer iterations"}};
}

bool Elaborator::attempt(const std::function<void()>& work) {
  constexpr size_t kMaxErrors = 20;
  try {
    work();
    return true;
  } catch (const AlreadyDiagnosed&) {
    return false;
  } catch (const Refusal& refusal) {
    for (Diagnostic error : refusal.diagnostics) {
      // What goes wrong after an assertion has failed is what that assertion was there to prevent.
      const bool follows_assertion = !errors.empty() && errors.back().code == ErrorCode::kFailedAssertion;
      if (errors.size() >= kMaxErrors || follows_assertion || is_reported(error, errors)) continue;
      for (int at = at_.frame; at != 0; at = builder.graph.frames[at].parent) {
        const CallFrame& frame = builder.graph.frames[at];
        std::erase_if(error.causes,
                      [&](const Label& label) { return label.span == frame.span && label.kind == Label::kViaCall; });
        if (!frame.is_repeat) error.causes.push_back({frame.span, frame.label(), Label::kCallStack});
        if (frame.is_repeat && frame.iteration > 0)
          error.causes.push_back(
              {frame.span, fmt::format("in iteration {}, counting from 0", frame.iteration), Label::kCallStack});
      }
      errors.push_back(std::move(error));
    }
    return false;
  }
}

void Elaborator::run_program() {
  for (const NamedInput& named : setup_.named_inputs) {
    Object& bound = globals_[named.name.text];
    set_location(named.name.span);
    attempt([&] { bound = named.tree.to_object([&](int i) { return emit_input(builder, setup_.inputs[i], i); }); });
  }
  run_steps(own_steps());
}

void Elaborator::refuse_handle_as_output(const Object& handle, const std::string& name, Span span) const {
  const Span call = calls_.issued(handle.handle()).location.span;
  throw Refusal(Diagnostic{.code = ErrorCode::kMissingWait,
                           .message = fmt::format("the output {} is the handle of this call, not its value", name),
                           .span = call,
                           .help = fmt::format("wait for it in a later step, and keep the result of wait({})", name),
                           .why = "a call with async=true may not have finished",
                           .causes = {{span, "it is compared here"}},
                           .fix = {{call, fmt::format("wait({})", setup_.sources.text(call))}}});
}

void Elaborator::require_all_waited_for() {
  if (errors.empty()) attempt([&] { calls_.require_all_waited_for(); });
}

std::set<std::string> Elaborator::names_bound_by(const syntax::Step& step) {
  std::set<std::string> names;
  for (const syntax::Word& name : step.names) names.insert(name.text);
  names.merge(names_bound_by(step.body));
  names.merge(names_bound_by(step.otherwise));
  return names;
}

std::set<std::string> Elaborator::names_bound_by(std::span<const syntax::Step> steps) {
  std::set<std::string> names;
  for (const syntax::Step& step : steps) names.merge(names_bound_by(step));
  return names;
}

void Elaborator::roll_back(const Checkpoint& to) {
  errors.resize(to.errors);
  gradient_probes_.forget_from(static_cast<ValueId>(to.builder.values));
  calls_.roll_back(to.calls);
  builder.roll_back(to.builder);
}

std::optional<Object> Elaborator::run_steps(const std::vector<syntax::Step>& steps) {
  const bool are_together = calls_.session == nullptr && builder.active().is_all() && !evaluates_constants();
  for (size_t next = 0; next < steps.size();) {
    const size_t first = next;
    const bool may_diverge = are_together && is_per_rank(steps[next]);
    if (std::optional<Object> result = may_diverge ? run_together_or_apart(steps, next) : run_step_of(steps, next++))
      return result;
    if (may_diverge && !at_.per_rank && has_names_by_rank_)
      place_names_of_some_ranks(std::span(steps).subspan(first, next - first));
  }
  return std::nullopt;
}

std::optional<Object> Elaborator::run_step_of(const std::vector<syntax::Step>& steps, size_t index) {
  const syntax::Step& step = steps[index];
  const PositionGuard guard(*this, step.span);
  at_.step = step.span;
  const bool ends_with_its_body = step.kind == syntax::Step::kPerRank || step.kind == syntax::Step::kIf;
  at_.is_continued =
      is_per_rank(step) &&
      (!ends_with_its_body || (index + 1 < steps.size() ? is_per_rank(steps[index + 1]) : at_.is_continued));
  if (step.kind == syntax::Step::kReturn) {
    Object result;
    attempt([&] { result = evaluate_all(step.values); });
    return result;
  }
  if (step.kind == syntax::Step::kPerRank) {
    at_.per_rank = true;
    return run_steps(step.body);
  }
  if (!attempt([&] { run_step(step); })) {
    for (const std::string& name : names_bound_by(step)) (*at_.scope)[name] = Object();
  }
  return std::nullopt;
}

void Elaborator::run_step(const syntax::Step& step) {
  if (step.kind == syntax::Step::kBind) bind(step);
  if (step.kind == syntax::Step::kRepeat) run_loop(step);
  if (step.kind == syntax::Step::kIf) run_if(step);
  if (step.kind == syntax::Step::kAssert) run_assert(step);
}

void Elaborator::assign(const std::string& name, Object value) {
  (*at_.scope)[name] = std::move(value);
  if (!merged_names_.empty()) at_.scope->erase(bound_key(name));
}

Elaborator::State Elaborator::state_of(const std::set<std::string>& names) const {
  State state;
  const auto add = [&](const std::string& key) {
    if (const auto bound = at_.scope->find(key); bound != at_.scope->end()) state.insert(*bound);
  };
  for (const std::string& name : names) {
    add(name);
    add(bound_key(name));
  }
  for (const auto& [key, term] : step_memory_) state.emplace(kMemoryPrefix + key, term);
  return state;
}

void Elaborator::restore(const std::set<std::string>& names, const State& state) {
  for (const std::string& name : names) {
    at_.scope->erase(name);
    at_.scope->erase(bound_key(name));
  }
  step_memory_.clear();
  for (const auto& [name, object] : state) {
    if (name[0] == kMemoryPrefix) {
      step_memory_[name.substr(1)] = object.term();
    } else {
      (*at_.scope)[name] = object;
    }
  }
}

Object Elaborator::evaluate_all(const std::vector<syntax::Expr>& values) {
  return values.size() == 1 ? evaluate(values[0]) : evaluate_list(values, at_.step, &Elaborator::evaluate);
}

void Elaborator::bind(const syntax::Step& step) {
  const Object value = evaluate_all(step.values);
  const size_t given = value.kind() == Object::kList ? value.items().size() : 1;
  if (step.names.size() > 1 && given != step.names.size()) {
    if (value.kind() == Object::kHandle) {
      refuse(ErrorCode::kMissingWait, step.span, fmt::format("there are {} names for one handle", step.names.size()),
             "assign the handle to one name, and assign the result of wait(handle) to these names");
    }
    refuse(ErrorCode::kResultCount, step.span,
           fmt::format("there are {} names for {} value{}", step.names.size(), given, given == 1 ? "" : "s"),
           "write one name for each value");
  }
  set_location(step.span);
  int part = 0;
  for (size_t i = 0; i < step.names.size(); ++i) {
    const Object& one = step.names.size() == 1 ? value : value.items()[i];
    probe_binding(step.names[i].text, one, (*at_.scope)[step.names[i].text], step.site, part);
    assign(step.names[i].text, one);
  }
}

// Of a list that grows, only the new entries get a probe.
void Elaborator::probe_binding(const std::string& name, const Object& value, const Object& earlier, int site,
                               int& part) {
  if (value.kind() == Object::kTerm) builder.probe({op::Probe::kBinding, name, site, part++}, value.term());
  if (!value.is_tree()) return;
  for (size_t i = 0; i < value.items().size(); ++i) {
    const Object& item = value.items()[i];
    const bool had_it = earlier.kind() == value.kind() && i < earlier.items().size() &&
                        (value.kind() == Object::kList || earlier.fields()[i] == value.fields()[i]);
    const Object before = had_it ? earlier.items()[i] : Object();
    if (item.is_number() || (item.is_tensor() && before.is_tensor() && before.term().id() == item.term().id())) {
      ++part;
    } else {
      probe_binding(name + value.path_of(i), item, before, site, part);
    }
  }
  charge(0, at_.step);
}

}  // namespace spmdrun

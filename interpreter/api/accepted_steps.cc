// The search follows the error into blocks, loops, functions and at last the expression at fault. At each level it
// drops all that comes later and compiles what is left. The longest program that compiles is the result.
//
// The steps that it adds have no place in the source, so the page leaves them out, and names with a space, so that they
// hide none of the user's.
#include "interpreter/api/accepted_steps.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "interpreter/compiler/schedule_collectives.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/text.h"

namespace spmdrun {
namespace {

using syntax::Expr;
using SyntaxStep = syntax::Step;
using SyntaxSteps = std::vector<SyntaxStep>;

constexpr int kMaxCompilations = 48;
constexpr int64_t kMaxWholeIterations = 1024;
constexpr size_t kMaxOperands = 3;
constexpr size_t kMaxAddedWaits = 8;

Expr number_expr(int64_t value, Span span) { return {.span = span, .number = Scalar::integer(value)}; }
Expr name_expr(std::string name, Span span) { return {.kind = Expr::kName, .span = span, .text = std::move(name)}; }
Expr exceeds(Expr count, int64_t limit) {
  const Span span = count.span;
  return {.kind = Expr::kBinary, .span = span, .text = ">", .items = {std::move(count), number_expr(limit, span)}};
}
SyntaxStep assignment(std::string name, Expr value, Span span = {}) {
  return {.span = span, .site = value.site, .names = {{std::move(name), value.span}}, .values = {std::move(value)}};
}

bool step_contains(const SyntaxStep& step, Span span) {
  const auto contains = [&](const SyntaxStep& inner) { return step_contains(inner, span); };
  return step.span.contains(span) || std::ranges::any_of(step.body, contains) ||
         std::ranges::any_of(step.otherwise, contains) ||
         std::ranges::any_of(step.values, [&](const Expr& value) { return value.span.contains(span); });
}

class AcceptedStepsSearch {
 public:
  explicit AcceptedStepsSearch(const Compiled& refused) : refused_(refused) {
    for (const Label& cause : error_.causes) {
      if (cause.kind == Label::kCallStack) stack_.push_back(cause.span);
    }
    // A program must have an output, and one that is a constant needs none of the steps.
    tree_.steps = tree_.reference = {assignment(" output", number_expr(0, error_.span))};
    tree_.outputs = {{" output", error_.span}};
    tree_.expect.clear();
    tree_.budget.clear();
  }

  std::optional<AcceptedSteps> find() {
    if (accept()) follow(original_.steps);
    return std::move(best_);
  }

 private:
  // The step of the list that has the error, or a call that leads to it, and that place.
  std::pair<const SyntaxStep*, Span> locate(const SyntaxSteps& steps) const {
    for (const Span span : stack_) {
      const auto step = std::ranges::find_if(steps, [&](const SyntaxStep& each) { return step_contains(each, span); });
      if (step != steps.end()) return {&*step, span};
    }
    return {};
  }

  void follow(const SyntaxSteps& steps) {
    const auto [step, span] = locate(steps);
    const size_t earlier = step == nullptr ? steps.size() : step - steps.data();
    if (step != nullptr && best_) best_->refusal.step = point_.step = step->span;
    tail_->insert(tail_->end(), steps.data(), steps.data() + earlier);
    // A send whose recv is in the refused step cannot stand alone, so steps are dropped until the rest can.
    for (size_t left = earlier; left > 0 && !accept(); --left) {
      tail_->pop_back();
      point_.skips_steps = true;
    }
    if (point_.skips_steps) return stop_early();
    if (step == nullptr) return show_refused_output();
    for (const Expr& value : step->values) {
      if (value.span.contains(span)) return follow(value, span);
    }
    if (step->span.contains(span)) return;
    if (step->kind == SyntaxStep::kRepeat) return follow_repeat(*step);
    const bool is_in_else = locate(step->otherwise).first != nullptr;
    open({.kind = step->kind, .span = step->span, .site = step->site, .values = step->values}, is_in_else);
    follow(is_in_else ? step->otherwise : step->body);
  }

  // The search has not reached the error, so the step that it is at may be only a block around the error.
  void stop_early() {
    page::RefusalPoint& refusal = best_.value().refusal;
    refusal.skips_steps = true;
    if (!refusal.step.contains(error_.span)) refusal.step = {};
  }

  // Adds an empty block, in which the later steps will stand.
  void open(SyntaxStep block, bool is_in_else = false) {
    SyntaxStep& added = tail_->emplace_back(std::move(block));
    tail_ = is_in_else ? &added.otherwise : &added.body;
  }

  // The iterations before the refused one stay a loop, and the start of the refused one follows them.
  void follow_repeat(const SyntaxStep& loop) {
    const Span span = loop.values[0].span;
    const Expr count = name_expr(" count", span);
    tail_->push_back(assignment(count.text, loop.values[0]));
    tail_->emplace_back(loop).schedule = PipelineSchedule::kNone;
    const auto limit_to = [&](int64_t most) {
      tail_->back().values = {
          {Expr::kConditional, span, 0, {}, "", {exceeds(count, most), number_expr(most, span), count}}};
    };
    // A binary search, once doubling has found a count that is refused.
    int64_t accepted = 0;
    std::optional<int64_t> refused;
    bool is_same_error = false;
    while (refused ? *refused - accepted > 1 : accepted < kMaxWholeIterations) {
      const int64_t tried = refused ? (accepted + *refused) / 2 : std::max<int64_t>(1, 2 * accepted);
      limit_to(tried);
      if (accept()) {
        accepted = tried;
      } else {
        refused = tried;
        is_same_error = std::ranges::any_of(
            errors_, [&](const Diagnostic& other) { return other.code == error_.code && other.span == error_.span; });
      }
    }
    // Otherwise the refused iteration is not known, and the values of another would mislead.
    if (!is_same_error) return stop_early();
    limit_to(accepted);
    if (accepted == 0) tail_->pop_back();
    point_.iterations.push_back(accepted);
    best_->refusal.iterations = point_.iterations;
    open({.kind = SyntaxStep::kIf, .span = loop.span, .site = loop.site, .values = {exceeds(count, accepted)}});
    for (const syntax::Word& index : loop.names) tail_->push_back(assignment(index.text, number_expr(accepted, span)));
    follow(loop.body);
  }

  // `expr` contains `span`.
  void follow(const Expr& expr, Span span) {
    const auto inner = std::ranges::find_if(expr.items, [&](const Expr& item) { return item.span.contains(span); });
    const bool is_deeper = inner != expr.items.end() && !inner->items.empty();
    const bool may_be_skipped = inner != expr.items.end() && inner != expr.items.begin();
    if (may_be_skipped && expr.kind == Expr::kConditional) {
      open({.kind = SyntaxStep::kIf, .span = expr.span, .site = expr.site, .values = {expr.items[0]}},
           inner != expr.items.begin() + 1);
      return follow(*inner, span);
    }
    if (may_be_skipped && (expr.text == "and" || expr.text == "or")) return;
    if (is_deeper) return follow(*inner, span);
    const auto callee = std::ranges::find_if(original_.functions, [&](const syntax::Function& function) {
      return expr.kind == Expr::kCall && function.name.text == expr.text && locate(function.body).first != nullptr;
    });
    if (callee != original_.functions.end() && span != error_.span) return follow_call(expr, *callee);
    show_operands(expr.kind == Expr::kName ? std::vector{expr} : expr.items);
  }

  // Other calls need the whole function, so this one gets a copy.
  void follow_call(Expr call, const syntax::Function& function) {
    call.text += " up to the error";
    tail_->push_back(assignment(" result", call));
    syntax::Function& copy = tree_.functions.emplace_back(
        syntax::Function{{call.text, function.name.span}, function.parameters, function.defaults});
    copy.body = {{.kind = SyntaxStep::kIf, .span = call.span, .values = {exceeds(number_expr(1, call.span), 0)}},
                 {.kind = SyntaxStep::kReturn, .values = {number_expr(0, call.span)}}};
    tail_ = &copy.body[0].body;
    follow(function.body);
  }

  void show_refused_output() {
    for (const syntax::Word& output : original_.outputs) {
      if (output.span.contains(error_.span)) show_operands({name_expr(output.text, output.span)});
    }
  }

  // Gives each operand that is accepted a step of its own, and then assigns them all again at `operands`.
  void show_operands(const std::vector<Expr>& operands) {
    point_.operands = {error_.span.source, error_.span.begin, error_.span.begin};
    SyntaxStep all = {.span = point_.operands};
    for (Expr operand : operands) {
      const bool is_option = !operand.keyword.text.empty() && operand.keyword.text != "like";
      const bool is_name = operand.kind == Expr::kName;
      if (is_option || (!is_name && operand.items.empty()) || all.names.size() == kMaxOperands) continue;
      if (operand.kind == Expr::kSlice) continue;
      operand.keyword = {};
      const std::string name = is_name ? operand.text : syntax::excerpt(refused_.sources.text(operand.span));
      const size_t before = tail_->size();
      if (!is_name) tail_->push_back(assignment(name, operand, operand.span));
      SyntaxStep& more = tail_->emplace_back(all);
      // Under its old name, the entries of a list would not count as assigned again.
      more.names.push_back({" " + name, operand.span});
      more.values.push_back(name_expr(name, operand.span));
      const bool is_accepted = accept();
      if (is_accepted) all = tail_->back();
      tail_->resize(is_accepted ? tail_->size() - 1 : before);
    }
  }

  // Compiles the tree, and keeps the result if there is no error. A call with async=true gets the wait that it lacks.
  bool accept() {
    const size_t size = tail_->size();
    bool is_accepted = compile();
    while (!is_accepted && tail_->size() < size + kMaxAddedWaits && add_missing_wait()) is_accepted = compile();
    tail_->resize(size);
    return is_accepted;
  }

  bool add_missing_wait() {
    if (errors_.empty() || errors_[0].code != ErrorCode::kMissingWait) return false;
    const Span call = errors_[0].span;
    const auto step = std::ranges::find_if(*tail_, [&](const SyntaxStep& each) {
      return each.kind == SyntaxStep::kBind && each.names.size() == 1 && each.span.contains(call);
    });
    if (step == tail_->end()) return false;
    const Expr wait = {
        .kind = Expr::kCall, .span = call, .text = "wait", .items = {name_expr(step->names[0].text, call)}};
    tail_->push_back(assignment(" waited", wait));
    return true;
  }

  bool compile() {
    errors_.clear();
    if (++compilations_ > kMaxCompilations) return false;
    Compiled compiled = {refused_.path, refused_.overrides, refused_.sources, true, refused_.mesh};
    const std::optional<Error> error = attempt([&] {
      CheckedProgram& program = compiled.program.emplace(check_program(tree_, compiled.overrides, compiled.sources));
      schedule_collectives(program.graph);
      for (const Output& output : program.outputs) compiled.outputs.push_back(output.value);
    });
    if (error) errors_ = error->diagnostics;
    if (!error) best_ = AcceptedSteps{std::move(compiled), point_};
    return !error;
  }

  const Compiled& refused_;
  const syntax::Program& original_ = *refused_.tree;
  const Diagnostic& error_ = refused_.error.value().diagnostics.front();
  std::vector<Span> stack_ = {error_.span};  // the error's place, and then those of the calls around it
  syntax::Program tree_ = original_;
  SyntaxSteps* tail_ = &tree_.steps;  // the innermost list, whose steps run last
  page::RefusalPoint point_ = {error_.span};
  std::optional<AcceptedSteps> best_;
  std::vector<Diagnostic> errors_;  // of the latest compilation
  int compilations_ = 0;
};

}  // namespace

std::optional<AcceptedSteps> compile_accepted_steps(const Compiled& refused) {
  if (!refused.tree || !refused.error || refused.error->verdict != Verdict::kRefused) return std::nullopt;
  const Diagnostic& error = refused.error->diagnostics.front();
  // Compiling a program that is too big, again and again, would take too long.
  if (!error.span.exists() || error.code == ErrorCode::kTooBig) return std::nullopt;
  return AcceptedStepsSearch(refused).find();
}

}  // namespace spmdrun

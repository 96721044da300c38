#include "interpreter/fix/outline.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ops/ir/leaf_name.h"
#include "ops/library/operation.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;
using syntax::Step;

AxisSet distinct_axes_of(const Layout& layout) {
  return (only_axis(static_cast<int>(layout.placements.size())) - 1) & ~layout.axes_where(Placement::kReplicated);
}

void record(const Object& value, bool per_rank, Facts& facts) {
  const std::vector<ValueRef> terms = value.terms();
  if (terms.empty()) return;
  if (facts.kind == Facts::kUnknown) {
    facts.kind = value.is_number() ? Facts::kNumber : value.is_tensor() ? Facts::kTensor : Facts::kList;
    facts.dtype = terms[0].dtype();
    if (terms[0].is_known() && facts.is_integer()) facts.number = terms[0].known().at(0).as_integer();
    if (!terms[0].is_known()) facts.shape = terms[0].layout().local_shape(0);
  }
  facts.per_rank |= per_rank;
  for (const ValueRef& term : terms)
    facts.distinct_axes |= term.is_known() ? term.varying_axes() : distinct_axes_of(term.layout());
}

}  // namespace

bool Node::is_within(const Node& outer) const {
  return parent != nullptr && (parent == &outer || parent->is_within(outer));
}

const Node* Node::option(std::string_view keyword) const {
  const auto found =
      std::ranges::find_if(children, [&](const Node* node) { return node->expr.keyword.text == keyword; });
  return found == children.end() ? nullptr : *found;
}

std::vector<const Node*> Node::operands() const {
  std::vector<const Node*> result = children;
  std::erase_if(result, [](const Node* node) { return !node->expr.keyword.text.empty(); });
  return result;
}

bool Statement::is_inside(const Statement& repeat) const {
  return loop != nullptr && (loop == &repeat || loop->is_inside(repeat));
}

bool Statement::binds(std::string_view name) const {
  return step != nullptr && std::ranges::count(step->names, name, &syntax::Word::text) > 0;
}

Outline::Outline(const Subject& subject, std::string text, const Overrides& overrides)
    : draft_(subject, std::move(text), overrides,
             {.observe = [this](const Expr& expr, const Object& value, bool per_rank) {
               if (expr.span.source == 0) record(value, per_rank, observed_[&expr]);
             }}) {
  for (const syntax::Definition& param : draft_.tree.params) {
    Statement& statement = add_statement({.span = {0, param.name.span.begin, param.value.span.end}});
    add_node(param.value, statement, nullptr, "");
    binders_[param.name.text].push_back(&statement);
  }
  for (const syntax::Function& function : draft_.tree.functions) add_steps(function.body, {.function = &function});
  add_steps(draft_.tree.steps, {});
  sources_.resize(statements_.size());
  readers_.resize(statements_.size());
  for (const Statement& statement : statements_) link(statement);
}

Statement& Outline::add_statement(Statement statement) {
  statement.index = static_cast<int>(statements_.size());
  return statements_.emplace_back(std::move(statement));
}

void Outline::add_steps(const std::vector<Step>& steps, Statement around) {
  for (const Step& step : steps) {
    Statement inner = around;
    // An assertion states what the user wants, as an expectation does.
    if (step.kind == Step::kAssert) continue;
    if (step.kind == Step::kPerRank) {
      inner.per_rank = true;
    } else {
      around.span = step.span;
      around.step = &step;
      Statement& statement = add_statement(around);
      for (const Expr& value : step.values)
        statement.per_rank |= add_node(value, statement, nullptr, "")->facts.per_rank;
      for (const syntax::Word& name : step.names) binders_[name.text].push_back(&statement);
      (step.kind == Step::kIf ? inner.branch : inner.loop) = &statement;
    }
    add_steps(step.body, inner);
    add_steps(step.otherwise, inner);
  }
}

const Node* Outline::add_node(const Expr& expr, Statement& statement, const Node* parent, std::string_view parameter) {
  Node& node = nodes_.emplace_back(Node{expr, statement, parent, {}, observed_[&expr], parameter});
  statement.nodes.push_back(&node);
  const Operation* operation = calls_operation(node) ? find_operation(expr.text) : nullptr;
  size_t position = 0;
  for (const Expr& item : expr.items) {
    const Parameter* taker = operation != nullptr ? operation->parameter_for(position++, item.keyword.text) : nullptr;
    const std::string_view name = taker != nullptr ? taker->name : expr.kind == Expr::kList ? parameter : "";
    node.children.push_back(add_node(item, statement, &node, name));
  }
  return &node;
}

bool Outline::calls_operation(const Node& node) const {
  const auto is_called = [&](const syntax::Function& function) { return node.calls(function.name.text); };
  return node.expr.kind == Expr::kCall && find_operation(node.expr.text) != nullptr &&
         std::ranges::none_of(draft_.tree.functions, is_called) &&
         std::ranges::none_of(draft_.tree.imported_functions, is_called);
}

std::vector<const Statement*> Outline::definitions(const Statement& reader, std::string_view name) const {
  const auto binders = binders_.find(name);
  if (binders == binders_.end()) return {};
  std::vector<const Statement*> found;
  const auto add_last = [&](const auto& test) {
    const auto last = std::find_if(binders->second.rbegin(), binders->second.rend(), test);
    if (last != binders->second.rend() && std::ranges::count(found, *last) == 0) found.push_back(*last);
  };
  // A binding in a branch may not have run, and then the one before it counts.
  for (int before = reader.index;; before = found.back()->index) {
    const size_t count = found.size();
    add_last([&](const Statement* binder) {
      return binder->index < before && (binder->step == nullptr || binder->function == reader.function);
    });
    if (found.size() == count || found.back()->branch == nullptr) break;
  }
  for (const Statement* loop = reader.loop; loop != nullptr; loop = loop->loop) {
    if (!found.empty() && found[0]->is_inside(*loop) && found[0]->branch == nullptr) break;
    add_last([&](const Statement* binder) { return binder->is_inside(*loop); });
  }
  return found;
}

void Outline::add_link(const Statement& source, const Statement& reader) {
  if (&source == &reader || std::ranges::count(sources_[reader.index], &source) > 0) return;
  sources_[reader.index].push_back(&source);
  readers_[source.index].push_back(&reader);
}

void Outline::link(const Statement& reader) {
  if (reader.loop != nullptr) add_link(*reader.loop, reader);
  if (reader.branch != nullptr) add_link(*reader.branch, reader);
  for (const Node* node : reader.nodes) {
    if (node->expr.kind == Expr::kName) {
      for (const Statement* source : definitions(reader, node->expr.text)) add_link(*source, reader);
    }
    if (node->expr.kind != Expr::kCall || calls_operation(*node)) continue;
    const bool is_map = node->calls("map") && !node->children.empty();
    for (const Statement& inner : statements_) {
      if (inner.function == nullptr) continue;
      const std::string& name = inner.function->name.text;
      if (!node->calls(name) && !(is_map && node->children[0]->expr.text == name)) continue;
      if (inner.step->kind == Step::kReturn) add_link(inner, reader);
      const auto is_argument = [&](const Node* used) {
        return used->expr.kind == Expr::kName && definitions(inner, used->expr.text).empty();
      };
      if (std::ranges::any_of(inner.nodes, is_argument)) add_link(reader, inner);
    }
  }
}

Facts Outline::facts_of_binding(const Statement& statement, std::string_view name) const {
  if (statement.is_repeat()) return {Facts::kNumber, DType::kI64};
  if (statement.step != nullptr && statement.step->names.size() == 1 && statement.step->values.size() == 1)
    return statement.nodes[0]->facts;
  for (const Statement* reader : readers(statement)) {
    for (const Node* node : reader->nodes) {
      if (node->is(Expr::kName, name)) return node->facts;
    }
  }
  return {};
}

std::vector<Outline::Name> Outline::names_in_scope(const Statement& reader) const {
  // A long program would otherwise give each use of a name thousands of edits.
  constexpr size_t kMaxBoundNames = 24;
  std::vector<Name> names;
  std::set<std::string> seen = {"_"};
  const auto add = [&](const std::string& name, const Facts& facts) {
    if (seen.insert(name).second) names.push_back({name, facts});
  };
  for (int i = reader.index - 1; i >= 0 && names.size() < kMaxBoundNames; --i) {
    const Statement& earlier = statements_[i];
    if (earlier.step == nullptr || earlier.function != reader.function) break;
    for (const syntax::Word& name : earlier.step->names) add(name.text, facts_of_binding(earlier, name.text));
  }
  if (reader.function != nullptr) {
    for (const syntax::Word& parameter : reader.function->parameters) {
      const auto use = std::ranges::find_if(nodes_, [&](const Node& node) {
        return node.statement.function == reader.function && node.is(Expr::kName, parameter.text);
      });
      add(parameter.text, use == nodes_.end() ? Facts() : use->facts);
    }
  } else {
    for (const InputSource& input : draft_.program.inputs) {
      const std::string root = root_name(input.name);
      add(root, {root == input.name ? Facts::kTensor : Facts::kList, input.dtype, input.layout.local_shape(0),
                 distinct_axes_of(input.layout)});
    }
  }
  for (size_t i = 0; i < draft_.tree.params.size(); ++i) {
    const syntax::Definition& param = draft_.tree.params[i];
    const Facts used = facts_of_binding(statements_[i], param.name.text);
    const DType dtype = param.value.kind == Expr::kNumber ? param.value.number.dtype() : DType::kI64;
    add(param.name.text, used.kind != Facts::kUnknown ? used : Facts{Facts::kNumber, dtype});
  }
  return names;
}

}  // namespace spmdrun::fix

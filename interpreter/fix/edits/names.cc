// Edits that use another name which is in scope.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "interpreter/fix/edits/proposer.h"

namespace spmdrun::fix {
namespace {

constexpr EditKind kWrongName = {.cost = 1, .fault = "this is the wrong value", .may_bypass_collectives = false};

// A number may stand for a tensor with no dimensions, as a count of tokens does.
bool may_replace(const Facts& other, const Facts& used) {
  if (other.kind == Facts::kUnknown) return true;
  if ((other.kind == Facts::kList) != (used.kind == Facts::kList)) return false;
  // In f64 a cast between floats changes nothing, so leaving one out would always seem to be harmless.
  const bool are_floats =
      other.kind == Facts::kTensor && used.kind == Facts::kTensor && is_float(other.dtype) && is_float(used.dtype);
  return other.shape.size() == used.shape.size() && !(are_floats && other.dtype != used.dtype) &&
         (used.shape.empty() || is_float(other.dtype) == is_float(used.dtype));
}

// Another name in its place would have the ranks ignore their shards.
bool is_only_use_of_a_shard(const Outline& outline, const std::vector<const Node*>& uses) {
  const auto is_shard_for_it = [&](const Statement* definition) {
    return cuts(*definition->nodes[0]) && outline.readers(*definition).size() == 1;
  };
  return std::ranges::any_of(outline.definitions(uses[0]->statement, uses[0]->expr.text), is_shard_for_it);
}

void try_name(Proposer& proposer, const std::vector<const Node*>& uses, const Outline::Name& other) {
  const Node& first = *uses[0];
  if (other.text == first.expr.text || !may_replace(other.facts, first.facts)) return;
  const EditKind kind = costing_more(kWrongName, other.facts.shape == first.facts.shape ? 0 : 1);
  const std::string advice = fmt::format("use `{}` in place of `{}`", other.text, first.expr.text);
  std::vector<Edit> all;
  for (const Node* use : uses) {
    all.push_back({use->expr.span, other.text});
    proposer.add(kind, use->expr.span, {all.back()}, advice);
  }
  if (all.size() > 1) proposer.add(kind, first.expr.span, all, advice + " throughout this step");
}

// Names that one step binds are often handed on together: `block(q, keys, values)` for `block(q, k, v)`.
void try_names_bound_together(Proposer& proposer, const Node& call, const std::vector<syntax::Word>& names) {
  for (size_t first = 0; first + names.size() <= call.children.size(); ++first) {
    std::vector<Edit> edits;
    std::vector<std::string> old;
    std::vector<std::string> others;
    for (size_t i = 0; i < names.size(); ++i) {
      const Node& argument = *call.children[first + i];
      if (argument.expr.kind != syntax::Expr::kName || argument.facts.kind == Facts::kUnknown) break;
      edits.push_back({argument.expr.span, names[i].text});
      old.push_back(argument.expr.text);
      others.push_back(names[i].text);
    }
    if (edits.size() < names.size()) continue;
    proposer.add(costing_more(kWrongName, 1), {0, edits.front().span.begin, edits.back().span.end}, edits,
                 fmt::format("pass `{}` in place of `{}`", fmt::join(others, ", "), fmt::join(old, ", ")));
  }
}

}  // namespace

void use_other_names(Proposer& proposer, const Statement& statement) {
  std::map<std::string, std::vector<const Node*>> uses;
  for (const Node* node : statement.nodes) {
    if (node->expr.kind == syntax::Expr::kName && node->facts.kind != Facts::kUnknown && !is_option(*node))
      uses[node->expr.text].push_back(node);
  }
  std::erase_if(uses, [&](const auto& use) { return is_only_use_of_a_shard(proposer.outline, use.second); });
  if (uses.empty()) return;
  std::set<int> binders;
  for (const Outline::Name& other : proposer.outline.names_in_scope(statement)) {
    for (const auto& [name, nodes] : uses) try_name(proposer, nodes, other);
    for (const Statement* binder : proposer.outline.definitions(statement, other.text)) {
      if (binder->step == nullptr || binder->step->names.size() < 2 || !binders.insert(binder->index).second) continue;
      for (const Node* node : statement.nodes) {
        if (node->expr.kind == syntax::Expr::kCall) try_names_bound_together(proposer, *node, binder->step->names);
      }
    }
  }
}

}  // namespace spmdrun::fix

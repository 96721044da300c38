// Edits that use another name which is in scope.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "interpreter/fix/edits/proposer.h"

namespace spmdrun::fix {
namespace {

constexpr EditKind kWrongName = {1, "this is the wrong value"};

// A number may stand for a tensor with no dimensions, as a count of tokens does.
bool may_replace(const Facts& other, const Facts& used) {
  if (other.kind == Facts::kUnknown) return true;
  if ((other.kind == Facts::kList) != (used.kind == Facts::kList)) return false;
  return other.shape.size() == used.shape.size() &&
         (used.shape.empty() || is_float(other.dtype) == is_float(used.dtype));
}

// Another name in its place would have the ranks ignore their shards.
bool is_only_use_of_a_shard(const Outline& outline, const std::vector<const Node*>& uses) {
  const auto is_shard_for_it = [&](const Statement* definition) {
    const Node& value = *definition->nodes[0];
    return (value.calls("shard") || value.calls("scatter")) && outline.readers(*definition).size() == 1;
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

}  // namespace

void use_other_names(Proposer& proposer, const Statement& statement) {
  std::map<std::string, std::vector<const Node*>> uses;
  for (const Node* node : statement.nodes) {
    if (node->expr.kind == syntax::Expr::kName && node->facts.kind != Facts::kUnknown && !is_option(*node))
      uses[node->expr.text].push_back(node);
  }
  std::erase_if(uses, [&](const auto& use) { return is_only_use_of_a_shard(proposer.outline, use.second); });
  if (uses.empty()) return;
  for (const Outline::Name& other : proposer.outline.names_in_scope(statement)) {
    for (const auto& [name, nodes] : uses) try_name(proposer, nodes, other);
  }
}

}  // namespace spmdrun::fix

// Edits that add a collective, or put another in its place.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "interpreter/fix/edits/proposer.h"
#include "ops/ir/leaf_name.h"
#include "ops/library/operation.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;

constexpr EditKind kMissingReduction = {3, "each rank computes this from its own data only"};
constexpr EditKind kMissingSync = {3, "the gradient of this value is not summed over the ranks"};
constexpr EditKind kMissingTransfer = {
    .cost = 6, .fault = "the other ranks' data is needed here", .only_beside_the_cause = true};
constexpr EditKind kMissingStep = {5, "a collective is missing after this"};
constexpr EditKind kMissingBroadcast = {
    .cost = 0, .fault = "each rank has its own value of this input", .acts_at_a_distance = true};
constexpr EditKind kWrongCollective = {2, "this is the wrong collective"};

// A collective, without its operand and its axes.
struct Wrapper {
  EditKind kind;
  std::string callee;
  std::string options;  // each after a comma
  std::string verb;     // "sum it over"
  bool has_adjoint = true;
};

std::vector<Wrapper> all_reduces(const Facts& facts, bool per_rank) {
  std::vector<Wrapper> wrappers = {{kMissingReduction, "all_reduce", "", "sum it over"}};
  if (per_rank && is_float(facts.dtype))
    wrappers.push_back({kMissingReduction, "all_reduce", ", op=avg", "average it over"});
  wrappers.push_back({kMissingReduction, "all_reduce", ", op=max", "take its maximum over", false});
  wrappers.push_back({kMissingReduction, "all_reduce", ", op=min", "take its minimum over", false});
  return wrappers;
}

// Whether a mean or a sum around it has no other operand that differs between ranks. Gathering it would then have every
// rank do all the work, where an all_reduce belongs.
bool is_all_that_is_summed(const Node& node) {
  const Node* sum = node.parent;
  while (sum != nullptr && !sum->calls("mean") && !sum->calls("sum")) sum = sum->parent;
  return sum != nullptr && std::ranges::none_of(node.statement.nodes, [&](const Node* other) {
           return other->expr.kind == Expr::kName && other->facts.distinct_axes != 0 && other->is_within(*sum) &&
                  other != &node && !other->is_within(node);
         });
}

// Those that change a shape or an owner. Outside per_rank the checker finds a missing one.
std::vector<Wrapper> transfers(const Proposer& proposer, const Node& node, AxisSet axes) {
  std::vector<Wrapper> wrappers;
  const Shape& shape = node.facts.shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    const std::string dim = fmt::format(", dim={}", d);
    if (!is_all_that_is_summed(node)) {
      if (d == 0) wrappers.push_back({kMissingTransfer, "all_gather", "", "gather it from"});
      wrappers.push_back({kMissingTransfer, "all_gather", dim, "gather it from"});
    }
    if ((node.parent != nullptr && !node.is_variable()) || shape[d] < proposer.outline.mesh().group_size(axes))
      continue;
    wrappers.push_back({kMissingTransfer, "reduce_scatter", dim, "sum it and scatter the sum over"});
    wrappers.push_back(
        {kMissingTransfer, "reduce_scatter", dim + ", op=avg", "average it and scatter the average over"});
    for (size_t joined = 0; joined < shape.size(); ++joined) {
      wrappers.push_back({costing_more(kMissingTransfer, 2), "all_to_all",
                          fmt::format("{}, concat_dim={}", dim, joined), "exchange its shards among"});
    }
  }
  if (node.parent != nullptr && !node.is_variable()) return wrappers;
  const std::string last = proposer.call_on_axes("size", axes).text + " - 1";
  wrappers.push_back({kMissingTransfer, "broadcast", ", root=0", "broadcast the first rank's value to"});
  wrappers.push_back({kMissingTransfer, "broadcast", ", root=" + last, "broadcast the last rank's value to"});
  wrappers.push_back({kMissingTransfer, "shift", "", "pass it to the next rank in the ring of"});
  wrappers.push_back({kMissingTransfer, "shift", ", by=-1", "pass it to the previous rank in the ring of"});
  return wrappers;
}

void wrap(Proposer& proposer, const Node& node, const Wrapper& wrapper, AxisSet axes, int cost) {
  proposer.add_with_gradient_rules(wrapper.has_adjoint, [&](const std::string& rule) {
    const auto around = [&](const std::string& operand) {
      return fmt::format("{}({}{}{}{})", wrapper.callee, operand, wrapper.options, proposer.axis_option(axes), rule);
    };
    return proposer.make(
        costing_more(wrapper.kind, cost), node.expr.span,
        {proposer.rewriter.replace(node, {around(proposer.rewriter.text(node.expr.span))})},
        fmt::format("{} {}: write {}", wrapper.verb, proposer.ranks_text(axes), as_code(around(proposer.brief(node)))));
  });
}

// Megatron's `f`: where a replicated value meets the rank's own, or goes into a function.
void add_gradient_sync(Proposer& proposer, const Node& node, AxisSet axes) {
  const Wrapper sync = {kMissingSync, "sync_grad", "", "sum its gradient over"};
  const bool spreads = node.parent == nullptr || (node.parent->facts.distinct_axes & axes) != 0 ||
                       (node.parent->expr.kind == Expr::kCall && !proposer.outline.calls_operation(*node.parent));
  if (!spreads || node.facts.kind == Facts::kNumber || !is_float(node.facts.dtype)) return;
  wrap(proposer, node, sync, axes, 0);

  // Several uses in one step, as for the projections of q, k and v.
  std::vector<Edit> edits;
  const std::string synced = fmt::format("sync_grad({}{})", node.expr.text, proposer.axis_option(axes));
  for (const Node* use : node.statement.nodes) {
    if (node.expr.kind == Expr::kName && use->is(Expr::kName, node.expr.text) && proposer.is_value(*use))
      edits.push_back({use->expr.span, synced});
  }
  if (edits.size() < 2 || edits[0].span != node.expr.span) return;
  proposer.add(
      costing_more(kMissingSync, 1), node.expr.span, edits,
      fmt::format("{} {}: write {} throughout this step", sync.verb, proposer.ranks_text(axes), as_code(synced)));
}

// "max" or "min" if the expression gives one of those, and otherwise "".
std::string_view extreme_in(const Outline& outline, const Node& node) {
  if (node.calls("max") || node.calls("min")) return node.expr.text;
  if (node.calls("detach") || node.calls("cast") || node.calls("unsqueeze"))
    return extreme_in(outline, *node.children[0]);
  if (node.expr.kind != Expr::kName) return "";
  const std::vector<const Statement*> definitions = outline.definitions(node.statement, node.expr.text);
  const bool is_earlier = definitions.size() == 1 && definitions[0]->index < node.statement.index;
  return is_earlier ? extreme_in(outline, *definitions[0]->nodes[0]) : "";
}

bool takes_gradients(const Outline& outline) {
  return std::ranges::any_of(outline.draft().program.graph.locations, &Location::backward);
}

// The names that a loop leaves behind, or that a step binds together with others. No expression stands for those.
std::vector<Outline::Name> names_without_expression(const Outline& outline, const Statement& statement) {
  std::vector<Outline::Name> names;
  std::set<std::string> seen = {"_"};
  for (size_t i = statement.index; i < outline.statements().size(); ++i) {
    const Statement& binder = outline.statements()[i];
    if (&binder != &statement && !binder.is_inside(statement)) break;
    if (binder.is_repeat() || (&binder == &statement && binder.step->names.size() < 2)) continue;
    for (const syntax::Word& name : binder.step->names) {
      if (seen.insert(name.text).second) names.push_back({name.text, outline.facts_of_binding(binder, name.text)});
    }
  }
  return names;
}

bool reads(const Statement& statement, const std::string& name) {
  return std::ranges::any_of(statement.nodes, [&](const Node* node) { return node->is(Expr::kName, name); });
}

// The first step of the program that reads one of these names, or the outermost loop around it.
const Statement* first_to_read(const Outline& outline, const std::vector<std::string>& names) {
  for (const Statement& statement : outline.statements()) {
    const auto is_read = [&](const std::string& name) { return reads(statement, name); };
    if (statement.step == nullptr || statement.function != nullptr || std::ranges::none_of(names, is_read)) continue;
    const Statement* outermost = &statement;
    while (outermost->loop != nullptr) outermost = outermost->loop;
    return outermost;
  }
  return nullptr;
}

std::vector<std::string> alternatives_to(std::string_view callee) {
  if (callee == "all_reduce") return {"reduce_scatter", "all_gather", "sync_grad"};
  if (callee == "reduce" || callee == "sync_grad") return {"all_reduce"};
  if (callee == "gather") return {"all_gather"};
  if (callee == "all_gather") return {"all_reduce"};
  if (callee == "reduce_scatter") return {"all_reduce", "shard"};
  if (callee == "shard" || callee == "scatter") return {"reduce_scatter"};
  if (callee == "broadcast" || callee == "replicate") return {"all_reduce", "all_gather"};
  return {};
}

}  // namespace

void add_reductions(Proposer& proposer, const Statement& statement) {
  const bool has_gradients = takes_gradients(proposer.outline);
  // Of two edits that tie, the inner one is nearer the cause: `w - all_reduce(g)`, and not `all_reduce(w - g)`.
  for (size_t i = statement.nodes.size(); i-- > 0;) {
    const Node* node = statement.nodes[i];
    if (!proposer.is_value(*node)) continue;
    const int cost = proposer.cost_of_changing(*node);
    const Facts& facts = node->facts;
    for (const AxisSet axes : proposer.groups()) {
      if ((axes & facts.distinct_axes) == 0 && has_gradients) add_gradient_sync(proposer, *node, axes);
      if ((axes & ~facts.distinct_axes) != 0) continue;
      for (const Wrapper& wrapper : all_reduces(facts, facts.per_rank)) {
        // Any common number will do for the shift in a softmax, but only the maximum keeps it in range.
        const std::string_view extreme = extreme_in(proposer.outline, *node);
        const bool is_unlike = !extreme.empty() && !wrapper.options.ends_with(extreme);
        wrap(proposer, *node, wrapper, axes, cost + (is_unlike ? 4 : 0));
      }
    }
  }
}

// Here the outer of two edits that tie is the better, since the ranks share more of the work before a later gather.
void add_transfers(Proposer& proposer, const Statement& statement) {
  for (const Node* node : statement.nodes) {
    if (!proposer.is_value(*node) || !node->facts.per_rank || node->facts.kind == Facts::kNumber) continue;
    for (const AxisSet axes : proposer.groups()) {
      if ((axes & ~node->facts.distinct_axes) != 0) continue;
      for (const Wrapper& wrapper : transfers(proposer, *node, axes)) wrap(proposer, *node, wrapper, axes, 0);
    }
  }
}

void add_reducing_steps(Proposer& proposer, const Statement& statement) {
  if (statement.step == nullptr) return;
  for (const Outline::Name& name : names_without_expression(proposer.outline, statement)) {
    for (const AxisSet axes : proposer.groups()) {
      if (name.facts.kind != Facts::kUnknown && (axes & ~name.facts.distinct_axes) != 0) continue;
      for (const Wrapper& wrapper : all_reduces(name.facts, statement.per_rank)) {
        proposer.add_with_gradient_rules(wrapper.has_adjoint, [&](const std::string& rule) {
          const std::string value =
              fmt::format("all_reduce({}{}{}{})", name.text, wrapper.options, proposer.axis_option(axes), rule);
          return proposer.make(kMissingStep, statement.span,
                               {proposer.rewriter.insert_after(statement, {name.text, value})},
                               fmt::format("add the step {} after this {}", as_code(name.text + ": " + value),
                                           statement.is_repeat() ? "loop" : "one"));
        });
      }
    }
  }
}

// A ring often passes on the keys and forgets the values.
void shift_other_names(Proposer& proposer, const Statement& statement) {
  if (statement.step == nullptr || statement.loop == nullptr || statement.step->kind != syntax::Step::kBind) return;
  const Node& call = *statement.nodes[0];
  if (!call.calls("shift")) return;
  std::string options;
  for (const Node* argument : call.children) {
    const std::string& keyword = argument->expr.keyword.text;
    if (!keyword.empty()) options += fmt::format(", {}={}", keyword, proposer.rewriter.text(argument->expr.span));
  }
  for (const Outline::Name& name : proposer.outline.names_in_scope(statement)) {
    if (statement.binds(name.text) || name.facts.distinct_axes == 0) continue;
    const std::string value = fmt::format("shift({}{})", name.text, options);
    proposer.add(kMissingStep, statement.span, {proposer.rewriter.insert_after(statement, {name.text, value})},
                 fmt::format("pass on `{}` as well: add the step {} after this one", name.text,
                             as_code(name.text + ": " + value)));
  }
}

void broadcast_inputs(Proposer& proposer, const Statement& statement) {
  const Draft& draft = proposer.outline.draft();
  std::map<AxisSet, std::vector<std::string>> together;
  std::map<std::string, Span> declarations;
  std::vector<std::pair<AxisSet, std::vector<std::string>>> choices;
  for (const InputSource& input : draft.program.inputs) {
    const AxisSet axes = input.layout.axes_where(Placement::kVarying);
    const std::string name = root_name(input.name);
    if (axes == 0 || !declarations.emplace(name, input.span).second) continue;
    together[axes].push_back(name);
    choices.push_back({axes, {name}});
  }
  std::ranges::copy_if(together, std::back_inserter(choices), [](const auto& some) { return some.second.size() > 1; });
  for (const auto& [axes, names] : choices) {
    if (first_to_read(proposer.outline, names) != &statement) continue;
    const std::string list = fmt::format("{}", fmt::join(names, ", "));
    const std::string value = fmt::format("broadcast({}, root=0{})", list, proposer.axis_option(axes));
    proposer.add(kMissingBroadcast, declarations[names[0]],
                 {proposer.rewriter.insert_before(statement, {list, value, !statement.per_rank})},
                 fmt::format("give {} the same {} first, with the per_rank step {}", proposer.ranks_text(axes),
                             join_words(names, "and"), as_code(list + ": " + value)));
  }
}

void swap_collectives(Proposer& proposer, const Statement& statement) {
  for (const Node* call : statement.nodes) {
    if (!proposer.is_collective(*call)) continue;
    for (const std::string& callee : alternatives_to(call->expr.text)) {
      const Operation& operation = *find_operation(callee);
      const Span span = call->expr.span;
      std::vector<Edit> edits = {{{0, span.begin, static_cast<uint32_t>(span.begin + call->expr.text.size())}, callee}};
      for (const Node* argument : call->children) {
        const std::string& keyword = argument->expr.keyword.text;
        if (!keyword.empty() && operation.parameter_for(0, keyword) == nullptr)
          edits.push_back(proposer.rewriter.set_option(*call, keyword, ""));
      }
      const std::string swapped = proposer.rewriter.code(*call, edits).text;
      const bool gains_op = operation.parameter_for(0, "op") != nullptr && call->option("op") == nullptr;
      for (const std::string_view op : {"", ", op=avg"}) {
        if (!op.empty() && !gains_op) continue;
        proposer.add_with_gradient_rules(true, [&](const std::string& rule) {
          const std::string text = fmt::format("{}{}{})", swapped.substr(0, swapped.size() - 1), op, rule);
          return proposer.make(kWrongCollective, span, {{span, text}},
                               fmt::format("use {} in place of {}: write {}", callee, call->expr.text, as_code(text)));
        });
      }
    }
  }
}

}  // namespace spmdrun::fix

// Edits that bring size() or rank() into a calculation, or take them out.
#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "interpreter/fix/edits/proposer.h"
#include "ops/library/operation.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;

constexpr EditKind kTypedSize = {
    .cost = 0, .fault = "the single-device run uses this fixed number too", .replaces_literal = true};
constexpr EditKind kWrongFactor = {1, "this factor does not belong here"};
constexpr EditKind kWrongCount = {1, "this count is off by one"};
constexpr EditKind kMissingFactor = {3, "a factor is missing here"};
constexpr EditKind kLocalLength = {0, "this is the length of one rank's local tensor"};
constexpr EditKind kWrongOffset = {1, "this offset does not belong here"};
constexpr EditKind kMissingOffset = {3, "this lacks the rank's offset"};

bool has_call(const Node& node, std::string_view callee) {
  return node.calls(callee) ||
         std::ranges::any_of(node.children, [&](const Node* child) { return has_call(*child, callee); });
}

bool is_second_of(const Node& node, std::string_view symbol) {
  return node.parent != nullptr && node.parent->is_operator(symbol) && node.parent->children[1] == &node;
}

// On two ranks every 1 is `size() - 1`, and few are meant so.
bool may_count_ranks(const Node& literal) {
  return literal.parent == nullptr || is_among(literal.parameter, {"root", "to", "by"}) ||
         has_call(*literal.parent, "rank");
}

// In a loop over two micro-batches, `loss / 2` is not about two ranks.
bool averages_over_a_loop(const Proposer& proposer, const Statement& statement, double literal) {
  if (std::ranges::any_of(statement.nodes, [&](const Node* node) { return proposer.is_collective(*node); }))
    return false;
  for (const Statement* loop = statement.loop; loop != nullptr; loop = loop->loop) {
    const Node& count = *loop->nodes[0];
    const auto times = static_cast<double>(count.facts.number);
    if (!has_call(count, "size") && (literal == times || literal * times == 1)) return true;
  }
  return false;
}

// size() itself, or a name such as `N` in `N: size()`.
bool is_size(const Outline& outline, const Node& node) {
  if (node.expr.kind != Expr::kName) return node.calls("size");
  return std::ranges::any_of(outline.definitions(node.statement, node.expr.text), [](const Statement* definition) {
    return !definition->is_repeat() && definition->nodes[0]->calls("size");
  });
}

// Whether it is `a symbol b`, or `map("symbol", a, b)`. Either way, a and b are its last two children.
bool applies(const Node& node, std::string_view symbol) {
  return node.is_operator(symbol) ||
         (node.calls("map") && node.children.size() == 3 && node.children[0]->is(Expr::kText, symbol));
}

// Scaling one of these is the same as scaling what it is part of.
bool is_factor(const Node& node) {
  const Node* outer = node.parent;
  return outer != nullptr &&
         (applies(*outer, "*") || applies(*outer, "/") || outer->is_operator("@") || outer->expr.kind == Expr::kUnary);
}

// A list or a record is scaled leaf by leaf.
Code scaled(const Proposer& proposer, const Node& value, std::string_view symbol, const Code& factor) {
  const Code code = proposer.rewriter.code(value);
  if (value.facts.kind != Facts::kList) return binary(code, symbol, factor);
  return {fmt::format("map('{}', {}, {})", symbol, code.text, factor.text)};
}

void change_size_factor(Proposer& proposer, const Node& size) {
  const Node& outer = *size.parent;
  const Rewriter& rewriter = proposer.rewriter;
  const bool multiplies = applies(outer, "*");
  const bool is_last = outer.children.back() == &size;
  if (!multiplies && !(is_last && (applies(outer, "/") || applies(outer, "//")))) return;
  const Node& other = *outer.children[outer.children.size() - (is_last ? 2 : 1)];
  const Code rest = rewriter.code(other);
  const std::string factor = as_code(rewriter.text(size.expr.span));
  proposer.add(kWrongFactor, size.expr.span, {rewriter.replace(outer, rest)},
               fmt::format("do not {} by {}", multiplies ? "multiply" : "divide", factor));
  proposer.add(kWrongFactor, size.expr.span,
               {rewriter.replace(outer, scaled(proposer, other, multiplies ? "/" : "*", rewriter.code(size)))},
               fmt::format("{} by {} instead", multiplies ? "divide" : "multiply", factor));
}

// The number of hops round a ring.
void change_count(Proposer& proposer, const Node& count) {
  for (const Node* node : count.statement.nodes) {
    if (!node->calls("size")) continue;
    const Code size = proposer.rewriter.code(*node);
    for (const Code& other : {size, binary(size, "-", {"1"})})
      proposer.add_replacement(kWrongCount, count, other, "change the number of iterations");
  }
}

// Whether it may be a position within the whole tensor.
bool may_be_index(const Proposer& proposer, const Node& node) {
  if (!node.facts.is_integer() || !node.facts.per_rank || is_option(node) || node.statement.is_repeat()) return false;
  if (node.facts.kind == Facts::kTensor) return proposer.is_value(node);
  const bool picks_entry = node.parent != nullptr && node.parent->expr.kind == Expr::kIndex;
  return node.parent == nullptr || picks_entry || is_among(node.parameter, {"start", "index", "diagonal", "before"});
}

struct BlockLength {
  Code code;
  int cost = 0;
};

// What the length of a rank's block might be written as. A person would use what the step has already.
std::vector<BlockLength> block_lengths(const Proposer& proposer, const Statement& statement) {
  std::vector<BlockLength> lengths;
  const auto add = [&](const Code& code, int cost) {
    const auto is_it = [&](const BlockLength& known) { return known.code.text == code.text; };
    if (std::ranges::none_of(lengths, is_it)) lengths.push_back({code, cost});
  };
  const auto add_sizes = [&](const std::string& name, const Facts& facts, int cost) {
    for (size_t d = 0; facts.kind == Facts::kTensor && facts.distinct_axes != 0 && d < facts.shape.size(); ++d)
      add({fmt::format("shape({}, {})", name, d)}, cost);
  };
  for (const Node* node : statement.nodes) {
    const bool is_length = node->parameter == "n" || node->parameter == "length" || node->calls("shape");
    if (is_length && node->facts.kind == Facts::kNumber) add(proposer.rewriter.code(*node), 0);
  }
  for (const Node* node : statement.nodes) {
    if (node->expr.kind == Expr::kName) add_sizes(node->expr.text, node->facts, 1);
  }
  for (const Outline::Name& name : proposer.outline.names_in_scope(statement)) {
    if (name.facts.kind == Facts::kNumber && name.facts.is_integer()) add({name.text}, 1);
    add_sizes(name.text, name.facts, 3);
  }
  return lengths;
}

void add_offset(Proposer& proposer, const Node& node, const Code& offset, int cost) {
  const EditKind kind = costing_more(kMissingOffset, cost + proposer.cost_of_changing(node));
  if (node.calls("tril") || node.calls("triu")) {
    return proposer.add(kind, node.expr.span, {proposer.rewriter.set_option(node, "diagonal", offset.text)},
                        fmt::format("start the mask at the rank's offset: give {} {}", node.expr.text,
                                    as_code("diagonal=" + offset.text)));
  }
  const Code index = proposer.rewriter.code(node);
  if (index.text == "0") return proposer.add_replacement(kind, node, offset, "start at the rank's offset");
  proposer.add_replacement(kind, node, binary(offset, "+", index), "add the rank's offset");
  if (node.facts.kind == Facts::kTensor)
    proposer.add_replacement(kind, node, binary(index, "-", offset), "subtract the rank's offset");
}

// Every rank takes x[:n], where each should take its own block. Both bounds have to move.
void offset_slice(Proposer& proposer, const Node& slice) {
  const Node& start = *slice.children[0];
  const Node& stop = *slice.children[1];
  const bool starts_at_zero = start.expr.kind == Expr::kOmitted || proposer.rewriter.text(start.expr.span) == "0";
  if (!starts_at_zero || !stop.facts.is_integer() || !stop.facts.per_rank || has_call(stop, "rank")) return;
  const Code length = proposer.rewriter.code(stop);
  for (const AxisSet axes : proposer.groups()) {
    const Code rank = proposer.call_on_axes("rank", axes);
    const std::string bounds =
        binary(rank, "*", length).text + ":" + binary(binary(rank, "+", {"1"}), "*", length).text;
    const Node& step = *slice.children[2];
    const std::string rest = step.expr.kind == Expr::kOmitted ? "" : ":" + proposer.rewriter.text(step.expr.span);
    proposer.add_replacement(kMissingOffset, slice, {bounds + rest}, "start at the rank's offset");
  }
}

}  // namespace

void replace_literals(Proposer& proposer, const Statement& statement) {
  for (const Node* node : statement.nodes) {
    if (node->expr.kind != Expr::kNumber || node->expr.number.dtype() == DType::kBool) continue;
    const bool is_placement = node->parent != nullptr && is_option(*node->parent);
    // The 1 of `size() - 1` is not a typed size.
    const bool is_beside_size = node->parent != nullptr &&
                                (node->parent->is_operator("+") || node->parent->is_operator("-")) &&
                                has_call(*node->parent, "size");
    if (is_option(*node) || is_placement || is_beside_size || is_second_of(*node, "**")) continue;
    const double value = node->expr.number.as_real();
    if (averages_over_a_loop(proposer, statement, value)) continue;
    for (const AxisSet axes : proposer.groups()) {
      const int ranks = proposer.outline.mesh().group_size(axes);
      const Code size = proposer.call_on_axes("size", axes);
      const auto add = [&](const Code& code, int cost) {
        proposer.add(costing_more(kTypedSize, cost), node->expr.span, {proposer.rewriter.replace(*node, code)},
                     fmt::format("write {} in place of {}, so that the value changes with the number of ranks",
                                 as_code(code.text), proposer.rewriter.text(node->expr.span)));
      };
      if (value == ranks) add(size, 0);
      if (value == ranks - 1 && (ranks > 2 || may_count_ranks(*node))) add(binary(size, "-", {"1"}), 1);
      // 0.5 and 0.1 are far more often a coefficient or a learning rate.
      if (value == 1.0 / ranks && ranks != 2 && ranks != 10) add(binary({"1"}, "/", size), 1);
    }
  }
}

void scale_by_sizes(Proposer& proposer, const Statement& statement) {
  if (statement.is_repeat()) return change_count(proposer, *statement.nodes[0]);
  for (const Node* node : statement.nodes) {
    if (node->parent != nullptr && is_size(proposer.outline, *node)) change_size_factor(proposer, *node);
    const Facts& facts = node->facts;
    if (!proposer.is_value(*node) || is_factor(*node) || node->calls("size") || facts.kind == Facts::kList ||
        facts.dtype == DType::kBool)
      continue;
    // A person scales a step's result, or what goes into a collective or `grad`, and rarely a part of a formula.
    const Node* outer = node->parent;
    const bool is_usual = outer == nullptr || outer->calls("grad") || outer->calls("assume") ||
                          proposer.is_collective(*outer) || proposer.is_collective(*node);
    const bool names_a_length = outer == nullptr && node->calls("shape");
    const EditKind kind = names_a_length
                              ? kLocalLength
                              : costing_more(kMissingFactor, is_usual ? 0 : 1 + proposer.cost_of_changing(*node));
    const Code value = proposer.rewriter.code(*node);
    for (const AxisSet axes : proposer.groups()) {
      const Code size = proposer.call_on_axes("size", axes);
      // With a remainder, `//` may be just a way to write zero.
      const bool is_count = facts.is_integer() && facts.kind == Facts::kNumber;
      const bool divides =
          is_count && facts.number != 0 && facts.number % proposer.outline.mesh().group_size(axes) == 0;
      proposer.add_replacement(kind, *node, binary(value, divides ? "//" : "/", size),
                               "divide it by the number of ranks");
      proposer.add_replacement(kind, *node, binary(value, "*", size), "multiply it by the number of ranks");
    }
  }
}

void offset_by_ranks(Proposer& proposer, const Statement& statement) {
  const Rewriter& rewriter = proposer.rewriter;
  std::vector<BlockLength> lengths;
  for (const Node* node : statement.nodes) {
    const bool is_term = node->parent != nullptr && (node->parent->is_operator("+") || is_second_of(*node, "-"));
    if (is_term && node->facts.kind == Facts::kNumber && has_call(*node, "rank")) {
      const Node& sum = *node->parent;
      const Code rest = rewriter.code(*sum.children[sum.children[0] == node ? 1 : 0]);
      const std::string offset = as_code(rewriter.text(node->expr.span));
      proposer.add(kWrongOffset, node->expr.span, {rewriter.replace(sum, rest)}, "leave out the offset " + offset);
      proposer.add(kWrongOffset, node->expr.span,
                   {rewriter.replace(sum, binary(rest, sum.is_operator("+") ? "-" : "+", rewriter.code(*node)))},
                   fmt::format("{} the offset {} instead", sum.is_operator("+") ? "subtract" : "add", offset));
    }
    if (node->expr.kind == Expr::kSlice) offset_slice(proposer, *node);
    const bool lacks_length = node->calls("rank") && node->parameter == "start";
    const bool lacks_diagonal =
        (node->calls("tril") || node->calls("triu")) && node->children.size() == 1 && node->facts.per_rank;
    if (!lacks_diagonal && !may_be_index(proposer, *node)) continue;
    if (lengths.empty()) lengths = block_lengths(proposer, statement);
    for (const AxisSet axes : proposer.groups()) {
      const Code rank = proposer.call_on_axes("rank", axes);
      if (node->facts.kind == Facts::kNumber) add_offset(proposer, *node, rank, 0);
      for (const BlockLength& length : lengths)
        add_offset(proposer, *node, binary(rank, "*", length.code), length.cost);
    }
    for (size_t i = 0; lacks_length && i < lengths.size(); ++i) {
      proposer.add_replacement(costing_more(kMissingOffset, lengths[i].cost), *node,
                               binary(rewriter.code(*node), "*", lengths[i].code), "start at the rank's offset");
    }
  }
}

}  // namespace spmdrun::fix

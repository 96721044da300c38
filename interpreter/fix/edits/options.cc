// Edits that change an option of a collective, or an axis wherever it is named.
#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "interpreter/fix/edits/proposer.h"
#include "ops/library/operation.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;

constexpr EditKind kWrongOp = {0, "this has the wrong `op`"};
constexpr EditKind kWrongAxis = {0, "this has the wrong axes"};
constexpr EditKind kWrongRule = {.cost = 0, .fault = "this has the wrong gradient rule", .acts_at_a_distance = true};
constexpr EditKind kWrongRank = {0, "this has the wrong rank"};
constexpr EditKind kWrongDim = {1, "this has the wrong dimension"};
constexpr EditKind kWrongClaim = {0, "the value is sharded along a different dimension"};
constexpr EditKind kWrongWord = {1, "this is the wrong option"};

std::vector<std::string> reductions() { return {"sum", "avg", "max", "min"}; }
std::vector<std::string> gradient_rules() { return {"adjoint", "local", "none"}; }

bool takes(const Node& call, std::string_view keyword) {
  return find_operation(call.expr.text)->parameter_for(0, keyword) != nullptr;
}

// A value that is the default is not written out.
void try_values(Proposer& proposer, EditKind kind, const Node& call, std::string_view keyword,
                const std::vector<std::string>& values, const std::string& by_default = "") {
  if (!takes(call, keyword)) return;
  const Node* given = call.option(keyword);
  const std::string old = given != nullptr ? proposer.rewriter.text(given->expr.span) : by_default;
  for (const std::string& value : values) {
    if (value == old) continue;
    const std::string was = as_code(fmt::format("{}={}", keyword, old));
    const std::string now = as_code(fmt::format("{}={}", keyword, value));
    std::string advice = fmt::format("give this {} {}", call.expr.text, now);
    if (given != nullptr) advice += " in place of " + was;
    if (value == by_default) advice = fmt::format("leave out {}, so that this {} has {}", was, call.expr.text, now);
    proposer.add(kind, call.expr.span, {proposer.rewriter.set_option(call, keyword, value == by_default ? "" : value)},
                 advice);
  }
}

void change_ranks(Proposer& proposer, const Node& call) {
  constexpr int kMaxRoots = 4;
  const Node* axis = call.option("axis");
  const std::string axes = axis != nullptr ? proposer.rewriter.text(axis->expr.span) : "";
  std::vector<std::string> ranks;
  for (int rank = 0; rank < std::min(proposer.outline.mesh().ranks(), kMaxRoots); ++rank)
    ranks.push_back(std::to_string(rank));
  ranks.push_back(fmt::format("size({}) - 1", axes));
  try_values(proposer, kWrongRank, call, "root", ranks);
  try_values(proposer, kWrongRank, call, "to", ranks);
  std::vector<std::string> steps = {"1", "-1"};
  if (const Node* by = call.option("by"); by != nullptr && by->is(Expr::kUnary, "-")) {
    steps.push_back(proposer.rewriter.code(*by->children[0]).text);
  } else if (by != nullptr) {
    steps.push_back("-" + proposer.rewriter.code(*by).at(Code::kSign));
  }
  try_values(proposer, kWrongRank, call, "by", steps, "1");
}

// An option that is handed to a function of the program.
void change_word(Proposer& proposer, const Node& word) {
  for (const std::vector<std::string>& choices : {reductions(), gradient_rules()}) {
    for (const std::string& other : choices) {
      if (std::ranges::count(choices, word.expr.text) == 0 || other == word.expr.text) continue;
      proposer.add(kWrongWord, word.expr.span, {{word.expr.span, other}},
                   fmt::format("pass `{}` in place of `{}`", other, word.expr.text));
    }
  }
}

void change_axes_of_collective(Proposer& proposer, const Node& call) {
  const Mesh& mesh = proposer.outline.mesh();
  const std::string all = fmt::format("[{}]", fmt::join(axis_names(mesh, mesh.all_axes()), ", "));
  std::vector<std::string> values;
  for (const AxisSet axes : proposer.groups())
    values.push_back(axes == mesh.all_axes() ? all : proposer.axes_text(axes));
  try_values(proposer, kWrongAxis, call, "axis", values, all);
}

// Where the statement names an axis: as an argument, or as a keyword of `assume`.
std::vector<syntax::Word> axes_named_in(const Statement& statement, const Mesh& mesh) {
  std::vector<syntax::Word> words;
  for (const Node* node : statement.nodes) {
    if (node->parent != nullptr && node->parent->calls("assume") && mesh.find(node->expr.keyword.text))
      words.push_back(node->expr.keyword);
    if (node->expr.kind == Expr::kName && node->facts.kind == Facts::kUnknown && mesh.find(node->expr.text))
      words.push_back({node->expr.text, node->expr.span});
  }
  return words;
}

// One wrong axis often stands twice in a step, as in `all_reduce(g, axis=tp) / size(tp)`.
void rename_axis(Proposer& proposer, const std::vector<syntax::Word>& words, const std::string& from,
                 const std::string& to) {
  std::vector<Edit> renamed;
  std::vector<Edit> swapped;
  for (const syntax::Word& word : words) {
    if (word.text == from) renamed.push_back({word.span, to});
    if (word.text == from || word.text == to) swapped.push_back({word.span, word.text == from ? to : from});
  }
  if (renamed.empty()) return;
  const std::string advice = fmt::format("write `{}` in place of `{}`", to, from);
  for (const Edit& edit : renamed) proposer.add(costing_more(kWrongAxis, 1), edit.span, {edit}, advice);
  if (renamed.size() > 1) proposer.add(kWrongAxis, renamed[0].span, renamed, advice + " throughout this step");
  if (swapped.size() > renamed.size() && from < to) {
    proposer.add(costing_more(kWrongAxis, 1), swapped[0].span, swapped,
                 fmt::format("swap `{}` and `{}` in this step", from, to));
  }
}

}  // namespace

void change_options(Proposer& proposer, const Statement& statement) {
  for (const Node* node : statement.nodes) {
    const bool is_word = node->expr.kind == Expr::kName && node->facts.kind == Facts::kUnknown;
    if (is_word && node->parameter.empty()) change_word(proposer, *node);
    if (!proposer.is_collective(*node)) continue;
    try_values(proposer, kWrongOp, *node, "op", reductions(), "sum");
    if (node->option("grad") != nullptr) try_values(proposer, kWrongRule, *node, "grad", gradient_rules());
    change_ranks(proposer, *node);
    std::vector<std::string> dims;
    for (size_t d = 0; d < node->children[0]->facts.shape.size(); ++d) dims.push_back(std::to_string(d));
    try_values(proposer, kWrongDim, *node, "dim", dims);
    try_values(proposer, kWrongDim, *node, "concat_dim", dims);
  }
}

void change_claims(Proposer& proposer, const Statement& statement) {
  for (const Node* node : statement.nodes) {
    if (!node->calls("sharded") || node->parent == nullptr || !node->parent->calls("assume")) continue;
    for (size_t d = 0; d < node->parent->children[0]->facts.shape.size(); ++d)
      proposer.add_replacement(kWrongClaim, *node, {fmt::format("sharded({})", d)},
                               "name the dimension that is sharded");
  }
}

void change_axes(Proposer& proposer, const Statement& statement) {
  const Mesh& mesh = proposer.outline.mesh();
  if (mesh.axis_count() == 1) return;
  for (const Node* node : statement.nodes) {
    if (proposer.is_collective(*node)) change_axes_of_collective(proposer, *node);
    if (!node->calls("size") && !node->calls("rank")) continue;
    for (const AxisSet axes : proposer.groups()) {
      const Code other = proposer.call_on_axes(node->expr.text, axes);
      proposer.add_replacement(
          kWrongAxis, *node, other,
          (node->calls("size") ? "count " : "take the rank's index among ") + proposer.ranks_text(axes));
    }
  }
  const std::vector<syntax::Word> words = axes_named_in(statement, mesh);
  for (const MeshAxis& from : mesh.axes()) {
    for (const MeshAxis& to : mesh.axes()) {
      if (&from != &to) rename_axis(proposer, words, from.name, to.name);
    }
  }
}

}  // namespace spmdrun::fix

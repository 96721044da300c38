#include "interpreter/fix/edits/proposer.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "interpreter/report/plain_text.h"
#include "ops/library/operation.h"

namespace spmdrun::fix {

Proposer::Proposer(const Outline& program) : outline(program), rewriter(program.draft()) {
  const Mesh& mesh = outline.mesh();
  const auto add_group = [&](AxisSet axes) {
    if (mesh.group_size(axes) > 1 && std::ranges::count(groups_, axes) == 0) groups_.push_back(axes);
  };
  add_group(mesh.all_axes());
  for (int a = 0; a < mesh.axis_count(); ++a) add_group(only_axis(a));
  for (int a = 0; a < mesh.axis_count(); ++a) {
    for (int b = 0; b < a; ++b) {
      if (mesh.size(a) > 1 && mesh.size(b) > 1) add_group(only_axis(a) | only_axis(b));
    }
  }
  for (int a = 0; a < mesh.axis_count(); ++a) {
    if (mesh.size(a) > 1) add_group(mesh.all_axes() & ~only_axis(a));
  }
}

Candidate Proposer::make(EditKind kind, Span place, std::vector<Edit> edits, std::string advice) const {
  return {kind, rewriter.with_quotes(std::move(edits)), place, std::move(advice)};
}

void Proposer::add(EditKind kind, Span place, std::vector<Edit> edits, std::string advice) {
  candidates.push_back(make(kind, place, std::move(edits), std::move(advice)));
}

void Proposer::add_replacement(EditKind kind, const Node& node, const Code& code, std::string_view verb) {
  std::string shown = code.text;
  if (const std::string own = rewriter.text(node.expr.span); shown.find(own) != std::string::npos)
    shown.replace(shown.find(own), own.size(), brief(node));
  add(kind, node.expr.span, {rewriter.replace(node, code)}, fmt::format("{}: write {}", verb, as_code(shown)));
}

void Proposer::add_with_gradient_rules(bool has_adjoint,
                                       const std::function<Candidate(const std::string& rule)>& make_with) {
  Candidate candidate = make_with("");
  if (has_adjoint) candidate.with_gradient_rule = {make_with(", grad=adjoint"), make_with(", grad=local")};
  if (!has_adjoint) candidate.with_gradient_rule = {make_with(", grad=none")};
  candidates.push_back(std::move(candidate));
}

std::string Proposer::axes_text(AxisSet axes) const {
  if (axes == outline.mesh().all_axes()) return "";
  const std::vector<std::string> names = axis_names(outline.mesh(), axes);
  return names.size() == 1 ? names[0] : fmt::format("[{}]", fmt::join(names, ", "));
}

std::string Proposer::axis_option(AxisSet axes) const {
  return axes == outline.mesh().all_axes() ? "" : ", axis=" + axes_text(axes);
}

Code Proposer::call_on_axes(std::string_view callee, AxisSet axes) const {
  return {fmt::format("{}({})", callee, axes_text(axes))};
}

std::string Proposer::ranks_text(AxisSet axes) const {
  if (axes == outline.mesh().all_axes()) return "all ranks";
  return "the ranks along " + join_words(axis_names(outline.mesh(), axes), "and");
}

bool Proposer::is_collective(const Node& node) const {
  if (!outline.calls_operation(node) || node.operands().empty() || node.calls("assume")) return false;
  return find_operation(node.expr.text)->parameter_for(0, "bucket_mb") != nullptr;
}

bool Proposer::is_value(const Node& node) const {
  const syntax::Expr::Kind kind = node.expr.kind;
  if (node.facts.kind == Facts::kUnknown || kind == syntax::Expr::kNumber || kind == syntax::Expr::kList) return false;
  // An edit belongs on the field that is used, not on all of its record.
  if (node.facts.kind == Facts::kList && node.parent != nullptr && node.parent->expr.kind == syntax::Expr::kField)
    return false;
  for (const Node* at = &node; at != nullptr; at = at->parent) {
    if (is_option(*at)) return false;
  }
  // `grad` needs the very value that the loss was computed from.
  return node.parent == nullptr || !node.parent->calls("grad") || node.parent->children[0] == &node;
}

int Proposer::cost_of_changing(const Node& node) const {
  if (node.expr.kind != syntax::Expr::kName) return 0;
  const std::vector<const Statement*> definitions = outline.definitions(node.statement, node.expr.text);
  const syntax::Step* step = definitions.size() == 1 ? definitions[0]->step : nullptr;
  return step != nullptr && step->kind == syntax::Step::kBind && step->names.size() == 1 ? 3 : 0;
}

std::string Proposer::brief(const Node& node) const {
  constexpr size_t kMaxLength = 48;
  const std::string text = rewriter.text(node.expr.span);
  return text.size() <= kMaxLength ? text : "...";
}

bool is_option(const Node& node) {
  if (node.parent != nullptr && (node.parent->calls("transpose") || node.parent->calls("assume")))
    return node.parameter != "x";
  return is_among(node.parameter, {"dim", "concat_dim", "keepdim", "order", "axis", "op", "grad", "dtype", "like",
                                   "codec", "feedback", "bucket_mb", "causal", "wrap", "eps", "correction"});
}

std::string as_code(std::string_view text) {
  constexpr int kMaxWidth = 200;
  return "`" + one_line(text, kMaxWidth) + "`";
}

}  // namespace spmdrun::fix

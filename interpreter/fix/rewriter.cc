#include "interpreter/fix/rewriter.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpreter/frontend/syntax/text.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;
using syntax::YamlNode;

constexpr std::string_view kBlanks = " \t\n";

Span between(size_t begin, size_t end) { return {0, static_cast<uint32_t>(begin), static_cast<uint32_t>(end)}; }
size_t line_start(std::string_view text, size_t at) { return at == 0 ? 0 : text.rfind('\n', at - 1) + 1; }
size_t line_end(std::string_view text, size_t at) { return std::min(text.find('\n', at), text.size()); }
int64_t growth_of(const Edit& edit) { return std::ssize(edit.text) - (edit.span.end - edit.span.begin); }

Code::Precedence precedence_of(std::string_view symbol) {
  if (symbol == "**") return Code::kPower;
  if (symbol == "and" || symbol == "or") return symbol == "and" ? Code::kAnd : Code::kOr;
  if (symbol == "&" || symbol == "|") return symbol == "&" ? Code::kBitAnd : Code::kBitOr;
  if (symbol == "+" || symbol == "-") return Code::kSum;
  return syntax::is_one_of(symbol[0], "*/%@") ? Code::kProduct : Code::kComparison;
}

Code::Precedence precedence_of(const Expr& expr) {
  if (expr.kind == Expr::kConditional) return Code::kConditional;
  if (expr.kind == Expr::kUnary) return expr.text == "not" ? Code::kNot : Code::kSign;
  return expr.kind == Expr::kBinary ? precedence_of(expr.text) : Code::kAtom;
}

Code::Precedence tighter(Code::Precedence precedence) { return static_cast<Code::Precedence>(precedence + 1); }

// What an expression needs in order to stand there without brackets.
Code::Precedence precedence_at(const Node& node) {
  if (node.parent == nullptr) return Code::kConditional;
  const Expr& outer = node.parent->expr;
  const bool is_first = node.parent->children[0] == &node;
  if ((outer.kind == Expr::kIndex || outer.kind == Expr::kField) && is_first) return Code::kAtom;
  if (outer.kind == Expr::kUnary) return precedence_of(outer);
  if (outer.kind == Expr::kConditional && node.parent->children[2] != &node) return Code::kOr;
  if (outer.kind != Expr::kBinary) return Code::kConditional;
  const Code::Precedence own = precedence_of(outer);
  if (own == Code::kPower) return is_first ? Code::kAtom : Code::kSign;
  return is_first && own != Code::kComparison ? own : tighter(own);
}

std::string in_quotes(const std::string& text) {
  return text.find('"') == std::string::npos ? '"' + text + '"' : '\'' + text + '\'';
}

}  // namespace

Code binary(const Code& left, std::string_view symbol, const Code& right) {
  const Code::Precedence own = precedence_of(symbol);
  return {fmt::format("{} {} {}", left.at(own), symbol, right.at(tighter(own))), own};
}

Rewriter::Rewriter(const Draft& draft) : sources_(draft.sources), source_(draft.text()) {
  index(syntax::read_yaml(sources_, 0).root, false);
}

void Rewriter::index(const YamlNode& node, bool in_flow) {
  if (node.kind == YamlNode::kScalar && node.style == syntax::ScalarStyle::kPlain)
    scalars_.push_back({node.span, in_flow});
  if (node.items().empty()) return;
  // A block map starts where its first key does, and that may be a list of names.
  const bool has_brackets =
      syntax::is_one_of(source_[node.span.begin], "[{") && node.items()[0].span.begin != node.span.begin;
  for (const YamlNode& item : node.items()) {
    if (node.kind == YamlNode::kList && item.kind == YamlNode::kMap) {
      items_.push_back(
          {item.span, in_flow || has_brackets, node.size == 1, node.span.begin - line_start(source_, node.span.begin)});
    }
    index(item, in_flow || has_brackets);
  }
}

std::string Rewriter::edited(Span span, std::vector<Edit> edits) const {
  for (Edit& edit : edits) {
    if (!span.contains(edit.span)) return text(span);
    edit.span = between(edit.span.begin - span.begin, edit.span.end - span.begin);
  }
  return apply_edits(sources_.text(span), std::move(edits));
}

Code Rewriter::code(const Node& node, std::vector<Edit> edits) const {
  return {edited(node.expr.span, std::move(edits)), precedence_of(node.expr)};
}

Edit Rewriter::replace(const Node& node, const Code& code) const {
  const Span span = node.expr.span;
  const Code::Precedence least = precedence_at(node);
  if (least == Code::kConditional) return {span, code.text};
  const size_t opening = source_.find_last_not_of(kBlanks, span.begin - 1);
  const size_t closing = source_.find_first_not_of(kBlanks, span.end);
  if (syntax::byte_at(source_, opening) != '(' || syntax::byte_at(source_, closing) != ')')
    return {span, code.at(least)};
  const bool keeps_brackets =
      code.precedence < least || (code.precedence < Code::kAtom && precedence_of(node.expr) >= least);
  return {keeps_brackets ? span : between(opening, closing + 1), code.text};
}

Edit Rewriter::set_option(const Node& call, std::string_view keyword, std::string_view value) const {
  const Node* given = call.option(keyword);
  if (given != nullptr && !value.empty()) return {given->expr.span, std::string(value)};
  if (given != nullptr) {
    const size_t begin = given->expr.keyword.span.begin;
    return {between(given == call.children[0] ? begin : source_.rfind(',', begin), given->expr.span.end), ""};
  }
  const size_t end = source_.find_last_not_of(kBlanks, call.expr.span.end - 2) + 1;
  const std::string_view separator = source_[end - 1] == '(' ? "" : source_[end - 1] == ',' ? " " : ", ";
  return {between(end, end), fmt::format("{}{}={}", separator, keyword, value)};
}

const Rewriter::ListItem& Rewriter::item_of(const Statement& statement) const {
  const Span start = between(statement.span.begin, statement.span.begin + 1);
  // An item is listed before those within it.
  const auto found =
      std::find_if(items_.rbegin(), items_.rend(), [&](const ListItem& item) { return item.span.contains(start); });
  if (found == items_.rend()) throw std::logic_error("a step is not in a list");
  return *found;
}

std::string Rewriter::text_of_step(const NewStep& step, const ListItem& beside) const {
  if (beside.in_flow) {
    const std::string text = fmt::format("{{{}: {}}}", in_quotes(step.names), in_quotes(step.value));
    return step.needs_per_rank_block ? fmt::format(R"({{"per_rank": [{}]}})", text) : text;
  }
  const std::string text = fmt::format("{}: {}", step.names, step.value);
  return step.needs_per_rank_block ? fmt::format("per_rank:\n{}- {}", std::string(beside.indent + 4, ' '), text) : text;
}

Edit Rewriter::insert_before(const Statement& statement, const NewStep& step) const {
  const ListItem& item = item_of(statement);
  const std::string text = text_of_step(step, item);
  if (item.in_flow) return {between(item.span.begin, item.span.begin), text + ", "};
  const size_t dash = source_.rfind('-', item.span.begin);
  return {between(dash, dash), fmt::format("- {}\n{}", text, std::string(item.indent, ' '))};
}

Edit Rewriter::insert_after(const Statement& statement, const NewStep& step) const {
  const ListItem& item = item_of(statement);
  const std::string text = text_of_step(step, item);
  if (item.in_flow) return {between(item.span.end, item.span.end), ", " + text};
  const size_t end = line_end(source_, item.span.end - 1);
  return {between(end, end), fmt::format("\n{}- {}", std::string(item.indent, ' '), text)};
}

std::optional<Edit> Rewriter::erase(const Statement& statement) const {
  const ListItem& item = item_of(statement);
  const size_t begin = line_start(source_, item.span.begin);
  if (item.in_flow || item.is_alone || syntax::trimmed(source_.substr(begin, item.span.begin - begin)) != "-")
    return std::nullopt;
  return Edit{between(begin, std::min(line_end(source_, item.span.end - 1) + 1, source_.size())), ""};
}

std::vector<Edit> Rewriter::with_quotes(std::vector<Edit> edits) const {
  std::vector<Edit> result;
  while (!edits.empty()) {
    const Edit& edit = edits.back();
    const bool has_punctuation = edit.text.find_first_of(",[]") != std::string::npos;
    const auto is_broken = [&](const PlainScalar& scalar) {
      // What is inserted just beside a scalar is a new step.
      const bool is_beside = edit.span.begin == scalar.span.end || edit.span.end == scalar.span.begin;
      if (!scalar.span.contains(edit.span) || is_beside) return false;
      return scalar.in_flow || (edit.span.begin == scalar.span.begin && edit.text.starts_with('['));
    };
    const auto broken = has_punctuation ? std::ranges::find_if(scalars_, is_broken) : scalars_.end();
    if (broken == scalars_.end()) {
      result.push_back(edit);
      edits.pop_back();
      continue;
    }
    std::vector<Edit> inside;
    for (std::vector<Edit>* some : {&edits, &result}) {
      const auto is_inside = [&](const Edit& other) { return broken->span.contains(other.span); };
      std::ranges::copy_if(*some, std::back_inserter(inside), is_inside);
      std::erase_if(*some, is_inside);
    }
    result.push_back({broken->span, in_quotes(edited(broken->span, std::move(inside)))});
  }
  std::ranges::sort(result, {}, &Edit::span);
  return result;
}

std::vector<Edit> compose(const std::string& text, const std::vector<Edit>& first, const std::vector<Edit>& second) {
  // A stretch of the text between, and how much longer it is in the first text and in the last.
  struct Stretch {
    int64_t begin, end, longer_before, longer_after;
  };
  std::vector<Stretch> stretches;
  int64_t shift = 0;
  for (const Edit& edit : first) {
    const int64_t begin = edit.span.begin + shift;
    stretches.push_back({begin, begin + std::ssize(edit.text), -growth_of(edit), 0});
    shift += growth_of(edit);
  }
  for (const Edit& edit : second) stretches.push_back({edit.span.begin, edit.span.end, 0, growth_of(edit)});
  std::ranges::sort(stretches, {}, &Stretch::begin);

  const std::string last = apply_edits(apply_edits(text, first), second);
  std::vector<Edit> edits;
  int64_t before = 0;
  int64_t after = 0;
  for (size_t i = 0; i < stretches.size();) {
    const int64_t old_begin = stretches[i].begin + before;
    const int64_t new_begin = stretches[i].begin + after;
    int64_t end = stretches[i].end;
    for (; i < stretches.size() && stretches[i].begin <= end; ++i) {
      end = std::max(end, stretches[i].end);
      before += stretches[i].longer_before;
      after += stretches[i].longer_after;
    }
    edits.push_back({between(old_begin, end + before), last.substr(new_begin, end + after - new_begin)});
  }
  return edits;
}

Span moved_by(const std::vector<Edit>& edits, Span span) {
  if (span.source != 0) return span;
  int64_t at = span.begin;
  for (const Edit& edit : edits) {
    if (edit.span.end <= span.begin) at += growth_of(edit);
    if (edit.span.begin < span.begin && span.begin < edit.span.end) at -= span.begin - edit.span.begin;
  }
  return between(at, at);
}

}  // namespace spmdrun::fix

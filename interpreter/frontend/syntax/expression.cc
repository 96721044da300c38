#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/number.h"
#include "interpreter/frontend/syntax/python_habits.h"
#include "interpreter/frontend/syntax/reader.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

enum Precedence { kNone, kOr, kAnd, kNot, kComparison, kBitOr, kBitAnd, kSum, kProduct };

// `and`, `or`, `is`, `if` and `else` are operators only after an operand, so they remain free as names.
Precedence precedence_of(const Token& token) {
  if (token.is_word("or")) return kOr;
  if (token.is_word("and")) return kAnd;
  if (token.is_word("is")) return kComparison;
  if (token.kind != Token::kSymbol) return kNone;
  if (token.is("|")) return kBitOr;
  if (token.is("&")) return kBitAnd;
  if (token.is("+") || token.is("-")) return kSum;
  if (token.is("*") || token.is("/") || token.is("//") || token.is("%") || token.is("@")) return kProduct;
  const bool compares = token.is("<") || token.is(">") || (token.text.size() == 2 && token.text[1] == '=');
  return compares ? kComparison : kNone;
}

void shift_sites(Expr& expr, int by) {
  expr.site += by;
  for (Expr& item : expr.items) shift_sites(item, by);
}

struct Operand {
  Expr expr;
  size_t begin = 0;  // in the text, with the brackets around it
  int height = 1;

  void adopt(Operand child) {
    height = std::max(height, child.height + 1);
    expr.items.push_back(std::move(child.expr));
  }
};

class Parser {
 public:
  Parser(const LocatedText& text, ExpressionContext& context)
      : text_(text), last_site_(context.last_site), not_is_name_(context.not_is_name) {
    advance();
  }

  Expr one() {
    Operand only = expression();
    if (token_.is(",")) {
      refuse(ErrorCode::kBadExpression, span_of(token_),
             "only one value is allowed here, but this comma starts a second one", "for a list, write [a, b]");
    }
    if (token_.kind != Token::kEnd) refuse_token("an operator");
    return std::move(only.expr);
  }

  std::vector<Expr> several() {
    std::vector<Expr> values;
    const bool starts_with_bracket = token_.is("(");
    do {
      values.push_back(expression().expr);
    } while (take(",") && token_.kind != Token::kEnd);
    if (token_.kind != Token::kEnd) refuse_token("an operator");
    const bool is_tuple = starts_with_bracket && values.size() == 1 && values[0].kind == Expr::kList;
    if (is_tuple && values[0].items.size() > 1) return std::move(values[0].items);
    return values;
  }

 private:
  void advance() {
    previous_ = token_;
    token_ = token_at(text_.text(), token_.end());
  }

  bool take(std::string_view symbol) {
    if (!token_.is(symbol)) return false;
    advance();
    return true;
  }

  Span span_of(const Token& token) const { return text_.span(token.begin, token.end()); }
  Span span_from(size_t begin) const { return text_.span(begin, previous_.end()); }

  static Operand start(Expr::Kind kind, size_t begin, std::string_view text = "") {
    return {{.kind = kind, .text = std::string(text)}, begin};
  }

  // Ends the node at the last token taken.
  Operand finish(Operand operand) {
    operand.expr.span = span_from(operand.begin);
    operand.expr.site = ++last_site_;
    if (operand.height > kMaxExpressionHeight) {
      refuse(ErrorCode::kOverLimit, span_of(previous_),
             fmt::format("this expression chains more than {} operations", kMaxExpressionHeight),
             "split it into several steps, or use `repeat`");
    }
    return operand;
  }

  Operand join(Expr::Kind kind, std::string_view symbol, Operand left, Operand right) {
    Operand joined = start(kind, left.begin, symbol);
    joined.expr.items.reserve(2);
    joined.adopt(std::move(left));
    joined.adopt(std::move(right));
    return finish(std::move(joined));
  }

  // `a if c else b`. The condition is evaluated first, so its sites come before those of `a`.
  Operand expression() {
    const int sites_before = last_site_;
    Operand chosen = binary(kOr);
    if (!token_.is_word("if")) return chosen;
    const Token keyword = token_;
    const int sites_between = last_site_;
    advance();
    Operand condition = binary(kOr);
    shift_sites(chosen.expr, last_site_ - sites_between);
    shift_sites(condition.expr, sites_before - sites_between);
    if (!token_.is_word("else")) {
      if (token_.kind != Token::kEnd && !token_.is(",") && !token_.is(")") && !token_.is("]"))
        refuse_token("an operator or `else`");
      refuse(ErrorCode::kBadExpression, span_of(keyword), "this `if` has no `else`",
             "give the value for the other case too: a if c else b");
    }
    advance();
    Operand whole = start(Expr::kConditional, chosen.begin);
    whole.adopt(std::move(condition));
    whole.adopt(std::move(chosen));
    whole.adopt(nested([&] { return expression(); }));
    return finish(std::move(whole));
  }

  Operand binary(int lowest) {
    Operand left = lowest <= kNot && is_negation() ? negation() : unary();
    for (bool has_compared = false; precedence_of(token_) >= lowest;) {
      const Token symbol = token_;
      if (has_compared && precedence_of(symbol) == kComparison) refuse_chain(left.expr.items[1]);
      has_compared = precedence_of(symbol) == kComparison;
      advance();
      const std::string_view text = symbol.is_word("is") ? rest_of_is(symbol) : symbol.text;
      left = join(Expr::kBinary, text, std::move(left), binary(precedence_of(symbol) + 1));
    }
    return left;
  }

  // Only `is None` and `is not None`, which ask whether an option was left out.
  std::string_view rest_of_is(const Token& keyword) {
    const bool is_negated = token_.is_word("not");
    if (is_negated) advance();
    const Token next = token_at(text_.text(), token_.end());
    const bool goes_on =
        precedence_of(next) > kComparison || next.is("**") || next.is("[") || next.is("(") || next.is(".");
    if ((!token_.is_word("None") && !token_.is_word("none")) || goes_on)
      refuse(ErrorCode::kBadExpression, span_of(keyword), "`is` compares only with None", "compare with == or !=");
    return is_negated ? "is not" : "is";
  }

  [[noreturn]] void refuse_chain(const Expr& middle) const {
    if (middle.kind == Expr::kBinary && (middle.text == "&" || middle.text == "|")) {
      refuse(ErrorCode::kBadExpression, span_of(token_),
             fmt::format("`{}` has higher precedence than a comparison, so these comparisons are chained", middle.text),
             fmt::format("put each comparison in brackets, as in (a > 1) {} (b < 2)", middle.text));
    }
    refuse(ErrorCode::kBadExpression, span_of(token_), "comparisons cannot be chained",
           "for `a < b < c`, write a < b and b < c, or for tensors (a < b) & (b < c)");
  }

  bool is_negation() const { return token_.is_word("not") && !not_is_name_; }

  Operand negation() {
    Operand negated = start(Expr::kUnary, token_.begin, token_.text);
    advance();
    negated.adopt(nested([&] { return binary(kNot); }));
    return finish(std::move(negated));
  }

  // Every way back into an expression passes here, so this is where nesting is counted.
  template <class Parse>
  Operand nested(const Parse& parse) {
    if (nesting_++ > kMaxNesting) {
      refuse(ErrorCode::kOverLimit, span_of(token_),
             fmt::format("this expression is nested more than {} deep", kMaxNesting), "split it into several steps");
    }
    Operand operand = parse();
    --nesting_;
    return operand;
  }

  Operand unary() {
    return nested([&] { return token_.is("-") || token_.is("+") || token_.is("~") ? signed_operand() : power(); });
  }

  Operand signed_operand() {
    Operand sign = start(Expr::kUnary, token_.begin, token_.text);
    advance();
    sign.adopt(unary());
    return finish(std::move(sign));
  }

  Operand power() {
    Operand base = indexed();
    if (!take("**")) return base;
    return join(Expr::kBinary, "**", std::move(base), unary());
  }

  Operand indexed() {
    for (Operand operand = atom();;) {
      // The `.inf` of `limits.inf` has been read as a number.
      const bool is_field_number =
          token_.kind == Token::kNumber && token_.text[0] == '.' && is_name(token_.text.substr(1));
      if (is_field_number) token_ = {Token::kSymbol, token_.begin, "."};
      if (take("[")) {
        operand = subscript(std::move(operand));
      } else if (take(".")) {
        operand = field(std::move(operand));
      } else {
        return operand;
      }
    }
  }

  Operand subscript(Operand object) {
    const Token opening = previous_;
    Operand whole = start(Expr::kIndex, object.begin);
    whole.adopt(std::move(object));
    do {
      whole.adopt(index());
    } while (take(",") && !token_.is("]"));
    close(opening, "]");
    return finish(std::move(whole));
  }

  Operand index() {
    const size_t begin = token_.begin;
    if (take("...")) return finish(start(Expr::kEllipsis, begin));
    Operand first = token_.is(":") ? omitted() : expression();
    if (!token_.is(":")) return first;
    Operand slice = start(Expr::kSlice, begin);
    slice.adopt(std::move(first));
    for (int part = 1; part < 3; ++part) {
      const bool is_given = take(":") && !token_.is(":") && !token_.is(",") && !token_.is("]");
      slice.adopt(is_given ? expression() : omitted());
    }
    return finish(std::move(slice));
  }

  // It has no text, and so takes no site of its own.
  Operand omitted() const {
    const Span mark = span_of(token_.is(":") ? token_ : previous_);
    return {{.kind = Expr::kOmitted, .span = mark, .site = last_site_}, token_.begin};
  }

  Operand field(Operand object) {
    const std::string_view written = trimmed(text_.text().substr(object.begin, previous_.begin - object.begin));
    if (token_.kind != Token::kName) refuse_token("a name");
    Operand whole = start(Expr::kField, object.begin, token_.text);
    advance();
    if (token_.is("(")) refuse_method(whole.begin, spelling_of_attribute(written, whole.expr.text, skip_brackets()));
    whole.adopt(std::move(object));
    return finish(std::move(whole));
  }

  Operand atom() {
    const Token first = token_;
    if (take("[")) return list(start(Expr::kList, first.begin), first, "]");
    if (take("(")) return bracketed(first);
    if (first.kind == Token::kName) return named();
    if (first.kind != Token::kNumber && first.kind != Token::kText) refuse_token("a value");
    advance();
    if (first.kind == Token::kText) {
      return finish(start(Expr::kText, first.begin, first.text.substr(1, first.text.size() - 2)));
    }
    const std::optional<Scalar> value = read_number(first.text, span_of(first));
    if (!value) {
      refuse(ErrorCode::kBadNumber, span_of(first), fmt::format("`{}` is not a number", excerpt(first.text)),
             "write numbers as in 2, 0.5, 1e-3 or 1_000, and a product as 2 * x");
    }
    return finish({{.kind = Expr::kNumber, .number = *value}, first.begin});
  }

  // A tuple is a list, as in reshape(x, (2, 3)).
  Operand bracketed(const Token& opening) {
    Operand tuple = start(Expr::kList, opening.begin);
    if (take(")")) return finish(std::move(tuple));
    Operand inner = expression();
    if (take(",")) {
      tuple.adopt(std::move(inner));
      return list(std::move(tuple), opening, ")");
    }
    close(opening, ")");
    inner.begin = opening.begin;
    return inner;
  }

  Operand list(Operand operand, const Token& opening, std::string_view closing) {
    while (!token_.is(closing) && token_.kind != Token::kEnd) {
      operand.adopt(expression());
      if (!take(",")) break;
    }
    close(opening, closing);
    return finish(std::move(operand));
  }

  Operand named() {
    const Token first = token_;
    if (is_negation()) {
      refuse(ErrorCode::kBadExpression, span_of(first), "`not` has lower precedence than the operator before it",
             "put it in brackets with its operand: (not a)");
    }
    advance();
    if (const auto value = constant_named(first.text))
      return finish({{.kind = Expr::kNumber, .number = *value}, first.begin});
    std::string name(first.text);
    if (is_module(first.text) && dots_lead_to_call()) {
      for (; take("."); advance()) name.append(".").append(token_.text);
    }
    if (take("(")) return call(start(Expr::kCall, first.begin, name));
    return finish(start(Expr::kName, first.begin, name));
  }

  // As in `dist.all_reduce(x)`. Without the call, `dist` may be a record.
  bool dots_lead_to_call() const {
    Token next = token_;
    while (next.is(".")) {
      const Token name = token_at(text_.text(), next.end());
      if (name.kind != Token::kName) return false;
      next = token_at(text_.text(), name.end());
    }
    return next.is("(");
  }

  Operand call(Operand operand) {
    const Token opening = previous_;
    std::unordered_set<std::string_view> keywords;
    while (!token_.is(")") && token_.kind != Token::kEnd) {
      const Token first = token_;
      const bool has_keyword = first.kind == Token::kName && token_at(text_.text(), first.end()).is("=");
      if (has_keyword) {
        if (!keywords.insert(first.text).second) {
          refuse(ErrorCode::kDuplicateName, span_of(first), fmt::format("`{}` is given twice", excerpt(first.text)),
                 "remove one of them");
        }
        advance();
        advance();
      }
      Operand argument = expression();
      if (has_keyword) {
        argument.expr.keyword = {std::string(first.text), span_of(first)};
      } else if (!keywords.empty()) {
        refuse(ErrorCode::kBadExpression, span_from(first.begin),
               "an argument without a keyword follows one that has a keyword",
               "move it to the front, or give it a keyword; several values for one keyword go in a list: dim=[0, 1]");
      }
      operand.adopt(std::move(argument));
      if (!take(",")) break;
    }
    close(opening, ")");
    return finish(std::move(operand));
  }

  void close(const Token& opening, std::string_view closing) {
    if (take(closing)) return;
    if (token_.kind != Token::kEnd) refuse_token(fmt::format("an operator, a comma or `{}`", closing));
    refuse(ErrorCode::kBadExpression, span_of(opening), fmt::format("this `{}` is never closed", opening.text),
           fmt::format(
               "add `{}`; an expression continues on the next line only if that line is indented further than its key",
               closing));
  }

  [[noreturn]] void refuse_token(std::string_view expected) const {
    if (token_.kind == Token::kUnclosedText) {
      refuse(ErrorCode::kBadExpression, span_of(token_), "this quote is never closed",
             fmt::format("end the text with {}", token_.text[0]));
    }
    const bool follows_prefix = previous_.text == "not" || previous_.text == "lambda";
    const Token& culprit = follows_prefix ? previous_ : token_;
    refuse_if_python_token(culprit.text, span_of(culprit));
    if (token_.kind == Token::kEnd) {
      refuse(
          ErrorCode::kBadExpression, span_of(previous_), "the expression ends where a value should come",
          "complete the expression; it continues on the next line only if that line is indented further than its key");
    }
    const char32_t code = character_at(token_.text, 0).code;
    const bool is_odd = token_.kind == Token::kSymbol && (code < ' ' || code > '~');
    refuse(
        ErrorCode::kBadExpression, span_of(token_),
        fmt::format("expected {}, but found {}", expected,
                    is_odd ? fmt::format("the character U+{:04X}", uint32_t{code}) : "`" + excerpt(token_.text) + "`"),
        token_.is(")") || token_.is("]") ? "check that the brackets match, and that nothing is missing before this one"
                                         : "an expression looks like relu(x @ w + b) or sum(x, dim=0)");
  }

  // Returns what is between them.
  std::string_view skip_brackets() {
    const Token opening = token_;
    for (int depth = 1; depth > 0;) {
      advance();
      if (token_.kind == Token::kEnd) close(opening, opening.is("(") ? ")" : "]");
      if (token_.is("(") || token_.is("[")) ++depth;
      if (token_.is(")") || token_.is("]")) --depth;
    }
    advance();
    return text_.text().substr(opening.end(), previous_.begin - opening.end());
  }

  [[noreturn]] void refuse_method(size_t begin, const std::string& spelling) const {
    refuse_spelling(text_.text().substr(begin, previous_.end() - begin), span_from(begin), "values have no methods",
                    spelling);
  }

  const LocatedText& text_;
  int& last_site_;
  const bool not_is_name_;
  Token token_;
  Token previous_;
  int nesting_ = 0;
};

}  // namespace

Expr parse_one(const LocatedText& text, ExpressionContext& context) { return Parser(text, context).one(); }

std::vector<Expr> parse_several(const LocatedText& text, ExpressionContext& context) {
  return Parser(text, context).several();
}

}  // namespace spmdrun::syntax

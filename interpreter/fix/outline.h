// A program's steps and expressions as flat lists, with what the checker found each to be.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/fix/draft.h"

namespace spmdrun::fix {

// Of an expression that is checked several times: the first time, with the axes of all.
struct Facts {
  enum Kind : uint8_t { kUnknown, kTensor, kNumber, kList };

  Kind kind = kUnknown;
  DType dtype = DType::kF32;  // these two are of a list's first entry
  Shape shape;                // of rank 0's piece
  AxisSet distinct_axes = 0;  // along which it is not replicated
  bool per_rank = false;
  int64_t number = 0;  // rank 0's, if it is a whole number that is known before the run

  bool is_integer() const { return kind != kUnknown && kind != kList && !is_float(dtype) && dtype != DType::kBool; }
};

struct Statement;

struct Node {
  const syntax::Expr& expr;
  const Statement& statement;
  const Node* parent = nullptr;
  std::vector<const Node*> children;
  Facts facts;
  std::string_view parameter;  // of the operation that it is an argument of, or is in a list for

  bool is(syntax::Expr::Kind kind, std::string_view text) const { return expr.kind == kind && expr.text == text; }
  bool calls(std::string_view name) const { return is(syntax::Expr::kCall, name); }
  bool is_operator(std::string_view symbol) const { return is(syntax::Expr::kBinary, symbol); }
  // A name, or a field such as `layer.up`.
  bool is_variable() const { return expr.kind == syntax::Expr::kName || expr.kind == syntax::Expr::kField; }
  bool is_within(const Node& outer) const;
  // The argument with this keyword, or null.
  const Node* option(std::string_view keyword) const;
  // The arguments without a keyword.
  std::vector<const Node*> operands() const;
};

// A step other than `per_rank` and `assert`, or a param.
struct Statement {
  int index = 0;
  Span span;
  const syntax::Step* step = nullptr;          // null for a param
  const syntax::Function* function = nullptr;  // that it is in
  const Statement* loop = nullptr;             // the innermost around it
  const Statement* branch = nullptr;           // likewise, the `if`
  bool per_rank = false;
  std::vector<const Node*> nodes;  // each before those within it

  bool is_repeat() const { return step != nullptr && step->kind == syntax::Step::kRepeat; }
  bool is_inside(const Statement& repeat) const;
  bool binds(std::string_view name) const;
};

class Outline {
 public:
  struct Name {
    std::string text;
    Facts facts;
  };

  // Throws a Refusal.
  Outline(const Subject& subject, std::string text, const Overrides& overrides);

  const Draft& draft() const { return draft_; }
  const Mesh& mesh() const { return draft_.program.graph.mesh; }
  // The params, the functions and the steps, in order. `reference` and the library are left out, and so never edited.
  const std::deque<Statement>& statements() const { return statements_; }

  // The statements whose `name` it may read: the last before it, and the last of each loop around it.
  std::vector<const Statement*> definitions(const Statement& reader, std::string_view name) const;
  // The statements that it takes a value from, through names, calls, arguments and the count of its loop.
  const std::vector<const Statement*>& sources(const Statement& reader) const { return sources_[reader.index]; }
  const std::vector<const Statement*>& readers(const Statement& source) const { return readers_[source.index]; }
  // What it could read, most recently bound first.
  std::vector<Name> names_in_scope(const Statement& reader) const;
  Facts facts_of_binding(const Statement& statement, std::string_view name) const;
  // Whether it calls a library operation, and not a function of the program.
  bool calls_operation(const Node& node) const;

 private:
  void add_steps(const std::vector<syntax::Step>& steps, Statement around);
  Statement& add_statement(Statement statement);
  const Node* add_node(const syntax::Expr& expr, Statement& statement, const Node* parent, std::string_view parameter);
  void link(const Statement& reader);
  void add_link(const Statement& source, const Statement& reader);

  std::map<const syntax::Expr*, Facts> observed_;
  Draft draft_;
  std::deque<Statement> statements_;
  std::deque<Node> nodes_;
  std::map<std::string, std::vector<const Statement*>, std::less<>> binders_;
  std::vector<std::vector<const Statement*>> sources_;
  std::vector<std::vector<const Statement*>> readers_;
};

}  // namespace spmdrun::fix

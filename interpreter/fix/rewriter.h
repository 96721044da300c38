// Edits of a program's text that respect the precedence of operators and the rules of YAML.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/fix/outline.h"
#include "interpreter/frontend/syntax/yaml.h"
#include "support/diagnostic.h"

namespace spmdrun::fix {

// An expression's text, and how tightly its outermost operator binds.
struct Code {
  enum Precedence : uint8_t {
    kConditional,
    kOr,
    kAnd,
    kNot,
    kComparison,
    kBitOr,
    kBitAnd,
    kSum,
    kProduct,
    kSign,
    kPower,
    kAtom
  };

  std::string text;
  Precedence precedence = kAtom;

  // In brackets, unless it binds that tightly.
  std::string at(Precedence least) const { return precedence >= least ? text : "(" + text + ")"; }
};

// `left symbol right`, for an operator that groups from the left.
Code binary(const Code& left, std::string_view symbol, const Code& right);

class Rewriter {
 public:
  explicit Rewriter(const Draft& draft);

  std::string text(Span span) const { return std::string(sources_.text(span)); }
  // As it is written, or with edits made within it.
  Code code(const Node& node, std::vector<Edit> edits = {}) const;

  // Adds the brackets that `code` needs there, and drops those that only the old expression needed.
  Edit replace(const Node& node, const Code& code) const;
  // Gives a call `keyword=value`, or takes that argument away if `value` is empty.
  Edit set_option(const Node& call, std::string_view keyword, std::string_view value) const;

  struct NewStep {
    std::string names;
    std::string value;
    bool needs_per_rank_block = false;
  };
  Edit insert_before(const Statement& statement, const NewStep& step) const;
  // After a loop means after its last iteration.
  Edit insert_after(const Statement& statement, const NewStep& step) const;
  // Nothing if the step shares its line, or is the only one of its block.
  std::optional<Edit> erase(const Statement& statement) const;

  // Quotes each scalar that YAML would otherwise read differently after these edits.
  std::vector<Edit> with_quotes(std::vector<Edit> edits) const;

 private:
  struct PlainScalar {
    Span span;
    bool in_flow = false;  // within [...] or {...}, where a comma or a bracket would end it
  };
  // A step's map, as an entry of its list.
  struct ListItem {
    Span span;
    bool in_flow = false;
    bool is_alone = false;
    size_t indent = 0;  // of the list's dashes
  };

  void index(const syntax::YamlNode& node, bool in_flow);
  const ListItem& item_of(const Statement& statement) const;
  std::string text_of_step(const NewStep& step, const ListItem& beside) const;
  std::string edited(Span span, std::vector<Edit> edits) const;

  const Sources& sources_;
  std::string_view source_;
  std::vector<PlainScalar> scalars_;
  std::vector<ListItem> items_;
};

// The edits of the first text that have the effect of `first` and then `second`, whose spans are in the text between.
std::vector<Edit> compose(const std::string& text, const std::vector<Edit>& first, const std::vector<Edit>& second);
// Where `span` starts after the edits, as an empty span.
Span moved_by(const std::vector<Edit>& edits, Span span);

}  // namespace spmdrun::fix

// What every part of a program is read with. It gathers errors, so that one reading reports several.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "interpreter/frontend/syntax/tree.h"
#include "interpreter/frontend/syntax/yaml.h"
#include "interpreter/frontend/syntax/yaml_text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {

struct Entry {
  const YamlNode& key;
  const YamlNode& value;

  std::string_view name() const { return key.text(); }
  // An empty value has no place of its own to point at.
  Span value_span() const { return value.span.begin == value.span.end ? key.span : value.span; }
};

// What the expressions of one text share.
struct ExpressionContext {
  int last_site = 0;         // the highest so far; it rises with each node
  bool not_is_name = false;  // the text has a value or a function named `not`, and so lacks the operator
};

class Reader {
 public:
  Reader(const Sources& sources, int source);

  // Call it before any expression is read: `not(x)` and `not - 1` mean something else if the text defines `not`.
  void find_own_not(const YamlNode& node);

  // Runs `read`, and notes what it refuses. Returns whether it ran to its end.
  bool attempt(const std::function<void()>& read);
  void note(Diagnostic error);
  size_t error_count() const { return errors_.size(); }
  // Refuses with all that has been noted, if anything has.
  void finish();

  // Of a map, or of an empty value. `example` shows what the value should look like.
  std::vector<Entry> entries(const Entry& map, std::string_view example);

  Expr expression(const Entry& entry);
  std::vector<Expr> expressions(const Entry& entry);
  // A name that the program gives to something.
  Word name(const YamlNode& node) const;
  // Such a name, or that of a part of what it holds: `layers[3].up`.
  Word name_of_part(const YamlNode& node) const;
  // `a, b`, or a list of them.
  enum class Names : uint8_t { kWhole, kOfParts };
  std::vector<Word> names(const YamlNode& node, Names kind = Names::kWhole) const;

  // Counts a default that one more field takes, against the limit.
  void charge_default(const Entry& entry);

  int next_site() { return ++context_.last_site; }
  const SourceText& source() const { return source_; }
  // As the user wrote it, for a message.
  std::string written(const YamlNode& node) const;

 private:
  SourceText source_;
  ExpressionContext context_;
  size_t defaulted_bytes_ = 0;
  std::vector<Diagnostic> errors_;
};

// The entries of a map whose keys are the language's.
struct Fields {
  // Leaves out, and notes, the keys that are not `known`. `owner` is "an input", say.
  Fields(Reader& map_reader, const std::vector<Entry>& all, std::string_view owner,
         const std::vector<std::string>& known);

  const Entry* find(std::string_view key) const;
  // Reads the entry, if it is there. Returns false if it was refused, which is noted.
  bool read(std::string_view key, const std::function<void(const Entry&)>& read_entry) const;

  Reader& reader;
  std::vector<Entry> entries;
  bool has_unknown_key = false;  // which may be a key that seems to be missing
};

void check_name(const Word& name);
// Adds the name to `declared`, and refuses one that is there already.
using DeclaredNames = std::unordered_map<std::string, Span>;
void declare(const Word& name, DeclaredNames& declared);

// The value as text, which must be there.
Word text_of(const Entry& entry, std::string_view example);
// The position of the value among `choices`.
size_t choice_of(const Entry& entry, const std::vector<std::string>& choices);
DType dtype_of(const Entry& entry);

[[noreturn]] void refuse_value(const Entry& entry, std::string_view wanted, std::string_view example);

// An expression, with Python's syntax and precedence.
Expr parse_one(const LocatedText& text, ExpressionContext& context);

// `a`, `a, b` or `(a, b)`.
std::vector<Expr> parse_several(const LocatedText& text, ExpressionContext& context);

// The larger parts of a program. Each notes its errors with the reader and goes on, or throws one.
std::vector<Step> read_steps(Reader& reader, const Entry& steps);
StepsEnd find_steps_end(const Reader& reader, const YamlNode& steps);
std::vector<Function> read_functions(Reader& reader, const Entry& functions);

Input read_input(Reader& reader, const Entry& entry);
Expectation read_expectation(Reader& reader, const Entry& entry);

}  // namespace spmdrun::syntax

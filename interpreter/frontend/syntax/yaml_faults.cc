#include "interpreter/frontend/syntax/yaml_faults.h"

#include <fmt/core.h>
#include <yaml-cpp/exceptions.h>

#include <algorithm>
#include <iomanip>
#include <sstream>
#include <vector>

#include "interpreter/frontend/syntax/limits.h"
#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

struct Unclosed {
  std::vector<size_t> brackets;
  size_t quote = kNowhere;  // the first that its line does not close
};

// A rough reading, which takes the brackets within an unquoted scalar for YAML's own.
Unclosed find_unclosed(const SourceText& source, size_t at) {
  Unclosed unclosed;
  for (size_t line_end = 0; at < source.text.size(); at = line_end + 1) {
    line_end = source.line_end(at);
    const SourceText line{source.source, source.text.substr(0, line_end)};
    for (char previous = ':'; at < line_end; ++at) {
      const char c = line.text[at];
      if (c == '#' && (at == 0 || is_blank(line.text[at - 1]))) break;
      if (c == '[' || c == '{') {
        if (unclosed.brackets.size() == kMaxNesting) refuse_nesting(source.span(at, at + 1));
        unclosed.brackets.push_back(at);
      } else if ((c == ']' || c == '}') && !unclosed.brackets.empty()) {
        unclosed.brackets.pop_back();
      } else if ((c == '"' || c == '\'') && is_one_of(previous, ":-,[{")) {
        const size_t closing = line.closing_quote(at);
        if (closing == kNowhere) unclosed.quote = std::min(unclosed.quote, at);
        if (closing != kNowhere) at = closing;
      }
      if (!is_blank(c)) previous = c;
    }
  }
  return unclosed;
}

[[noreturn]] void refuse_unclosed_quote(const SourceText& source, size_t at) {
  refuse(ErrorCode::kBadYaml, source.span(at, source.line_end(at)), "this quote is never closed",
         fmt::format("end the text with {}", source.text[at]));
}

size_t indentation(std::string_view line) { return std::min(line.find_first_not_of(' '), line.size()); }

bool starts_entry(std::string_view line) {
  line = trimmed(line);
  const std::string_view word = line.substr(0, line.find(' '));
  return word == "-" || word.ends_with(':');
}

// Up to the comment or the end of the line; within YAML's brackets, up to the comma or bracket that ends it.
size_t expression_end(const SourceText& source, size_t at, bool in_flow) {
  size_t end = at;
  int depth = 0;
  char quote = 0;
  for (; at < source.text.size() && source.text[at] != '\n'; ++at) {
    const char c = source.text[at];
    if (quote != 0) {
      if (c == quote) quote = 0;
    } else if ((c == '#' && at > end) || (in_flow && depth == 0 && is_one_of(c, ",]}"))) {
      break;
    } else if (is_one_of(c, "\"'")) {
      quote = c;
    } else if (is_one_of(c, "([)]")) {
      depth += is_one_of(c, "([") ? 1 : -1;
    }
    if (!is_blank(c)) end = at + 1;
  }
  return depth == 0 && quote == 0 ? end : kNowhere;
}

[[noreturn]] void refuse_unquoted(const SourceText& source, Span expression, std::string message) {
  const std::string quoted = (std::ostringstream() << std::quoted(source.of(expression))).str();
  refuse_with_fix(ErrorCode::kNeedsQuotes, expression, std::move(message),
                  "put the expression in quotes: " + excerpt(quoted), quoted);
}

// `layers.{i}.up` and `rank{rank}.npy`, of which YAML has read up to the first brace.
void check_placeholders(const SourceText& source, Span start) {
  size_t end = start.end;
  int depth = 0;
  for (; end < source.text.size() && !is_blank(source.text[end]); ++end) {
    const char c = source.text[end];
    if (depth == 0 && is_one_of(c, ",]}")) break;
    if (is_one_of(c, "{[]}")) depth += is_one_of(c, "{[") ? 1 : -1;
  }
  if (depth != 0) return;
  refuse_unquoted(source, source.span(start.begin, end), "within {...} or [...], YAML ends this text at its `{`");
}

void check_is_no_fence(const SourceText& source, size_t at) {
  if (!source.text.substr(at).starts_with("```")) return;
  refuse(ErrorCode::kBadYaml, source.span(at, source.line_end(at)),
         "this line is a Markdown fence, not a part of the program", "remove the ``` lines around the program");
}

// Whether the nearest line above that is indented no further has a dash in the column of `at`.
bool is_under_dash(const SourceText& source, size_t at) {
  const size_t column = at - source.line_start(at);
  for (size_t start = source.line_start(at); start > 0;) {
    start = source.line_start(start - 1);
    const std::string_view line = source.text.substr(start, source.line_end(start) - start);
    if (trimmed(line).empty() || trimmed(line).starts_with('#') || indentation(line) > column) continue;
    return indentation(line) == column && line[column] == '-';
  }
  return false;
}

// `at` is the first token of its line.
[[noreturn]] void refuse_misaligned(const SourceText& source, size_t at) {
  const Span rest = source.span(at, source.line_end(at));
  const std::string_view text = source.of(rest);
  if (text.starts_with(',')) refuse(ErrorCode::kBadYaml, rest, "this comma is outside any [...] or {...}", "remove it");
  if (!starts_entry(text) && text.find(": ") == kNowhere) {
    refuse(ErrorCode::kBadYaml, rest, "this line is neither `key: value` nor a list entry, and continues no value",
           "to continue an expression, indent the line further than its key, with no comment between");
  }
  if (is_under_dash(source, at) && !text.starts_with("- ")) {
    refuse(ErrorCode::kBadYaml, rest, "this line is within a list, but has no dash and space of its own",
           fmt::format("write `- {}`", excerpt(text.substr(text.starts_with('-') ? 1 : 0))));
  }
  refuse(
      ErrorCode::kBadYaml, rest, "this line does not line up with those above it",
      "indent the keys of one map equally, and the dashes of one list; a list needs a key above it, such as `steps:`");
}

// The innermost bracket that `text` leaves open, or '\0'.
char open_bracket(std::string_view text) {
  std::string open;
  for (const char c : text) {
    if (is_one_of(c, "([")) open += c;
    if (is_one_of(c, ")]") && !open.empty()) open.pop_back();
  }
  return open.empty() ? '\0' : open.back();
}

[[noreturn]] void refuse_colon(const SourceText& source, size_t first, size_t colon) {
  const std::string_view before = source.text.substr(first, colon - first);
  const size_t key_end = before.find(": ");
  const char innermost = open_bracket(before);
  if (innermost == '[') {
    const std::string message = "YAML takes the `: ` of this slice for the end of a key";
    const size_t begin = key_end == kNowhere ? kNowhere : source.next_token(first + key_end + 1);
    const size_t end = begin == kNowhere ? kNowhere : expression_end(source, begin, false);
    if (end != kNowhere && end > colon) refuse_unquoted(source, source.span(begin, end), message);
    refuse(ErrorCode::kNeedsQuotes, source.span(colon, colon + 1), message,
           "put the whole expression in quotes, or leave out the space after the colon: x[a:b]");
  }
  if (key_end == kNowhere) {
    refuse(ErrorCode::kBadYaml, source.span(first, colon + 1), "this key continues the value on the line above",
           "line it up with the key above, or end the line above with a colon");
  }
  refuse(ErrorCode::kBadYaml, source.span(colon, colon + 1), "YAML takes a second `: ` on one line for another key",
         innermost == '(' ? "give a keyword with `=`, as in sum(x, dim=0)"
                          : "put the value in quotes or in {...}, or start a new line");
}

}  // namespace

void refuse_nesting(Span span) {
  refuse(ErrorCode::kOverLimit, span, fmt::format("lists and maps are nested more than {} deep here", kMaxNesting),
         "check for brackets that are never closed; move inner steps into `functions`");
}

void check_text(const SourceText& source) {
  bool indenting = true;
  for (size_t at = 0; at < source.text.size(); ++at) {
    const auto code = static_cast<unsigned char>(source.text[at]);
    if (code == 0 && at < 2) {
      refuse(ErrorCode::kBadYaml, source.span(at, at + 1),
             "the file has a zero byte here, as one in UTF-16 or UTF-32 without a byte order mark does",
             "save it as UTF-8, or as UTF-16 with a byte order mark");
    }
    if ((code < ' ' && code != '\t' && code != '\n') || code == 0x7f) {
      refuse(ErrorCode::kBadYaml, source.span(at, at + 1),
             fmt::format("the control character U+{:04X} is not text", code),
             "a program is a text file in UTF-8 or UTF-16; if this is one, remove the character");
    }
    if (indenting && source.text.substr(at).starts_with(kNoBreakSpace)) {
      refuse(ErrorCode::kBadYaml, source.span(at, at + kNoBreakSpace.size()),
             "this line is indented with a no-break space (U+00A0), as text copied from a web page can be",
             "indent with plain spaces");
    }
    indenting = code == '\n' || (indenting && code == ' ');
  }
  check_is_no_fence(source, source.next_token(0));
  find_unclosed(source, 0);
}

size_t check_quoted(const SourceText& source, size_t at) {
  const size_t closing = source.closing_quote(at);
  if (closing == kNowhere) refuse_unclosed_quote(source, at);
  const std::string_view inside = source.text.substr(0, closing);
  size_t line_end = inside.find('\n', at);
  if (line_end == kNowhere) return closing + 1;
  // It has run on to another quote if text follows that one directly, or if it holds the entries that follow it.
  if (closing + 1 < source.text.size() && !is_one_of(source.text[closing + 1], " \t\n,]}")) {
    refuse_unclosed_quote(source, at);
  }
  const size_t own_indentation = indentation(inside.substr(source.line_start(at)));
  for (; line_end != kNowhere; line_end = inside.find('\n', line_end + 1)) {
    const std::string_view line = inside.substr(line_end + 1, source.line_end(line_end + 1) - line_end - 1);
    if (indentation(line) <= own_indentation && starts_entry(line)) refuse_unclosed_quote(source, at);
  }
  return closing + 1;
}

void check_flow_scalar(const SourceText& source, const YamlNode& scalar) {
  const std::string_view text = scalar.text();
  const char next = byte_at(source.text, scalar.span.end);
  if (next == '{' && !text.ends_with(':')) check_placeholders(source, scalar.span);
  const bool is_cut = std::ranges::count(text, '(') > std::ranges::count(text, ')');
  const char cutter = byte_at(source.text, source.next_token(scalar.span.end));
  if (next != '[' && !(is_cut && is_one_of(cutter, ",["))) return;
  if (text.ends_with(':') && text.find('(') == kNowhere) {
    refuse(ErrorCode::kBadYaml, scalar.span, "a key's colon needs a space after it",
           fmt::format("write `{} [...]`", excerpt(text)));
  }
  const std::string message = cutter == ',' ? "within {...} or [...], YAML splits this call at its comma"
                                            : "within {...} or [...], YAML ends this expression at its `[`";
  const size_t end = expression_end(source, scalar.span.begin, true);
  if (end != kNowhere) refuse_unquoted(source, source.span(scalar.span.begin, end), message);
  refuse(ErrorCode::kNeedsQuotes, scalar.span, message, "close the expression's brackets, and put it in quotes");
}

void check_flow_list(const SourceText& source, Span list) {
  const size_t next = source.text.find_first_not_of(" \t", list.end);
  if (next == kNowhere || source.text[next] == '\n') return;
  const Token word = token_at(source.text, next);
  const bool is_keyword = word.is_word("if") || word.is_word("and") || word.is_word("or");
  if (!is_keyword && !is_one_of(source.text[next], "+-*/%@<>=![,&|")) return;
  const std::string message = "a value that starts with `[` is a YAML list, and nothing may follow its `]`";
  const size_t end = expression_end(source, list.begin, false);
  if (end != kNowhere && source.text[end - 1] != ',') refuse_unquoted(source, source.span(list.begin, end), message);
  refuse(ErrorCode::kBadYaml, source.span(next, next + 1), message,
         "remove what follows, or put the whole value in quotes");
}

// yaml-cpp has no error codes. Its errors are told apart by the constants of YAML::ErrorMsg.
void explain_yaml_error(const SourceText& source, size_t read, size_t at, const std::string& message) {
  at = std::min(at, source.text.size());
  check_is_no_fence(source, source.line_start(at));
  const Unclosed unclosed = find_unclosed(source, read);
  if (unclosed.quote <= at) check_quoted(source, unclosed.quote);
  if (message == YAML::ErrorMsg::FLOW_END) {
    refuse(ErrorCode::kBadYaml, source.span(at, at + 1), "this bracket does not match the last one that is open",
           "close each `[` with `]` and each `{` with `}`, the innermost first");
  }
  if (!unclosed.brackets.empty() && unclosed.brackets.front() <= at) {
    const size_t bracket = *(std::ranges::upper_bound(unclosed.brackets, at) - 1);
    const bool is_list = source.text[bracket] == '[';
    refuse(ErrorCode::kBadYaml, source.span(bracket, bracket + 1),
           fmt::format("this `{}` is never closed", is_list ? '[' : '{'),
           fmt::format("add the missing `{}`, here or in a list or map within", is_list ? ']' : '}'));
  }
  const bool is_in_flow = message == YAML::ErrorMsg::END_OF_SEQ_FLOW || message == YAML::ErrorMsg::END_OF_MAP_FLOW;
  const size_t indent_end = source.text.find_first_not_of(" -", source.line_start(at));
  if (!is_in_flow && byte_at(source.text, indent_end) == '\t') {
    refuse(ErrorCode::kBadYaml, source.span(indent_end, indent_end + 1),
           "this line is indented with a tab, which YAML does not allow", "indent with spaces");
  }
  const Span rest = source.span(at, source.line_end(at));
  const size_t first = std::min(source.text.find_first_not_of(' ', source.line_start(at)), at);
  if (first == at && (message == YAML::ErrorMsg::END_OF_SEQ || message == YAML::ErrorMsg::END_OF_MAP)) {
    refuse_misaligned(source, at);
  }
  if (message == YAML::ErrorMsg::MAP_VALUE) refuse_colon(source, first, at);
  if (message == YAML::ErrorMsg::BLOCK_ENTRY && first != at) {
    refuse(ErrorCode::kBadYaml, rest, "YAML takes `- ` for the start of a list entry",
           "start a list on a new line; to negate, leave out the space: -x");
  }
  if (message.starts_with(YAML::ErrorMsg::UNKNOWN_ANCHOR)) {
    refuse(ErrorCode::kBadYaml, source.span(at, source.property_end(at)), "this alias names no anchor above it",
           "mark a value with `&name` before `*name` uses it");
  }
  if (message.starts_with(YAML::ErrorMsg::INVALID_ESCAPE)) {
    refuse(ErrorCode::kBadYaml, source.span(at - std::min<size_t>(at, 2), at),
           "within double quotes, a backslash starts an escape", "use single quotes, or write a path with `/`");
  }
  if (is_in_flow) {
    refuse(ErrorCode::kBadYaml, rest, "a comma or the matching bracket should come before this",
           "separate entries with commas, match each bracket, and put an expression that has brackets of its own in "
           "quotes");
  }
  refuse(ErrorCode::kBadYaml, rest, "this is not valid YAML: " + excerpt(message),
         "check the indentation, and put the whole of a value that starts with a quote or a symbol in quotes");
}

}  // namespace spmdrun::syntax

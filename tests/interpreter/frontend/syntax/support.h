#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "interpreter/frontend/syntax/parse.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {

// A program read from bytes, as read_source would pass them on.
struct Reading {
  explicit Reading(std::string_view bytes);

  std::string text(Span span) const { return std::string(sources.text(span)); }
  // The tree without its spans, or else the errors.
  std::string outline() const;

  Sources sources;
  Program program;
  ExpectedOutcome expected;
  std::vector<Diagnostic> errors;
};

// With every operation in brackets: (a + (b * c)).
std::string outline(const Expr& expr);

struct Mistake {
  std::string text;
  std::string code;
  std::string at;    // what the span holds
  std::string says;  // in the message or the help
};

// Each text, after `start`, must give exactly its one error. Where that has a fix, the fix must mend it.
void check_mistakes(const std::string& start, const std::vector<Mistake>& mistakes);

std::string repeated(std::string_view text, size_t times);

}  // namespace spmdrun::syntax

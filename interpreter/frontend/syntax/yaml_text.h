// Finds in YAML's text what yaml-cpp's events leave out: where things end, and where a scalar's characters stand.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "interpreter/frontend/syntax/yaml.h"
#include "support/source.h"

namespace spmdrun::syntax {

constexpr size_t kNowhere = std::string_view::npos;

struct SourceText {
  int source = 0;
  std::string_view text;

  // Kept within the text.
  Span span(size_t begin, size_t end) const;
  std::string_view of(Span span) const { return text.substr(span.begin, span.end - span.begin); }

  size_t line_start(size_t at) const;
  size_t line_end(size_t at) const;
  // Past blanks and comments.
  size_t next_token(size_t at) const;
  // Past the anchor, alias or tag that starts at `at`.
  size_t property_end(size_t at) const;
  // Past a node's anchor and tag.
  size_t content_start(size_t at) const;
  // Of the quote at `at`; kNowhere if there is none.
  size_t closing_quote(size_t at) const;
};

// A scalar's value, which quotes, escapes and folded lines set apart from its text in the source.
class LocatedText {
 public:
  // The scalar's span need not have its end yet.
  LocatedText(const SourceText& source, const YamlNode& scalar);

  std::string_view text() const { return text_; }
  // Where bytes `begin` to `end` of the value stand in the source.
  Span span(size_t begin, size_t end) const;

 private:
  bool locate(std::string_view source, size_t at, ScalarStyle style);

  struct Range {
    uint32_t begin;
    uint32_t end;
  };

  std::string_view text_;
  Span whole_;
  size_t start_ = kNowhere;    // if the source holds the value unchanged
  std::vector<Range> ranges_;  // otherwise one for each byte, or none if they could not be found
};

}  // namespace spmdrun::syntax

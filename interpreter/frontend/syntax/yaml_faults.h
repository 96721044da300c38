// Mistakes in YAML, named by their cause. yaml-cpp lets some pass, and reports others only where it gave up.
#pragma once

#include <cstddef>
#include <string>

#include "interpreter/frontend/syntax/yaml.h"
#include "interpreter/frontend/syntax/yaml_text.h"

namespace spmdrun::syntax {

// Before yaml-cpp sees the text: characters that it would misread, and brackets that it would queue without bound.
void check_text(const SourceText& source);

// Returns the end of the quoted scalar that starts at `at`.
size_t check_quoted(const SourceText& source, size_t at);

// An unquoted scalar within [...] or {...}, where a comma or a bracket ends it.
void check_flow_scalar(const SourceText& source, const YamlNode& scalar);

// A [...] outside any other, which YAML does not let an expression continue.
void check_flow_list(const SourceText& source, Span list);

[[noreturn]] void refuse_nesting(Span span);

// `read` is how far the document is known to be sound, and is outside any brackets.
[[noreturn]] void explain_yaml_error(const SourceText& source, size_t read, size_t at, const std::string& message);

}  // namespace spmdrun::syntax

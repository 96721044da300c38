// Expressions, with Python's syntax and precedence.
#pragma once

#include <vector>

#include "interpreter/frontend/syntax/tree.h"
#include "interpreter/frontend/syntax/yaml_text.h"

namespace spmdrun::syntax {

// `last_site` is the highest site so far, and rises with each node.
Expr parse_one(const LocatedText& text, int& last_site);

// `a`, `a, b` or `(a, b)`.
std::vector<Expr> parse_several(const LocatedText& text, int& last_site);

}  // namespace spmdrun::syntax

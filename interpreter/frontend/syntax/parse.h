// Text to tree. Whatever is wrong with the text is thrown as a Refusal.
#pragma once

#include <string>
#include <vector>

#include "interpreter/frontend/syntax/tree.h"
#include "support/source.h"

namespace spmdrun::syntax {

// Reads a file ("-" is standard input) in any encoding that editors save, and returns its number in `sources`.
int read_source(const std::string& path, Sources& sources);
// The same file, before it is decoded.
std::string read_bytes(const std::string& path);

// What `spmdrun test` counts as a pass.
struct ExpectedOutcome {
  std::string verdict = "verified";
  std::string error;
};

// `expected` is filled in as far as it can be read, even when the program is refused.
Program parse_program(const Sources& sources, int source, ExpectedOutcome* expected = nullptr);

// Reads only `steps` and `functions`. The other keys may hold anything.
Program parse_submission(const Sources& sources, int source);

// Its sites do not collide with those of another source.
Library parse_library(const Sources& sources, int source);
// Whether it parses as one, and defines or imports something.
bool is_library(const Sources& sources, int source);

// Only the `import` of a program or a library.
std::vector<Word> parse_imports(const Sources& sources, int source);

// Reads the files that the program imports, and those that they import, into `sources`, whose last source is the
// program. The program's own imports are relative to `folder`.
void load_imports(Program& program, const std::string& folder, Sources& sources);

// Parses a program with its imports, and refuses it unless it has a `reference` and no `steps`.
Program load_exercise(Sources& sources, int source, const std::string& folder);
// The exercise at `path`, with the steps and the functions of the submission that is source 0.
Program load_submission(Sources& sources, const std::string& path, const std::string& text, const std::string& folder);

// The path of a file that a text in `folder` names.
std::string path_from(const std::string& folder, const std::string& path);

// A whole source that is one expression, such as the value of `--set`.
Expr parse_expression(const Sources& sources, int source);

}  // namespace spmdrun::syntax

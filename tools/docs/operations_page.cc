#include "tools/docs/operations_page.h"

#include <fmt/core.h>

#include <cctype>

#include "ops/library/operation.h"

namespace spmdrun {
namespace {

constexpr std::string_view kIntroduction = R"(# Operations

<!-- Made from the registry: tools/build/bazel run //tools/docs:operations > docs/operations.md -->

Meaning, broadcasting, negative dimensions and gradients are PyTorch's. [The language](language.md) says how placements
follow. An option's default is a word where it has no plain value: `all` dimensions or axes, `none`, `even` blocks, or
as `placed`. `grad=` and the options that a placement would settle belong in `per_rank` blocks.

The examples use these inputs:

```yaml
inputs:
)";

std::string as_written(const Operation& operation) {
  if (operation.name == "negate") return "-x";
  if (operation.name == "~") return "~x";
  if (operation.name == "[]") return "x[indices...]";
  if (std::isalpha(static_cast<unsigned char>(operation.name[0])) == 0) return fmt::format("a {} b", operation.name);
  return fmt::format("{}({})", operation.name, operation.signature);
}

// A bar would end the cell, even within backquotes.
std::string in_table(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c);
  return cell;
}

}  // namespace

std::string operations_page() {
  std::string page(kIntroduction);
  for (const ExampleInput& input : example_inputs())
    page += fmt::format("  {}: {{{}}}\n", input.name, input.definition);
  page += "```\n";
  for (const Family& family : families()) {
    page += fmt::format("\n## {}\n\n| operation | meaning | example |\n|---|---|---|\n", family.title);
    for (const Operation& operation : family.operations) {
      page += fmt::format("| `{}` | {} | `{}` |\n", in_table(as_written(operation)), operation.summary,
                          in_table(operation.examples[0]));
    }
  }
  return page;
}

}  // namespace spmdrun

#include "tools/docs/operations_page.h"

#include <fmt/core.h>

#include <cctype>

#include "ops/library/operation.h"

namespace spmdrun {
namespace {

constexpr std::string_view kIntroduction = R"(# Operations

<!-- Made from the registry: tools/build/bazel run //tools/docs:operations > docs/operations.md -->

This page lists the built-in operations that a step can call. `spmdrun explain NAME` prints the entry for one of them.
Operations that PyTorch also has follow its rules for broadcasting, negative dimensions and gradients.

Many entries mention a [placement](glossary.md#placement), which says how a tensor is spread over the
[ranks](glossary.md#rank). A tensor is [replicated](glossary.md#replicated) if every rank has a full copy,
[sharded](glossary.md#shard) if each rank has a slice, and [partial](glossary.md#partial) if the ranks' tensors still have
to be added up. It is `on(i)` if only rank `i` has it. [The language](language.md) explains how the placement of a result
follows from the placements of the operands.

`dim` always means a dimension of a tensor, and `axis` always means an axis of the [mesh](glossary.md#mesh). A
communication step acts within each group of ranks along its `axis`, and ranks are numbered from 0 within that group. An
argument that ends in `...` accepts several values. Some defaults are shown as a word that describes what happens when you
leave the option out:

| default | meaning |
|---|---|
| `all` | All dimensions of the tensor, or all axes of the mesh, are used. |
| `none` | The option is not used. |
| `even` | The shards have equal sizes, except that the last ones may be smaller. |
| `placed` | The dimension is the one along which the tensor is sharded. |
| `unstated` | No gradient rule is chosen. [Gradients](gradients.md) explains when one is needed. |

Some options are allowed only in a `per_rank` block. These are `grad=`, and the options that otherwise follow from the
placement: `root=` for `shard` and `replicate`, `dim=` for `gather` and `all_gather`, and `concat_dim=` for `all_to_all`.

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

std::string as_table(const Family& family) {
  std::string table = "\n| operation | meaning | example |\n|---|---|---|\n";
  for (const Operation& operation : family.operations) {
    table += fmt::format("| `{}` | {} | `{}` |\n", in_table(as_written(operation)), operation.summary,
                         in_table(operation.examples[0]));
  }
  return table;
}

std::string as_sections(const Family& family) {
  std::string sections;
  for (const Operation& operation : family.operations) {
    sections += fmt::format("\n### {}\n\n`{}`\n\n{}\n\nExample: `{}`\n", operation.name, as_written(operation),
                            operation.summary, operation.examples[0]);
  }
  return sections;
}

}  // namespace

std::string operations_page() {
  std::string page(kIntroduction);
  for (const ExampleInput& input : example_inputs())
    page += fmt::format("  {}: {{{}}}\n", input.name, input.definition);
  page += "```\n";
  for (const Family& family : families()) {
    page += fmt::format("\n## {}\n", family.title);
    // These summaries are too long for the cells of a table.
    const bool has_paragraphs = family.kind == Family::kPerRank || family.title == "Communication";
    page += has_paragraphs ? as_sections(family) : as_table(family);
  }
  return page;
}

}  // namespace spmdrun

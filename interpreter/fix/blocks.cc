#include "interpreter/fix/blocks.h"

#include <algorithm>

namespace spmdrun::fix {

bool Blocks::are_as_even_as(const Blocks& original) const {
  return std::ranges::includes(original.uneven, uneven) && (original.has_empty || !has_empty);
}

Blocks blocks_of(const Graph& graph) {
  Blocks blocks;
  for (const Value& value : graph.values) {
    const Span span = graph.location(graph.instructions[value.definer]).span;
    for (const Dim& dim : value.type->layout.dims) {
      if (dim.local().same_everywhere() || !graph.is_user_code(span)) continue;
      blocks.uneven.insert(span);
      blocks.has_empty |= std::ranges::min(dim.local().entries()) == 0;
    }
  }
  return blocks;
}

}  // namespace spmdrun::fix

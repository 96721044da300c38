#pragma once

#include <vector>

#include "interpreter/frontend/syntax/yaml.h"

namespace spmdrun::syntax {

// Replaces each `<<` among a map's keys and values by the entries that it names. The map's own keys win, then the
// earlier of the merged maps. A key keeps the place where it first comes, since the order of params and axes matters.
void resolve_merge_keys(std::vector<YamlNode>& map);

}  // namespace spmdrun::syntax

// An input, an output or a probe that is a leaf of a list or a record has a name such as "layers[3].up".
#pragma once

#include <string>
#include <string_view>

namespace spmdrun {

// "layers"
inline std::string root_name(std::string_view name) { return std::string(name.substr(0, name.find_first_of("[."))); }

// "layers[*].up"
inline std::string without_indices(std::string_view name) {
  std::string pattern;
  for (const char c : name) {
    if (!pattern.ends_with("[*") || c == ']') pattern += c;
    if (c == '[') pattern += '*';
  }
  return pattern;
}

// Whether `name` is `tree` itself or a part of it.
inline bool is_within(std::string_view name, std::string_view tree) {
  return name.starts_with(tree) && (name.size() == tree.size() || name[tree.size()] == '[' || name[tree.size()] == '.');
}

}  // namespace spmdrun

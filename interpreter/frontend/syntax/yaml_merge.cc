#include "interpreter/frontend/syntax/yaml_merge.h"

#include <unordered_map>

#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

bool is_merge_key(const YamlNode& key) { return key.text() == "<<" && key.style == ScalarStyle::kPlain; }

// A key that one map has twice stays there twice, to be refused when the map is read.
class MergedMap {
 public:
  void add(const YamlNode& key, const YamlNode& value, int origin) {
    const auto [found, is_new] = seen_.try_emplace(key.text(), Seen{items.size(), origin});
    if (is_new || found->second.origin == origin) {
      items.push_back(key);
      items.push_back(value);
    } else if (origin == kOwn) {
      items[found->second.index] = key;
      items[found->second.index + 1] = value;
      found->second.origin = kOwn;
    }
  }

  void merge(const YamlNode& key, const YamlNode& map) {
    if (map.kind != YamlNode::kMap) {
      refuse(ErrorCode::kBadYaml, key.span, "`<<` merges a map or a list of maps, and this is neither",
             "mark a map with `&name`, and write `<<: *name`");
    }
    ++merged_;
    for (size_t i = 0; i < map.size; i += 2) add(map.items()[i], map.items()[i + 1], merged_);
  }

  static constexpr int kOwn = 0;
  std::vector<YamlNode> items;

 private:
  struct Seen {
    size_t index;
    int origin;
  };
  std::unordered_map<std::string_view, Seen> seen_;
  int merged_ = 0;
};

}  // namespace

void resolve_merge_keys(std::vector<YamlNode>& map) {
  const YamlNode* merge_key = nullptr;
  for (size_t i = 0; i < map.size(); i += 2) {
    if (!is_merge_key(map[i])) continue;
    if (merge_key != nullptr) {
      refuse(ErrorCode::kDuplicateKey, map[i].span, "`<<` is given twice",
             "merge several maps with `<<: [*first, *second]`");
    }
    merge_key = &map[i];
  }
  if (merge_key == nullptr) return;
  MergedMap merged;
  for (size_t i = 0; i < map.size(); i += 2) {
    if (&map[i] != merge_key) {
      merged.add(map[i], map[i + 1], MergedMap::kOwn);
    } else if (map[i + 1].kind == YamlNode::kList) {
      for (const YamlNode& each : map[i + 1].items()) merged.merge(map[i], each);
    } else {
      merged.merge(map[i], map[i + 1]);
    }
  }
  map = std::move(merged.items);
}

}  // namespace spmdrun::syntax

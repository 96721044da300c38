#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "placement/per_rank.h"

namespace spmdrun {

// Numbers the extents that differ between ranks, so that work on a table is done once for all that equal it.
class TableIds {
 public:
  // The extent must have axes, and outlive this.
  int id(const Extent& extent) {
    const auto entries = extent.entries();
    const auto [known, is_new] = by_address_.try_emplace(entries.data());
    if (is_new) {
      Content content(extent.axes(), std::vector<int64_t>(entries.begin(), entries.end()));
      known->second = by_content_.try_emplace(std::move(content), static_cast<int>(by_content_.size())).first->second;
    }
    return known->second;
  }

 private:
  using Content = std::pair<AxisSet, std::vector<int64_t>>;

  std::unordered_map<const int64_t*, int> by_address_;
  std::map<Content, int> by_content_;
};

}  // namespace spmdrun

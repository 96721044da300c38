#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace spmdrun {

// Keeps an evenly spaced sample of a series of unknown length, and its latest item. Whenever the sample is full, the
// stride doubles and every other item is dropped.
template <class Item>
class Downsampler {
 public:
  // Positions count from 0. An item at the same position as the one before replaces it.
  void add(int64_t position, Item item, size_t capacity) {
    const auto is_off_stride = [this](const auto& entry) { return entry.first % stride_ != 0; };
    if (!kept_.empty() && (kept_.back().first == position || is_off_stride(kept_.back()))) kept_.pop_back();
    if (kept_.size() >= capacity) {
      stride_ *= 2;
      std::erase_if(kept_, is_off_stride);
    }
    kept_.emplace_back(position, std::move(item));
  }

  std::vector<Item> take() {
    std::vector<Item> items;
    for (auto& entry : std::exchange(kept_, {})) items.push_back(std::move(entry.second));
    return items;
  }

 private:
  std::vector<std::pair<int64_t, Item>> kept_;
  int64_t stride_ = 1;
};

}  // namespace spmdrun

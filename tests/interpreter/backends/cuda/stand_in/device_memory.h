#pragma once

#include <cstddef>
#include <map>
#include <span>

namespace spmdrun::stand_in {

// A pretend GPU's memory: addresses that fault if they are touched while it is not exposed.
class DeviceMemory {
 public:
  explicit DeviceMemory(size_t capacity);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  // Null if there is no room. The block starts as rubbish.
  void* allocate(size_t bytes);
  void free(void* memory);
  size_t free_bytes() const { return capacity_ - used_; }
  int blocks() const { return static_cast<int>(blocks_.size()); }

  // The last block that starts at or before the address, if any does.
  std::span<const std::byte> block_at(const void* address) const;
  // Whether the range lies within one block.
  bool holds(const void* memory, size_t bytes) const;
  bool is_own_address(const void* memory) const;
  void expose(bool exposed);

 private:
  size_t capacity_;
  std::byte* base_;
  size_t extent_ = 0;  // how far blocks have ever reached
  size_t used_ = 0;
  bool exposed_ = false;
  std::map<const std::byte*, size_t> blocks_;
};

}  // namespace spmdrun::stand_in

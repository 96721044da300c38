#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace spmdrun::cuda {

// Not cryptographic.
uint64_t checksum_of(std::string_view bytes);

// Compiled kernels on disk, shared by all the user's processes. Whatever goes wrong with the folder or an entry is a
// miss, and never an error.
class KernelCache {
 public:
  static constexpr uintmax_t kMaxBytes = uintmax_t{64} << 20;

  // spmdrun/kernels in $XDG_CACHE_HOME, or else in ~/.cache. Empty if neither is an absolute path.
  static std::filesystem::path default_folder();

  explicit KernelCache(std::filesystem::path folder = default_folder(), uintmax_t max_bytes = kMaxBytes);

  std::optional<std::string> find(std::string_view key) const;
  // Then removes the entries that were used longest ago, until the rest fit.
  void store(std::string_view key, std::string_view image) const;

 private:
  bool is_private() const;
  std::filesystem::path path_of(std::string_view key) const;
  void trim() const;

  std::filesystem::path folder_;
  uintmax_t max_bytes_;
};

}  // namespace spmdrun::cuda

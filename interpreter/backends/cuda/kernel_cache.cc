// An entry is a line with the checksum of the rest, a line with the key's length, the key, and the image.
#include "interpreter/backends/cuda/kernel_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>
#include <vector>

#include "support/diagnostic.h"
#include "support/hash.h"
#include "support/output_file.h"

namespace spmdrun::cuda {
namespace {

namespace fs = std::filesystem;

std::string checksum_line(std::string_view rest) { return fmt::format("{:016x}\n", checksum_of(rest)); }
std::string key_lines(std::string_view key) { return fmt::format("{}\n{}", key.size(), key); }

// Empty unless it is a regular file of this user's. That is asked of the open file, since the folder may be swapped.
std::string read_own_file(const fs::path& path, uintmax_t max_bytes) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return {};
  struct stat file = {};
  const bool is_own = fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) && file.st_uid == geteuid();
  std::string bytes(is_own && static_cast<uintmax_t>(file.st_size) <= max_bytes ? file.st_size : 0, '\0');
  if (read(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) bytes.clear();
  close(descriptor);
  return bytes;
}

}  // namespace

uint64_t checksum_of(std::string_view bytes) {
  uint64_t state = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += sizeof state) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, std::min(sizeof word, bytes.size() - at));
    state = splitmix64((state + kSplitMix64Gamma) ^ word);
  }
  return state;
}

fs::path KernelCache::default_folder() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", ""), std::pair("HOME", ".cache")}) {
    const char* const value = std::getenv(variable);
    if (value != nullptr && value[0] == '/') return fs::path(value) / below / "spmdrun" / "kernels";
  }
  return {};
}

KernelCache::KernelCache(fs::path folder, uintmax_t max_bytes) : folder_(std::move(folder)), max_bytes_(max_bytes) {}

// An entry is code that will run, so nobody else may be able to put one there.
bool KernelCache::is_private() const {
  struct stat folder = {};
  return lstat(folder_.c_str(), &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
         (folder.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

fs::path KernelCache::path_of(std::string_view key) const { return folder_ / fmt::format("{:016x}", checksum_of(key)); }

std::optional<std::string> KernelCache::find(std::string_view key) const {
  if (!is_private()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::string entry = read_own_file(path, max_bytes_);
  const std::string_view rest = std::string_view(entry).substr(entry.find('\n') + 1);
  const std::string heading = key_lines(key);
  if (!entry.starts_with(checksum_line(rest)) || !rest.starts_with(heading)) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(rest.substr(heading.size()));
}

void KernelCache::store(std::string_view key, std::string_view image) const {
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private()) return;
  const fs::path path = path_of(key);
  // write_whole() would write through a link, and wait for a pipe.
  if (!fs::is_regular_file(fs::symlink_status(path, ignored))) fs::remove(path, ignored);
  const std::string rest = key_lines(key).append(image);
  try {
    write_whole(path, checksum_line(rest) + rest);
  } catch (const Failure&) {
    return;
  }
  trim();
}

// Another process may remove an entry at any time.
void KernelCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); !error && entry != fs::end(entry); entry.increment(error)) {
    std::error_code gone;
    const uintmax_t size = entry->file_size(gone);
    if (!gone) entries.emplace_back(entry->last_write_time(gone), size, entry->path());
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t total = 0;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > max_bytes_) fs::remove(path, error);
  }
}

}  // namespace spmdrun::cuda

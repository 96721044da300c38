#include "interpreter/backends/cuda/kernel_cache.h"

#include <doctest/doctest.h>
#include <sys/stat.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace spmdrun::cuda {
namespace {

namespace fs = std::filesystem;

const std::string kImage("machine\0code\n", 13);

fs::path new_folder(const std::string& name) {
  const char* temporary = std::getenv("TEST_TMPDIR");
  REQUIRE(temporary != nullptr);
  fs::remove_all(fs::path(temporary) / name);
  return fs::path(temporary) / name / "kernels";
}

std::vector<fs::path> files_in(const fs::path& folder) { return {fs::directory_iterator(folder), {}}; }

TEST_CASE("cache: an image is found under its own key alone, in a private folder") {
  const fs::path folder = new_folder("plain");
  CHECK_FALSE(KernelCache(folder).find("key").has_value());
  KernelCache(folder).store("key", kImage);
  CHECK(KernelCache(folder).find("key") == kImage);
  CHECK(fs::status(folder).permissions() == fs::perms::owner_all);

  // As if two keys had one checksum.
  const fs::path entry = files_in(folder).at(0);
  KernelCache(folder).store("ke", "other");
  for (const fs::path& file : files_in(folder)) {
    if (file != entry) fs::copy_file(entry, file, fs::copy_options::overwrite_existing);
  }
  CHECK_FALSE(KernelCache(folder).find("ke").has_value());
}

TEST_CASE("cache: an entry that is damaged in any byte, cut short or no file is a miss, and is replaced") {
  const fs::path folder = new_folder("damaged");
  const KernelCache cache(folder);
  cache.store("key", kImage);
  const fs::path entry = files_in(folder).at(0);
  std::ifstream file(entry, std::ios::binary);
  const std::string whole(std::istreambuf_iterator<char>(file), {});
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, at)}) {
      std::ofstream(entry, std::ios::binary) << damaged;
      CHECK_FALSE(cache.find("key").has_value());
    }
  }
  fs::remove(entry);
  REQUIRE(mkfifo(entry.c_str(), S_IRWXU) == 0);
  CHECK_FALSE(cache.find("key").has_value());
  cache.store("key", kImage);
  CHECK(cache.find("key") == kImage);
}

TEST_CASE("cache: a folder that others may write, or that cannot be made, is left alone") {
  const fs::path folder = new_folder("shared");
  KernelCache(folder).store("key", kImage);
  fs::permissions(folder, fs::perms::others_write, fs::perm_options::add);
  for (const fs::path& unusable : {folder, files_in(folder).at(0) / "below_a_file", fs::path()}) {
    KernelCache(unusable).store("new", kImage);
    CHECK_FALSE(KernelCache(unusable).find("key").has_value());
    CHECK_FALSE(KernelCache(unusable).find("new").has_value());
  }
  CHECK(files_in(folder).size() == 1);
}

TEST_CASE("cache: when it is full, the entry that was used longest ago goes") {
  const fs::path folder = new_folder("full");
  const KernelCache cache(folder, 2500);
  const std::string image(1000, 'x');
  cache.store("first", image);
  cache.store("second", image);
  for (const fs::path& file : files_in(folder))
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  CHECK(cache.find("first") == image);
  cache.store("third", image);
  CHECK(cache.find("first") == image);
  CHECK_FALSE(cache.find("second").has_value());
  CHECK(cache.find("third") == image);
}

TEST_CASE("cache: its folder comes from an absolute XDG_CACHE_HOME, or else from HOME") {
  const std::string own = new_folder("home").string();
  setenv("HOME", own.c_str(), 1);
  setenv("XDG_CACHE_HOME", "relative", 1);
  CHECK(KernelCache::default_folder() == own + "/.cache/spmdrun/kernels");
  setenv("XDG_CACHE_HOME", own.c_str(), 1);
  CHECK(KernelCache::default_folder() == own + "/spmdrun/kernels");
}

}  // namespace
}  // namespace spmdrun::cuda

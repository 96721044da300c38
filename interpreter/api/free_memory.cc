#include "interpreter/api/free_memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string_view>

namespace spmdrun {
namespace {

constexpr double kKibibyte = 1024;

// The number after `key` on the first line that starts with it.
std::optional<double> read_number(const std::string& path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const char* start = line.c_str() + key.size();
    char* end = nullptr;
    const double number = std::strtod(start, &end);
    if (end != start) return number;
  }
  return std::nullopt;
}

void lower(FreeMemory& free, FreeMemory limit) {
  limit.bytes = std::max(0.0, limit.bytes);
  if (limit.bytes < free.bytes) free = limit;
}

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* used;
  const char* inactive_cache;
  const char* active_cache;
};
constexpr CgroupFiles kVersion1 = {"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
                                   "total_inactive_file ", "total_active_file "};
constexpr CgroupFiles kVersion2 = {"/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file ",
                                   "active_file "};

// Any group above this one may hold the limit, and a container sees its own group at the top. Cached files count as
// used, but the kernel gives them up.
void apply_cgroup(const std::string& root, const CgroupFiles& files, std::string group, FreeMemory& free) {
  while (true) {
    const std::string folder = std::string(root).append(files.mount).append(group);
    if (const std::optional<double> limit = read_number(folder + files.limit)) {
      const std::string stat = folder + "/memory.stat";
      const double cache =
          read_number(stat, files.inactive_cache).value_or(0) + read_number(stat, files.active_cache).value_or(0);
      lower(free, {*limit - read_number(folder + files.used).value_or(0) + cache, "under this process's cgroup limit"});
    }
    const size_t slash = group.rfind('/');
    if (slash == std::string::npos) return;
    group.erase(slash);
  }
}

void apply_process_limit(const std::string& root, int resource, std::string_view used_key, FreeMemory& free) {
  rlimit limit = {};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  const double used = read_number(root + "/proc/self/status", used_key).value_or(0) * kKibibyte;
  lower(free, {static_cast<double>(limit.rlim_cur) - used, "under this process's ulimit", /*is_per_process=*/true});
}

}  // namespace

FreeMemory free_memory(const std::string& root) {
  FreeMemory free;
  if (const std::optional<double> available = read_number(root + "/proc/meminfo", "MemAvailable:")) {
    lower(free, {*available * kKibibyte, "on this machine"});
  }
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // number:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    if (controllers.empty() || controllers.find("memory") != std::string::npos) {
      apply_cgroup(root, controllers.empty() ? kVersion2 : kVersion1, line.substr(second + 1), free);
    }
  }
  apply_process_limit(root, RLIMIT_AS, "VmSize:", free);
  apply_process_limit(root, RLIMIT_DATA, "VmData:", free);
  return free;
}

}  // namespace spmdrun

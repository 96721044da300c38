#include "interpreter/cli/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "support/diagnostic.h"

namespace spmdrun {

FolderListing list_folder(const std::string& path) {
  FolderListing listing;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    const bool is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
      // macOS puts a file called ._NAME beside each file in an archive.
      if (is_yaml && !name.starts_with("._")) listing.others.emplace_back(entry->path(), "it is hidden");
    } else if (!entry->is_directory(ignored)) {
      if (is_yaml) listing.programs.push_back(entry->path());
      if (!is_yaml) listing.others.emplace_back(entry->path(), "its name does not end in .yaml or .yml");
    } else if (entry->is_symlink(ignored)) {
      listing.others.emplace_back(entry->path(), "it is a link to a folder");
    } else if (std::filesystem::is_empty(entry->path(), ignored)) {
      listing.others.emplace_back(entry->path(), "it is an empty folder");
    }
  }
  if (error) {
    refuse(ErrorCode::kNoPrograms, {}, fmt::format("cannot list all of {}: {}", path, error.message()),
           "make it readable, or name the programs");
  }
  std::ranges::sort(listing.programs);
  std::ranges::sort(listing.others);
  return listing;
}

}  // namespace spmdrun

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
    if (name.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      (name.ends_with(".yaml") || name.ends_with(".yml") ? listing.programs : listing.others).push_back(entry->path());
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

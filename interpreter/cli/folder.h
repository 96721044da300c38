#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spmdrun {

// The files at any depth of a folder, in order.
struct FolderListing {
  std::vector<std::string> programs;  // .yaml and .yml
  // What a reader might expect to be among those, each with the reason that it is not.
  std::vector<std::pair<std::string, std::string_view>> others;
};

// Throws a Refusal if a part of the folder cannot be read.
FolderListing list_folder(const std::string& path);

}  // namespace spmdrun

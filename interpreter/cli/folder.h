#pragma once

#include <string>
#include <vector>

namespace spmdrun {

// The files at any depth of a folder, other than hidden ones, in order.
struct FolderListing {
  std::vector<std::string> programs;  // .yaml and .yml
  std::vector<std::string> others;
};

// Throws a Refusal if a part of the folder cannot be read.
FolderListing list_folder(const std::string& path);

}  // namespace spmdrun

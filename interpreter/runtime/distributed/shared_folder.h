#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/poll.h"

namespace spmdrun::distributed {

// Small files in a folder that other hosts use too. Each appears whole. Errors are thrown as a Failure.
class SharedFolder {
 public:
  explicit SharedFolder(std::string path) : path_(std::move(path)) {}

  void make() const;
  void write(const std::string& name, std::string_view bytes) const;
  // Its start, or nothing if there is no such file.
  std::optional<std::string> read(const std::string& name, size_t max_bytes);
  bool has(const std::string& name);
  std::vector<std::string> names() const;
  void remove(const std::string& name) const;
  // The folder too.
  void remove_all() const;

 private:
  std::string path_of(const std::string& name) const { return path_ + (path_.ends_with('/') ? "" : "/") + name; }
  void refresh();

  std::string path_;
  Deadline next_refresh_;
};

}  // namespace spmdrun::distributed

#pragma once

#include <string>
#include <vector>

namespace spmdrun::testing {

// A new folder, which is removed with all that is in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::string& folder() const { return folder_; }
  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  // Makes the folders in `name` too. Returns its path.
  std::string write(const std::string& name, const std::string& bytes) const;
  // Throws if there is no such file.
  std::string read(const std::string& name) const;
  // Of what is directly in the folder, hidden files too, in order.
  std::vector<std::string> names() const;

 private:
  std::string folder_;
};

}  // namespace spmdrun::testing

// Finds tensors by key in .npy files, safetensors files and the indexes of sharded checkpoints.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/ir/input.h"

namespace spmdrun {

// Which of a file's tensors is meant: the first of `keys` that it has, or else perhaps the only one that it has.
struct TensorQuery {
  std::vector<std::string> keys;
  bool takes_only_tensor = false;
  bool is_key_written = false;  // by the user, who can then be told to remove it

  // Without a key, the file must hold one tensor.
  static TensorQuery exactly(const std::optional<std::string>& key);
  // Adds the name that --save gives a leaf, `layers[3].up`, and the one that a state_dict does, `layers.3.up`.
  void add_leaf_name(const std::string& name);
};

// A file that a program reads, with the place that names it.
struct FileUse {
  std::string path;
  Span span;
};

// Reads each file's header once. Faults are thrown as a Refusal at `span`, where the program names the file.
class Checkpoints {
 public:
  StoredTensor find(const std::string& path, const TensorQuery& query, Span span);
  // False if there is no such file, too.
  bool has(const std::string& path, const TensorQuery& query, Span span);
  // Whether the file's metadata asks that inputs take the types of its tensors, as the Python module's files do.
  bool keeps_dtypes(const StoredTensor& stored);

  // All that have been looked at, and all the shards that an index names.
  std::vector<FileUse> files() const;

 private:
  struct Contents;
  const Contents& contents_of(const std::string& path, Span span);

  std::map<std::string, std::shared_ptr<const Contents>> contents_;
  std::map<std::string, Span> uses_;
};

// For the indices in lists within lists, the outermost first.
constexpr std::array<std::string_view, 3> kIndexPlaceholders = {"i", "j", "k"};
// A path or a key may have `{i}` or `{rank}` in it, or `{rank:02d}` for leading zeros. `name` is what the braces hold.
bool has_placeholder(std::string_view text, std::string_view name);
std::string fill_placeholder(std::string_view text, std::string_view name, int64_t value);

}  // namespace spmdrun

// Which tensor of which file a leaf of an input or of an expectation reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/frontend/sema/overrides.h"
#include "interpreter/frontend/syntax/tree.h"
#include "interpreter/io/checkpoints.h"

namespace spmdrun {

// A tensor's place in the value that holds it.
struct Leaf {
  std::string name;              // "layers[3].up"
  std::vector<int64_t> indices;  // in the lists around it, the outermost first
};

// A path and a key, in which only `{rank}` is left to fill in.
class FilePattern {
 public:
  // For the leaf of an input whose `file` this is.
  FilePattern(const syntax::FileReference& file, const std::string& folder, const Leaf& leaf);
  // For a leaf within `file.name`, which the file holds whole. Its key is the name that this part has in the file.
  // Without one, the leaf's `own_key` is tried first, and then its name.
  FilePattern(const std::string& folder, const InputFile& file, const Leaf& leaf,
              const std::optional<std::string>& own_key, Span span);

  bool is_for_each_rank() const;
  // Whether there is such a tensor, which `other` does not name too.
  bool finds_another_than(const FilePattern& other, Checkpoints& checkpoints) const;
  StoredTensor find(Checkpoints& checkpoints, int rank = 0) const;
  // Each rank that holds a value with this layout needs a piece. The others' are looked for only if `is_stated` is
  // false, since a job may dump buffers that mean nothing.
  StoredPieces find_pieces(Checkpoints& checkpoints, const Mesh& mesh, const Layout& layout, bool is_stated) const;

 private:
  // Returns whether the leaves of each list get paths of their own.
  bool fill_indices(const std::vector<int64_t>& indices, const std::string& name);
  std::string path_for(int rank) const;
  TensorQuery query_for(int rank) const;

  std::string folder_;
  std::string path_;
  TensorQuery query_;
  Span span_;
};

bool is_for_each_rank(const syntax::FileReference& file);

}  // namespace spmdrun

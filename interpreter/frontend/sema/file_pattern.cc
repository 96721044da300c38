#include "interpreter/frontend/sema/file_pattern.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/frontend/syntax/parse.h"
#include "ops/ir/leaf_name.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

constexpr std::string_view kRank = "rank";

std::optional<std::string> written_key(const syntax::FileReference& file) {
  return file.key ? std::optional(file.key->text) : std::nullopt;
}

bool has_index(std::string_view text) {
  return std::ranges::any_of(kIndexPlaceholders, [&](std::string_view name) { return has_placeholder(text, name); });
}

}  // namespace

FilePattern::FilePattern(const syntax::FileReference& file, const std::string& folder, const Leaf& leaf)
    : folder_(folder), path_(file.path.text), query_(TensorQuery::exactly(written_key(file))), span_(file.path.span) {
  const bool has_own_path = fill_indices(leaf.indices, leaf.name) && !file.is_default;
  if (file.key || leaf.name == root_name(leaf.name)) return;
  query_.add_leaf_name(leaf.name);
  query_.takes_only_tensor = has_own_path;
}

FilePattern::FilePattern(const std::string& folder, const InputFile& file, const Leaf& leaf,
                         const std::optional<std::string>& own_key, Span span)
    : folder_(folder), path_(file.path), query_(TensorQuery::exactly(file.key)), span_(span) {
  const std::string below = leaf.name.substr(file.name.size());
  if (!file.key && own_key) query_.keys.push_back(*own_key);
  const bool is_prefix = file.key && !below.empty() && !has_index(*file.key);
  const bool has_own_path = fill_indices(leaf.indices, leaf.name);
  if (is_prefix) {
    const std::string prefix = query_.keys[0];
    query_.keys.clear();
    query_.add_leaf_name(prefix + below);
  } else if (!file.key) {
    query_.add_leaf_name(leaf.name);
    query_.takes_only_tensor = below.empty() || (has_own_path && below.find('.') == std::string::npos);
  } else if (below.find('.') != std::string::npos) {
    query_.keys[0] += below.substr(below.find('.'));
  }
}

bool FilePattern::fill_indices(const std::vector<int64_t>& indices, const std::string& name) {
  bool has_own_path = indices.size() <= kIndexPlaceholders.size();
  bool has_outer_index = false;
  for (size_t depth = 0; depth < std::min(indices.size(), kIndexPlaceholders.size()); ++depth) {
    const std::string_view index = kIndexPlaceholders.at(depth);
    const auto has_it = [&](const std::string& text) { return has_placeholder(text, index); };
    const bool is_used = has_it(path_) || std::ranges::any_of(query_.keys, has_it);
    // Otherwise an `{i}` that was meant for the inner list would give all its entries one tensor.
    if (has_outer_index && !is_used && query_.is_key_written && !query_.keys.empty()) {
      refuse(ErrorCode::kBadInput, span_,
             fmt::format("{} is in a list within a list, but neither its file nor its key has `{{{}}}`", name, index),
             "write `{i}` for the index in the outermost list, `{j}` for the next and `{k}` for the third");
    }
    has_outer_index |= is_used;
    has_own_path &= has_it(path_);
    path_ = fill_placeholder(path_, index, indices[depth]);
    for (std::string& key : query_.keys) key = fill_placeholder(key, index, indices[depth]);
  }
  return has_own_path;
}

bool FilePattern::is_for_each_rank() const {
  const auto has_rank = [](const std::string& text) { return has_placeholder(text, kRank); };
  return has_rank(path_) || std::ranges::any_of(query_.keys, has_rank);
}

std::string FilePattern::path_for(int rank) const {
  return syntax::path_from(folder_, fill_placeholder(path_, kRank, rank));
}

TensorQuery FilePattern::query_for(int rank) const {
  TensorQuery query = query_;
  for (std::string& key : query.keys) key = fill_placeholder(key, kRank, rank);
  return query;
}

bool FilePattern::finds_another_than(const FilePattern& other, Checkpoints& checkpoints) const {
  return (path_ != other.path_ || query_.keys != other.query_.keys) &&
         checkpoints.has(path_for(0), query_for(0), span_);
}

StoredTensor FilePattern::find(Checkpoints& checkpoints, int rank) const try {
  return checkpoints.find(path_for(rank), query_for(rank), span_);
} catch (Refusal& refusal) {
  Diagnostic& error = refusal.diagnostics.front();
  const bool is_missing = error.code == ErrorCode::kUnreadableFile || error.code == ErrorCode::kMissingTensor;
  if (is_missing && (has_index(path_) || std::ranges::any_of(query_.keys, has_index))) {
    error.help = "`{i}` is the index in a list that `count` makes, and `{j}` and `{k}` are those in lists within it";
  } else if (is_missing && rank > 0) {
    error.help = fmt::format("rank {} needs a tensor too; use the mesh of the job that saved these tensors", rank);
  }
  throw;
}

StoredPieces FilePattern::find_pieces(Checkpoints& checkpoints, const Mesh& mesh, const Layout& layout,
                                      bool is_stated) const {
  const auto has_piece = [&](int rank) { return checkpoints.has(path_for(rank), query_for(rank), span_); };
  StoredPieces pieces;
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const bool is_read = layout.is_held_by(mesh, rank) || (!is_stated && has_piece(rank));
    pieces.push_back(is_read ? std::optional(find(checkpoints, rank)) : std::nullopt);
  }
  // The first pieces of a larger job would pass for the whole tensor.
  if (has_piece(mesh.ranks())) {
    refuse(ErrorCode::kBadInput, span_,
           fmt::format("{} has a tensor for rank {}, but the last rank of the mesh is {}", path_for(mesh.ranks()),
                       mesh.ranks(), mesh.ranks() - 1),
           "use the mesh of the job that saved these tensors, or remove the files that are left from an earlier job");
  }
  return pieces;
}

bool is_for_each_rank(const syntax::FileReference& file) {
  return has_placeholder(file.path.text, kRank) || (file.key && has_placeholder(file.key->text, kRank));
}

}  // namespace spmdrun

#include "interpreter/io/checkpoints.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <unordered_map>

#include "interpreter/io/formats.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

// The folder is that of the index as it is named, and not that of the file that a link leads to.
std::string path_of_shard(const std::string& index, const std::string& shard) {
  return index.substr(0, index.rfind('/') + 1) + shard;
}

[[noreturn]] void refuse_missing_key(const std::string& path, std::vector<std::string> names, const TensorQuery& query,
                                     Span span) {
  constexpr size_t kMaxListed = 24;
  constexpr size_t kMaxNearest = 4;
  const size_t count = names.size();
  const std::string key = query.keys.empty() ? "" : printable(query.keys[0]);
  const std::string near = key.empty() ? "" : nearest_name(key, names);
  std::string listing = "it holds no tensors";
  if (count > kMaxListed && !key.empty()) {
    listing = fmt::format("the nearest of its {} keys are {}", count,
                          join_words(closest_names(key, names, kMaxNearest), "and"));
  } else if (count > 0) {
    names.resize(std::min(count, kMaxListed));
    if (count > kMaxListed) names.push_back(fmt::format("{} more", count - kMaxListed));
    listing = "its keys are " + join_words(names, "and");
  }
  refuse(ErrorCode::kMissingTensor, span,
         query.keys.empty() ? fmt::format("a `key` is needed to choose a tensor of {}; {}", path, listing)
                            : fmt::format("{} has no tensor `{}`; {}", path, key, listing),
         near.empty() ? "name one of the file's tensors with `key:`" : fmt::format("did you mean `{}`?", near));
}

[[noreturn]] void refuse_key_in_npy(const std::string& path, const TensorQuery& query, Span span) {
  refuse(ErrorCode::kMissingTensor, span,
         fmt::format("{} is a .npy file, which holds one tensor and has no keys", path),
         query.is_key_written ? "remove `key`"
                              : "give each tensor a file of its own, as in \"w{i}.npy\", or keep them all in a "
                                "safetensors file");
}

struct Placeholder {
  size_t begin = 0;
  size_t end = 0;
  int width = 0;
};

std::optional<Placeholder> next_placeholder(std::string_view text, std::string_view name, size_t from) {
  const std::string opening = fmt::format("{{{}", name);
  for (size_t at = text.find(opening, from); at != std::string_view::npos; at = text.find(opening, at + 1)) {
    size_t end = at + opening.size();
    const std::string_view rest = text.substr(end);
    const bool is_padded = rest.size() > 3 && rest.starts_with(":0") && rest[2] >= '1' && rest[2] <= '9';
    if (is_padded) end += rest[3] == 'd' ? 4 : 3;
    if (text.substr(end).starts_with('}')) return Placeholder{at, end + 1, is_padded ? rest[2] - '0' : 0};
  }
  return std::nullopt;
}

}  // namespace

TensorQuery TensorQuery::exactly(const std::optional<std::string>& key) {
  if (!key) return {.takes_only_tensor = true};
  return {.keys = {*key}, .is_key_written = true};
}

void TensorQuery::add_leaf_name(const std::string& name) {
  keys.push_back(name);
  std::string& dotted = keys.emplace_back(name);
  std::erase(dotted, ']');
  std::ranges::replace(dotted, '[', '.');
}

struct Checkpoints::Contents {
  FileFormat format = FileFormat::kNpy;
  SafetensorsHeader header;
  std::deque<IndexEntry> index;
  std::vector<std::string_view> keys;  // of either, in their order
  std::unordered_map<std::string_view, size_t> positions;

  std::optional<size_t> position_of(const TensorQuery& query) const {
    for (const std::string& key : query.keys) {
      if (const auto found = positions.find(key); found != positions.end()) return found->second;
    }
    if (query.takes_only_tensor && (format == FileFormat::kNpy || keys.size() == 1)) return 0;
    return std::nullopt;
  }
};

const Checkpoints::Contents& Checkpoints::contents_of(const std::string& path, Span span) {
  if (const auto known = contents_.find(path); known != contents_.end()) return *known->second;
  uses_.emplace(path, span);
  const OpenFile file(path, span);
  const auto contents = std::make_shared<Contents>();
  contents->format = format_of(file);
  if (contents->format == FileFormat::kSafetensors) contents->header = read_safetensors_header(file);
  if (contents->format == FileFormat::kIndex) contents->index = read_shard_index(file);
  for (const HeaderEntry& tensor : contents->header.tensors) contents->keys.emplace_back(tensor.name);
  for (const IndexEntry& entry : contents->index) {
    contents->keys.emplace_back(entry.name);
    uses_.emplace(path_of_shard(path, entry.shard), span);
  }
  for (size_t i = 0; i < contents->keys.size(); ++i) {
    if (!contents->positions.emplace(contents->keys[i], i).second)
      file.reject(fmt::format("lists `{}` twice", printable(contents->keys[i])));
  }
  return *(contents_[path] = contents);
}

StoredTensor Checkpoints::find(const std::string& path, const TensorQuery& query, Span span) {
  const Contents& contents = contents_of(path, span);
  const std::optional<size_t> position = contents.position_of(query);
  if (!position) {
    if (contents.format == FileFormat::kNpy) refuse_key_in_npy(path, query, span);
    std::vector<std::string> names(contents.keys.size());
    std::ranges::transform(contents.keys, names.begin(), printable);
    refuse_missing_key(path, std::move(names), query, span);
  }
  if (contents.format == FileFormat::kNpy) return read_npy_header(OpenFile(path, span));
  if (contents.format == FileFormat::kSafetensors)
    return stored_tensor(OpenFile(path, span), contents.header, *position);

  const IndexEntry& entry = contents.index[*position];
  const std::string shard = path_of_shard(path, entry.shard);
  const auto refuse_shard = [&](ErrorCode code, std::string_view fault) {
    refuse(code, span,
           fmt::format("{} puts `{}` in {}, {}", path, printable(entry.name), printable(entry.shard), fault),
           "download the whole checkpoint again, with its shards beside its index");
  };
  if (std::error_code error; !std::filesystem::exists(shard, error) && !error)
    refuse_shard(ErrorCode::kUnreadableFile, "and there is no such file");
  const Contents& held = contents_of(shard, span);
  if (held.format != FileFormat::kSafetensors)
    refuse_shard(ErrorCode::kBadTensorFile, "which is not a safetensors file");
  if (!held.positions.contains(entry.name)) refuse_shard(ErrorCode::kBadTensorFile, "which has no such tensor");
  return stored_tensor(OpenFile(shard, span), held.header, held.positions.at(entry.name));
}

bool Checkpoints::has(const std::string& path, const TensorQuery& query, Span span) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) && contents_of(path, span).position_of(query).has_value();
}

bool Checkpoints::keeps_dtypes(const StoredTensor& stored) {
  return contents_of(stored.path, stored.span).header.keeps_dtypes;
}

std::vector<FileUse> Checkpoints::files() const {
  std::vector<FileUse> files;
  files.reserve(uses_.size());
  for (const auto& [path, span] : uses_) files.push_back({path, span});
  return files;
}

bool has_placeholder(std::string_view text, std::string_view name) {
  return next_placeholder(text, name, 0).has_value();
}

std::string fill_placeholder(std::string_view text, std::string_view name, int64_t value) {
  std::string filled;
  size_t done = 0;
  while (const std::optional<Placeholder> next = next_placeholder(text, name, done)) {
    filled += fmt::format("{}{:0{}}", text.substr(done, next->begin - done), value, std::max(next->width, 1));
    done = next->end;
  }
  return filled.append(text.substr(done));
}

}  // namespace spmdrun

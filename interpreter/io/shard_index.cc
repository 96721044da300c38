// The index of a checkpoint that is saved in several safetensors files, as Hugging Face publishes them.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

#include "interpreter/io/formats.h"
#include "support/unicode.h"

namespace spmdrun {
namespace {

constexpr uint64_t kMaxIndexBytes = 100'000'000;

// By its text alone, since the files of a Hugging Face cache are links that do lead elsewhere.
bool stays_in_folder(const std::filesystem::path& shard) {
  return !shard.empty() && shard.is_relative() && std::ranges::count(shard, std::filesystem::path("..")) == 0;
}

// Takes nlohmann's events, as the reader of headers does.
class IndexReader {
 public:
  explicit IndexReader(const OpenFile& file) : file_(file) {}

  std::deque<IndexEntry> entries;
  bool has_map = false;

  bool key(std::string& name) {
    if (depth_ == 1) in_map_ = name == "weight_map";
    if (depth_ == 2 && in_map_) entries.push_back({std::move(name), ""});
    return true;
  }
  bool start_object(size_t /*size*/) {
    if (depth_ == 1 && in_map_ && !has_map) {
      has_map = true;
    } else {
      other_value();
    }
    ++depth_;
    return true;
  }
  bool start_array(size_t /*size*/) {
    ++depth_;
    return other_value();
  }
  bool end_object() { return --depth_ >= 0; }
  bool end_array() { return --depth_ >= 0; }

  bool string(std::string& shard) {
    if (depth_ != 2 || !in_map_) return other_value();
    if (!stays_in_folder(shard)) {
      file_.reject(fmt::format("puts `{}` in `{}`, which is not within the index's own folder",
                               printable(entries.back().name), printable(shard)),
                   "keep the shards beside the index, and name each by its file name");
    }
    entries.back().shard = std::move(shard);
    return true;
  }
  bool null() { return other_value(); }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(int64_t /*number*/) { return other_value(); }
  bool number_unsigned(uint64_t /*number*/) { return other_value(); }
  bool number_float(double /*number*/, const std::string& /*text*/) { return other_value(); }
  bool binary(nlohmann::json::binary_t& /*bytes*/) { return other_value(); }
  bool parse_error(size_t at, const std::string& /*token*/, const nlohmann::json::exception& /*error*/) {
    file_.reject(fmt::format("is not valid JSON, at byte {}", at));
  }

 private:
  bool other_value() const {
    if (in_map_) file_.reject("needs one `weight_map`, which maps each tensor's name to the name of a file");
    return true;
  }

  const OpenFile& file_;
  int depth_ = 0;
  bool in_map_ = false;
};

}  // namespace

std::deque<IndexEntry> read_shard_index(const OpenFile& file) {
  if (file.size() > kMaxIndexBytes)
    file.reject(
        fmt::format("has {} bytes, but the limit for the index of a checkpoint is {}", file.size(), kMaxIndexBytes));
  IndexReader index(file);
  nlohmann::json::sax_parse(decode_text(file.read(0, file.size())), &index);
  if (!index.has_map) {
    file.reject("is JSON with no `weight_map`, so it is not the index of a checkpoint",
                "name a .npy file, a safetensors file or a model.safetensors.index.json");
  }
  return std::move(index.entries);
}

}  // namespace spmdrun

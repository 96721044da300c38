#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <utility>

#include "interpreter/io/formats.h"
#include "interpreter/io/tensor_file.h"
#include "support/diagnostic.h"

namespace spmdrun {
namespace {

using Json = nlohmann::json;

constexpr int kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int kMaxNesting = 64;
constexpr std::string_view kMetadata = "__metadata__";

// Takes nlohmann's events, since a tree of the largest header would need gigabytes.
class HeaderReader {
 public:
  explicit HeaderReader(const OpenFile& file) : file_(file) {}

  std::deque<HeaderEntry> tensors;
  bool keeps_dtypes = false;

  bool key(std::string& name) {
    if (depth_ == 1) {
      in_metadata_ = name == kMetadata;
      if (!in_metadata_) tensors.push_back({name});
    } else if (depth_ == 2) {
      field_ = name;
    }
    return true;
  }
  bool start_object(size_t /*size*/) { return enter(depth_ <= 1); }
  bool start_array(size_t /*size*/) {
    std::optional<Shape>* list = depth_ == 2 ? current_list() : nullptr;
    const bool is_expected = list != nullptr && !*list;
    if (is_expected) list->emplace();
    return enter(is_expected);
  }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool string(std::string& text) {
    const bool is_type = depth_ == 2 && !in_metadata_ && field_ == "dtype" && !tensors.back().type;
    if (is_type) tensors.back().type = text;
    keeps_dtypes |= depth_ == 2 && in_metadata_ && field_ == "spmdrun" && text == "keep_dtypes";
    return allow_if(is_type);
  }
  bool number_unsigned(uint64_t number) {
    std::optional<Shape>* list = depth_ == 3 ? current_list() : nullptr;
    if (list == nullptr || !*list || number > INT64_MAX) return allow_if(false);
    // One past the limit is enough to refuse the tensor, if it is the one asked for.
    if ((*list)->size() <= kMaxDims) (*list)->push_back(static_cast<int64_t>(number));
    return true;
  }
  bool null() { return allow_if(false); }
  bool boolean(bool /*value*/) { return allow_if(false); }
  bool number_integer(int64_t /*number*/) { return allow_if(false); }
  bool number_float(double /*number*/, const std::string& /*text*/) { return allow_if(false); }
  bool binary(Json::binary_t& /*bytes*/) { return allow_if(false); }
  bool parse_error(size_t at, const std::string& /*token*/, const Json::exception& /*error*/) {
    file_.reject(fmt::format("has a safetensors header that is not valid JSON, at byte {}", at + kLengthBytes));
  }

 private:
  std::optional<Shape>* current_list() {
    if (in_metadata_) return nullptr;
    return field_ == "shape" ? &tensors.back().shape : field_ == "data_offsets" ? &tensors.back().offsets : nullptr;
  }

  bool allow_if(bool is_expected) {
    const bool is_ignored = in_metadata_ || (depth_ >= 2 && field_ != "dtype" && current_list() == nullptr);
    if (is_expected || is_ignored) return true;
    if (depth_ == 0) file_.reject("has a safetensors header that is not a JSON object");
    reject_entry();
  }

  [[noreturn]] void reject_entry() const {
    file_.reject(
        fmt::format("has a broken entry for `{}`: it needs one dtype, shape and pair of data_offsets, with "
                    "whole numbers from 0",
                    printable(tensors.back().name)));
  }

  bool enter(bool is_expected) {
    allow_if(is_expected);
    if (++depth_ > kMaxNesting) file_.reject(fmt::format("has a header that is nested more than {} deep", kMaxNesting));
    return true;
  }

  bool leave() {
    if (--depth_ != 1 || in_metadata_) return true;
    const HeaderEntry& last = tensors.back();
    if (!last.type || !last.shape || !last.offsets || last.offsets->size() != 2) reject_entry();
    return true;
  }

  const OpenFile& file_;
  int depth_ = 0;
  bool in_metadata_ = false;
  std::string field_;
};

// The tensors must fill the data exactly, so that a file with one false offset is not half believed.
void check_offsets(const OpenFile& file, const std::deque<HeaderEntry>& tensors, uint64_t data_start) {
  std::vector<const HeaderEntry*> in_order;
  std::unordered_set<std::string_view> names;
  for (const HeaderEntry& tensor : tensors) {
    if (!names.insert(tensor.name).second) file.reject(fmt::format("lists `{}` twice", printable(tensor.name)));
    in_order.push_back(&tensor);
  }
  std::ranges::sort(in_order, [](const HeaderEntry* a, const HeaderEntry* b) { return *a->offsets < *b->offsets; });
  int64_t end = 0;
  for (const HeaderEntry* tensor : in_order) {
    const Shape& offsets = *tensor->offsets;
    if (offsets[0] != end || offsets[1] < end) {
      file.reject(fmt::format("puts `{}` at bytes {} to {} of its data, where the tensors before it end at {}",
                              printable(tensor->name), offsets[0], offsets[1], end));
    }
    end = offsets[1];
  }
  file.check_ends_at(data_start + static_cast<uint64_t>(end));
}

}  // namespace

SafetensorsHeader read_safetensors_header(const OpenFile& file) {
  const uint64_t length = file.read_little_endian(0, kLengthBytes);
  if (length > kMaxHeaderBytes) {
    file.reject(fmt::format("claims a header of {} bytes, and safetensors allows {}", length, kMaxHeaderBytes));
  }
  HeaderReader header(file);
  Json::sax_parse(file.read(kLengthBytes, length), &header);
  check_offsets(file, header.tensors, kLengthBytes + length);
  return {kLengthBytes + length, std::move(header.tensors), header.keeps_dtypes};
}

StoredTensor stored_tensor(const OpenFile& file, const SafetensorsHeader& header, size_t entry) {
  const HeaderEntry& tensor = header.tensors[entry];
  StoredTensor stored{.path = file.path(), .shape = *tensor.shape, .span = file.span(), .key = tensor.name};
  stored.offset = header.data_start + static_cast<uint64_t>(tensor.offsets->front());
  if (!set_element_type(stored, *tensor.type, &DTypeInfo::safetensors)) {
    file.reject(fmt::format("holds `{}` as {}, a type that spmdrun does not support", printable(tensor.name),
                            printable(*tensor.type)),
                "convert it to a float of 16, 32 or 64 bits, an integer or a bool");
  }
  const uint64_t needed = checked_byte_count(file, stored);
  const auto given = static_cast<uint64_t>(tensor.offsets->back() - tensor.offsets->front());
  if (needed != given) {
    file.reject(fmt::format("gives `{}` {} bytes, but {} of shape {} takes {}", printable(tensor.name), given,
                            *tensor.type, to_string(stored.shape), needed));
  }
  return stored;
}

std::string encode_safetensors(const std::vector<std::pair<std::string, HostTensor>>& tensors) {
  // Wide types go first, so that every tensor is aligned.
  std::vector<const std::pair<std::string, HostTensor>*> in_order;
  for (const auto& named : tensors) in_order.push_back(&named);
  std::ranges::stable_sort(in_order, std::greater(), [](const auto* named) { return byte_size(named->second.dtype); });
  std::string header = "{";
  std::unordered_set<std::string_view> names = {kMetadata};
  uint64_t end = 0;
  for (const auto* named : in_order) {
    const auto& [name, tensor] = *named;
    if (!names.insert(name).second) {
      refuse(ErrorCode::kBadName, {}, fmt::format("`{}` is already taken in the safetensors file", name),
             "rename that output");
    }
    header += fmt::format(R"({}{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", header.size() > 1 ? "," : "",
                          Json(name).dump(-1, ' ', false, Json::error_handler_t::replace),
                          info_of(tensor.dtype).safetensors, to_string(tensor.shape), end, end + tensor.bytes.size());
    end += tensor.bytes.size();
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');
  std::string file;
  file.reserve(kLengthBytes + header.size() + end);
  for (int i = 0; i < kLengthBytes; ++i) file += static_cast<char>(header.size() >> (8 * i));
  file += header;
  for (const auto* named : in_order) {
    const std::vector<std::byte>& bytes = named->second.bytes;
    if (!bytes.empty()) file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return file;
}

}  // namespace spmdrun

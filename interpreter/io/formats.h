// The headers of the formats, and what they share.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "ops/ir/input.h"
#include "support/source.h"

namespace spmdrun {

// A tensor file, open for reading. Its faults are refused at `span`.
class OpenFile {
 public:
  OpenFile(std::string path, Span span);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  const std::string& path() const { return path_; }
  Span span() const { return span_; }
  uint64_t size() const { return size_; }

  void read(uint64_t offset, uint64_t count, void* into) const;
  std::string read(uint64_t offset, uint64_t count) const;
  uint64_t read_little_endian(uint64_t offset, int bytes) const;
  // Refuses a file that does not end exactly at `end`.
  void check_ends_at(uint64_t end) const;

  // `fault` follows the path: "is cut off".
  [[noreturn]] void reject(std::string_view fault, std::string help = "save or download the file again") const;

 private:
  void check_reaches(uint64_t end) const;

  std::string path_;
  Span span_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

// A file's own text, made safe and short enough for a message.
std::string printable(std::string_view text);

enum class FileFormat : uint8_t { kNpy, kSafetensors, kIndex };
// By the file's first bytes. Refuses any other format.
FileFormat format_of(const OpenFile& file);

StoredTensor read_npy_header(const OpenFile& file);

struct HeaderEntry {
  std::string name;
  std::optional<std::string> type;
  std::optional<Shape> shape;
  std::optional<Shape> offsets;
};
struct SafetensorsHeader {
  uint64_t data_start = 0;
  std::deque<HeaderEntry> tensors;
  bool keeps_dtypes = false;  // its metadata has "spmdrun": "keep_dtypes"
};
SafetensorsHeader read_safetensors_header(const OpenFile& file);
// Only a tensor that is asked for needs a type and a shape that the language has.
StoredTensor stored_tensor(const OpenFile& file, const SafetensorsHeader& header, size_t entry);

struct IndexEntry {
  std::string name;
  std::string shard;  // a path within the index's folder
};
// The `weight_map` of a model.safetensors.index.json.
std::deque<IndexEntry> read_shard_index(const OpenFile& file);

// `format` is the table's column of such names. False if none of the language's types holds these elements.
bool set_element_type(StoredTensor& stored, std::string_view name, std::string_view DTypeInfo::*format);

// Refuses too many dimensions, and sizes whose product overflows.
uint64_t checked_byte_count(const OpenFile& file, const StoredTensor& stored);

}  // namespace spmdrun

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "interpreter/io/formats.h"

namespace spmdrun {
namespace {

constexpr uint64_t kVersionOffset = 6;
constexpr uint64_t kLengthOffset = 8;
constexpr uint64_t kMaxNpyHeaderBytes = uint64_t{1} << 20;

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  HeaderParser(const OpenFile& file, std::string_view text) : file_(file), rest_(text) {}

  StoredTensor parse() {
    std::optional<std::string_view> type;
    std::optional<bool> column_major;
    std::optional<Shape> shape;
    expect("{");
    items("}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr" && !type) {
        if (take("[")) file_.reject("holds records, not plain numbers", "save one field of the array");
        type = quoted();
      } else if (key == "fortran_order" && !column_major) {
        column_major = take("True");
        if (!*column_major) expect("False");
      } else if (key == "shape" && !shape) {
        shape = sizes();
      } else {
        reject(fmt::format("the key '{}' is unknown or comes twice", printable(key)));
      }
    });
    if (!type || !column_major || !shape) reject("it needs descr, fortran_order and shape");
    skip_blanks();
    if (!rest_.empty()) reject("text follows its `}`");
    StoredTensor stored{.path = file_.path(), .shape = *shape, .column_major = *column_major, .span = file_.span()};
    set_type(stored, *type);
    return stored;
  }

 private:
  [[noreturn]] void reject(std::string_view fault) const {
    file_.reject(fmt::format("has a broken .npy header: {}", fault));
  }

  void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view word) {
    skip_blanks();
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  void expect(std::string_view word) {
    if (!take(word)) reject(fmt::format("`{}` is missing", word));
  }

  template <class ReadItem>
  void items(std::string_view closing, const ReadItem& read_item) {
    while (!take(closing)) {
      read_item();
      if (!take(",")) return expect(closing);
    }
  }

  std::string_view quoted() {
    const std::string_view quote = take("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    expect(quote);
    return text;
  }

  Shape sizes() {
    Shape shape;
    expect("(");
    items(")", [&] {
      int64_t size = -1;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) reject("a size in its shape is negative, too large or not a number");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(size);
    });
    return shape;
  }

  void set_type(StoredTensor& stored, std::string_view type) const {
    std::string_view rest = type;
    stored.big_endian = rest.starts_with('>');
    if (rest.find_first_of("<>|=") == 0) rest.remove_prefix(1);
    if (rest.starts_with('O')) {
      file_.reject("holds Python objects, as a pickle, which is never loaded",
                   "save an array of numbers: np.save(path, np.asarray(a, dtype=np.float32))");
    }
    if (!set_element_type(stored, rest, &DTypeInfo::npy)) {
      file_.reject(fmt::format("holds elements of type '{}', which spmdrun does not support", printable(type)),
                   "save floats of 16, 32 or 64 bits, integers or bools; for bf16 or an 8-bit float, use safetensors");
    }
  }

  const OpenFile& file_;
  std::string_view rest_;
};

}  // namespace

StoredTensor read_npy_header(const OpenFile& file) {
  const uint64_t version = file.read_little_endian(kVersionOffset, 2);
  if (version < 1 || version > 3) {
    file.reject(fmt::format("is in version {}.{} of the .npy format, and only 1.0 to 3.0 are known", version & 0xff,
                            version >> 8));
  }
  const int length_bytes = version == 1 ? 2 : 4;
  const uint64_t length = file.read_little_endian(kLengthOffset, length_bytes);
  if (length > kMaxNpyHeaderBytes)
    file.reject(fmt::format("claims a header of {} bytes, and the limit is 1 MiB", length));
  const std::string header = file.read(kLengthOffset + length_bytes, length);
  StoredTensor stored = HeaderParser(file, header).parse();
  stored.offset = kLengthOffset + length_bytes + length;
  file.check_ends_at(stored.offset + checked_byte_count(file, stored));
  return stored;
}

}  // namespace spmdrun

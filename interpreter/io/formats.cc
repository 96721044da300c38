#include "interpreter/io/formats.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "support/diagnostic.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

[[noreturn]] void refuse_unreadable(const std::string& path, Span span, const std::string& reason) {
  refuse(ErrorCode::kUnreadableFile, span, fmt::format("cannot read {}: {}", path, reason),
         "check the path, which is relative to the program's folder");
}

}  // namespace

OpenFile::OpenFile(std::string path, Span span) : path_(std::move(path)), span_(span) {
  if (path_.find('\0') != std::string::npos)
    refuse_unreadable(printable(path_), span, "its name contains a NUL character");
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) refuse_unreadable(path_, span, std::generic_category().message(errno));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    refuse_unreadable(path_, span, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

OpenFile::~OpenFile() { close(descriptor_); }

void OpenFile::read(uint64_t offset, uint64_t count, void* into) const {
  check_reaches(offset + count);
  for (uint64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(into) + done, count - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) refuse_unreadable(path_, span_, std::generic_category().message(errno));
    if (got == 0) reject("was truncated while it was being read");
    done += static_cast<uint64_t>(got);
  }
}

std::string OpenFile::read(uint64_t offset, uint64_t count) const {
  check_reaches(offset + count);
  std::string bytes(count, '\0');
  read(offset, count, bytes.data());
  return bytes;
}

uint64_t OpenFile::read_little_endian(uint64_t offset, int bytes) const {
  uint64_t value = 0;
  read(offset, bytes, &value);  // tensor_file.cc asserts that the host is little-endian
  return value;
}

void OpenFile::check_reaches(uint64_t end) const {
  if (end > size_) reject(fmt::format("is truncated: it has {} bytes, and needs at least {}", size_, end));
}

void OpenFile::check_ends_at(uint64_t end) const {
  check_reaches(end);
  if (end < size_) reject(fmt::format("has {} bytes more than its header accounts for", size_ - end));
}

void OpenFile::reject(std::string_view fault, std::string help) const {
  refuse(ErrorCode::kBadTensorFile, span_, fmt::format("{} {}", path_, fault), std::move(help));
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 120;
  std::string result;
  for (const char c : text.substr(0, kLongest)) {
    result += c >= ' ' && c <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return text.size() > kLongest ? result + "..." : result;
}

bool set_element_type(StoredTensor& stored, std::string_view name, std::string_view DTypeInfo::*format) {
  for (const DTypeInfo& row : kDTypes) {
    if (name.empty() || name != row.*format) continue;
    stored.dtype = row.type;
    stored.element_bytes = row.bytes;
    stored.is_unsigned = row.kind == DTypeInfo::kUnsigned;
    return true;
  }
  // Integers of a type that the language lacks are widened. NumPy counts bytes, and safetensors bits.
  for (const int bytes : {2, 4, 8}) {
    const bool is_npy = format == &DTypeInfo::npy;
    const std::string size = std::to_string(is_npy ? bytes : 8 * bytes);
    stored.dtype = signed_type_wider_than(bytes);
    stored.element_bytes = bytes;
    stored.is_unsigned = name == (is_npy ? "u" : "U") + size;
    if (stored.is_unsigned || name == (is_npy ? "i" : "I") + size) return true;
  }
  return false;
}

uint64_t checked_byte_count(const OpenFile& file, const StoredTensor& stored) {
  if (stored.shape.size() > kMaxDims) {
    refuse(
        ErrorCode::kOverLimit, file.span(),
        fmt::format("the tensor in {} has more than the {} dimensions that a tensor may have", file.path(), kMaxDims),
        "reshape it before saving");
  }
  // A size of 0 does not excuse the others, from which strides are computed.
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  int64_t product = 1;
  for (const int64_t size : stored.shape) product = saturating_multiply(product, std::max<int64_t>(size, 1));
  if (product > kMaxElements) {
    file.reject(fmt::format("claims a tensor of shape {}, which no file can hold", to_string(stored.shape)));
  }
  return static_cast<uint64_t>(element_count(stored.shape) * stored.element_bytes);
}

}  // namespace spmdrun

#include "interpreter/io/tensor_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "interpreter/io/checkpoints.h"
#include "interpreter/io/formats.h"
#include "interpreter/io/inputs.h"
#include "interpreter/io/runs.h"
#include "ops/ir/element.h"
#include "support/diagnostic.h"
#include "support/unicode.h"

namespace spmdrun {
namespace {

static_assert(std::endian::native == std::endian::little);

// Names what a file is, if it is one of those that people mistake for a tensor file.
[[noreturn]] void reject_other_format(const OpenFile& file, std::string_view start) {
  if (start.empty()) file.reject("is empty");
  if (start.starts_with("version https://git-lfs"))
    file.reject("is a Git LFS pointer, not the data", "run `git lfs pull`");
  const bool is_archive = start.starts_with("PK\x03\x04");
  const bool is_pickle = start.starts_with('\x80') && !file.path().ends_with(".safetensors");
  if (is_archive || is_pickle) {
    file.reject(is_archive ? "is a zip archive, as .npz and .pt files are" : "is a pickle, which is never loaded",
                "save it with numpy.save or safetensors.torch.save_file");
  }
  if (start.size() <= 8) file.reject(fmt::format("is truncated: its {} bytes cannot hold a header", start.size()));
  file.reject("is neither a .npy nor a safetensors file", "save it with numpy.save or safetensors.torch.save_file");
}

class Converter {
 public:
  Converter(const StoredTensor& stored, DType dtype) : stored_(stored), dtype_(dtype) {}

  // A bool in a file may be any byte, and a u64 may be too large.
  bool changes_nothing() const {
    return stored_.dtype == dtype_ && stored_.element_bytes == byte_size(dtype_) && !stored_.big_endian &&
           dtype_ != DType::kBool && stored_.is_unsigned == (info_of(dtype_).kind == DTypeInfo::kUnsigned);
  }

  void convert(const std::byte* from, int64_t count, std::byte* to) const {
    if (stored_.element_bytes == 1) return convert_as<uint8_t>(from, count, to);
    if (stored_.element_bytes == 2) return convert_as<uint16_t>(from, count, to);
    if (stored_.element_bytes == 4) return convert_as<uint32_t>(from, count, to);
    convert_as<uint64_t>(from, count, to);
  }

 private:
  template <class Bits>
  void convert_as(const std::byte* from, int64_t count, std::byte* to) const {
    for (int64_t i = 0; i < count; ++i) {
      Bits bits = 0;
      std::memcpy(&bits, from + i * sizeof bits, sizeof bits);
      if (stored_.big_endian) bits = static_cast<Bits>(__builtin_bswap64(bits) >> (64 - 8 * sizeof bits));
      if (is_float(stored_.dtype)) {
        store_real(real_of(bits), to, i);
      } else if (stored_.dtype == DType::kBool) {
        store_integer(bits != 0 ? 1 : 0, to, i);
      } else if (!stored_.is_unsigned) {
        store_integer(static_cast<std::make_signed_t<Bits>>(bits), to, i);
      } else if (uint64_t{bits} >> 63 == 0) {
        store_integer(static_cast<int64_t>(bits), to, i);
      } else {
        store_real(static_cast<double>(bits), to, i);
      }
    }
  }

  double real_of(uint64_t bits) const {
    return visit_dtype(stored_.dtype, [&](auto constant) {
      const auto element = same_bits<Storage<constant.value>>(bits);  // the low bytes
      return load_as<double, constant.value>(&element, 0);
    });
  }

  void store_real(double value, std::byte* to, int64_t i) const {
    if (overflows(value, dtype_)) refuse_value(fmt::format("{}", value));
    if (!is_integer(dtype_)) return store_element(dtype_, to, i, value);
    if (std::trunc(value) != value || value < -0x1p63 || value >= 0x1p63) refuse_value(fmt::format("{}", value));
    store_integer(static_cast<int64_t>(value), to, i);
  }

  void store_integer(int64_t value, std::byte* to, int64_t i) const {
    store_element(dtype_, to, i, value);
    if (is_integer(dtype_) ? load_element<int64_t>(dtype_, to, i) != value
                           : overflows(static_cast<double>(value), dtype_))
      refuse_value(std::to_string(value));
  }

  [[noreturn]] void refuse_value(const std::string& value) const {
    refuse(ErrorCode::kBadTensorFile, stored_.span,
           fmt::format("{} holds {}, which does not fit in {}", stored_.path, value, name_of(dtype_)),
           "give the input a `dtype` that holds its values, and `cast` in a step if you want to convert them");
  }

  const StoredTensor& stored_;
  DType dtype_;
};

// Runs that lie close together are fetched in one read, since a system call costs as much as copying a page.
HostTensor read_row_major(const StoredTensor& stored, const Shape& shape, const Box& box, DType dtype) {
  constexpr int64_t kPageBytes = 4096;
  constexpr int64_t kBatch = 32768;
  HostTensor result = HostTensor::zeros(dtype, box.size);
  const OpenFile file(stored.path, stored.span);
  const Runs runs(shape, box);
  const Converter converter(stored, dtype);
  const int64_t width = stored.element_bytes;
  const auto end_of = [&](int64_t run) { return runs.start(run) + runs.length(); };
  std::vector<std::byte> buffer;
  std::byte* to = result.bytes.data();
  for (int64_t run = 0; run < runs.count();) {
    const int64_t first = runs.start(run);
    int64_t last = run;
    while (last + 1 < runs.count() && end_of(last + 1) - first <= kBatch &&
           (runs.start(last + 1) - end_of(last)) * width < kPageBytes) {
      ++last;
    }
    // Either several short runs in one batch, or one run in as many batches as it needs.
    for (int64_t at = first, end = end_of(last); at < end; at += kBatch) {
      const int64_t fetched = std::min(kBatch, end - at);
      buffer.resize(fetched * width);
      file.read(stored.offset + at * width, buffer.size(), buffer.data());
      const int64_t count = std::min(fetched, runs.length());
      for (int64_t each = run; each <= last; ++each, to += count * byte_size(dtype)) {
        const std::byte* from = buffer.data() + (runs.start(each) - first) * width;
        if (converter.changes_nothing()) {
          std::memcpy(to, from, count * width);
        } else {
          converter.convert(from, count, to);
        }
      }
    }
    run = last + 1;
  }
  return result;
}

Shape reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

HostTensor with_dimensions_reversed(const HostTensor& tensor) {
  HostTensor result = HostTensor::zeros(tensor.dtype, reversed(tensor.shape));
  const Shape strides = reversed(row_major_strides(tensor.shape));
  const int64_t width = byte_size(tensor.dtype);
  Shape index(strides.size(), 0);
  int64_t from = 0;
  for (size_t to = 0; to < result.bytes.size(); to += width) {
    std::memcpy(&result.bytes[to], &tensor.bytes[from * width], width);
    for (size_t d = index.size(); d-- > 0;) {
      from += strides[d];
      if (++index[d] < result.shape[d]) break;
      from -= strides[d] * index[d];
      index[d] = 0;
    }
  }
  return result;
}

}  // namespace

FileFormat format_of(const OpenFile& file) {
  constexpr std::string_view kByteOrderMark = "\ufeff";
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 256));
  if (start.starts_with("\x93NUMPY")) return FileFormat::kNpy;
  // A safetensors file starts with its header's length, whose first byte may be a brace, and then has JSON.
  if (start.size() > 8 && start.compare(4, 4, std::string(4, '\0')) == 0) return FileFormat::kSafetensors;
  const std::string text = decode_text(start);
  const size_t first = text.find_first_not_of(" \t\r\n", text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (first != std::string::npos && text[first] == '{') return FileFormat::kIndex;
  if (start.size() > 8 && start[8] == '{') return FileFormat::kSafetensors;
  reject_other_format(file, start);
}

StoredTensor find_stored_tensor(const std::string& path, const std::optional<std::string>& key, Span span) {
  return Checkpoints().find(path, TensorQuery::exactly(key), span);
}

HostTensor read_stored_tensor(const StoredTensor& stored, const Box& box, DType dtype) {
  if (!stored.column_major) return read_row_major(stored, stored.shape, box, dtype);
  return with_dimensions_reversed(
      read_row_major(stored, reversed(stored.shape), {reversed(box.offset), reversed(box.size)}, dtype));
}

HostTensor read_stored_tensor(const StoredTensor& stored, DType dtype) {
  return read_stored_tensor(stored, whole_box(stored.shape), dtype);
}

}  // namespace spmdrun

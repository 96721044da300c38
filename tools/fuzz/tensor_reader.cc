#include "tools/fuzz/tensor_reader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "interpreter/io/tensor_file.h"
#include "support/diagnostic.h"
#include "tools/fuzz/require.h"

namespace spmdrun {
namespace {

std::string file_holding(std::string_view bytes) {
  static const int kDescriptor = memfd_create("tensor", 0);
  require(ftruncate(kDescriptor, 0) == 0 &&
              pwrite(kDescriptor, bytes.data(), bytes.size(), 0) == static_cast<ssize_t>(bytes.size()),
          "the input can be written to a file in memory");
  return "/proc/self/fd/" + std::to_string(kDescriptor);
}

void compare_block_with_whole(const StoredTensor& stored, DType dtype) {
  Box box{Shape(stored.shape.size(), 0), stored.shape};
  const HostTensor whole = read_stored_tensor(stored, box, dtype);
  require(whole.shape == stored.shape, "the whole has the header's shape");
  if (whole.bytes.empty()) return;
  const Shape strides = row_major_strides(stored.shape);
  int64_t first = 0;
  for (size_t d = 0; d < strides.size(); ++d) {
    box.offset[d] = stored.shape[d] / 2;
    box.size[d] -= box.offset[d];
    first += box.offset[d] * strides[d];
  }
  const HostTensor block = read_stored_tensor(stored, box, dtype);
  const size_t width = byte_size(dtype);
  require(
      std::memcmp(block.bytes.data(), &whole.bytes[first * width], width) == 0 &&
          std::memcmp(&block.bytes[block.bytes.size() - width], &whole.bytes[whole.bytes.size() - width], width) == 0,
      "a block starts and ends with the whole's elements");
}

}  // namespace

void read_tensor_bytes(std::string_view bytes, const std::optional<std::string>& key) {
  try {
    const StoredTensor stored = find_stored_tensor(file_holding(bytes), key, {});
    require(stored.offset + element_count(stored.shape) * stored.element_bytes <= bytes.size(),
            "the data is in the file");
    compare_block_with_whole(stored, stored.dtype);
    compare_block_with_whole(stored, static_cast<DType>(bytes.size() % kDTypeCount));
  } catch (const Refusal& refusal) {
    require(!refusal.diagnostics.front().help.empty(), "an error has a remedy");
  }
}

}  // namespace spmdrun

// Values as bytes, between processes of the same build. cereal is slow to compile, so no header includes this one.
#pragma once

#include <algorithm>
#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <typeinfo>
#include <utility>

#include "interpreter/runtime/distributed/process_group.h"

// Goes in the namespace of `Type`. It takes a name for each member, so it stops compiling when one is added.
#define SPMDRUN_SERIALIZE(Type, ...)           \
  void serialize(auto& archive, Type& value) { \
    auto& [__VA_ARGS__] = value;               \
    archive(__VA_ARGS__);                      \
  }

namespace spmdrun {

template <class T>
concept PlainStruct = std::is_aggregate_v<T> && std::is_trivially_copyable_v<T>;

void serialize(auto& archive, PlainStruct auto& value) { archive(cereal::binary_data(&value, sizeof value)); }
SPMDRUN_SERIALIZE(Label, span, text, kind)
SPMDRUN_SERIALIZE(Edit, span, text)
SPMDRUN_SERIALIZE(StuckRank, rank, call, span)
SPMDRUN_SERIALIZE(Diagnostic, code, message, span, help, why, causes, fix, severity, rank, fix_check, trail, cycle,
                  cycle_length, traceback)

namespace distributed {

SPMDRUN_SERIALIZE(Progress, position, step, program)
SPMDRUN_SERIALIZE(Status, is_refusal, errors)
SPMDRUN_SERIALIZE(ProcessGroup::Ending, status, loss)

// std::stringbuf would copy a large tensor several times as it grew.
struct MessageBuffer : std::streambuf {
  std::streamsize xsputn(const char* data, std::streamsize size) override {
    bytes.append(data, size);
    return size;
  }

  std::string bytes;
};

struct MessageReader : cereal::BinaryInputArchive {
  explicit MessageReader(std::istream& stream) : BinaryInputArchive(stream), unread(*stream.rdbuf()) {}

  std::streambuf& unread;
};

// A message starts with a hash of its type's name, so that it is never read as another type.
template <class T>
std::string encode(const T& value) {
  MessageBuffer buffer;
  std::ostream stream(&buffer);
  cereal::BinaryOutputArchive{stream}(typeid(T).hash_code(), value);
  return std::move(buffer.bytes);
}

// Throws std::runtime_error unless `bytes` are just one encoded T.
template <class T>
T decode(std::string bytes) try {
  std::istringstream stream(std::move(bytes));
  MessageReader reader(stream);
  size_t type = 0;
  T value{};
  reader(type);
  if (type == typeid(T).hash_code()) {
    reader(value);
    if (reader.unread.in_avail() <= 0) return value;
  }
  throw std::runtime_error("a message from another process is not of the kind expected");
} catch (const cereal::Exception&) {
  throw std::runtime_error("a message from another process is cut off");
}

}  // namespace distributed
}  // namespace spmdrun

namespace cereal {

// cereal calls this between reading a container's size and allocating that much. Each entry takes at least a byte.
template <class T>
void epilogue(BinaryInputArchive& archive, const SizeTag<T>& tag) {
  const auto* reader = dynamic_cast<spmdrun::distributed::MessageReader*>(&archive);
  if (reader != nullptr && std::cmp_greater(tag.size, std::max<std::streamsize>(reader->unread.in_avail(), 0))) {
    throw Exception("a container is longer than its message");
  }
}

}  // namespace cereal

// Values as bytes, between processes of the same build.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun::wire {

// A struct that is not plain data specialises this, with `static auto of(auto& value)` to tie its members.
template <class T>
struct Members;

template <>
struct Members<Label> {
  static auto of(auto& label) { return std::tie(label.span, label.text); }
};
template <>
struct Members<Edit> {
  static auto of(auto& edit) { return std::tie(edit.span, edit.text); }
};
template <>
struct Members<Diagnostic> {
  static auto of(auto& it) {
    return std::tie(it.code, it.message, it.span, it.help, it.why, it.causes, it.fix, it.severity);
  }
};
template <class A, class B>
struct Members<std::pair<A, B>> {
  static auto of(auto& pair) { return std::tie(pair.first, pair.second); }
};

template <class T>
concept Optional = requires(T value) {
  value.has_value();
};
template <class T>
concept List = requires(T value) {
  value.resize(0);
};
template <class T>
concept PlainList = List<T> && std::is_trivially_copyable_v<typename T::value_type>;

template <class T>
void put(const T& value, std::string& out) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (Optional<T>) {
    put(value.has_value(), out);
    if (value) put(*value, out);
  } else if constexpr (PlainList<T>) {
    put(uint64_t{value.size()}, out);
    if (!value.empty()) out.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
  } else if constexpr (List<T>) {
    put(uint64_t{value.size()}, out);
    for (const auto& entry : value) put(entry, out);
  } else {
    std::apply([&](const auto&... members) { (put(members, out), ...); }, Members<T>::of(value));
  }
}

inline void require_bytes(std::string_view in, uint64_t count, size_t each = 1) {
  if (count > in.size() / each) throw std::runtime_error("a message from another process is cut off");
}

template <class T>
void take(T& value, std::string_view& in) {
  if constexpr (std::is_trivially_copyable_v<T>) {
    require_bytes(in, sizeof value);
    std::memcpy(&value, in.data(), sizeof value);
    in.remove_prefix(sizeof value);
  } else if constexpr (Optional<T>) {
    bool exists = false;
    take(exists, in);
    if (exists) take(value.emplace(), in);
  } else if constexpr (List<T>) {
    uint64_t count = 0;
    take(count, in);
    require_bytes(in, count, PlainList<T> ? sizeof value[0] : 1);
    value.resize(count);
    if constexpr (PlainList<T>) {
      if (count > 0) std::memcpy(value.data(), in.data(), count * sizeof value[0]);
      in.remove_prefix(count * sizeof value[0]);
    } else {
      for (auto& entry : value) take(entry, in);
    }
  } else {
    std::apply([&](auto&... members) { (take(members, in), ...); }, Members<T>::of(value));
  }
}

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  put(value, bytes);
  return bytes;
}

template <class T>
T decode(std::string_view bytes) {
  T value{};
  take(value, bytes);
  return value;
}

}  // namespace spmdrun::wire

// A YAML document whose nodes know where they stand. Scalars stay text; aliases and merge keys are resolved.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/source.h"

namespace spmdrun::syntax {

enum class ScalarStyle : uint8_t { kPlain, kSingleQuoted, kDoubleQuoted, kBlock };

// Small, because a program may hold millions of numbers. An alias is a copy of the node that it names.
struct YamlNode {
  enum Kind : uint8_t { kNull, kScalar, kList, kMap };

  const void* content = nullptr;
  uint32_t size = 0;
  Span span;
  Kind kind = kNull;
  ScalarStyle style = ScalarStyle::kPlain;

  // Of a scalar, or of a null that is spelt out.
  std::string_view text() const {
    return kind <= kScalar ? std::string_view(static_cast<const char*>(content), size) : std::string_view();
  }
  // A map's keys and values alternate.
  std::span<const YamlNode> items() const {
    return {static_cast<const YamlNode*>(content), kind <= kScalar ? 0 : size};
  }
};

// Its nodes point into it and into the source's text, so it may be moved but not copied.
struct YamlDocument {
  YamlNode root;
  std::deque<std::string> texts;
  std::deque<std::vector<YamlNode>> collections;
};

YamlDocument read_yaml(const Sources& sources, int source);

// Such a top-level key only holds values for aliases to name, as in Docker Compose and OpenAPI.
inline bool is_extension_key(std::string_view key) { return key.starts_with("x-"); }

}  // namespace spmdrun::syntax

// The JSON of reports, traces and pages all goes through here.
#pragma once

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "interpreter/report/log_commands.h"

namespace spmdrun {

using Json = nlohmann::ordered_json;

enum class Charset : uint8_t { kAscii, kUtf8 };

// One line, in which bytes that are not UTF-8 are U+FFFD, and no CI runner finds a command.
inline std::string json_text(const Json& json, Charset charset) {
  const std::string text = json.dump(-1, ' ', charset == Charset::kAscii, Json::error_handler_t::replace);
  return escape_inline_commands(text, "\\u005b");
}

// An array of writer.of(item), for up to `most` items.
template <class Writer, class Item>
Json json_array(Writer& writer, const std::vector<Item>& items, size_t most = SIZE_MAX) {
  Json array = Json::array();
  for (size_t i = 0; i < std::min(items.size(), most); ++i) array.push_back(writer.of(items[i]));
  return array;
}

}  // namespace spmdrun

// The headers of the two formats, and what they share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "interpreter/io/open_file.h"
#include "ops/ir/input.h"

namespace spmdrun {

StoredTensor read_npy_header(const OpenFile& file);
StoredTensor read_safetensors_header(const OpenFile& file, const std::optional<std::string>& key);

// `format` is the table's column of such names. False if none of the language's types holds these elements.
bool set_element_type(StoredTensor& stored, std::string_view name, std::string_view DTypeInfo::*format);

// Refuses too many dimensions, and sizes whose product overflows.
uint64_t checked_byte_count(const OpenFile& file, const StoredTensor& stored);

}  // namespace spmdrun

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

// `kind` is NumPy's letter: f, i, u or b. False if none of the language's types holds such elements.
bool set_element_type(StoredTensor& stored, char kind, uint64_t bytes);

// Refuses too many dimensions, and sizes whose product overflows.
uint64_t checked_byte_count(const OpenFile& file, const StoredTensor& stored);

}  // namespace spmdrun

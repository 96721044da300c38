// .npy and safetensors files. A file that is missing, cut off or inconsistent is thrown as a Refusal.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/ir/host_tensor.h"
#include "ops/ir/input.h"

namespace spmdrun {

// Reads only the header. `span` is where the program names the file.
StoredTensor find_stored_tensor(const std::string& path, const std::optional<std::string>& key, Span span);

// Reads only `box` of it, converted to `dtype`.
HostTensor read_stored_tensor(const StoredTensor& stored, const Box& box, DType dtype);
HostTensor read_stored_tensor(const StoredTensor& stored, DType dtype);

// The bytes of a safetensors file.
std::string encode_safetensors(const std::vector<std::pair<std::string, HostTensor>>& tensors);

}  // namespace spmdrun

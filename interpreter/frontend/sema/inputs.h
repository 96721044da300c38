// The type, the layout and the values of one input tensor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "interpreter/frontend/sema/file_pattern.h"
#include "interpreter/frontend/sema/setup.h"

namespace spmdrun {

// Of an input with `shape`, `data` or `pieces`.
InputSource describe_values(const syntax::Input& input, const Setup& setup, Elaborator& constants);

// Of one that is read from `file`, whatever its own source is. Without a `dtype`, floats take the default type.
InputSource describe_file(const syntax::Input& input, const FilePattern& file, const std::string& name,
                          std::optional<DType> dtype, const Setup& setup, Elaborator& constants);

}  // namespace spmdrun

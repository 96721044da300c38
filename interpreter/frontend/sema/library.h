#pragma once

#include <string_view>

namespace spmdrun {

// The functions that every program may call. The build copies them in from this file.
constexpr std::string_view kLibraryName = "programs/library/optimizers.yaml";
std::string_view library_text();

}  // namespace spmdrun

// `spmdrun --version` and `spmdrun devices`: what this build has, and what it finds on this machine.
#pragma once

#include <string>
#include <string_view>

namespace spmdrun {

// The packages take their version from here.
constexpr std::string_view kVersion = "spmdrun 0.1.0 (language version 1)\n";

// With the back ends and the libraries.
std::string version_text();
std::string devices_text();

}  // namespace spmdrun

// Translates PTX while a test runs, as a driver would compile it.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace spmdrun::ptx {

// Runs translate.py and the system's C compiler, and loads the result, after which find_kernel() gives its kernels.
// Throws a Fault with their output if either fails.
void load_module(const std::string& ptx);

// The translator, and the headers that its C includes, by their paths.
std::vector<std::pair<std::string_view, std::string_view>> translator_files();

}  // namespace spmdrun::ptx

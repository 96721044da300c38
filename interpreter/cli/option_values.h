// Reads the values of options. Each function throws a Refusal that names the option.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "interpreter/cli/invocation.h"

namespace spmdrun::cli {

[[noreturn]] void refuse_line(std::string message, std::string help);
// Keeps empty parts, so that "1,,2" is refused.
std::vector<std::string> split(std::string_view text, char separator);
bool exists(const std::string& path);

uint64_t whole_number(std::string_view what, const std::string& text, uint64_t least, uint64_t most);
int axis_size(std::string_view what, const std::string& text);
std::pair<std::string, std::string> assignment(std::string_view option, const std::string& text,
                                               std::string_view example);
InputFile parse_input(const std::string& text);
MeshOption mesh_of_ranks(std::string_view option, const std::string& text);
MeshOption parse_mesh(const std::string& text);
DType float_type(const std::string& text);
double seconds(const std::string& text);
double fix_seconds(const std::string& text);
double memory_size(const std::string& text);
std::string backend_name(const std::string& text);
double token_count(const std::string& text);
VariedParam parse_varied(const std::string& text);

}  // namespace spmdrun::cli

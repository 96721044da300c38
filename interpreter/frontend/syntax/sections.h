// The larger parts of a program. Each notes its errors with the reader and goes on, or throws one.
#pragma once

#include <vector>

#include "interpreter/frontend/syntax/reader.h"
#include "interpreter/frontend/syntax/tree.h"

namespace spmdrun::syntax {

std::vector<Step> read_steps(Reader& reader, const Entry& steps);
StepsEnd find_steps_end(const Reader& reader, const YamlNode& steps);
std::vector<Function> read_functions(Reader& reader, const Entry& functions);

Input read_input(Reader& reader, const Entry& entry);
Expectation read_expectation(Reader& reader, const Entry& entry);

WrittenTensor read_data(const Entry& data);
WrittenPieces read_pieces(const Entry& pieces);

}  // namespace spmdrun::syntax

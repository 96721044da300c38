// `spmdrun examples`.
#pragma once

#include <string>
#include <vector>

namespace spmdrun {

// Lists the examples, or copies those that `operands` name: NAME [FOLDER | FILE.yaml | -]. Gives what to print.
// Throws a Refusal, having written no file, if one that is there would change.
std::string run_examples(const std::vector<std::string>& operands);

}  // namespace spmdrun

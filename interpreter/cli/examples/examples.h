// `spmdrun examples`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

struct ShippedProgram {
  std::string_view path;  // "basics/03_all_gather.yaml"
  std::string_view text;
};

// The folder programs/, built into the command so that it has them wherever it is copied.
std::vector<ShippedProgram> shipped_programs();
// Likewise exercises/, with the solutions under "solutions/".
std::vector<ShippedProgram> shipped_exercises();

// Lists the examples, or copies those that `operands` name: NAME [FOLDER | FILE.yaml | -]. Gives what to print.
// Throws a Refusal, having written no file, if one that is there would change.
std::string run_examples(const std::vector<std::string>& operands, int width);

}  // namespace spmdrun

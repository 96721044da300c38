// The command line, sorted into options and the rest, with every value still as it was typed.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace spmdrun {

struct OptionSpec {
  std::string_view name;      // "--ranks"
  std::string_view value;     // what the help calls it; empty for a flag
  std::string_view commands;  // those that take it, separated by spaces
  std::string_view help;
};
std::span<const OptionSpec> option_specs();

struct Words {
  std::vector<std::string> positional;
  std::map<std::string, std::vector<std::string>> options;  // a value for each time that one was given
};

// Throws a Refusal for an unknown option, or one that lacks its value.
Words split_words(const std::vector<std::string>& arguments);

std::string help_text();

}  // namespace spmdrun

// A CI runner obeys commands that it finds in a job's output: GitHub's "::" at the start of a line, and GitHub's "##["
// and Azure's "##vso[" anywhere. These take whole output, since a marker can form where two texts meet.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace spmdrun {

std::string replaced(std::string_view text, std::initializer_list<std::pair<char, std::string_view>> replacements);
// Writes the "[" of each such marker as `escape`.
std::string escape_inline_commands(std::string_view text, std::string_view escape);
// Whole lines for people, in which no command can start. A marker reads "##\x5b" or "\x3a:".
std::string text_for_logs(std::string_view text);

}  // namespace spmdrun

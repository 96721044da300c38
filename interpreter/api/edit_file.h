#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun {

// A program's file with the edits made, whose spans are in syntax::normalize_text(bytes). New text takes the file's
// encoding and its first line end, and every other byte is kept. Throws a Refusal if the encoding does not allow that.
std::string edit_file(std::string_view bytes, std::vector<Edit> edits);

}  // namespace spmdrun

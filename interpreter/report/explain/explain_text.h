#pragma once

#include <string>
#include <string_view>

namespace spmdrun {

// What `spmdrun explain CODE` prints. Throws a Refusal for a code that does not exist.
std::string explanation_text(std::string_view code);
// Every code, with the first sentence of its explanation.
std::string list_of_codes();

}  // namespace spmdrun

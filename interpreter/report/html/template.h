#pragma once

#include <string_view>

namespace spmdrun::page {

// What web/bundle makes: the page, with a marker in place of its data.
std::string_view page_template();

}  // namespace spmdrun::page

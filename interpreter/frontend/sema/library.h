#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/library/operation.h"

namespace spmdrun {

// The functions that every program may call. The build copies them in from this file.
constexpr std::string_view kLibraryName = "programs/library/optimizers.yaml";
std::string_view library_text();

// Nobody can edit a library function, so an error `inside` one is raised at its call, which is the builder's location,
// in terms of the call's arguments. Each argument's keyword is its parameter's name.
[[noreturn]] void refuse_library_call(Builder& builder, const std::string& function,
                                      const std::vector<Argument>& arguments, const std::vector<Argument>& written,
                                      const Diagnostic& inside);

}  // namespace spmdrun

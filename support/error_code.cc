#include "support/error_code.h"

namespace spmdrun {

std::string name_of(ErrorCode code) {
#define SPMDRUN_NAME(enumerator, name) name,
  static constexpr std::array kNames = {SPMDRUN_ERROR_CODES(SPMDRUN_NAME)};
#undef SPMDRUN_NAME
  return kNames.at(static_cast<size_t>(code));
}

std::optional<ErrorCode> error_code_named(std::string_view name) {
  for (const ErrorCode code : kErrorCodes) {
    if (name_of(code) == name) return code;
  }
  return std::nullopt;
}

}  // namespace spmdrun

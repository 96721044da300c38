#include "support/error_code.h"

namespace spmdrun {

std::string name_of(ErrorCode code) {
#define SPMDRUN_NAME(enumerator, name) name,
  static constexpr std::array kNames = {SPMDRUN_ERROR_CODES(SPMDRUN_NAME)};
#undef SPMDRUN_NAME
  return kNames.at(static_cast<size_t>(code));
}

}  // namespace spmdrun

#include "interpreter/backends/cuda/features.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun::cuda {
namespace {

constexpr std::array kSwitches = {std::pair{"fusion", &Features::fusion},
                                  std::pair{"wide-loads", &Features::wide_loads},
                                  std::pair{"tensor-cores", &Features::tensor_cores},
                                  std::pair{"graphs", &Features::graphs},
                                  std::pair{"overlap", &Features::overlap},
                                  std::pair{"queueing", &Features::queueing}};

void switch_off(std::string_view name, Features& features) {
  std::vector<std::string> names;
  for (const auto& [listed, is_on] : kSwitches) {
    if (name == listed || name == "all") features.*is_on = false;
    names.emplace_back(listed);
  }
  names.emplace_back("all");
  if (std::ranges::find(names, name) != names.end()) return;
  refuse(ErrorCode::kCommandLine, {}, fmt::format("SPMDRUN_GPU_OFF lists `{}`, which is not a feature", name),
         fmt::format("list any of {}, with commas between them", join_words(names, "and")));
}

}  // namespace

Features features_from_environment() {
  Features features;
  const char* const variable = std::getenv("SPMDRUN_GPU_OFF");
  for (std::string_view rest = variable == nullptr ? "" : variable; !rest.empty();) {
    const size_t length = std::min(rest.find_first_of(", "), rest.size());
    if (length > 0) switch_off(rest.substr(0, length), features);
    rest.remove_prefix(std::min(length + 1, rest.size()));
  }
  if (const char* const generates = std::getenv("SPMDRUN_GPU_GENERATE"); generates != nullptr && *generates != '\0') {
    features.always_generates = std::string_view(generates) == "always";
    if (!features.always_generates) {
      refuse(ErrorCode::kCommandLine, {}, fmt::format("SPMDRUN_GPU_GENERATE is `{}`", generates),
             "set it to `always`, or unset it");
    }
  }
  return features;
}

}  // namespace spmdrun::cuda

// Runs of a program that keep its values. Unverified ones say what a program gives without asking the verifier.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/api/pipeline.h"

namespace spmdrun::soundness {

// In `dtype`, if it is given, in place of the program's default type.
Report run_unverified(const ProgramFile& program, std::optional<DType> dtype = std::nullopt);
// Unverified, and with each cast to a narrow float type widened, so that no rounding but f64's moves a result.
Report run_all_in_f64(const std::string& path, std::string text);

std::vector<double> elements_of(const HostTensor& tensor);

}  // namespace spmdrun::soundness

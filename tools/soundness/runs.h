// Runs of a program that keep its values. Unverified ones say what a program gives without asking the verifier.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "interpreter/api/spmdrun.h"

namespace spmdrun::soundness {

// With `dtype`, if it is given, as the default type. The IR verifier runs after each pass.
Program compile_in(std::optional<DType> dtype, const ProgramFile& program);

// It searches for a fix only if that is asked for.
Report verify_in(std::optional<DType> dtype, const ProgramFile& program, FixSearch search = {.seconds = 0});

Report run_unverified(const ProgramFile& program, std::optional<DType> dtype = std::nullopt);
// Unverified, and with each cast to a narrow float type widened, so that no rounding but f64's moves a result.
Report run_all_in_f64(const std::string& path, std::string text);

// Whether some element of an output has changed by more than 0.1%. Both reports are of unverified runs, so that the
// verifier has no part in it.
bool has_changed(const Report& mutant, const Report& original);

std::vector<double> elements_of(const HostTensor& tensor);

}  // namespace spmdrun::soundness

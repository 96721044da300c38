// Diagnostics for people: the claim, the source lines that it rests on, and the remedy.
#pragma once

#include <string>
#include <vector>

#include "interpreter/report/plain_text.h"
#include "interpreter/verify/findings.h"
#include "support/diagnostic.h"
#include "support/source.h"

namespace spmdrun {

std::string diagnostic_text(const Diagnostic& diagnostic, const Sources& sources, const TextStyle& style);
// Each is followed by an empty line. Of very many, only the first are shown.
std::string diagnostics_text(const std::vector<Diagnostic>& diagnostics, const Sources& sources,
                             const TextStyle& style);
std::string cause_text(const Cause& cause, const Sources& sources, const TextStyle& style);

}  // namespace spmdrun

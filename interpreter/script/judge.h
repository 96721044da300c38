// The verdict on a script's two runs.
#pragma once

#include "interpreter/report/report.h"
#include "interpreter/script/runs.h"

namespace spmdrun::script {

// Gives the report its verdict, comparisons, traffic and inputs. `steps` is how many were to be compared.
void judge(const Runs& runs, int steps, SourceMap& sources, Report& report);

// The ranks ran well, and then the run on one device was refused with `error`.
void judge_refusal_on_one_device(const Runs& runs, Diagnostic error, SourceMap& sources, Report& report);

}  // namespace spmdrun::script

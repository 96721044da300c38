// What a report says about a script's runs, whatever the verdict.
#pragma once

#include <string>
#include <vector>

#include "interpreter/report/report.h"
#include "interpreter/script/runs.h"

namespace spmdrun::script {

// The script's DeviceMesh. Without one, the axes are those along which its process groups lie.
Mesh mesh_of(const std::vector<ProcessRecording>& ranks);

// A row for each line and collective. If the script takes more than `steps` optimizer steps, those are left out.
std::vector<TrafficRow> traffic_of(const Runs& runs, const Mesh& mesh, int steps, SourceMap& sources);

std::vector<ScriptInput> inputs_of(const Runs& runs, SourceMap& sources);
// Such as "the ranks' tensors, concatenated along dimension 0".
std::string join_text(const Join& join, int ranks);

}  // namespace spmdrun::script

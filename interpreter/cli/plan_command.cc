#include "interpreter/cli/plan_command.h"

#include "interpreter/frontend/syntax/parse.h"

namespace spmdrun {

MeshPlans plan_each_mesh(const Invocation& invocation) {
  // Read once, since it may be standard input.
  Sources sources;
  const std::string& path = invocation.operands[0];
  const ProgramFile file = {path, sources.text(syntax::read_source(path, sources))};

  MeshPlans plans;
  for (const int ranks : invocation.sweeps.ranks) {
    RunOptions options = invocation.options;
    options.overrides.ranks = ranks;
    plans.meshes.push_back(std::to_string(ranks));
    plans.reports.push_back(check_only(file, options));
  }
  for (const std::vector<MeshAxis>& mesh : invocation.sweeps.meshes) {
    RunOptions options = invocation.options;
    options.overrides.mesh = mesh;
    std::string text;
    for (const MeshAxis& axis : mesh) text += (text.empty() ? "" : ",") + axis.name + "=" + std::to_string(axis.size);
    plans.meshes.push_back(text);
    plans.reports.push_back(check_only(file, options));
  }
  return plans;
}

}  // namespace spmdrun

// `spmdrun plan` on several meshes.
#pragma once

#include <string>
#include <vector>

#include "interpreter/cli/invocation.h"

namespace spmdrun {

struct MeshPlans {
  std::vector<std::string> meshes;  // as they were asked for
  std::vector<Report> reports;
};

// The invocation's options must have their hardware.
MeshPlans plan_each_mesh(const Invocation& invocation);

}  // namespace spmdrun

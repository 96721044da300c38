// The other seeds and meshes on which a fix has to hold too.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "interpreter/fix/draft.h"

namespace spmdrun::fix {

struct Trial {
  Overrides overrides;
  Mesh mesh;
  uint64_t seed = 0;
  OneDevice one_device;  // of the program as it is
};

// Each is there only if it does not by itself break the program.
struct Trials {
  Trial own;
  std::optional<Trial> other_seed;
  std::vector<Trial> other_meshes;
  // The program divides whole numbers, and may count on there being no remainder. One of those meshes is then enough.
  bool needs_only_one_mesh = false;
  // The program may be right only on its own mesh whatever the edit, so the others only decide between edits.
  bool may_need_own_mesh = false;
  // A mesh that leaves blocks of different sizes, if the program has none yet. A fix need not hold there.
  std::optional<Trial> uneven;
};

Trials choose_trials(const Subject& subject, const Draft& original, const Overrides& overrides, Timer& timer);

// Whether another seed gives it other values.
bool has_random_values(const InputSource& input);

}  // namespace spmdrun::fix

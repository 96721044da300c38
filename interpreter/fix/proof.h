// The full verification of an edited program, on its own seed and mesh and on others.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpreter/fix/draft.h"
#include "interpreter/fix/trials.h"

namespace spmdrun::fix {

// What was checked. The program's own seed and mesh come first.
struct Proof {
  std::vector<uint64_t> seeds;
  std::vector<Mesh> meshes;
  // Where it does not verify, and does not have to.
  std::optional<Mesh> fails_on;
  bool fails_for_uneven_blocks = false;
};

class Prover {
 public:
  Prover(const Subject& subject, const Draft& original, const Overrides& overrides, Timer& timer)
      : subject_(subject), original_(original), overrides_(overrides), timer_(timer) {}

  // `text` has passed the screen. One device may give another result only if a literal has been replaced.
  std::optional<Proof> prove(const std::string& text, bool replaces_literal);

 private:
  bool verifies(const std::string& text, const Overrides& overrides, bool must_meet_budget);
  bool holds_on(const Trial& trial, const std::string& text, bool replaces_literal);
  void try_uneven_blocks(const Trial& trial, const std::string& text, bool replaces_literal, Proof& proof);
  bool holds_for_other_values(const std::string& text) const;
  bool holds_for_other_params(const std::string& text) const;
  bool passes_screen(const Subject& subject, const Overrides& overrides, const std::string& text) const;
  bool suits_the_real_shapes(const std::string& text);

  const Subject& subject_;
  const Draft& original_;
  const Overrides& overrides_;
  Timer& timer_;
  std::optional<Trials> trials_;  // chosen when an edit first gets that far
};

}  // namespace spmdrun::fix

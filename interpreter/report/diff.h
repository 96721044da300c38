// The lines that an edit changes: for the terminal and the page, and as a patch.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/diagnostic.h"

namespace spmdrun {

struct DiffLine {
  enum Sign : char { kKept = ' ', kRemoved = '-', kAdded = '+', kGap = '.' };

  Sign sign = kKept;
  int number = 0;  // in the edited text if it is added, and otherwise in the original; 0 for a gap
  std::string text;
};

// The whole lines that the diagnostic's fix changes, as they are shown: visible, and cut short where they are long or
// many. An insertion comes with the line before it. Empty unless there is a fix, and all of it is in the program.
std::vector<DiffLine> fix_diff(const Diagnostic& diagnostic, const Sources& sources);

// What stands above that diff. It says how far the fix was checked, unless it verifies: a note then has the details.
std::string_view fix_heading(FixCheck check);

// A patch for `patch -p1` and `git apply`, which is exact for any bytes. Empty if the two are the same.
std::string unified_diff(std::string_view path, std::string_view before, std::string_view after);

}  // namespace spmdrun

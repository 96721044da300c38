// The search for an edit that makes a mismatch verify. docs/fixes.md describes the method. edits/ proposes the edits,
// screen.h discards most of them, proof.h decides on the rest, and search.h has the order.
#pragma once

#include "interpreter/fix/subject.h"
#include "interpreter/verify/findings.h"

namespace spmdrun::fix {

// If `findings` is a mismatch, gives its first error a proven fix, or a note if the search could not be finished.
// It throws only what `subject.progress` does.
void add_proven_fix(const Subject& subject, Findings& findings);

}  // namespace spmdrun::fix

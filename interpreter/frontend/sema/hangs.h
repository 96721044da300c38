// The ways in which a program would hang, and what is said about each.
#pragma once

#include <vector>

#include "interpreter/frontend/sema/pending_calls.h"

namespace spmdrun {

// Refuses a call under a condition on which the ranks of its group may disagree.
void require_agreed_predicate(const Builder& builder, const IssuedCall& call);

// The ranks of a call that have a part in a match.
struct MatchedCall {
  const IssuedCall* issued = nullptr;
  RankSet ranks;
};
// These refuse calls that have paired up, but differ.
void require_alike_collectives(const Builder& builder, const std::vector<MatchedCall>& calls);
void require_alike_message(const Builder& builder, const IssuedCall& send, const IssuedCall& recv,
                           const RankSet& receivers);

// A class of ranks that can go no further.
struct StuckClass {
  RankSet ranks;
  int handle = -1;  // of the call that it waits for; none if it has taken all its steps
  Span span;        // of the wait, or of its last step
};
struct Hang {
  Diagnostic diagnostic;
  int frame = 0;  // of the call that it stands at
};
// Some call has no match, and none is matched for only some of the ranks that wait for it.
Hang describe_hang(const Mesh& mesh, const PendingCalls& calls, const std::vector<StuckClass>& classes);

}  // namespace spmdrun

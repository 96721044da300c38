// The ways in which a program would hang, and what is said about each.
#pragma once

#include <vector>

#include "interpreter/frontend/sema/pending_calls.h"
#include "placement/hang.h"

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

struct ProgramHang {
  Diagnostic diagnostic;
  int frame = 0;  // of the call that it stands at
};
// describe_hang(), with a remedy.
ProgramHang explain_hang(const Mesh& mesh, const PendingCalls& calls, std::vector<StuckRanks> stuck);

}  // namespace spmdrun

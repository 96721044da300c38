// What to do about a hang, in the words of a program: see hangs.h.
#include <fmt/core.h>

#include <utility>

#include "interpreter/frontend/sema/hangs.h"
#include "ops/primitives/diagnostic_builder.h"

namespace spmdrun {
namespace {

std::string remedy_for(const Hang& hang, int index_in_group) {
  switch (hang.kind) {
    case Hang::kNeverCalled:
      return "every rank of a group has to call each collective. If the call is under an `if`, move it out and keep "
             "only the use of its result inside. If it is in a loop, run the same number of iterations on all ranks";
    case Hang::kNeverReceived:
    case Hang::kNeverSent: {
      const bool sends = hang.kind == Hang::kNeverReceived;
      return fmt::format(
          "give rank {} a {} with {}={} in the same per_rank block, or put this call under an `if` that excludes rank "
          "{}. Each message needs one send and one recv, with the same axis",
          hang.absent, sends ? "recv" : "send", sends ? "src" : "dst", index_in_group, hang.rank);
    }
    case Hang::kOwnPeer:
      return "this rank sends to or receives from itself, so check dst and src. If that is intended, as in a ring of "
             "one rank, start the call with async=true";
    case Hang::kAllSend:
      return "a send may block until it is received. Start it with async=true and wait for it after the recv, or let "
             "every second rank receive first";
    case Hang::kAllReceive:
      return "some rank has to send first. Start the recv with async=true and wait for it after the send, or let every "
             "second rank send first";
    case Hang::kSomeMessages:
      return "check that each send has a recv on its dst rank, with the same axis and the sender as src, and make the "
             "calls in the same order on all ranks; or start the messages with async=true and wait for them later";
    case Hang::kOnlyCollectives:
      break;
  }
  return "make the calls in the same order on all ranks: while a rank waits in one group, it cannot make its call in "
         "another group";
}

}  // namespace

ProgramHang explain_hang(const Mesh& mesh, const PendingCalls& calls, std::vector<StuckRanks> stuck) {
  const auto issued = [&](int posted) -> const IssuedCall& { return calls.issued(calls.session->handles[posted]); };
  const auto site_of = [&](int posted) {
    const IssuedCall& call = issued(posted);
    return CallSite{call.call.name, over(mesh, call.call.axes), call.location.span};
  };
  Hang hang = describe_hang(mesh, calls.session->matcher, std::move(stuck), {site_of, "after this step"});
  const IssuedCall& call = issued(hang.call);
  Diagnostic& error = hang.diagnostic;
  error.help = remedy_for(hang, mesh.index_in_group(hang.rank, call.call.axes));
  if (call.call.kind == Matcher::kClaim && call.call.name != "sync_grad") {
    error.code = ErrorCode::kDiffersByRank;
    error.message =
        fmt::format("this {} applies to all the ranks of its group, but they do not reach it together", call.call.name);
    error.help = "move this step after the steps that differ by rank, so that all ranks run it together";
  }
  return {std::move(error), call.location.frame};
}

}  // namespace spmdrun

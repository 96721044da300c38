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
      return "every rank of a group has to make each of its calls. Make the call outside the `if`, and keep only the "
             "use of its result inside; and repeat a loop with a call in it equally often on all ranks";
    case Hang::kNeverReceived:
    case Hang::kNeverSent: {
      const bool sends = hang.kind == Hang::kNeverReceived;
      return fmt::format(
          "give rank {} a {} with {}={} in the same per_rank block, or put this call under an `if` that leaves rank {} "
          "out. Each message needs one send and one recv, with the same axis",
          hang.absent, sends ? "recv" : "send", sends ? "src" : "dst", index_in_group, hang.rank);
    }
    case Hang::kOwnPeer:
      return "this rank is its own peer, so check dst and src. If that is meant, as on a ring of one, start the call "
             "with async=true";
    case Hang::kAllSend:
      return "a send may block until it is received. Start it with async=true and wait for it after the recv, or let "
             "every other rank receive first";
    case Hang::kAllReceive:
      return "some rank has to send first. Start the recv with async=true and wait for it after the send, or let every "
             "other rank send first";
    case Hang::kSomeMessages:
      return "check that each send has a recv with the same axis and the opposite peer, and make the calls in one "
             "order on all ranks; or start the messages with async=true and wait for them later";
    case Hang::kOnlyCollectives:
      break;
  }
  return "make the calls in one order on all ranks: a rank that waits in one group makes no call in another";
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
        fmt::format("this {} is about all the ranks of its group, but they do not reach it together", call.call.name);
    error.help = "take this step after the ranks' own, where they all take it together";
  }
  return {std::move(error), call.location.frame};
}

}  // namespace spmdrun

#include "interpreter/frontend/sema/pending_calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "interpreter/frontend/sema/hangs.h"
#include "ops/primitives/primitives.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

ValueRef condition_of(Builder& builder, const Region& branch) {
  return builder.term(builder.graph.instructions[branch.begin].operands[0]);
}

[[noreturn]] void refuse_unheld(const IssuedCall& call, const RankSet& lacking, const Mesh& mesh) {
  refuse(ErrorCode::kNotOnThisRank, call.location.span,
         fmt::format("{} would have no tensor to pass to this {}", lacking.to_string(mesh), call.call.name),
         "the value is on another rank, or was computed from a value on another rank; an input starts on rank 0 unless "
         "it has a placement");
}

}  // namespace

std::vector<ValueRef> PendingCalls::call(RankCall call) {
  const int handle = issue(std::move(call), /*is_async=*/false);
  const IssuedCall& issued = calls_[handle];
  if (issued.posted >= 0 && issued.call.keeps_pieces) session->block(handle, Session::kUnlessAllAreStuck);
  if (issued.posted < 0 || !issued.call.keeps_pieces) return finish(handle);
  std::vector<ValueRef> pieces;
  for (const ValueRef& x : issued.call.operands) {
    pieces.push_back(pass_through(as_varying(as_pieces(x), issued.call.axes), op::View::kPlace));
    stand_ins_.push_back({pieces.back().id(), handle, pieces.size() - 1});
  }
  return pieces;
}

ValueRef PendingCalls::settled(const ValueRef& value) const {
  if (value.is_known()) return value;
  const auto found = std::ranges::find(stand_ins_, value.id(), &StandIn::value);
  if (found == stand_ins_.end() || calls_[found->handle].results.size() != 1) return value;
  return calls_[found->handle].results[0].values[found->position];
}

int PendingCalls::start(RankCall call) { return issue(std::move(call), /*is_async=*/true); }

// An exchange starts where its instruction stands. So before a class goes on, the others get the chance to match the
// calls that it has started.
void PendingCalls::let_others_catch_up() {
  const Matcher& matcher = session->matcher;
  for (const int posted : std::vector(matcher.pending(session->running.first()))) {
    const int handle = session->handles[posted];
    if (!matcher.is_matched(posted) && calls_[handle].is_async && !calls_[handle].early) {
      session->block(handle, Session::kWhileOthersRun);
      if (matcher.is_matched(posted)) continue;
      send_early(handle);
      return;
    }
  }
}

// Other classes cannot add to a loop or a branch of the IR that only this one is in.
void PendingCalls::require_session(AxisSet axes) const {
  if (!errors_.empty()) throw AlreadyDiagnosed();
  if (session == nullptr || builder_.active() != session->running || (axes & ~session->matcher.distinguished()) != 0)
    throw MustDiverge{builder_.active().table(), axes};
  if (builder_.graph.open_region() == session->region) return;
  const Region& inner = builder_.graph.regions[builder_.graph.open_region()];
  if (!inner.is_branch) throw MustUnroll{inner.begin};
  refuse_unless_unrolled(
      condition_of(builder_, inner),
      {ErrorCode::kWouldHang,
       "this call is under a condition that is known only at run time, while the other ranks are at other steps",
       builder_.location().span,
       "put the `if` on this condition outermost, where all ranks run it together, and test the rank inside it"});
}

int PendingCalls::issue(RankCall call, bool is_async) {
  const Matcher::Call posted{call.kind, call.axes, builder_.active(), call.peer};
  IssuedCall issued{std::move(call),      builder_.active(),           is_async, builder_.location(), builder_.subject,
                    builder_.predicate(), builder_.graph.open_region()};
  require_agreed_predicate(builder_, issued);
  const bool is_local = !posted.is_message() && (posted.axes & posted.ranks.axes()) == 0;
  if (is_local) {
    const int first = builder_.next_instruction();
    std::vector<ValueRef> values = std::exchange(issued.call.emit, {})(issued.call.operands);
    issued.results = {{issued.ranks, std::move(values),
                       is_async || issued.call.is_synchronizing ? make_async_from(first) : std::vector<int>()}};
  } else {
    require_session(posted.distinguished());
    issued.posted = session->matcher.posted();
  }
  const auto handle = static_cast<int>(calls_.size());
  calls_.push_back(std::move(issued));
  if (is_local) return handle;

  session->handles.push_back(handle);
  for (const Matcher::Match& match : session->matcher.post(posted)) {
    charge_match();
    const Builder::Suspension suspension(builder_, session->scope);
    const IssuedCall& first = call_of(match[0]);
    builder_.set_location(first.location);
    builder_.subject = first.subject;
    const Builder::ScopeGuard scope(builder_, Scope::kOperation, first.call.name);
    posted.is_message() ? emit_message(match) : emit_collective(match);
    for (const Matcher::Part& part : match) {
      if (session->matcher.is_matched(part.call)) call_of(part).posted = -1;
    }
  }
  if (is_async || calls_[handle].posted < 0) let_others_catch_up();
  return handle;
}

// Each match has tables with an entry for each rank that the matcher tells apart.
void PendingCalls::charge_match() {
  constexpr int64_t kMaxEntries = int64_t{1} << 22;
  const int ranks = builder_.mesh().group_size(session->matcher.distinguished());
  if ((entries_ += ranks) <= kMaxEntries) return;
  refuse(ErrorCode::kTooBig, builder_.location().span,
         fmt::format("when {} ranks take different steps, spmdrun can match at most {} of their calls", ranks,
                     kMaxEntries / ranks),
         "check it with fewer ranks along this axis, or use a collective in place of a loop over peers");
}

std::vector<int> PendingCalls::make_async_from(int first) {
  std::vector<int> starts;
  for (int at = first; at < builder_.next_instruction(); ++at) {
    auto* collective = std::get_if<op::Collective>(&builder_.graph.instructions[at].op);
    if (collective == nullptr) continue;
    collective->is_async = true;
    starts.push_back(at);
  }
  return starts;
}

RankSet PendingCalls::ranks_of(const Matcher::Part& part) {
  const Matcher& matcher = session->matcher;
  if (std::ssize(part.ranks) == matcher.ranks_in(part.call)) return call_of(part).ranks;
  return RankSet::of(builder_.mesh(), matcher.distinguished(), part.ranks);
}

void PendingCalls::emit_collective(const Matcher::Match& match) {
  const Mesh& mesh = builder_.mesh();
  std::vector<MatchedCall> calls;
  std::vector<int> members;
  for (const Matcher::Part& part : match) {
    calls.push_back({&call_of(part), ranks_of(part)});
    members.insert(members.end(), part.ranks.begin(), part.ranks.end());
  }
  require_alike_collectives(builder_, calls);
  const RankSet all = RankSet::of(mesh, session->matcher.distinguished(), members);
  const Builder::ActiveGuard guard(builder_, all);
  const IssuedCall& first = *calls[0].issued;
  Location location = first.location;
  for (const MatchedCall& other : calls) {
    const Location& own = other.issued->location;
    if (builder_.sources.text(own.step) != builder_.sources.text(location.step)) location.paired = own.span;
  }
  builder_.set_location(std::move(location));
  std::vector<ValueRef> operands;
  for (size_t i = 0; i < first.call.operands.size(); ++i) {
    std::vector<Alternative> own;
    own.reserve(calls.size());
    for (const auto& [issued, ranks] : calls) own.emplace_back(ranks, issued->call.operands[i]);
    const ValueRef selected = select_by_rank(own);
    const RankSet holders = holders_of(own);
    const std::optional<ValueRef> held = holders == all ? selected : only_on(selected, holders);
    if (!held) refuse_unheld(first, all.without(mesh, holders), mesh);
    operands.push_back(*held);
  }
  const int begin = builder_.next_instruction();
  const std::vector<ValueRef> values = first.call.emit(std::move(operands));
  const bool is_async = std::ranges::any_of(calls, [](const MatchedCall& one) { return one.issued->is_async; });
  const std::vector<int> starts = is_async || first.call.is_synchronizing ? make_async_from(begin) : std::vector<int>();
  for (size_t i = 0; i < match.size(); ++i) call_of(match[i]).results.push_back({calls[i].ranks, values, starts});
}

// `source` has, for each receiver, its sender's index in the group, and -1 for the other ranks.
IssuedCall::Result PendingCalls::emit_transfer(const IssuedCall& send, const RankSet& senders, const Extent& source) {
  const Mesh& mesh = builder_.mesh();
  const AxisSet group = send.call.axes;
  const RankSet receivers = RankSet::where(mesh, source.axes(), [&](int rank) { return source.at(rank) >= 0; });
  std::vector<CollectiveOperand> bucket;
  for (size_t i = 0; i < send.call.operands.size(); ++i) {
    const Builder::ActiveGuard guard(builder_, senders);
    const ValueRef pieces = on_active_ranks(as_pieces(send.call.operands[i]));
    const RankSet lacking = senders.without(mesh, pieces.layout().holders(mesh));
    if (!lacking.empty()) refuse_unheld(send, lacking, mesh);
    const AxisSet varying = group | source.axes() | pieces.layout().axes_where(Placement::kOn);
    const ValueRef sent = place(pieces, with_placement(pieces.layout(), varying, Placement::varying()));
    Layout target = shifted_layout(mesh, sent.layout(), group, source);
    target.ranks = receivers;
    bucket.push_back({sent, std::move(target), send.call.labels[i]});
  }
  IssuedCall::Result result{receivers};
  const int begin = builder_.next_instruction();
  if (builder_.is_reference) {
    for (const ValueRef& x : send.call.operands) result.values.push_back(pass_through(x));
  } else {
    result.values =
        communicate({.kind = CollectiveKind::kShift, .axes = group, .source = source, .is_message = true}, bucket);
  }
  result.starts = make_async_from(begin);
  return result;
}

void PendingCalls::emit_message(const Matcher::Match& match) {
  const Mesh& mesh = builder_.mesh();
  IssuedCall& send = call_of(match[0]);
  IssuedCall& recv = call_of(match[1]);
  const RankSet senders = ranks_of(match[0]);
  const RankSet receivers = ranks_of(match[1]);
  require_alike_message(builder_, send, recv, receivers);
  const Extent& peer = recv.call.peer;
  const auto sender_of = [&](int rank) { return receivers.contains(rank) ? peer.at(rank) : -1; };
  IssuedCall::Result result =
      send.early ? *send.early
                 : emit_transfer(send, senders,
                                 Extent::tabulate(mesh, receivers.axes() | peer.axes(), sender_of).simplified(mesh));
  send.results.push_back({senders, {}, result.starts});
  result.ranks = receivers;
  recv.results.push_back(std::move(result));
}

// A message that waited for its recv would stand after all that its sender computes meanwhile, and the receiver would
// seem to wait for that. The send alone says who gets what.
void PendingCalls::send_early(int handle) {
  const Mesh& mesh = builder_.mesh();
  const Matcher& matcher = session->matcher;
  IssuedCall& send = calls_[handle];
  if (send.call.kind != Matcher::kSend || send.early) return;
  const AxisSet axes = matcher.distinguished();
  std::vector<int> senders;
  std::vector<int64_t> sources(mesh.group_size(axes), -1);
  for (const int rank : send.ranks.members(mesh, axes)) {
    if (std::ranges::count(matcher.pending(rank), send.posted) == 0) continue;
    const int receiver = matcher.awaited(send.posted, rank)[0];
    int64_t& source = sources[mesh.index_in_group(receiver, axes)];
    // A receiver of the same class is at the same step, and one instruction gives a rank one message.
    if (send.ranks.contains(receiver) || source >= 0) return;
    source = mesh.index_in_group(rank, send.call.axes);
    senders.push_back(rank);
  }
  const Builder::Suspension suspension(builder_, session->scope);
  builder_.set_location(send.location);
  const Builder::ScopeGuard scope(builder_, Scope::kOperation, send.call.name);
  const auto source_of = [&](int rank) { return sources[mesh.index_in_group(rank, axes)]; };
  send.early =
      emit_transfer(send, RankSet::of(mesh, axes, senders), Extent::tabulate(mesh, axes, source_of).simplified(mesh));
}

std::vector<ValueRef> PendingCalls::finish(int handle) {
  if (calls_[handle].posted >= 0) {
    require_session(0);
    session->block(handle, Session::kUntilMatched);
  }
  const Mesh& mesh = builder_.mesh();
  std::vector<int> starts;
  std::vector<std::vector<Alternative>> alternatives;
  for (const IssuedCall::Result& result : calls_[handle].results) {
    const RankSet ranks = result.ranks.intersection(mesh, builder_.active());
    if (ranks.empty()) continue;
    starts.insert(starts.end(), result.starts.begin(), result.starts.end());
    alternatives.resize(result.values.size());
    for (size_t i = 0; i < result.values.size(); ++i) alternatives[i].emplace_back(ranks, result.values[i]);
  }
  if (!starts.empty()) builder_.emit_several(op::Wait{std::move(starts), builder_.active()}, {}, {});
  std::vector<ValueRef> values;
  values.reserve(alternatives.size());
  for (const std::vector<Alternative>& own : alternatives) values.push_back(select_by_rank(own));
  return values;
}

// A loop carries no handle, and a branch gives none.
void PendingCalls::require_values_of(const IssuedCall& call) const {
  const Graph& graph = builder_.graph;
  for (int at = call.region; !graph.regions[at].is_open(); at = graph.regions[at].parent) {
    const Region& closed = graph.regions[at];
    if (!closed.is_branch) throw MustUnroll{closed.begin};
    refuse_unless_unrolled(
        condition_of(builder_, closed),
        {.code = ErrorCode::kMissingWait,
         .message = "this call starts in a branch that depends on a tensor, so it must be waited for in that branch",
         .span = builder_.location().span,
         .help = "wait for it before that branch ends, or start it outside the branch",
         .causes = {{call.location.span, "it starts here"}}});
  }
  for (int at = graph.open_region(); at != call.region; at = graph.regions[at].parent) {
    if (!graph.regions[at].is_branch) throw MustUnroll{graph.regions[at].begin};
  }
}

std::vector<ValueRef> PendingCalls::wait(int handle) {
  require_values_of(calls_[handle]);
  std::vector<ValueRef> values = finish(handle);
  const std::optional<ValueRef> predicate = builder_.predicate();
  waits_.push_back({handle, builder_.active(), builder_.graph.open_region(), predicate ? predicate->id() : kNoValue});
  return values;
}

void PendingCalls::require_all_waited_for() const {
  const Mesh& mesh = builder_.mesh();
  std::vector<std::vector<const Waited*>> waits_of(calls_.size());
  for (const Waited& wait : waits_) waits_of[wait.handle].push_back(&wait);
  for (size_t handle = 0; handle < calls_.size(); ++handle) {
    const IssuedCall& call = calls_[handle];
    if (!call.is_async) continue;
    // A wait under a condition that the run decides counts only with a second, which is taken for the other side's.
    RankSet left = call.ranks;
    RankSet on_one_side = RankSet::none();
    for (const Waited* wait : waits_of[handle]) {
      const bool is_certain =
          wait->region == call.region &&
          (wait->predicate == kNoValue || (call.predicate && call.predicate->id() == wait->predicate));
      left = left.without(mesh, is_certain ? wait->ranks : wait->ranks.intersection(mesh, on_one_side));
      if (!is_certain) on_one_side = on_one_side.united(mesh, wait->ranks);
    }
    if (left.empty()) continue;
    const Span span = call.location.span;
    const bool is_conditional = on_one_side.includes(mesh, left);
    throw Refusal(
        Diagnostic{.code = ErrorCode::kMissingWait,
                   .message = left.is_all() && !is_conditional
                                  ? fmt::format("nothing waits for this {}", call.call.name)
                                  : fmt::format("{} {} wait for this {}", left.to_string(mesh),
                                                is_conditional ? "may never" : "would never", call.call.name),
                   .span = span,
                   .help = "keep the handle, and give it to wait() in a later step; if a loop assigns the handle, wait "
                           "for it in each iteration, and wait for the last handle after the loop",
                   .why = "its buffers would be freed or used again while it is still running"});
  }
}

void PendingCalls::roll_back(const Checkpoint& to) {
  calls_.resize(to.calls);
  waits_.resize(to.waits);
  std::erase_if(stand_ins_, [&](const StandIn& one) { return static_cast<size_t>(one.handle) >= to.calls; });
}

}  // namespace spmdrun

// send with dst, recv, barrier and wait.
#include <fmt/core.h>

#include <utility>

#include "ops/library/communication.h"
#include "ops/primitives/diagnostic_builder.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

Object start_or_call(Call& call, RankCall described, const Object& arrangement) {
  CallMatcher& matcher = *call.builder.matcher;
  described.is_synchronizing = true;
  if (call.flag("async", false)) return Object::handle(matcher.start(std::move(described)), arrangement);
  return arrangement.with_terms(matcher.call(std::move(described)));
}

RankCall describe_message(const Call& call, Matcher::Kind kind, std::string_view peer) {
  const Mesh& mesh = call.mesh();
  RankCall message{
      .kind = kind, .axes = call.axes(), .peer = call.extent(peer), .name = std::string(call.operation.name)};
  if (message.axes == 0) call.reject("axis", fmt::format("{} needs an axis", message.name));
  const int size = mesh.group_size(message.axes);
  const RankSet& active = call.builder.active();
  for (const int rank : active.members(mesh, active.axes() | message.peer.axes())) {
    const int64_t index = message.peer.at(rank);
    if (index >= 0 && index < size) continue;
    call.reject(peer,
                fmt::format("there is no rank {} in a group of {}, but that is the {} that rank {} gives", index, size,
                            peer, rank),
                fmt::format("{} counts within the group, from 0 to {}: wrap it around with % size(), or put the call "
                            "under an `if` that excludes this rank",
                            peer, size - 1),
                ErrorCode::kNoSuchRank);
  }
  return message;
}

Object waited_for(const Call& call, const Argument& argument, const Object& handles) {
  if (handles.kind() == Object::kHandle)
    return handles.items()[0].with_terms(call.builder.matcher->wait(handles.handle()));
  if (handles.is_tree()) {
    std::vector<Object> values;
    for (const Object& item : handles.items()) values.push_back(waited_for(call, argument, item));
    return handles.with_items(std::move(values));
  }
  // A loop may start from None, and a tree may hold values beside its handles.
  const bool is_none = handles.kind() == Object::kWord && is_among(handles.text(), {"None", "none"});
  if (is_none || argument.value.has_handles()) return handles;
  refuse(ErrorCode::kBadArgument, argument.span,
         fmt::format("wait needs a handle, but this is {}", handles.description()),
         "only a call with async=true returns a handle; any other call returns its value, which needs no wait");
}

}  // namespace

Object send_message(Call& call) {
  if (!call.in_per_rank()) {
    DiagnosticBuilder(call.builder, ErrorCode::kPerRankOnly,
                      "dst= belongs in a per_rank block, with a recv to match it")
        .remedy("outside per_rank, use to=, which moves a value from the rank that has it",
                {{call.argument("dst").keyword_span, "to"}})
        .raise();
  }
  RankCall message = describe_message(call, Matcher::kSend, "dst");
  TensorList values(call);
  if (values.tensors.empty()) call.reject("values", "there is no tensor to send");
  if (call.has("bucket_mb"))
    call.reject("bucket_mb", "a send with dst= cannot be split into buckets", "leave bucket_mb out");
  message.operands = std::move(values.tensors);
  message.labels = std::move(values.labels);
  return start_or_call(call, std::move(message), Object::word("None"));
}

Object recv_step(Call& call) {
  require_per_rank(
      call,
      "put this step under `- per_rank:`; outside such a block, send(x, to=j) does both the sending and the receiving");
  RankCall message = describe_message(call, Matcher::kRecv, "src");
  const Object& like = call.argument("like").value;
  for (const ValueRef& term : like.terms()) message.operands.push_back(as_tensor(term));
  if (message.operands.empty()) call.reject("like", "recv needs a tensor here, but this is " + like.description());
  const Object arrangement = like.with_terms(message.operands);
  return start_or_call(call, std::move(message), arrangement);
}

Object barrier_step(Call& call) {
  RankCall barrier{.axes = call.axes(), .name = "barrier"};
  barrier.emit = [&builder = call.builder, axes = barrier.axes](const std::vector<ValueRef>& /*operands*/) {
    if (builder.is_reference || axes == 0) return std::vector<ValueRef>();
    const Layout all = Layout::replicated(builder.mesh(), {});
    const ValueRef token = fill(builder, 0, DType::kU8, with_placement(all, axes, Placement::partial(ReduceOp::kMax)));
    communicate({CollectiveKind::kBarrier, axes, ReduceOp::kMax}, {{token, all, ""}});
    return std::vector<ValueRef>();
  };
  return start_or_call(call, std::move(barrier), Object::word("None"));
}

Object wait_step(Call& call) {
  std::vector<Object> values;
  for (const Argument& argument : call.variadic()) values.push_back(waited_for(call, argument, argument.value));
  return values.size() == 1 ? values[0] : Object::list(std::move(values));
}

}  // namespace spmdrun

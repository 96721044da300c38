// A bucket of operands, as exchanges of contiguous buffers.
#include <algorithm>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "interpreter/compiler/packing.h"

namespace spmdrun {
namespace {

// Entries of a bucket go in one exchange if this is the same for them.
struct Route {
  DType dtype = DType::kF32;
  AxisSet axes = 0;
  Holders senders;
  Holders receivers;

  bool operator==(const Route&) const = default;
};

struct Bucket {
  Route route;
  int first_entry = 0;
  std::vector<BucketEntry> sent;
  std::vector<BucketEntry> received;
};

// What the rank's group moves, in an order that all its members agree on.
std::vector<Bucket> sort_bucket(const Planner& planner, const Instruction& instruction,
                                const op::Collective& collective) {
  const Graph& graph = planner.graph();
  std::vector<Bucket> shipments;
  for (int i = 0; i < static_cast<int>(instruction.operands.size()); ++i) {
    const ValueId operand = instruction.operands[i];
    const ValueId result = instruction.results[i];
    if (!planner.holds(operand) && !planner.holds(result)) continue;
    const AxisSet axes = crossed_axes(collective, graph.layout(operand));
    if (!is_among(holders_of(graph.layout(result), ~axes), graph.mesh, planner.rank())) continue;
    Route route{graph.type(operand).dtype, axes, holders_of(graph.layout(operand), axes),
                holders_of(graph.layout(result), axes)};
    auto bucket = std::find_if(shipments.begin(), shipments.end(), [&](const auto& s) { return s.route == route; });
    if (bucket == shipments.end()) bucket = shipments.insert(bucket, {std::move(route), i});
    if (planner.holds(operand)) bucket->sent.push_back({operand, result});
    if (planner.holds(result)) bucket->received.push_back({result, operand});
  }
  return shipments;
}

int root_of(const Mesh& mesh, const Holders& holders, AxisSet axes) {
  int rank = 0;
  for (const int axis : axes_in(axes)) rank = mesh.with_index(rank, axis, std::max(holders[axis], 0));
  return mesh.index_in_group(rank, axes);
}

Exchange::Kind native_kind(CollectiveKind kind) {
  switch (kind) {
    case CollectiveKind::kBroadcast:
      return Exchange::kBroadcast;
    case CollectiveKind::kReduce:
      return Exchange::kReduce;
    case CollectiveKind::kAllReduce:
      return Exchange::kAllReduce;
    case CollectiveKind::kAllGather:
      return Exchange::kAllGather;
    case CollectiveKind::kReduceScatter:
      return Exchange::kReduceScatter;
    default:
      return Exchange::kSendReceive;
  }
}

// A side that is not split goes to or comes from `peer` whole.
std::vector<Transfer> transfers_of(Side side, bool is_split, int peer) {
  std::vector<Transfer> transfers = is_split ? std::move(side.parts) : std::vector<Transfer>{{peer, 0, side.count}};
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.count == 0; });
  return transfers;
}

void ship(Planner& planner, const op::Collective& collective, const Bucket& bucket) {
  const Route& route = bucket.route;
  const CollectiveKind kind = collective.kind;
  planner.make_room_for_exchange();
  Unpacking unpacking;
  Side send;
  Side receive;
  if (!bucket.sent.empty()) send = pack(planner, bucket.sent, route.axes, splits_operand(kind));
  if (!bucket.received.empty()) {
    receive = expect(planner, bucket.received, route.axes, joins_result(kind), unpacking);
  }
  const int64_t count = std::max(send.count, receive.count);
  if (count == 0) return;

  const int sender = root_of(planner.mesh(), route.senders, route.axes);
  const int receiver = root_of(planner.mesh(), route.receivers, route.axes);
  step::Post post{0, {}, send.place, receive.place};
  Exchange& exchange = post.exchange;
  exchange.kind = planner.mesh().group_size(route.axes) == 1 ? Exchange::kSendReceive : native_kind(kind);
  exchange.sequence = planner.position() + bucket.first_entry;
  exchange.axes = route.axes;
  exchange.dtype = route.dtype;
  exchange.op = route.dtype == DType::kBool && collective.op == ReduceOp::kSum ? ReduceOp::kMax : collective.op;
  if (exchange.kind == Exchange::kSendReceive) {
    post.sends = transfers_of(std::move(send), splits_operand(kind), receiver);
    post.receives = transfers_of(std::move(receive), joins_result(kind), sender);
  } else if (exchange.kind == Exchange::kAllGather || exchange.kind == Exchange::kReduceScatter) {
    for (const Transfer& part : joins_result(kind) ? receive.parts : send.parts) post.counts.push_back(part.count);
  } else {
    exchange.root = exchange.kind == Exchange::kBroadcast ? sender : receiver;
    exchange.count = count;
  }
  if (kind == CollectiveKind::kShift && planner.keeps_steps()) {
    post.source = &collective.source;
    post.readers = planner.analysis().readers(collective);
  }
  planner.post(std::move(post), std::move(unpacking), count);
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective) {
  if (planner.mesh().group_size(collective.axes) == 1 && collective.kind != CollectiveKind::kShift) {
    for (size_t i = 0; i < instruction.results.size(); ++i) {
      if (planner.holds(instruction.results[i])) planner.bind_alike(instruction.results[i], instruction.operands[i]);
    }
    return;
  }
  for (const Bucket& bucket : sort_bucket(planner, instruction, collective)) ship(planner, collective, bucket);
}

}  // namespace spmdrun

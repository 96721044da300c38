// A collective, as exchanges of contiguous buffers, and the copies that pack and unpack those.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpreter/compiler/lower_ops.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// A rank's tensors, as they lie in the buffer that it sends or receives. That holds the first member's part of each
// tensor, then the second member's, and so on.
struct PackedBuffer {
  Place place;
  int64_t count = 0;
  std::vector<Transfer> parts;  // if it is split and steps are planned: one for each member
};

// Whether the members' parts of a row-major tensor already follow one another, in the members' order.
bool parts_are_in_order(const Planner& planner, const BucketEntry& entry, AxisSet axes) {
  const Layout& own = planner.graph().layout(entry.own);
  const Layout& other = planner.graph().layout(entry.other);
  if (!is_nested(planner.mesh(), own, other, axes)) return false;
  for (int d = 0; d < own.ndim(); ++d) {
    const std::vector<Cut>& cuts = other.dims[d].cuts;
    if ((other.dims[d].cut_axes() & axes) == axes) {
      return std::is_sorted(cuts.begin() + static_cast<std::ptrdiff_t>(own.dims[d].cuts.size()), cuts.end(),
                            [](const Cut& a, const Cut& b) { return a.axis < b.axis; });
    }
    if (own.dims[d].local().at(planner.rank()) > 1) return false;
  }
  return false;
}

// A member's part of a rank's piece, counted from the start of that piece.
Box part_of(const Planner& planner, const BucketEntry& entry, const Box& own, int member) {
  Box part = intersect(own, planner.graph().layout(entry.other).box(member));
  for (size_t d = 0; d < part.offset.size(); ++d) part.offset[d] -= own.offset[d];
  return part;
}

// In elements.
int64_t distance_to(const Tensor& run, const Tensor& next) {
  return (next.place.offset - run.place.offset) / byte_size(run.dtype);
}

// Whether `next` can be one more entry along the first dimension of `run`.
bool can_extend(const Tensor& run, const Tensor& next) {
  return std::equal(run.shape.begin() + 1, run.shape.end(), next.shape.begin()) &&
         (run.shape[0] == 1 ? distance_to(run, next) >= 0 : distance_to(run, next) == run.shape[0] * run.strides[0]);
}

void extend(Tensor& run, const Tensor& next) {
  if (run.shape[0] == 1) run.strides[0] = distance_to(run, next);
  ++run.shape[0];
}

// Adds the copy of a member's part to those of its tensor. Equal parts at equal distances go in one copy, which has a
// first dimension for the members.
void add_part(std::vector<Copy>& copies, Tensor part, Tensor packed) {
  if (!copies.empty() && can_extend(copies.back().from, part) && can_extend(copies.back().to, packed)) {
    extend(copies.back().from, part);
    extend(copies.back().to, packed);
    return;
  }
  for (Tensor* tensor : {&part, &packed}) {
    tensor->shape.insert(tensor->shape.begin(), 1);
    tensor->strides.insert(tensor->strides.begin(), 0);
  }
  copies.push_back({std::move(part), std::move(packed)});
}

Tensor within(const PackedBuffer& side, int64_t offset, DType dtype, Shape shape) {
  return Tensor::row_major({side.place.buffer, side.place.offset + offset * byte_size(dtype)}, dtype, std::move(shape));
}

// Fills in side.parts. With `is_copied`, returns the copies into the buffer.
std::vector<Copy> split_among_members(const Planner& planner, const std::vector<BucketEntry>& entries, AxisSet axes,
                                      bool is_copied, PackedBuffer& side) {
  if (!planner.keeps_steps()) return {};
  const Mesh& mesh = planner.mesh();
  std::vector<std::vector<Copy>> per_entry(entries.size());
  std::vector<Box> pieces;
  pieces.reserve(entries.size());
  for (const BucketEntry& entry : entries) pieces.push_back(planner.graph().layout(entry.own).box(planner.rank()));
  int64_t offset = 0;
  for (const int member : mesh.group(planner.rank(), axes)) {
    const int64_t start = offset;
    for (size_t i = 0; i < entries.size(); ++i) {
      if (!planner.graph().layout(entries[i].other).is_held_by(mesh, member)) continue;
      const Box box = part_of(planner, entries[i], pieces[i], member);
      const int64_t count = element_count(box.size);
      const Tensor& own = planner.tensor(entries[i].own);
      if (is_copied && count > 0) add_part(per_entry[i], own.part(box), within(side, offset, own.dtype, box.size));
      offset += count;
    }
    side.parts.push_back({static_cast<int>(side.parts.size()), start, offset - start});
  }
  if (offset > side.count) throw std::logic_error("the members' parts of a collective overlap");
  std::vector<Copy> copies;
  for (const std::vector<Copy>& some : per_entry) copies.insert(copies.end(), some.begin(), some.end());
  return copies;
}

PackedBuffer new_packed_buffer(Planner& planner, const std::vector<BucketEntry>& entries) {
  int64_t count = 0;
  for (const BucketEntry& entry : entries) count = saturating_add(count, element_count(planner.shape_of(entry.own)));
  return {planner.new_tensor(planner.graph().type(entries[0].own).dtype, {count}).place, count};
}

// With `split`, each member of the group over `axes` has a part of its own.
PackedBuffer pack(Planner& planner, const std::vector<BucketEntry>& entries, AxisSet axes, bool split) {
  const Tensor& first = planner.tensor(entries[0].own);
  if (entries.size() == 1 && first.is_row_major() && (!split || parts_are_in_order(planner, entries[0], axes))) {
    PackedBuffer side{first.place, first.count()};
    if (split) split_among_members(planner, entries, axes, /*is_copied=*/false, side);
    return side;
  }
  PackedBuffer side = new_packed_buffer(planner, entries);
  std::vector<Copy> copies;
  if (split) copies = split_among_members(planner, entries, axes, /*is_copied=*/true, side);
  std::vector<Place> places;
  int64_t offset = 0;
  for (const BucketEntry& entry : entries) {
    const Tensor& own = planner.tensor(entry.own);
    places.push_back(own.place);
    if (!split) copies.push_back({own, within(side, offset, own.dtype, own.shape)});
    offset += own.count();
  }
  planner.copy_all(copies, std::move(places), side.place);
  return side;
}

// Binds the results, which hold their values once the exchange has ended and `unpacking` is done.
PackedBuffer prepare_receive(Planner& planner, const std::vector<BucketEntry>& entries, AxisSet axes, bool split,
                             Unpacking& unpacking) {
  PackedBuffer side = new_packed_buffer(planner, entries);
  const bool is_copied = split && !(entries.size() == 1 && parts_are_in_order(planner, entries[0], axes));
  int64_t offset = 0;
  for (const BucketEntry& entry : entries) {
    if (is_copied) {
      unpacking.fills.push_back(planner.new_result(entry.own).place);
    } else {
      const DType dtype = planner.graph().type(entry.own).dtype;
      planner.bind(entry.own, within(side, offset, dtype, planner.shape_of(entry.own)));
      offset += planner.tensor(entry.own).count();
    }
  }
  if (split) unpacking.copies = split_among_members(planner, entries, axes, is_copied, side);
  for (Copy& copy : unpacking.copies) std::swap(copy.from, copy.to);
  return side;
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
    case CollectiveKind::kBarrier:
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
std::vector<Transfer> transfers_of(PackedBuffer side, bool is_split, int peer) {
  std::vector<Transfer> transfers = is_split ? std::move(side.parts) : std::vector<Transfer>{{peer, 0, side.count}};
  std::erase_if(transfers, [](const Transfer& transfer) { return transfer.count == 0; });
  return transfers;
}

void start_exchange(Planner& planner, const op::Collective& collective, const Bucket& bucket) {
  const Bucket::Route& route = bucket.route;
  const CollectiveKind kind = collective.kind;
  planner.advance_to_operand(bucket.first_operand);
  Unpacking unpacking;
  PackedBuffer send;
  PackedBuffer receive;
  if (!bucket.sent.empty()) send = pack(planner, bucket.sent, route.axes, splits_operand(kind));
  if (!bucket.received.empty()) {
    receive = prepare_receive(planner, bucket.received, route.axes, joins_result(kind), unpacking);
  }
  const int64_t count = std::max(send.count, receive.count);
  if (count == 0) return;

  const int sender = root_of(planner.mesh(), route.senders, route.axes);
  const int receiver = root_of(planner.mesh(), route.receivers, route.axes);
  step::Post post{0, {}, send.place, receive.place};
  Exchange& exchange = post.exchange;
  exchange.kind = planner.mesh().group_size(route.axes) == 1 ? Exchange::kSendReceive : native_kind(kind);
  exchange.sequence = planner.position() + bucket.first_operand;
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

// The rank reads the counts when it posts, and makes its transfers of them.
void start_ragged_exchange(Planner& planner, const Instruction& instruction, AxisSet axes) {
  if (!planner.holds(instruction.results[0])) return;
  const Tensor rows = planner.row_major(instruction.operands[0]);
  const std::array<Place, 2> counts = {planner.row_major(instruction.operands[1]).place,
                                       planner.row_major(instruction.operands[2]).place};
  for (const size_t i : {1, 2}) planner.bind_alike(instruction.results[i], instruction.operands[i]);
  const Tensor result = planner.new_result(instruction.results[0]);
  planner.fill_with_zeros(result);
  // Nothing is written between this step and the post, so it keeps the counts for long enough.
  planner.add(step::Nop{}, counts);
  step::Post post{.send = rows.place, .receive = result.place, .sent_counts = counts[0], .received_counts = counts[1]};
  post.exchange = {.kind = Exchange::kSendReceive, .sequence = planner.position(), .axes = axes, .dtype = rows.dtype};
  const int members = planner.mesh().group_size(axes);
  const int64_t most = std::min(rows.count(), result.count());
  for (int member = 0; member < members && planner.keeps_steps(); ++member)
    post.sends.push_back({member, 0, most / members});
  post.receives = post.sends;
  planner.post(std::move(post), {}, most);
}

}  // namespace

void lower(Planner& planner, const Instruction& instruction, const op::Collective& collective) {
  if (collective.kind == CollectiveKind::kRaggedAllToAll)
    return start_ragged_exchange(planner, instruction, collective.axes);
  if (is_identity(collective, planner.mesh())) return planner.forward_operands(instruction);
  for (const Bucket& bucket : planner.buckets_of(instruction)) start_exchange(planner, collective, bucket);
}

}  // namespace spmdrun

#include "interpreter/compiler/packing.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "support/saturating.h"

namespace spmdrun {
namespace {

// Whether the members' parts of a row-major tensor already follow one another, in the members' order.
bool parts_are_in_order(const Planner& planner, const BucketEntry& parcel, AxisSet axes) {
  const Layout& own = planner.graph().layout(parcel.own);
  const Layout& other = planner.graph().layout(parcel.other);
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
Box part_of(const Planner& planner, const BucketEntry& parcel, const Box& own, int member) {
  Box part = intersect(own, planner.graph().layout(parcel.other).box(member));
  for (size_t d = 0; d < part.offset.size(); ++d) part.offset[d] -= own.offset[d];
  return part;
}

// The copies between one tensor and its parts in the buffer. Equal parts at equal distances go in one copy, which has
// a first dimension for the members.
class PartCopies {
 public:
  void add(Tensor part, Tensor packed) {
    if (copies.empty() || !continues(copies.back().from, part) || !continues(copies.back().to, packed)) {
      for (Tensor* tensor : {&part, &packed}) {
        tensor->shape.insert(tensor->shape.begin(), 1);
        tensor->strides.insert(tensor->strides.begin(), 0);
      }
      copies.push_back({std::move(part), std::move(packed)});
      return;
    }
    extend(copies.back().from, part);
    extend(copies.back().to, packed);
  }

  std::vector<Copy> copies;  // into the buffer

 private:
  static int64_t distance(const Tensor& run, const Tensor& next) {
    return (next.place.offset - run.place.offset) / byte_size(run.dtype);
  }
  static bool continues(const Tensor& run, const Tensor& next) {
    return std::equal(run.shape.begin() + 1, run.shape.end(), next.shape.begin()) &&
           (run.shape[0] == 1 ? distance(run, next) >= 0 : distance(run, next) == run.shape[0] * run.strides[0]);
  }
  static void extend(Tensor& run, const Tensor& next) {
    if (run.shape[0] == 1) run.strides[0] = distance(run, next);
    ++run.shape[0];
  }
};

Tensor within(const Side& side, int64_t offset, DType dtype, Shape shape) {
  return Tensor::row_major({side.place.buffer, side.place.offset + offset * byte_size(dtype)}, dtype, std::move(shape));
}

// Fills in side.parts. Returns the copies into the buffer, unless the tensor is the buffer.
std::vector<Copy> split_among_members(const Planner& planner, const std::vector<BucketEntry>& parcels, AxisSet axes,
                                      bool is_copied, Side& side) {
  if (!planner.keeps_steps()) return {};
  const Mesh& mesh = planner.mesh();
  std::vector<PartCopies> per_parcel(parcels.size());
  std::vector<Box> pieces;
  pieces.reserve(parcels.size());
  for (const BucketEntry& parcel : parcels) pieces.push_back(planner.graph().layout(parcel.own).box(planner.rank()));
  int64_t offset = 0;
  for (const int member : mesh.group(planner.rank(), axes)) {
    const int64_t start = offset;
    for (size_t i = 0; i < parcels.size(); ++i) {
      if (!planner.graph().layout(parcels[i].other).is_held_by(mesh, member)) continue;
      const Box box = part_of(planner, parcels[i], pieces[i], member);
      const int64_t count = element_count(box.size);
      const Tensor& own = planner.tensor(parcels[i].own);
      if (is_copied && count > 0) per_parcel[i].add(own.part(box), within(side, offset, own.dtype, box.size));
      offset += count;
    }
    side.parts.push_back({static_cast<int>(side.parts.size()), start, offset - start});
  }
  if (offset > side.count) throw std::logic_error("the members' parts of a collective overlap");
  std::vector<Copy> copies;
  for (const PartCopies& some : per_parcel) copies.insert(copies.end(), some.copies.begin(), some.copies.end());
  return copies;
}

Side new_side(Planner& planner, const std::vector<BucketEntry>& parcels) {
  int64_t count = 0;
  for (const BucketEntry& parcel : parcels) count = saturating_add(count, element_count(planner.shape_of(parcel.own)));
  return {planner.new_tensor(planner.graph().type(parcels[0].own).dtype, {count}).place, count};
}

}  // namespace

Side pack(Planner& planner, const std::vector<BucketEntry>& parcels, AxisSet axes, bool split) {
  const Tensor& first = planner.tensor(parcels[0].own);
  if (parcels.size() == 1 && first.is_row_major() && (!split || parts_are_in_order(planner, parcels[0], axes))) {
    Side side{first.place, first.count()};
    if (split) split_among_members(planner, parcels, axes, false, side);
    return side;
  }
  Side side = new_side(planner, parcels);
  std::vector<Copy> copies;
  if (split) copies = split_among_members(planner, parcels, axes, true, side);
  std::vector<Place> places;
  int64_t offset = 0;
  for (const BucketEntry& parcel : parcels) {
    const Tensor& own = planner.tensor(parcel.own);
    places.push_back(own.place);
    if (!split) copies.push_back({own, within(side, offset, own.dtype, own.shape)});
    offset += own.count();
  }
  planner.copy_all(copies, std::move(places), side.place);
  return side;
}

Side expect(Planner& planner, const std::vector<BucketEntry>& parcels, AxisSet axes, bool split, Unpacking& unpacking) {
  Side side = new_side(planner, parcels);
  const bool is_copied = split && !(parcels.size() == 1 && parts_are_in_order(planner, parcels[0], axes));
  int64_t offset = 0;
  for (const BucketEntry& parcel : parcels) {
    if (is_copied) {
      unpacking.fills.push_back(planner.new_result(parcel.own).place.buffer);
    } else {
      const DType dtype = planner.graph().type(parcel.own).dtype;
      planner.bind(parcel.own, within(side, offset, dtype, planner.shape_of(parcel.own)));
      offset += planner.tensor(parcel.own).count();
    }
  }
  if (split) unpacking.copies = split_among_members(planner, parcels, axes, is_copied, side);
  for (Copy& copy : unpacking.copies) std::swap(copy.from, copy.to);
  return side;
}

}  // namespace spmdrun

// The functions that apply a primitive's placement rule and emit it. Operations and gradients are written with these.
// Dimensions are in range and not negative.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// For a primitive whose struct and operands say everything, such as op::Scan. Its file specializes this.
template <class Primitive>
ValueRef build(const Primitive& op, const std::vector<ValueRef>& operands);

// Elementwise. At least one operand belongs to a builder. Known numbers give a known number.
ValueRef map(ElementwiseOp formula, const std::vector<ValueRef>& operands);
ValueRef operator-(const ValueRef& x);
ValueRef operator+(const ValueRef& a, const ValueRef& b);
ValueRef operator-(const ValueRef& a, const ValueRef& b);
ValueRef operator*(const ValueRef& a, const ValueRef& b);
ValueRef operator/(const ValueRef& a, const ValueRef& b);
ValueRef operator<(const ValueRef& a, const ValueRef& b);
ValueRef operator>(const ValueRef& a, const ValueRef& b);
ValueRef equal(const ValueRef& a, const ValueRef& b);
ValueRef where(const ValueRef& condition, const ValueRef& a, const ValueRef& b);

// The type that PyTorch would give; two float types are refused.
DType promoted_type(const std::vector<ValueRef>& operands);
// Partial values pass, so the caller checks that they may.
ValueRef convert_to(const ValueRef& x, DType dtype);
// A number becomes a tensor without dimensions.
ValueRef as_tensor(const ValueRef& x);
// Integers become the default float type, and 16-bit floats f32.
ValueRef widened(const ValueRef& x);
ValueRef fill(Builder& builder, const ValueRef& number, DType dtype, Layout layout);
// Broadcasts to `dims`, whose cuts are along axes on which x is replicated.
ValueRef expand(const ValueRef& x, std::vector<Dim> dims);
ValueRef iota(Builder& builder, const Extent& count);
ValueRef number(Builder& builder, const Extent& value);
// A number's value. Throws MustUnroll if it depends on a loop, and a Refusal if it depends on a tensor.
PerRank<Scalar> known_value(const ValueRef& number);

// See op::If. At the end, each of `values` that was made in the branch gives way to a result of the op::EndIf.
void begin_branch(const ValueRef& condition);
std::vector<ValueRef> end_branch(Builder& builder, std::vector<ValueRef> values);
// For what cannot be done unless `condition` is known. Throws MustUnroll if that would settle it. Inside a loop that is
// being rolled, the refusal has the next iterations written out instead, after which it may be possible.
[[noreturn]] void refuse_unless_unrolled(const ValueRef& condition, Diagnostic error);
// Zeros, or the number 0, of that type.
ValueRef zeros_of(Builder& builder, const Type& type);
// The two with one type, if that changes nothing that a rank holds, or only makes a tensor of a number.
std::optional<std::pair<ValueRef, ValueRef>> with_common_type(const ValueRef& a, const ValueRef& b);
// `a` if the number `condition` is true, and otherwise `b`. Nothing if they have no common type.
std::optional<ValueRef> merge_branches(const ValueRef& condition, const ValueRef& a, const ValueRef& b);

// What is emitted while this lives counts only on the ranks on which the bool `condition` is true.
class PredicateGuard {
 public:
  explicit PredicateGuard(const ValueRef& condition);

 private:
  ValueRef predicate_;
  Builder::ScopeGuard scope_;
};
// `x` where the builder's predicate holds, and elsewhere `harmless`. For an operand that could refuse the run.
ValueRef guarded(const ValueRef& x, const ValueRef& harmless);
// See op::Assert. It holds on the ranks that do not take the present step.
void assert_that(op::Assert assertion, const ValueRef& truth);

// What some ranks have.
using Alternative = std::pair<RankSet, ValueRef>;
// On each active rank, its own alternative. They are all numbers, or tensors with one type and number of dimensions.
// A rank that has none, or does not hold its own, gets zeros.
ValueRef select_by_rank(const std::vector<Alternative>& alternatives);
// The same for tensors that are placed alike, and stay so.
ValueRef select_by_rank(const std::vector<Alternative>& alternatives, Layout layout);
// The active ranks that hold their alternative.
RankSet holders_of(const std::vector<Alternative>& alternatives);
// `x` as on(i), if that makes just `ranks` hold it among the active ones.
std::optional<ValueRef> only_on(const ValueRef& x, const RankSet& ranks);
// `x`, held by no rank that is not active.
ValueRef on_active_ranks(const ValueRef& x);

// The type of x with other dimensions, whose cuts decide the shardings.
Type with_dims(const ValueRef& x, std::vector<Dim> dims);
// The same elements with other dimensions, which must keep each rank's piece.
ValueRef view(const ValueRef& x, std::vector<Dim> dims);
ValueRef pass_through(const ValueRef& x, op::View::Purpose purpose = op::View::kReshape);
ValueRef unsqueeze(const ValueRef& x, int dim);
ValueRef squeeze(const ValueRef& x, const std::vector<int>& dims);
ValueRef permute(const ValueRef& x, const std::vector<int>& order);
// See op::DynamicSlice. An axis that cuts `dim` in x but not in `size` leaves the result partial.
ValueRef dynamic_slice(const ValueRef& x, op::DynamicSlice op, const ValueRef& start, Dim size);
// Each rank keeps its block of `target`, which has the cuts of that dimension and more.
// A kShard is one that the program asked for, so its gradient is gathered.
enum class LocalCut : uint8_t { kImplicit, kShard };
ValueRef cut_locally(const ValueRef& x, int dim, const Dim& target, LocalCut kind = LocalCut::kImplicit);
ValueRef concat(const std::vector<ValueRef>& parts, int dim);

// The same pieces under another placement.
ValueRef place(const ValueRef& x, Layout layout);
ValueRef only_on(const ValueRef& x, int axis, int holder);
// Each active rank's own piece or number.
ValueRef as_pieces(const ValueRef& x);
// Treats a value that is replicated along some of `axes` as varying there.
ValueRef as_varying(const ValueRef& x, AxisSet axes);
// The holder along `axis`, or index 0 if all hold x, keeps it, and the others have zeros.
ValueRef mask_to_rank(const ValueRef& x, int axis, Placement result, std::vector<Dim> dims);
ValueRef as_partial(const ValueRef& x, AxisSet axes);

// The reduced dimensions stay, with size 1.
ValueRef reduce(const ValueRef& x, ReduceOp op, const std::vector<int>& dims);
// Undoes a broadcast.
ValueRef sum_to(const ValueRef& x, const std::vector<Dim>& dims);
ValueRef dot_general(const ValueRef& a, const ValueRef& b, const op::DotGeneral& letters);
// The operands are those of op::Attention, but their leading dimensions all broadcast. Only those and the queries
// may be sharded.
ValueRef attention(const AttentionOptions& options, const std::vector<ValueRef>& operands);

// The indices' dimensions replace `dim`.
ValueRef take(const ValueRef& table, const ValueRef& indices, int dim);
// The indices have the table's shape apart from `dim`.
ValueRef take_along(const ValueRef& table, const ValueRef& indices, int dim);
ValueRef take(const ValueRef& table, const ValueRef& indices, const op::Indexing& indexing);
ValueRef scatter_add(const ValueRef& entries, const ValueRef& indices, const op::Indexing& indexing, const Dim& size);
ValueRef top_indices(const ValueRef& x, int dim, const Extent& count);

// One tensor of a bucket, and where it is to end up.
struct CollectiveOperand {
  ValueRef value;
  Layout target;
  std::string label;
};

// Emits one bucket. The caller has checked that `collective` takes each value to its target.
std::vector<ValueRef> communicate(op::Collective collective, const std::vector<CollectiveOperand>& entries);

// See CollectiveKind::kRaggedAllToAll. The result has `capacity` rows.
ValueRef ragged_all_to_all(op::Collective collective, const ValueRef& rows, const ValueRef& sent,
                           const ValueRef& received, const Extent& capacity);

// One tensor of a bucket, in the backward pass.
struct BackwardOperand {
  Layout before;
  Layout after;
  std::string label;
  ValueRef gradient;  // of the result at first, and of the operand at last
};

// Takes a bucket's gradients back across `collective`.
void collective_vjp(const op::Collective& collective, bool per_rank, std::vector<BackwardOperand>& bucket);
// The gradient of the rows of a ragged all-to-all, from that of its result.
ValueRef ragged_all_to_all_vjp(const op::Collective& collective, const BackwardOperand& rows, const ValueRef& sent,
                               const ValueRef& received);

}  // namespace spmdrun

// One function for each primitive form, which applies the placement rule and emits it. Operations and gradients are
// written with these. Dimensions are in range and not negative.
#pragma once

#include <string>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// Elementwise. At least one operand belongs to a builder. Known numbers give a known number.
Term map(Formula formula, const std::vector<Term>& operands);
Term operator-(const Term& x);
Term operator+(const Term& a, const Term& b);
Term operator-(const Term& a, const Term& b);
Term operator*(const Term& a, const Term& b);
Term operator/(const Term& a, const Term& b);
Term operator<(const Term& a, const Term& b);
Term operator>(const Term& a, const Term& b);
Term equal(const Term& a, const Term& b);
Term where(const Term& condition, const Term& a, const Term& b);

// The type that PyTorch would give; two float types are refused.
DType promoted_type(const std::vector<Term>& operands);
// Partial values pass, so the caller checks that they may.
Term convert_to(const Term& x, DType dtype);
// A number becomes a tensor without dimensions.
Term as_tensor(const Term& x);
// Integers become the default float type, and 16-bit floats f32.
Term widened(const Term& x);
Term fill(Builder& builder, const Term& number, DType dtype, Layout layout);
// Broadcasts to `dims`, whose cuts are along axes on which x is replicated.
Term expand(const Term& x, std::vector<Dim> dims);
Term iota(Builder& builder, const Extent& count);
Term number(Builder& builder, const Extent& value);
// A number's value. Throws MustUnroll if it depends on a loop.
PerRank<Scalar> known_value(const Term& number);

// The same elements with other dimensions, which must keep each rank's piece.
Term view(const Term& x, std::vector<Dim> dims);
Term pass_through(const Term& x, form::View::Purpose purpose = form::View::kReshape);
Term unsqueeze(const Term& x, int dim);
Term squeeze(const Term& x, const std::vector<int>& dims);
Term permute(const Term& x, const std::vector<int>& order);
// See form::Window. An axis that cuts `dim` in x but not in `size` leaves the result partial.
Term window(const Term& x, form::Window form, const Term& start, Dim size);
// Each rank keeps its block of `target`, which has the cuts of that dimension and more.
Term cut_locally(const Term& x, int dim, const Dim& target, bool is_shard = false);
Term concat(const std::vector<Term>& parts, int dim);

// The same pieces under another placement.
Term place(const Term& x, Layout layout);
Term only_on(const Term& x, int axis, int holder);
Term as_pieces(const Term& x);
// Treats a value that is replicated along some of `axes` as varying there.
Term as_varying(const Term& x, AxisSet axes);
// The holder along `axis`, or index 0 if all hold x, keeps it, and the others have zeros.
Term keep_one(const Term& x, int axis, Placement result, std::vector<Dim> dims);
Term as_partial(const Term& x, AxisSet axes);

// The reduced dimensions stay, with size 1.
Term reduce(const Term& x, ReduceOp op, const std::vector<int>& dims);
// Undoes a broadcast.
Term sum_to(const Term& x, const std::vector<Dim>& dims);
Term contract(const Term& a, const Term& b, const form::Contract& letters);

// With `per_element`, the indices have the table's shape apart from `dim`; otherwise their dimensions replace it.
Term take(const Term& table, const Term& indices, int dim, bool per_element);
Term take(const Term& table, const Term& indices, const form::Indexing& indexing);
Term put(const Term& entries, const Term& indices, const form::Indexing& indexing, const Dim& size);
Term scan(const Term& x, int dim, bool reverse);
Term top_indices(const Term& x, int dim, const Extent& count);

}  // namespace spmdrun

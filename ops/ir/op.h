// The primitives. Each says what one rank does with its own pieces, whose shapes come from the types of the operands
// and results. A rank runs an instruction only if it holds the result (or, for a Collective, an operand).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ops/ir/dtype.h"
#include "ops/ir/elementwise_op.h"
#include "ops/ir/scalar.h"
#include "placement/per_rank.h"
#include "placement/placement.h"

namespace spmdrun {

enum class CollectiveKind : uint8_t {
  kScatter,
  kBroadcast,
  kGather,
  kReduce,
  kAllGather,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kSend,
  kShift,
};
// As reports name it; a shift is a "send".
std::string_view name_of(CollectiveKind kind);

// What a per_rank gradient does at a collective.
enum class GradRule : uint8_t { kUnstated, kAdjoint, kLocal, kNone };

namespace op {

// () -> the program's input `index`. All come first in a graph.
struct Input {
  int index = 0;
};

// () -> a number.
struct Literal {
  PerRank<Scalar> value;
};

// (1 to 3 tensors or numbers) -> the formula, element by element. Operands are converted to `arithmetic` (f64, f32 or
// i64) and broadcast to the result's local shape, and the outcome is converted to the result's type. So kCopy also
// casts, expands and fills. If the result is a number, so are the operands, and calculate() gives it.
struct Elementwise {
  ElementwiseOp formula = ElementwiseOp::kCopy;
  DType arithmetic = DType::kF32;
};

// () -> 0, 1, 2, ... as an i64 vector.
struct Iota {};

// (x) -> x reduced along every dimension whose local size is 1 in the result. Both have the same type and number of
// dimensions. No elements give the identity.
struct Reduce {
  ReduceOp op = ReduceOp::kSum;
};

// (a, b) -> the einsum "a,b->out", all of one type. No letter repeats within a string, each occurs in at least two of
// the three, and it has the same local size in each.
struct DotGeneral {
  std::string a;
  std::string b;
  std::string out;
};

// (x) -> the same elements in the same order, under another shape or placement. It costs nothing.
struct View {
  enum Purpose : uint8_t { kReshape, kPlace, kDetach, kSyncGrad };
  Purpose purpose = kReshape;
};

// (x) -> dimension d of the result is dimension order[d] of x.
struct Permute {
  std::vector<int> order;
};

// (x, number start) -> along `dim`, entry i of the result is entry start + i of x, or zero if there is none.
struct DynamicSlice {
  int dim = 0;
  bool must_fit = false;  // start is known only in the run, which is refused if the window leaves x
  bool is_shard = false;  // a local cut that the program asked for, so its gradient is gathered
};

// (x...) -> joined along `dim`; all of one type.
struct Concat {
  int dim = 0;
};

// Take and ScatterAdd see a table as [outer, n, inner] around `dim`, and the taken entries as [outer, m, inner]. The
// i64 indices have the shape of the taken entries if `per_element`, and are otherwise any m numbers. An index outside
// [0, limit) refuses the run. The rank's table starts at index `first`; an index that it lacks takes zero and puts
// nothing.
struct Indexing {
  int dim = 0;
  bool per_element = false;
  Extent first;
  Extent limit;
};
// (table, indices) -> the entries.
struct Take : Indexing {};
// (entries, indices) -> a table of zeros, with the entries added in order.
struct ScatterAdd : Indexing {};

// (x) -> running sums along `dim`.
struct Scan {
  int dim = 0;
  bool reverse = false;
};

// (x) -> the i64 indices of the first entries along `dim` in the order of ranks_before().
struct TopK {
  int dim = 0;
};

// (x) -> x on the ranks at `index` along `axis`, and zeros on the others, which need not hold x.
struct MaskToRank {
  int axis = 0;
  int index = 0;
};

// (x...) -> (y...), one bucket, within each group over `axes`. Types may differ between operands, but not between an
// operand and its result. A rank's result is its box (Layout::box) of the group's whole value: put together from the
// operand's boxes, or, for the three reductions, combined by `op`. Roots are where operands or results are on(i);
// operands may differ in that, and in which groups hold them at all.
struct Collective {
  CollectiveKind kind = CollectiveKind::kAllReduce;
  AxisSet axes = 0;
  ReduceOp op = ReduceOp::kSum;
  Extent source;  // of kShift: the index in the group whose piece a rank gets, or -1 for zeros
  GradRule grad = GradRule::kAdjoint;
  std::vector<std::string> labels;  // each operand as written
};

// (starting values...) -> (index, carried...). The region `body` runs `count` times (at least
// once), with the number `index` counting from `first`.
struct For {
  int64_t first = 0;
  int64_t count = 0;
  int body = 0;  // its Region
};

// (next values...) -> (final values...). All next values become the carried values at once; one may itself be a
// carried value, or come from before the loop. Nothing else made inside the loop is used after it.
struct Yield {};

// (x) -> (). Computes nothing; names a point at which the ranks can be compared with one device.
struct Probe {
  enum Purpose : uint8_t {
    kBinding,   // a step bound `name` to x
    kClaim,     // `assume` gave x, and no axis is varying
    kGradient,  // x is a per_rank gradient, perhaps reduced or scaled since
  };
  Purpose purpose = kBinding;
  std::string name;
  int site = 0;  // with `part` and the origin's frame, it is the same point in the reference: see probe_key()
  int part = 0;  // which of a step's several results or list entries
  // Of kGradient: the sites of the gradient marks that x was made from by reductions, sums and plain factors.
  std::vector<int> made_from;
};

}  // namespace op

using Op = std::variant<op::Input, op::Literal, op::Elementwise, op::Iota, op::Reduce, op::DotGeneral, op::View,
                        op::Permute, op::DynamicSlice, op::Concat, op::Take, op::ScatterAdd, op::Scan, op::TopK,
                        op::MaskToRank, op::Collective, op::For, op::Yield, op::Probe>;

// Its name and attributes, as `check --ir` prints them.
std::string to_string(const Op& op, const Mesh& mesh);

}  // namespace spmdrun

// The primitives. Each says what one rank does with its own pieces, whose shapes come from the types of the operands
// and results. A rank runs an instruction only if it holds the result (or, for a Collective, an operand).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ops/ir/attention.h"
#include "ops/ir/dtype.h"
#include "ops/ir/elementwise_op.h"
#include "ops/ir/scalar.h"
#include "placement/per_rank.h"
#include "placement/placement.h"
#include "placement/rank_set.h"
#include "support/error_code.h"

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
  kBarrier,
  kRaggedAllToAll,
};
// As reports name it; a shift is a "send".
std::string_view name_of(CollectiveKind kind);

constexpr bool reduces(CollectiveKind kind) {
  using enum CollectiveKind;
  return kind == kReduce || kind == kAllReduce || kind == kReduceScatter || kind == kBarrier;
}

// What a per_rank gradient does at a collective.
enum class GradRule : uint8_t { kUnstated, kAdjoint, kLocal, kNone };

// What passes need to know about an op, so that none of them keeps a list of ops.
struct OpTraits {
  enum Kind : uint8_t {
    kControl,      // computes nothing: it brings in a value, loops or observes
    kView,         // shows its first operand's elements, and PyTorch would not store them again
    kExact,        // moves, picks or counts, and never rounds
    kElementwise,  // its formula has the traits: see ElementwiseInfo
    kSum,          // adds elements in an order that the machine may choose. But see is_sum()
    kSort,         // gives indices in the order of the values
    kAttention,    // rounds at several points inside, and so has an error bound of its own
  };
  enum Flag : uint8_t {
    kNoGradient = 1,     // it has no vjp(). A collective's gradients go back as a bucket instead
    kKeepsScale = 2,     // see passes_factors(). Besides linear ops, a max has it, and those that give no float
    kFromLibrary = 4,    // cuBLAS or NCCL computes it on a GPU
    kSumsInOwnType = 8,  // the running total may be rounded to the result's type, not to its arithmetic_type()
    kPairsUp = 16,       // result i comes from operand i alone
  };

  std::string_view name;  // as `check --ir` prints it
  Kind kind;
  int flags = 0;

  constexpr bool has(Flag flag) const { return (flags & flag) != 0; }
};

namespace op {

using enum OpTraits::Kind;
using enum OpTraits::Flag;

// () -> the program's input `index`. All come first in a graph.
struct Input {
  static constexpr OpTraits kTraits = {"input", kControl, kNoGradient | kKeepsScale};
  int index = 0;
};

// () -> a number.
struct Literal {
  static constexpr OpTraits kTraits = {"literal", kControl, kNoGradient | kKeepsScale};
  PerRank<Scalar> value;
};

// (1 to 3 tensors or numbers) -> the formula, element by element. Operands are converted to `arithmetic` (f64, f32 or
// i64) and broadcast to the result's local shape, and the outcome is converted to the result's type. So kCopy also
// casts, expands and fills. If the result is a number, so are the operands, and calculate() gives it.
struct Elementwise {
  static constexpr OpTraits kTraits = {"elementwise", kElementwise};
  ElementwiseOp formula = ElementwiseOp::kCopy;
  DType arithmetic = DType::kF32;
};

// () -> 0, 1, 2, ... as an i64 vector.
struct Iota {
  static constexpr OpTraits kTraits = {"iota", kExact, kNoGradient | kKeepsScale};
};

// (x) -> x reduced along every dimension whose local size is 1 in the result. Both have the same type and number of
// dimensions. No elements give the identity.
struct Reduce {
  static constexpr OpTraits kTraits = {"reduce", kSum, kKeepsScale};
  ReduceOp op = ReduceOp::kSum;
};

// (a, b) -> the einsum "a,b->out", all of one type. No letter repeats within a string, each occurs in at least two of
// the three, and it has the same local size in each.
struct DotGeneral {
  static constexpr OpTraits kTraits = {"dot_general", kSum, kFromLibrary};
  std::string a;
  std::string b;
  std::string out;
};

// (q[..., S, K], k[..., T, K], v[..., T, E], perhaps a mask[..., S, T]) -> [..., S, E]. All have equally many
// dimensions. k and v have the same leading sizes, each of which is q's or 1. Any size of the mask may be 1.
struct Attention : AttentionOptions {
  static constexpr OpTraits kTraits = {"attention", kAttention, kFromLibrary};
};

// (q, k, v, perhaps a mask, the gradient of their Attention) -> the gradients of q, k and v.
struct AttentionGrad : AttentionOptions {
  static constexpr OpTraits kTraits = {"attention_grad", kAttention, kNoGradient | kFromLibrary};
};

// (x) -> the same elements in the same order, under another shape or placement. It costs nothing.
struct View {
  static constexpr OpTraits kTraits = {"view", kView, kKeepsScale};
  enum Purpose : uint8_t { kReshape, kPlace, kDetach, kSyncGrad };
  Purpose purpose = kReshape;
};

// (x) -> dimension d of the result is dimension order[d] of x.
struct Permute {
  static constexpr OpTraits kTraits = {"permute", kView, kKeepsScale};
  std::vector<int> order;
};

// (x, number start) -> along `dim`, entry i of the result is entry start + i of x, or zero if there is none.
struct DynamicSlice {
  static constexpr OpTraits kTraits = {"dynamic_slice", kView, kKeepsScale};
  int dim = 0;
  bool must_fit = false;  // start is known only in the run, which is refused if the window leaves x
  bool is_shard = false;  // a local cut that the program asked for, so its gradient is gathered
};

// (x...) -> joined along `dim`; all of one type.
struct Concat {
  static constexpr OpTraits kTraits = {"concat", kExact, kKeepsScale};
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
struct Take : Indexing {
  static constexpr OpTraits kTraits = {"take", kExact, kKeepsScale};
};
// (entries, indices) -> a table of zeros, with the entries added in order.
struct ScatterAdd : Indexing {
  static constexpr OpTraits kTraits = {"scatter_add", kSum, kKeepsScale | kSumsInOwnType};
};

// (x) -> running sums along `dim`.
struct Scan {
  static constexpr OpTraits kTraits = {"scan", kSum, kKeepsScale};
  int dim = 0;
  bool reverse = false;
};

// (x) -> the i64 indices of the first entries along `dim` in the order of ranks_before().
struct TopK {
  static constexpr OpTraits kTraits = {"topk", kSort, kNoGradient | kKeepsScale};
  int dim = 0;
};

// (x) -> x on the ranks at `index` along `axis`, and zeros on the others, which need not hold x.
struct MaskToRank {
  static constexpr OpTraits kTraits = {"mask_to_rank", kExact, kKeepsScale};
  int axis = 0;
  int index = 0;
};

// (x...) -> each rank's piece of the operand at the position that `operand` gives it, or zeros for -1. A rank need not
// hold the others.
struct SelectByRank {
  static constexpr OpTraits kTraits = {"select_by_rank", kExact, kKeepsScale};
  Extent operand;
};

// (x...) -> (y...), one bucket, within each group over `axes`. Types may differ between operands, but not between an
// operand and its result. A rank's result is its box (Layout::box) of the group's whole value: put together from the
// operand's boxes, or, for the three reductions, combined by `op`. Roots are where operands or results are on(i);
// operands may differ in that, and in which groups hold them at all.
//
// kBarrier is an all-reduce of one byte. kRaggedAllToAll takes (rows, sent, received), of which the last two are i64
// vectors with a count of rows for each member, and stay as they are. Counts that do not fit refuse the run.
struct Collective {
  static constexpr OpTraits kTraits = {"collective", kSum,
                                       kNoGradient | kKeepsScale | kFromLibrary | kSumsInOwnType | kPairsUp};
  CollectiveKind kind = CollectiveKind::kAllReduce;
  AxisSet axes = 0;
  ReduceOp op = ReduceOp::kSum;
  Extent source;  // of kShift: the index in the group whose piece a rank gets, or -1 for zeros
  GradRule grad = GradRule::kAdjoint;
  std::vector<std::string> labels;  // each operand as written
  bool is_message = false;          // a kShift that a send and a recv make: their ranks hold its operands and results
  bool is_async = false;            // a Wait ends it, and not the schedule
};

// () -> (). `ranks` wait for their exchanges in the Collective instructions `starts`.
struct Wait {
  static constexpr OpTraits kTraits = {"wait", kControl, kNoGradient | kKeepsScale};
  std::vector<int> starts;
  RankSet ranks;
};

// (starting values...) -> (index, carried...). The region `body` runs `count` times (at least once), with the number
// `index` counting from `first`.
struct For {
  static constexpr OpTraits kTraits = {"for", kControl, kNoGradient | kKeepsScale};
  int64_t first = 0;
  int64_t count = 0;
  int body = 0;  // its Region
};

// (next values...) -> (final values...). All next values become the carried values at once; one may itself be a
// carried value, or come from before the loop. Nothing else made inside the loop is used after it.
struct Yield {
  static constexpr OpTraits kTraits = {"yield", kControl, kNoGradient | kKeepsScale | kPairsUp};
};

// (a bool tensor with one element, replicated) -> that element as a number, for which the host waits.
struct Item {
  static constexpr OpTraits kTraits = {"item", kControl, kNoGradient | kKeepsScale};
};

// (a bool number, the same on all ranks) -> (). The region `body` is a branch, which runs only if that is true. What is
// made in it may be used later only in a branch that runs when it did, as its backward pass does.
struct If {
  static constexpr OpTraits kTraits = {"if", kControl, kNoGradient | kKeepsScale};
  int body = 0;  // its Region
};

// (values made in the branch...) -> the same, or zeros if the branch was skipped.
struct EndIf {
  static constexpr OpTraits kTraits = {"end_if", kControl, kNoGradient | kKeepsScale | kPairsUp};
};

// (a bool number, or a piece with one element) -> (). The run is refused if that is false on a rank that holds it.
struct Assert {
  static constexpr OpTraits kTraits = {"assert", kControl, kNoGradient | kKeepsScale};
  ErrorCode code = ErrorCode::kFailedAssertion;
  std::string message;
  std::string help;
};

// (x) -> (). Computes nothing; names a point at which the ranks can be compared with one device.
struct Probe {
  static constexpr OpTraits kTraits = {"probe", kControl, kNoGradient | kKeepsScale};
  enum Purpose : uint8_t {
    kBinding,   // a step bound `name` to x
    kClaim,     // `assume` gave x, and no axis is varying
    kGradient,  // x is a per_rank gradient, perhaps reduced or scaled since
  };
  Purpose purpose = kBinding;
  std::string name;
  int site = 0;  // with `part` and the location's frame, it is the same point in the reference: see Cursor::key()
  int part = 0;  // which of a step's several results or list entries
  bool is_source = false;  // of kGradient: x is what `grad` itself gave
};

}  // namespace op

using Op = std::variant<op::Input, op::Literal, op::Elementwise, op::Iota, op::Reduce, op::DotGeneral, op::Attention,
                        op::AttentionGrad, op::View, op::Permute, op::DynamicSlice, op::Concat, op::Take,
                        op::ScatterAdd, op::Scan, op::TopK, op::MaskToRank, op::SelectByRank, op::Collective, op::Wait,
                        op::For, op::Yield, op::Item, op::If, op::EndIf, op::Assert, op::Probe>;

const OpTraits& traits_of(const Op& op);

inline bool is_view(const Op& op) { return traits_of(op).kind == OpTraits::kView; }
inline bool is_sort(const Op& op) { return traits_of(op).kind == OpTraits::kSort; }
inline bool closes_region(const Op& op) {
  return std::holds_alternative<op::Yield>(op) || std::holds_alternative<op::EndIf>(op);
}
// Whether it adds elements up. A max, or a collective that only moves data, does not.
bool is_sum(const Op& op);
// Whether it is an Elementwise with this formula.
bool is_formula(const Op& op, ElementwiseOp formula);
// Whether a factor on an operand comes out as a factor on the result, or on a term of it.
bool passes_factors(const Op& op);

// Its name and attributes, as `check --ir` prints them.
std::string to_string(const Op& op, const Mesh& mesh);

}  // namespace spmdrun

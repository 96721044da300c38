// Compressed all_reduce, written with primitives, so that the encoded tensors are what is really sent.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "ops/library/communication.h"
#include "ops/library/families.h"
#include "placement/moves.h"

namespace spmdrun {
namespace {

struct Codec {
  std::string_view name;
  double setting = 0;  // topk's fraction, or powersgd's rank

  bool only_rounds() const { return name == "fp16" || name == "bf16"; }
};

Codec codec_of(const Call& call) {
  Codec codec{call.choice("codec", {"fp16", "bf16", "int8", "sign", "topk", "powersgd"})};
  const Argument& given = call.argument("codec");
  const bool has_setting = codec.name == "topk" || codec.name == "powersgd";
  if (given.value.items().size() != (has_setting ? 1 : 0)) {
    call.reject("codec", fmt::format("{} takes {}", codec.name, has_setting ? "one number" : "no number"),
                "write fp16, bf16, int8, sign, topk(0.01) or powersgd(4)");
  }
  if (codec.name == "topk") {
    codec.setting = to_scalar(given.value.items()[0], given.span, "the fraction").as_real();
    if (!(codec.setting > 0 && codec.setting <= 1))
      call.reject("codec", "the fraction that topk keeps must be above 0 and at most 1",
                  "write topk(0.01) to keep one value in a hundred");
  } else if (has_setting) {
    constexpr int kHighestRank = 256;
    codec.setting = static_cast<double>(to_integer(given.value.items()[0], given.span, "the rank"));
    if (codec.setting < 1 || codec.setting > kHighestRank)
      call.reject("codec", fmt::format("powersgd's rank must be from 1 to {}", kHighestRank), "write powersgd(4)");
  }
  return codec;
}

// The tensors that are sent for one tensor. Once gathered, each has one row for each rank.
using Message = std::vector<ValueRef>;

struct Encoding {
  // Of one row of floats.
  std::function<Message(const ValueRef& row)> encode;
  // The sum of what the rows stand for, `length` floats in all.
  std::function<ValueRef(const Message& message, const Extent& length)> decode_sum;
};

constexpr int kBitsPerByte = 8;

ValueRef magnitude(const ValueRef& x) { return map(ElementwiseOp::kAbs, {x}); }
ValueRef sum_along(const ValueRef& x, int dim) { return reduce(x, ReduceOp::kSum, {dim}); }
ValueRef bit_values(Builder& builder) { return map(ElementwiseOp::kPow, {2, iota(builder, kBitsPerByte)}); }
ValueRef length_of(const ValueRef& columns) { return map(ElementwiseOp::kSqrt, {sum_along(columns * columns, 0)}); }

template <class Function>
Extent mapped(const ValueRef& x, const Extent& extent, const Function& function) {
  return combine(x.builder().mesh(), extent, 0, [&](int64_t value, int64_t /*unused*/) { return function(value); });
}

Encoding int8_encoding() {
  const auto encode = [](const ValueRef& row) {
    const ValueRef x = convert_to(row, DType::kF32);
    const ValueRef scale = reduce(magnitude(x), ReduceOp::kMax, {1}) / 127;
    const ValueRef steps = map(ElementwiseOp::kRound, {x / where(scale > 0, scale, 1)});
    // A scale that has underflowed would let a step pass 127.
    return Message{
        convert_to(map(ElementwiseOp::kMaximum, {map(ElementwiseOp::kMinimum, {steps, 127}), -127}), DType::kI8),
        scale};
  };
  return {encode,
          [](const Message& message, const Extent& /*length*/) { return sum_along(message[0] * message[1], 0); }};
}

Encoding sign_encoding() {
  const auto encode = [](const ValueRef& row) {
    const Extent bytes = mapped(row, row.dim(1).whole, [](int64_t n) { return (n + kBitsPerByte - 1) / kBitsPerByte; });
    const Extent bits = mapped(row, bytes, [](int64_t n) { return n * kBitsPerByte; });
    const ValueRef padded = dynamic_slice(row < 0, {.dim = 1}, 0, bits);
    const ValueRef packed = sum_along(view(padded, {1, bytes, kBitsPerByte}) * bit_values(row.builder()), 2);
    return Message{convert_to(packed, DType::kU8), convert_to(mean_of(magnitude(row), {1}), DType::kF32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    const ValueRef bits =
        map(ElementwiseOp::kMod, {map(ElementwiseOp::kFloorDiv, {message[0], bit_values(message[0].builder())}), 2});
    const Extent padded = mapped(bits, bits.dim(1).whole, [](int64_t n) { return n * kBitsPerByte; });
    const ValueRef negative = dynamic_slice(view(bits, {bits.dim(0), padded}), {.dim = 1}, 0, length);
    return sum_along(where(negative > 0, -message[1], message[1]), 0);
  };
  return {encode, decode_sum};
}

Encoding topk_encoding(double fraction) {
  const auto encode = [fraction](const ValueRef& row) {
    const Extent kept = mapped(row, row.dim(1).whole, [&](int64_t n) {
      if (n > INT32_MAX)
        refuse(ErrorCode::kTooBig, row.builder().location().span,
               "this local tensor has too many elements for the i32 indices of topk", "split the tensor");
      // 0.07 * 100 is a little over 7 in binary.
      return static_cast<int64_t>(std::ceil(fraction * static_cast<double>(n) * (1 - 0x1p-50)));
    });
    const ValueRef indices = top_indices(magnitude(row), 1, kept);
    return Message{take_along(row, indices, 1), convert_to(indices, DType::kI32)};
  };
  const auto decode_sum = [](const Message& message, const Extent& length) {
    return scatter_add(flatten(message[0]), convert_to(flatten(message[1]), DType::kI64), {.limit = length}, length);
  };
  return {encode, decode_sum};
}

// x as [first dimension, the rest], if two factors of that rank are smaller.
std::optional<ValueRef> as_compressible_matrix(const ValueRef& x, int64_t rank) {
  if (x.ndim() < 2) return std::nullopt;
  const Mesh& mesh = x.builder().mesh();
  Extent columns = 1;
  for (int d = 1; d < x.ndim(); ++d) columns = combine(mesh, columns, x.dim(d).whole, std::multiplies<>());
  const Extent saved =
      combine(mesh, x.dim(0).whole, columns, [&](int64_t n, int64_t m) { return n * m - (n + m) * rank; });
  if (std::ranges::min(saved.entries()) <= 0) return std::nullopt;
  return view(widened(x), {x.dim(0), columns});
}

// PowerSGD's first Q: pseudo-random, and the same on every rank.
ValueRef starting_factor(const ValueRef& matrix, int64_t rank) {
  // Two rounds of a Lehmer generator (the MINSTD modulus and multipliers) and a squaring, which all fit in i64.
  constexpr int64_t kPrime = 2147483647;
  ValueRef state = iota(matrix.builder(), mapped(matrix, matrix.dim(1).whole, [&](int64_t n) { return n * rank; }));
  for (const int64_t salt : {48271, 69621}) {
    state = map(ElementwiseOp::kMod, {(state + 1) * salt, kPrime});
    state = map(ElementwiseOp::kMod, {state * state, kPrime});
  }
  return view(convert_to(state, matrix.dtype()) / kPrime - 0.5, {matrix.dim(1), rank});
}

// Classical Gram-Schmidt with reorthogonalisation. A column that loses half its length in the second projection was
// only rounding.
ValueRef orthonormal_columns(const ValueRef& matrix) {
  const auto scaled_to_one = [](const ValueRef& column, double least) {
    const ValueRef length = length_of(column);
    return where(length > least, column / where(length > least, length, 1), 0);
  };
  ValueRef basis = scaled_to_one(dynamic_slice(matrix, {.dim = 1}, 0, 1), 0);
  for (int64_t j = 1; j < matrix.dim(1).whole.at(0); ++j) {
    ValueRef column = dynamic_slice(matrix, {.dim = 1}, j, 1);
    for (const double least : {0.0, 0.5}) {
      column = scaled_to_one(
          column - dot_general(basis, dot_general(basis, column, {"nr", "nc", "rc"}), {"nr", "rc", "nc"}), least);
    }
    basis = concat({basis, column}, 1);
  }
  return basis;
}

// One tensor of a bucket. The values are the rank's own pieces.
struct CodecState {
  std::string label;
  std::string key;  // in the step's memory
  ValueRef input;
  ValueRef decoded;  // this rank's own message, decoded
  ValueRef total;
  Message sent, received;          // in the latest exchange
  std::optional<ValueRef> matrix;  // PowerSGD's M, if the tensor would shrink
  ValueRef basis;                  // PowerSGD's P, summed and orthonormalised

  ValueRef like_input(const ValueRef& x) const { return view(convert_to(x, input.dtype()), input.layout().dims); }
};

// Emits the encoding, the exchanges and the decoding of one bucket. With error feedback, what the codec lost (the
// residual) is added to the input the next time that the step runs.
class BucketCodec {
 public:
  BucketCodec(Call& call, AxisSet axes, std::vector<CodecState>& tensors)
      : call_(call), axes_(axes), tensors_(tensors), has_feedback_(call.flag("feedback", false)) {}

  void all_reduce(const Codec& codec) {
    for (CodecState& tensor : tensors_) {
      if (const std::optional<ValueRef> residual = saved_state(tensor.key + " lost", tensor.input))
        tensor.input = tensor.input + *residual;
    }
    if (codec.only_rounds()) {
      round_and_sum(codec.name == "fp16" ? DType::kF16 : DType::kBF16);
    } else if (codec.name == "powersgd") {
      power_sgd(static_cast<int64_t>(codec.setting));
    } else {
      gather_and_decode(codec.name == "topk"   ? topk_encoding(codec.setting)
                        : codec.name == "sign" ? sign_encoding()
                                               : int8_encoding());
    }
    if (!has_feedback_) return;
    for (const CodecState& tensor : tensors_) call_.memory.all[tensor.key + " lost"] = tensor.input - tensor.decoded;
  }

 private:
  std::optional<ValueRef> saved_state(const std::string& key, const ValueRef& like) const {
    const auto found = call_.memory.all.find(key);
    if (found == call_.memory.all.end()) return std::nullopt;
    const Layout& layout = found->second.layout();
    if (found->second.dtype() == like.dtype() &&
        Layout{layout.dims, like.layout().placements}.equals(call_.mesh(), like.layout()))
      return found->second;
    if (!has_feedback_) return std::nullopt;
    call_.reject("feedback", "feedback needs the same shape and type each time that this step runs",
                 "pass all the tensors to one step, as a list");
  }

  // Sends all the messages as one bucket. Each part is joined along its first dimension, or summed.
  void exchange(CollectiveKind kind) {
    const Placement claim = kind == CollectiveKind::kAllGather ? Placement::sharded(0) : Placement::partial();
    std::vector<CollectiveOperand> operands;
    for (const CodecState& tensor : tensors_) {
      for (const ValueRef& part : tensor.sent) {
        const ValueRef joined = join(part, claims_for(axes_, claim));
        operands.push_back({joined, without_cuts(joined.layout(), axes_).value(), tensor.label});
      }
    }
    if (operands.empty()) return;
    const std::vector<ValueRef> results = communicate({kind, axes_}, operands);
    auto next = results.begin();
    for (CodecState& tensor : tensors_) {
      tensor.received.assign(next, next + std::ssize(tensor.sent));
      next += std::ssize(tensor.sent);
    }
  }

  void round_and_sum(DType dtype) {
    for (CodecState& tensor : tensors_) {
      tensor.sent = {convert_to(tensor.input, dtype)};
      if (has_feedback_) tensor.decoded = convert_to(tensor.sent[0], tensor.input.dtype());
    }
    exchange(CollectiveKind::kAllReduce);
    for (CodecState& tensor : tensors_) tensor.total = tensor.received[0];
  }

  void gather_and_decode(const Encoding& encoding) {
    const auto decode = [&](const CodecState& tensor, const Message& message) {
      return tensor.like_input(encoding.decode_sum(message, flatten(tensor.input).dim(0).whole));
    };
    for (CodecState& tensor : tensors_) {
      tensor.sent = encoding.encode(unsqueeze(flatten(tensor.input), 0));
      if (has_feedback_) tensor.decoded = decode(tensor, tensor.sent);
    }
    exchange(CollectiveKind::kAllGather);
    for (CodecState& tensor : tensors_) tensor.total = decode(tensor, tensor.received);
  }

  // PowerSGD: P = MQ, sum P, orthonormalise it, Q = MᵀP, sum Q. A tensor that would not shrink is summed whole, with P.
  void power_sgd(int64_t rank) {
    for (CodecState& tensor : tensors_) {
      tensor.sent = {tensor.input};
      tensor.matrix = as_compressible_matrix(tensor.input, rank);
      if (!tensor.matrix) continue;
      ValueRef factor = starting_factor(*tensor.matrix, rank);
      // A saved column of zeros starts afresh, because power iteration would never leave it.
      if (const std::optional<ValueRef> kept = saved_state(tensor.key + " factor", factor))
        factor = where(length_of(*kept) > 0, *kept, factor);
      tensor.sent = {convert_to(dot_general(*tensor.matrix, factor, {"nm", "mr", "nr"}), tensor.input.dtype())};
    }
    exchange(CollectiveKind::kAllReduce);
    for (CodecState& tensor : tensors_) {
      tensor.decoded = tensor.input;
      tensor.total = tensor.received[0];
      tensor.sent.clear();
      if (!tensor.matrix) continue;
      tensor.basis = orthonormal_columns(widened(tensor.received[0]));
      tensor.sent = {convert_to(dot_general(*tensor.matrix, tensor.basis, {"nm", "nr", "mr"}), tensor.input.dtype())};
    }
    exchange(CollectiveKind::kAllReduce);
    for (CodecState& tensor : tensors_) {
      if (!tensor.matrix) continue;
      const auto product = [&](const ValueRef& factor) {
        return tensor.like_input(dot_general(tensor.basis, widened(factor), {"nr", "mr", "nm"}));
      };
      tensor.total = product(tensor.received[0]);
      if (has_feedback_) tensor.decoded = product(tensor.sent[0]);
      call_.memory.all[tensor.key + " factor"] = widened(tensor.received[0]);
    }
  }

  Call& call_;
  AxisSet axes_;
  std::vector<CodecState>& tensors_;
  bool has_feedback_;
};

}  // namespace

void check_codec(const Call& call) {
  if (call.has("codec")) {
    codec_of(call);
    if (call.choice("op", {"sum", "avg", "max", "min"}).starts_with('m'))
      call.reject("op", "a codec works only with op=sum or op=avg", "leave the codec out for max and min");
  } else if (call.flag("feedback", false)) {
    call.reject("feedback", "feedback=true needs a codec, because it adds back the codec's compression error",
                "add a codec, such as codec=topk(0.01)");
  }
}

std::vector<ValueRef> all_reduce_encoded(Call& call, const Request& request,
                                         const std::vector<CollectiveOperand>& operands, size_t first) {
  Builder& builder = call.builder;
  const Codec codec = codec_of(call);
  const Builder::ScopeGuard guard(builder, Scope::kCodec, codec.name);
  const size_t scope = builder.graph.scopes.size() - 1;
  std::vector<CodecState> tensors;
  for (const CollectiveOperand& operand : operands) {
    if (!is_float(operand.value.dtype()))
      call.reject("codec",
                  fmt::format("a codec encodes floats, but {} is {}", operand.label, name_of(operand.value.dtype())),
                  "send it in a separate step, without a codec", ErrorCode::kWrongType);
    tensors.push_back({operand.label, fmt::format("{} {}", call.memory.step, first + tensors.size()),
                       pass_through(as_pieces(operand.value), op::View::kDetach)});
    builder.graph.scopes[scope].inputs.push_back(tensors.back().input.id());
  }
  BucketCodec(call, request.axes, tensors).all_reduce(codec);
  std::vector<ValueRef> totals;
  for (size_t i = 0; i < operands.size(); ++i)
    totals.push_back(place(convert_to(tensors[i].total, operands[i].value.dtype()), operands[i].target));
  // The gradient is that of the exact sum.
  for (size_t i = 0; i < operands.size(); ++i) {
    totals[i] = pass_through(totals[i], op::View::kSyncGrad);
    builder.graph.scopes[scope].outputs.push_back(totals[i].id());
    builder.gradient_syncs[totals[i].id()] = {operands[i].value.id(), request.axes, operands[i].label, request.grad,
                                              i > 0};
    builder.graph.values[totals[i].id()].is_zero = false;
    if (!codec.only_rounds()) builder.ancestry[totals[i].id()].lossy_codec = call.argument("codec").span;
  }
  return totals;
}

}  // namespace spmdrun

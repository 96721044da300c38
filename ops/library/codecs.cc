#include "ops/library/codecs.h"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include "ops/library/encodings.h"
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
      call.reject("codec", "topk keeps a fraction above 0 and at most 1",
                  "write topk(0.01) for one value in a hundred");
  } else if (has_setting) {
    constexpr int kHighestRank = 256;
    codec.setting = static_cast<double>(to_integer(given.value.items()[0], given.span, "the rank"));
    if (codec.setting < 1 || codec.setting > kHighestRank)
      call.reject("codec", fmt::format("powersgd's rank runs from 1 to {}", kHighestRank), "write powersgd(4)");
  }
  return codec;
}

// One tensor on its way through a codec. All of these are the rank's own pieces.
struct CodecState {
  std::string label;
  std::string key;  // in the step's memory
  ValueRef input;
  ValueRef own;  // what this rank's message decodes to
  ValueRef total;
};

class Transmission {
 public:
  Transmission(Call& call, AxisSet axes, std::vector<CodecState>& passages)
      : call_(call), axes_(axes), passages_(passages), feeds_back_(call.flag("feedback", false)) {}

  void send(const Codec& codec) {
    for (CodecState& passage : passages_) {
      if (const std::optional<ValueRef> lost = recall(passage.key + " lost", passage.input))
        passage.input = passage.input + *lost;
    }
    if (codec.only_rounds()) {
      round_and_sum(codec.name == "fp16" ? DType::kF16 : DType::kBF16);
    } else if (codec.name == "powersgd") {
      sum_factors(static_cast<int64_t>(codec.setting));
    } else {
      gather_and_decode(codec.name == "topk"   ? topk_encoding(codec.setting)
                        : codec.name == "sign" ? sign_encoding()
                                               : int8_encoding());
    }
    if (!feeds_back_) return;
    for (const CodecState& passage : passages_) call_.memory.all[passage.key + " lost"] = passage.input - passage.own;
  }

 private:
  std::optional<ValueRef> recall(const std::string& key, const ValueRef& like) const {
    const auto found = call_.memory.all.find(key);
    if (found == call_.memory.all.end()) return std::nullopt;
    const Layout& layout = found->second.layout();
    if (found->second.dtype() == like.dtype() &&
        Layout{layout.dims, like.layout().placements}.equals(call_.mesh(), like.layout()))
      return found->second;
    if (!feeds_back_) return std::nullopt;
    call_.reject("feedback", "feedback needs the same shape and type each time that this step runs",
                 "pass all the tensors to one step, as a list");
  }

  // One bucket. Each tensor is joined along its first dimension, or summed.
  std::vector<ValueRef> exchange(CollectiveKind kind,
                                 const std::vector<std::pair<ValueRef, std::string>>& messages) const {
    std::vector<std::pair<int, Placement>> claims;
    for (const int axis : axes_in(axes_))
      claims.emplace_back(axis, kind == CollectiveKind::kAllGather ? Placement::sharded(0) : Placement::partial());
    std::vector<CollectiveOperand> parcels;
    for (const auto& [message, label] : messages) {
      const ValueRef joined = join(message, claims);
      parcels.push_back({joined, without_cuts(joined.layout(), axes_).value(), label});
    }
    return parcels.empty() ? std::vector<ValueRef>() : communicate({kind, axes_}, parcels);
  }

  void round_and_sum(DType dtype) {
    std::vector<std::pair<ValueRef, std::string>> messages;
    for (CodecState& passage : passages_) {
      messages.emplace_back(convert_to(passage.input, dtype), passage.label);
      if (feeds_back_) passage.own = convert_to(messages.back().first, passage.input.dtype());
    }
    const std::vector<ValueRef> totals = exchange(CollectiveKind::kAllReduce, messages);
    for (size_t i = 0; i < totals.size(); ++i) passages_[i].total = totals[i];
  }

  void gather_and_decode(const Encoding& encoding) {
    std::vector<std::pair<ValueRef, std::string>> messages;
    const auto decoded = [&](const CodecState& passage, const Message& message) {
      return view(convert_to(encoding.decode_sum(message, flatten(passage.input).dim(0).whole), passage.input.dtype()),
                  passage.input.layout().dims);
    };
    for (CodecState& passage : passages_) {
      const Message message = encoding.encode(unsqueeze(flatten(passage.input), 0));
      for (const ValueRef& part : message) messages.emplace_back(part, passage.label);
      if (feeds_back_) passage.own = decoded(passage, message);
    }
    const std::vector<ValueRef> all = exchange(CollectiveKind::kAllGather, messages);
    for (size_t i = 0; i < passages_.size(); ++i)
      passages_[i].total = decoded(passages_[i], {all[2 * i], all[2 * i + 1]});
  }

  // P = MQ, sum, orthogonalize, Q = MᵀP, sum. What would not shrink goes whole, with the first sum.
  void sum_factors(int64_t rank) {
    std::vector<std::optional<ValueRef>> matrices;
    std::vector<std::pair<ValueRef, std::string>> messages;
    for (const CodecState& passage : passages_) {
      matrices.push_back(as_compressible_matrix(passage.input, rank));
      const std::optional<ValueRef>& matrix = matrices.back();
      if (!matrix) {
        messages.emplace_back(passage.input, passage.label);
        continue;
      }
      const ValueRef fresh = starting_factor(*matrix, rank);
      const std::optional<ValueRef> kept = recall(passage.key + " factor", fresh);
      messages.emplace_back(
          convert_to(contract(*matrix, kept ? with_dead_columns_from(*kept, fresh) : fresh, {"nm", "mr", "nr"}),
                     passage.input.dtype()),
          passage.label);
    }
    std::vector<ValueRef> left = exchange(CollectiveKind::kAllReduce, messages);
    messages.clear();
    std::vector<size_t> factored;
    for (size_t i = 0; i < passages_.size(); ++i) {
      CodecState& passage = passages_[i];
      passage.own = passage.input;
      passage.total = left[i];
      if (!matrices[i]) continue;
      left[i] = orthonormal_columns(widened(left[i]));
      messages.emplace_back(convert_to(contract(*matrices[i], left[i], {"nm", "nr", "mr"}), passage.input.dtype()),
                            passage.label);
      factored.push_back(i);
    }
    const std::vector<ValueRef> right = exchange(CollectiveKind::kAllReduce, messages);
    for (size_t j = 0; j < factored.size(); ++j) {
      CodecState& passage = passages_[factored[j]];
      const auto product = [&](const ValueRef& factor) {
        return view(convert_to(contract(left[factored[j]], widened(factor), {"nr", "mr", "nm"}), passage.input.dtype()),
                    passage.input.layout().dims);
      };
      passage.total = product(right[j]);
      if (feeds_back_) passage.own = product(messages[j].first);
      call_.memory.all[passage.key + " factor"] = widened(right[j]);
    }
  }

  Call& call_;
  AxisSet axes_;
  std::vector<CodecState>& passages_;
  bool feeds_back_;
};

}  // namespace

void check_codec(const Call& call) {
  if (call.has("codec")) {
    codec_of(call);
    if (call.choice("op", {"sum", "avg", "max", "min"}).starts_with('m'))
      call.reject("op", "a codec sums what it decodes", "leave the codec out for max and min");
  } else if (call.flag("feedback", false)) {
    call.reject("feedback", "feedback carries what a codec lost, and there is no codec",
                "add one, such as codec=topk(0.01)");
  }
}

std::vector<ValueRef> all_reduce_encoded(Call& call, const Request& request,
                                         const std::vector<CollectiveOperand>& parcels, size_t first) {
  Builder& builder = call.builder;
  const Codec codec = codec_of(call);
  std::vector<CodecState> passages;
  for (const CollectiveOperand& parcel : parcels) {
    if (!is_float(parcel.value.dtype()))
      call.reject("codec",
                  fmt::format("a codec encodes floats, but {} is {}", parcel.label, name_of(parcel.value.dtype())),
                  "send it in a step of its own", ErrorCode::kWrongType);
    passages.push_back({parcel.label, fmt::format("{} {}", call.memory.step, first + passages.size()),
                        pass_through(as_pieces(parcel.value), op::View::kDetach)});
  }
  Transmission(call, request.axes, passages).send(codec);
  std::vector<ValueRef> totals;
  for (size_t i = 0; i < parcels.size(); ++i)
    totals.push_back(place(convert_to(passages[i].total, parcels[i].value.dtype()), parcels[i].target));
  // The gradient is that of the exact sum.
  for (size_t i = 0; i < parcels.size(); ++i) {
    totals[i] = pass_through(totals[i], op::View::kSyncGrad);
    builder.gradient_syncs[totals[i].id()] = {parcels[i].value.id(), request.axes, parcels[i].label, request.grad,
                                              i > 0};
    builder.graph.values[totals[i].id()].is_zero = false;
    if (!codec.only_rounds()) builder.ancestry[totals[i].id()].lossy_codec = call.argument("codec").span;
  }
  return totals;
}

}  // namespace spmdrun

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "interpreter/perf/accounts.h"
#include "ops/ir/element.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

struct SquaredNorms {
  double error = 0;
  double exact = 0;
};

// One tensor of one codec scope.
struct EncodedTensor {
  ValueId input = kNoValue;
  ValueId output = kNoValue;
  AxisSet axes = 0;
  std::string label;
  int64_t encoded_bytes = 0;
  double encode_seconds = 0;
  double decode_seconds = 0;
  Pieces latest_input;  // during the replay
  SquaredNorms norms;
};

int64_t piece_bytes(const Graph& graph, ValueId value) {
  return saturating_multiply(saturating_count(graph.layout(value).local_shape(0)), byte_size(graph.type(value).dtype));
}

// Charges each instruction to the tensor whose data it uses, or else to the next tensor that is charged. The time
// before a tensor's last exchange is encoding, and the rest is decoding.
void add_bucket(const Graph& graph, const Scope& codec, const std::vector<InstructionTime>& times,
                std::vector<EncodedTensor>& tensors) {
  const size_t first = tensors.size();
  for (size_t i = 0; i < codec.inputs.size(); ++i) tensors.push_back({codec.inputs[i], codec.outputs[i]});
  std::unordered_map<ValueId, EncodedTensor*> owners;
  for (size_t i = first; i < tensors.size(); ++i) owners[tensors[i].input] = &tensors[i];
  double uncharged = 0;
  for (int at = graph.values[codec.inputs[0]].definer; at < graph.values[codec.outputs[0]].definer; ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        EncodedTensor* owner = owners[instruction.results[i]] = owners[instruction.operands[i]];
        if (owner == nullptr) continue;
        owner->axes = collective->axes;
        owner->label = collective->labels[i];
        owner->encoded_bytes = saturating_add(owner->encoded_bytes, piece_bytes(graph, instruction.operands[i]));
        owner->encode_seconds += std::exchange(owner->decode_seconds, 0);
      }
      continue;
    }
    uncharged += times.empty() ? 0 : times[at].seconds;
    const auto owned =
        std::ranges::find_if(instruction.operands, [&](ValueId operand) { return owners[operand] != nullptr; });
    if (owned == instruction.operands.end()) continue;
    EncodedTensor* owner = owners[*owned];
    for (const ValueId result : instruction.results) owners[result] = owner;
    owner->decode_seconds += std::exchange(uncharged, 0);
  }
}

// Compares each decoded sum with the exact sum of the ranks' inputs.
class CodecErrorObserver : public ReplayObserver {
 public:
  CodecErrorObserver(const Graph& graph, std::vector<EncodedTensor>& tensors) : graph_(graph) {
    for (EncodedTensor& tensor : tensors)
      tensor_at_[graph.values[tensor.input].definer] = tensor_at_[graph.values[tensor.output].definer] = &tensor;
  }

  bool wants(int instruction) const override { return tensor_at_.contains(instruction); }

  void observe(const Cursor& cursor, std::vector<Pieces> values) override {
    EncodedTensor& tensor = *tensor_at_.at(cursor.at());
    if (cursor.at() == graph_.values[tensor.input].definer) {
      tensor.latest_input = std::move(values[0]);
      return;
    }
    const Pieces terms = std::exchange(tensor.latest_input, {});
    for (const int first : graph_.mesh.group(0, graph_.mesh.all_axes() & ~tensor.axes)) {
      const std::optional<HostTensor>& sum = values[0][first];
      if (!sum) continue;
      std::vector<double> exact(element_count(sum->shape));
      for (const int member : graph_.mesh.group(first, tensor.axes)) {
        const std::optional<HostTensor>& term = terms[member];
        for (int64_t i = 0; i < std::ssize(exact) && term; ++i)
          exact[i] += load_element<double>(term->dtype, term->bytes.data(), i);
      }
      for (int64_t i = 0; i < std::ssize(exact); ++i) {
        tensor.norms.error += std::pow(load_element<double>(sum->dtype, sum->bytes.data(), i) - exact[i], 2);
        tensor.norms.exact += exact[i] * exact[i];
      }
    }
  }

 private:
  const Graph& graph_;
  std::unordered_map<int, EncodedTensor*> tensor_at_;
};

}  // namespace

std::vector<CodecAccount> account_for_codecs(const Graph& graph, const std::vector<InstructionTime>& times,
                                             const StartReplay& start_replay) {
  std::vector<EncodedTensor> tensors;
  for (const Scope& scope : graph.scopes) {
    if (scope.kind == Scope::kCodec && !scope.inputs.empty()) add_bucket(graph, scope, times, tensors);
  }
  CodecErrorObserver observer(graph, tensors);
  if (start_replay) observe_replay(graph, start_replay, observer);

  // The iterations of an unrolled loop, and the calls of a function, share one account.
  std::vector<CodecAccount> accounts;
  std::map<std::tuple<Span, bool, std::string>, std::pair<size_t, SquaredNorms>> known;
  for (const EncodedTensor& tensor : tensors) {
    const Location& location = graph.location(graph.definer(tensor.input));
    const auto [entry, is_new] =
        known.try_emplace({location.span, location.backward, tensor.label}, accounts.size(), SquaredNorms());
    if (is_new) accounts.push_back({location.span, location.backward, tensor.label});
    CodecAccount& account = accounts[entry->second.first];
    const auto add = [calls = graph.executions(graph.definer(tensor.input))](int64_t& total, int64_t each) {
      total = saturating_add(total, saturating_multiply(calls, each));
    };
    add(account.calls, 1);
    add(account.plain_bytes, piece_bytes(graph, tensor.input));
    add(account.encoded_bytes, tensor.encoded_bytes);
    if (!times.empty()) {
      account.encode_seconds = account.encode_seconds.value_or(0) + tensor.encode_seconds;
      account.decode_seconds = account.decode_seconds.value_or(0) + tensor.decode_seconds;
    }
    SquaredNorms& total = entry->second.second;
    total = {total.error + tensor.norms.error, total.exact + tensor.norms.exact};
    if (start_replay) account.rel_error = total.error == 0 ? 0 : std::sqrt(total.error / total.exact);
  }
  return accounts;
}

}  // namespace spmdrun

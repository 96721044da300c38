// A codec is ordinary instructions, all at its all_reduce's span. For each tensor of a bucket they begin with a kDetach
// view of the rank's piece and end with a kSyncGrad view of the sum, and the rest is found by following the data.
#include "interpreter/perf/codec_accounts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "interpreter/verify/plain/cursor.h"
#include "ops/ir/element.h"
#include "support/saturating.h"

namespace spmdrun {
namespace {

// One tensor of one bucket.
struct CodecState {
  int first = 0;  // instructions
  int last = 0;
  AxisSet axes = 0;
  std::string label;
  int64_t encoded_bytes = 0;
  double encode_seconds = 0;
  double decode_seconds = 0;
};

bool is_view(const Instruction& instruction, op::View::Purpose purpose) {
  const auto* view = std::get_if<op::View>(&instruction.op);
  return view != nullptr && view->purpose == purpose;
}

int64_t piece_bytes(const Graph& graph, ValueId value) {
  return saturating_multiply(saturating_count(graph.layout(value).local_shape(0)), byte_size(graph.type(value).dtype));
}

// What comes before the bucket's last exchange is encoding. What no tensor feeds counts towards the next that does.
void follow_bucket(const Graph& graph, const std::vector<InstructionTime>& times, std::vector<CodecState>& bucket) {
  std::unordered_map<ValueId, CodecState*> owners;
  for (CodecState& passage : bucket) owners[graph.instructions[passage.first].results[0]] = &passage;
  double unowned = 0;
  for (int at = bucket.front().first; at < bucket.front().last; ++at) {
    const Instruction& instruction = graph.instructions[at];
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op)) {
      for (size_t i = 0; i < instruction.operands.size(); ++i) {
        CodecState* owner = owners[instruction.results[i]] = owners[instruction.operands[i]];
        if (owner == nullptr) continue;
        owner->axes = collective->axes;
        owner->label = collective->labels[i];
        owner->encoded_bytes = saturating_add(owner->encoded_bytes, piece_bytes(graph, instruction.operands[i]));
        owner->encode_seconds += std::exchange(owner->decode_seconds, 0);
      }
      continue;
    }
    unowned += times.empty() ? 0 : times[at].seconds;
    const auto fed = std::find_if(instruction.operands.begin(), instruction.operands.end(),
                                  [&](ValueId operand) { return owners[operand] != nullptr; });
    if (fed == instruction.operands.end()) continue;
    CodecState* owner = owners[*fed];
    for (const ValueId result : instruction.results) owners[result] = owner;
    owner->decode_seconds += std::exchange(unowned, 0);
  }
}

std::vector<CodecState> find_passages(const Graph& graph, const std::vector<InstructionTime>& times) {
  std::vector<CodecState> all;
  std::vector<CodecState> bucket;
  size_t ended = 0;
  for (int at = 0; at < static_cast<int>(graph.instructions.size()); ++at) {
    const Instruction& instruction = graph.instructions[at];
    const bool begins = is_view(instruction, op::View::kDetach);
    if (!begins && (bucket.empty() || !is_view(instruction, op::View::kSyncGrad))) continue;
    if (!bucket.empty() &&
        graph.location(graph.instructions[bucket[0].first]).span != graph.location(instruction).span) {
      bucket.clear();
      ended = 0;
    }
    if (begins) {
      bucket.push_back({at});
    } else if (!bucket.empty()) {
      bucket[ended++].last = at;
      if (ended < bucket.size()) continue;
      follow_bucket(graph, times, bucket);
      all.insert(all.end(), bucket.begin(), bucket.end());
      bucket.clear();
      ended = 0;
    }
  }
  return all;
}

struct Squares {
  double error = 0;
  double exact = 0;
};

void compare_with_exact_sum(const Mesh& mesh, AxisSet axes, const Pieces& terms, const Pieces& sums, Squares& squares) {
  const auto element = [](const HostTensor& tensor, size_t i) {
    return load_element<double>(tensor.dtype, tensor.bytes.data(), static_cast<int64_t>(i));
  };
  for (const int first : mesh.group(0, mesh.all_axes() & ~axes)) {
    const std::optional<HostTensor>& sum = sums[first];
    if (!sum) continue;
    std::vector<double> exact(element_count(sum->shape));
    for (const int member : mesh.group(first, axes)) {
      const std::optional<HostTensor>& term = terms[member];
      for (size_t i = 0; i < exact.size() && term; ++i) exact[i] += element(*term, i);
    }
    for (size_t i = 0; i < exact.size(); ++i) {
      squares.error += std::pow(element(*sum, i) - exact[i], 2);
      squares.exact += exact[i] * exact[i];
    }
  }
}

// One for each passage.
std::vector<Squares> measure_errors(const Graph& graph, const std::vector<CodecState>& passages,
                                    const StartReplay& start_replay) {
  std::vector<bool> probed(graph.instructions.size());
  std::unordered_map<int, size_t> passage_at;
  for (size_t i = 0; i < passages.size(); ++i) {
    probed[passages[i].first] = probed[passages[i].last] = true;
    passage_at[passages[i].first] = passage_at[passages[i].last] = i;
  }
  const std::unique_ptr<Replay> replay = start_replay(probed);
  std::vector<Squares> squares(passages.size());
  std::vector<Pieces> terms(passages.size());
  for (plain::Cursor cursor(graph); !cursor.done(); cursor.advance()) {
    if (!probed[cursor.at()]) continue;
    const size_t i = passage_at.at(cursor.at());
    Pieces pieces = std::move(replay->next(cursor.at())[0]);
    if (cursor.at() == passages[i].first) {
      terms[i] = std::move(pieces);
    } else {
      compare_with_exact_sum(graph.mesh, passages[i].axes, std::exchange(terms[i], {}), pieces, squares[i]);
    }
  }
  return squares;
}

}  // namespace

std::vector<CodecAccount> account_for_codecs(const Graph& graph, const std::vector<InstructionTime>& times,
                                             const StartReplay& start_replay) {
  const std::vector<CodecState> passages = find_passages(graph, times);
  if (passages.empty()) return {};
  const std::vector<double> executions = plain::execution_counts(graph);
  const std::vector<Squares> squares =
      start_replay ? measure_errors(graph, passages, start_replay) : std::vector<Squares>(passages.size());
  std::vector<CodecAccount> accounts;
  std::map<std::tuple<int, uint32_t, uint32_t, bool, std::string>, std::pair<size_t, Squares>> known;
  for (size_t i = 0; i < passages.size(); ++i) {
    const CodecState& passage = passages[i];
    const Instruction& first = graph.instructions[passage.first];
    const Location& location = graph.location(first);
    const auto [entry, is_new] = known.try_emplace(
        {location.span.source, location.span.begin, location.span.end, location.backward, passage.label},
        accounts.size(), Squares());
    if (is_new) accounts.push_back({location.span, location.backward, passage.label});
    CodecAccount& account = accounts[entry->second.first];
    const auto calls = static_cast<int64_t>(std::min(executions[passage.first], 0x1p62));
    const auto add = [calls](int64_t& total, int64_t each) {
      total = saturating_add(total, saturating_multiply(calls, each));
    };
    add(account.calls, 1);
    add(account.plain_bytes, piece_bytes(graph, first.results[0]));
    add(account.encoded_bytes, passage.encoded_bytes);
    if (!times.empty()) {
      account.encode_seconds = account.encode_seconds.value_or(0) + passage.encode_seconds;
      account.decode_seconds = account.decode_seconds.value_or(0) + passage.decode_seconds;
    }
    Squares& total = entry->second.second;
    total = {total.error + squares[i].error, total.exact + squares[i].exact};
    if (start_replay) account.rel_error = total.error == 0 ? 0 : std::sqrt(total.error / total.exact);
  }
  return accounts;
}

}  // namespace spmdrun

#include "interpreter/verify/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/expectation.h"

namespace spmdrun::verification {
namespace {

using cause::LocalTensor;
using cause::RecordedValue;
using cause::Relation;

constexpr const char* kRecording = "looking for the cause";
// It bounds the memory that a long loop takes.
constexpr size_t kMaxRecordedValues = 100'000;

LocalTensor as_reals(const Replica& replica, bool is_real) {
  if (is_real || !replica.cells) return {replica.shape, replica.cells};
  Cells cells = *replica.cells;
  for (Cell& cell : cells) cell.real = static_cast<double>(cell.integer);
  return {replica.shape, eval::share(std::move(cells))};
}

LocalTensor one_device_tensor(const eval::Evaluator& evaluator, ValueId value) {
  const Type& type = evaluator.graph().type(value);
  return as_reals({{}, type.layout.whole_shape(), evaluator.value(value)[0]}, is_float(type.dtype));
}

// "0, 6 and 12 on the ranks, but 0 in the single-device run", or "" if all are the same.
std::string numbers_text(const std::vector<LocalTensor>& ranks, const LocalTensor& one_device) {
  constexpr size_t kMaxNumbersShown = 4;
  std::vector<std::string> words;
  for (const LocalTensor& number : ranks) {
    std::string word = fmt::format("{:g}", number.cells->front().real);
    if (std::ranges::find(words, word) != words.end()) continue;
    words.push_back(words.size() < kMaxNumbersShown ? std::move(word) : "more");
    if (words.size() > kMaxNumbersShown) break;
  }
  const std::string on_one_device = fmt::format("{:g}", one_device.cells->front().real);
  if (words == std::vector{on_one_device}) return "";
  return fmt::format("{} on the ranks, but {} in the single-device run", join_words(words, "and"), on_one_device);
}

// A flag, such as whether any gradient has overflowed, is a maximum too.
cause::Extremes extremes_in(const RecordedValue& value) {
  const bool is_flag = value.dtype == DType::kBool && value.ndim == 0;
  return value.effects.takes_extreme || is_flag ? cause::Extremes::kTaken : cause::Extremes::kNotTaken;
}

// A function of the built-in library is one step to its caller.
bool is_in_library(const Graph& graph, const Instruction& probe) {
  return !graph.is_user_code(graph.location(probe).span);
}

// How many times each name is bound, over the whole run.
std::map<std::string, double> count_bindings(const Graph& graph) {
  std::map<std::string, double> counts;
  for (const Instruction& instruction : graph.instructions) {
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe != nullptr && probe->purpose == op::Probe::kBinding)
      counts[probe->name] += static_cast<double>(graph.executions(instruction));
  }
  return counts;
}

// The values that a lossy codec has had a part in. One device has other values there, and that is no mistake.
ValueSet values_after_codecs(const Graph& graph) {
  std::set<ValueId> decoded;
  for (const Scope& scope : graph.scopes) {
    if (scope.kind == Scope::kCodec) decoded.insert(scope.outputs.begin(), scope.outputs.end());
  }
  return descendants(graph, [&](ValueId value) { return decoded.contains(value); });
}

class ProgramRecorder {
 public:
  ProgramRecorder(Context& context, const BothObserved& observed)
      : context_(context),
        ranks_(context.on_ranks(nullptr, observed.on_ranks)),
        one_(context.on_one_device(nullptr, observed.on_one_device)) {
    recorded_.recording.mesh = graph_.mesh;
    if (!program_.has_own_reference) return;
    const std::map<std::string, double> in_reference = count_bindings(program_.reference);
    for (const auto& [name, count] : count_bindings(graph_)) {
      const auto other = in_reference.find(name);
      if (other == in_reference.end()) continue;
      if (other->second == count) {
        awaited_bindings_.try_emplace(name);
      } else {
        bindings_left_[name] = count;
      }
    }
  }

  ProgramRecording run(std::optional<size_t> output) {
    while (!ranks_.done() && values_.size() < kMaxRecordedValues) {
      const Instruction& instruction = context_.step(ranks_, kRecording);
      provenance_.follow(instruction);
      if (const auto* input = std::get_if<op::Input>(&instruction.op)) visit_input(instruction, input->index);
      if (std::holds_alternative<op::Probe>(instruction.op) && !ranks_.skips(instruction) &&
          !is_in_library(graph_, instruction))
        visit_probe(instruction);
    }
    if (output && ranks_.done()) visit_output(context_.output(*output));
    return std::move(recorded_);
  }

 private:
  // A small program keeps one device's values by name, for the steps that have no counterpart.
  const Instruction& step_one_device() {
    const Instruction& instruction = context_.step(one_, kRecording);
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding || context_.is_large() || one_.skips(instruction) ||
        is_in_library(program_.reference, instruction))
      return instruction;
    const LocalTensor& tensor = latest_on_one_device_[probe->name] = one_device_tensor(one_, instruction.operands[0]);
    if (const auto awaited = awaited_bindings_.find(probe->name); awaited != awaited_bindings_.end())
      awaited->second.push_back(tensor);
    return instruction;
  }

  void finish_one_device() {
    while (!one_.done()) step_one_device();
  }

  std::vector<LocalTensor> rank_tensors(ValueId value) const {
    const PerRankTensor& pieces = ranks_.value(value);
    std::vector<LocalTensor> tensors;
    for (int rank = 0; rank < graph_.mesh.ranks(); ++rank) {
      const Replica piece{{}, pieces[rank] ? graph_.layout(value).local_shape(rank) : Shape(), pieces[rank]};
      const bool repeats = rank > 0 && pieces[rank] == pieces[rank - 1];
      tensors.push_back(repeats ? LocalTensor{piece.shape, tensors.back().cells}
                                : as_reals(piece, is_float(graph_.type(value).dtype)));
    }
    return tensors;
  }

  bool is_misplaced(ValueId value, const LocalTensor& want) const {
    const Comparand wholes = wholes_of(ranks_.value(value), graph_, value);
    return !std::ranges::all_of(wholes.replicas, [&](const Replica& replica) {
      return cause::are_close(as_reals(replica, wholes.is_real), want);
    });
  }

  // Both graphs start with the same inputs.
  void visit_input(const Instruction& instruction, int index) {
    const ValueId value = instruction.results[0];
    const InputSource& input = program_.inputs[index];
    RecordedValue recorded = provenance_.describe(value, RecordedValue::kInput, input.name, input.span);
    const ValueId reference = step_one_device().results[0];
    const bool is_partial = input.layout.axes_where(Placement::kPartial) != 0;
    recorded.relation = cause::relate(graph_.mesh, rank_tensors(value), one_device_tensor(one_, reference),
                                      is_partial ? cause::Extremes::kTaken : cause::Extremes::kNotTaken);
    recorded.varying = input.layout.axes_where(Placement::kVarying);
    provenance_.add(value, std::move(recorded), {&graph_.location(instruction)});
  }

  void visit_probe(const Instruction& probe) {
    std::optional<RecordedValue> recorded = provenance_.visit_probe(probe);
    if (!recorded) return;
    compare(probe, *recorded);
    provenance_.add(probe.operands[0], std::move(*recorded),
                    {&graph_.location(probe), ranks_.cursor().iterations(probe)}, &std::get<op::Probe>(probe.op));
  }

  // A `reference` shares no step with the ranks. Where both bind a name equally often, those bindings correspond, and
  // otherwise the last ones do.
  std::optional<LocalTensor> binding_in_reference(const op::Probe& probe) {
    if (context_.is_large() || probe.purpose != op::Probe::kBinding) return std::nullopt;
    if (const auto left = bindings_left_.find(probe.name); left != bindings_left_.end() && --left->second == 0) {
      finish_one_device();
      const auto last = latest_on_one_device_.find(probe.name);
      if (last != latest_on_one_device_.end()) return last->second;
    }
    const auto awaited = awaited_bindings_.find(probe.name);
    if (awaited == awaited_bindings_.end()) return std::nullopt;
    std::deque<LocalTensor>& bindings = awaited->second;
    while (bindings.empty() && !one_.done()) step_one_device();
    if (bindings.empty()) return std::nullopt;
    std::optional<LocalTensor> next = std::move(bindings.front());
    bindings.pop_front();
    return next;
  }

  void compare(const Instruction& probe, RecordedValue& recorded) {
    const ValueId value = probe.operands[0];
    std::optional<ValueId> reference;
    std::optional<LocalTensor> want;
    if (program_.has_own_reference) {
      want = binding_in_reference(std::get<op::Probe>(probe.op));
    } else if (!graph_.layout(value).ranks.contains(0)) {
      // One device takes rank 0's steps, and other ranks may be ahead of those.
      recorded.is_only_on_ranks = true;
    } else if ((reference = finder_.seek(ranks_.cursor().key(probe)))) {
      want = one_device_tensor(one_, *reference);
    } else {
      recorded.is_only_on_ranks = true;
      const auto latest = latest_on_one_device_.find(recorded.name);
      if (latest != latest_on_one_device_.end()) want = latest->second;
    }
    if (!want || after_codecs_[value]) return;

    const std::vector<LocalTensor> tensors = rank_tensors(value);
    LocalTensor whole;
    const Relation& relation = recorded.relation =
        cause::relate(graph_.mesh, tensors, *want, extremes_in(recorded), &whole);
    if (recorded.role == RecordedValue::kNumber) recorded.numbers = numbers_text(tensors, *want);
    const bool follows_false_claim =
        graph_.layout(value).axes_where(Placement::kVarying) == 0 &&
        std::ranges::any_of(recorded.operands, [&](int operand) { return values_[operand].is_misplaced; });
    if (reference && (recorded.role == RecordedValue::kClaim || follows_false_claim))
      recorded.is_misplaced = is_misplaced(value, *want);

    // One device goes on from the ranks' value, so that a long loop cannot magnify rounding into a difference.
    if (!reference || !whole.cells || relation.factor != 1 || !is_float(program_.reference.type(*reference).dtype) ||
        recorded.role == RecordedValue::kNumber || ranks_.cursor().iterations(probe).empty())
      return;
    one_.replace(*reference, {whole.cells});
  }

  // The ranks can be traced against one device only if that is right itself.
  std::optional<LocalTensor> wanted_value(const Output& output) const {
    const ValueId source = output.reference != kNoValue ? output.reference : output.equals;
    if (source == kNoValue) return std::nullopt;
    const LocalTensor on_one_device = one_device_tensor(one_, source);
    if (output.is_listed || !has_expectation(output)) return on_one_device;
    if (has_expected_pieces(output)) return std::nullopt;
    const Comparand expected = has_expected_values(output)
                                   ? expected_values(output)
                                   : wholes_of(one_.value(output.equals), program_.reference, output.equals);
    const Distance off = distance(wholes_of(one_.value(source), program_.reference, source), expected);
    // An expectation may have been computed in 16 bits.
    constexpr double kRoughly = 0.02;
    return relative_error(off, norm(expected)) <= kRoughly ? std::optional(on_one_device) : std::nullopt;
  }

  void visit_output(const Output& output) {
    finish_one_device();
    const std::optional<LocalTensor> want = wanted_value(output);
    if (!want || after_codecs_[output.value]) return;
    if (output.rel_error) {
      const Comparand wanted{.replicas = {{{}, want->shape, want->cells}}};
      const Distance off = distance(wholes_of(ranks_.value(output.value), graph_, output.value), wanted);
      if (relative_error(off, norm(wanted)) <= *output.rel_error) return;
    }
    const Span step = step_that_binds(graph_, output.value, output.span);
    RecordedValue recorded = provenance_.describe(output.value, RecordedValue::kOutput, output.name, step);
    RecordedPoint point = {&graph_.location(graph_.definer(output.value))};
    if (recorded.effects.is_alias() && recorded.operands.size() == 1) {
      recorded.span = values_[recorded.operands[0]].span;
      point = recorded_.points[recorded.operands[0]];
    }
    recorded.relation = cause::relate(graph_.mesh, rank_tensors(output.value), *want, extremes_in(recorded));
    recorded.is_misplaced = is_misplaced(output.value, *want);
    if (recorded.is_misplaced) recorded_.output = provenance_.add(output.value, std::move(recorded), std::move(point));
  }

  Context& context_;
  const CheckedProgram& program_ = context_.program();
  const Graph& graph_ = context_.graph();
  eval::Evaluator ranks_;
  eval::Evaluator one_;
  eval::ProbeFinder finder_{one_, [this]() -> const Instruction& { return step_one_device(); }};
  ProgramRecording recorded_;
  std::vector<RecordedValue>& values_ = recorded_.recording.values;
  ProvenanceTracker provenance_{program_, recorded_};
  std::map<std::string, LocalTensor> latest_on_one_device_;
  std::map<std::string, std::deque<LocalTensor>> awaited_bindings_;  // that `reference` has made, and the ranks not yet
  std::map<std::string, double> bindings_left_;                      // on the ranks, of the other names that both bind
  const ValueSet after_codecs_ = values_after_codecs(graph_);
};

}  // namespace

std::optional<ProgramRecording> record_program(Context& context, std::optional<size_t> output) try {
  for (const bool with_elided : {true, false}) {
    const BothObserved observed = all_bindings(context.program(), with_elided);
    // Putting a value together in several ways takes about as much as a noisy copy does.
    if (context.try_to_reserve([&] { return bytes_to_compare(context.program(), 1, observed); }))
      return ProgramRecorder(context, observed).run(output);
  }
  return std::nullopt;
} catch (const Failure& failure) {
  // The verdict is known by now, and a trail is not worth losing it.
  if (failure.diagnostics[0].code != ErrorCode::kTimeout) throw;
  return std::nullopt;
} catch (const Refusal&) {
  // A value that was taken over from the ranks has tipped a near-tie, and an index is out of range on one device.
  return std::nullopt;
}

}  // namespace spmdrun::verification

#include "interpreter/verify/context.h"

#include <algorithm>
#include <cmath>

#include "interpreter/io/inputs.h"

namespace spmdrun::verification {

using eval::Evaluator;

constexpr const char* kDeriving = "deriving the tolerance";

Context::Context(const FinishedRun& run)
    : run_(run),
      is_large_(is_costly(run.program.graph)),
      is_large_input_(run.program.inputs.size()),
      pieces_(run.program.inputs.size()),
      wholes_(run.program.inputs.size()) {
  const std::vector<bool> is_large = eval::large_inputs(graph());
  for (const Instruction& instruction : graph().instructions) {
    if (const auto* input = std::get_if<op::Input>(&instruction.op))
      is_large_input_[input->index] = is_large[instruction.results[0]];
  }
  for (const Output& output : program().outputs) {
    outputs_.push_back(output.value);
    for (const ValueId value : {output.reference, output.equals}) {
      if (value != kNoValue) reference_outputs_.push_back(value);
    }
  }
}

Context::Context(const FinishedRun& run, const Context& whole) : Context(run) {
  is_large_ = whole.is_large_;
  is_slice_ = true;
  overflow_tests_ = whole.overflow_tests_;
  outcomes_ = whole.outcomes_;
}

PerRankTensor Context::read_pieces(const InputSource& input) const {
  const Mesh& mesh = graph().mesh;
  Type type{input.dtype, input.layout};
  if (input.is_given_in_pieces()) {
    // Pieces that are given for each rank may differ between replicas.
    std::ranges::replace(type.layout.placements, Placement::replicated(), Placement::varying());
  }
  return eval::on_each_rank(mesh, type, {}, [&](int rank) { return eval::to_cells(input_piece(input, mesh, rank)); });
}

PerRankTensor Context::cached(CachedInput& cache, int input, const std::function<PerRankTensor()>& read) const {
  PerRankTensor value;
  for (const auto& piece : cache.seen) value.push_back(piece.lock());
  if (!value.empty() && std::ranges::count(value, nullptr) == cache.absent) return value;
  value = read();
  cache = {is_large_input_[input] ? PerRankTensor() : value,
           {value.begin(), value.end()},
           std::ranges::count(value, nullptr)};
  return value;
}

eval::Override Context::override_for(const Graph& graph) const {
  eval::Override tests =
      &graph == &program().graph ? overflow_tests_.on_ranks(graph) : overflow_tests_.on_one_device(program());
  if (outcomes_.empty()) return tests;
  return [this, &graph, tests](const Cursor& cursor, const Operands& operands, PerRankTensor& result) {
    if (tests) tests(cursor, operands, result);
    const Instruction& instruction = graph.instructions[cursor.at()];
    if (!std::holds_alternative<op::Item>(instruction.op)) return;
    if (const auto imposed = outcomes_.find(cursor.position(instruction)); imposed != outcomes_.end())
      result = eval::on_all_ranks(graph.mesh, imposed->second);
  };
}

PerRankTensor Context::pieces(int input) {
  return cached(pieces_[input], input, [&] { return read_pieces(program().inputs[input]); });
}

Evaluator Context::on_ranks(eval::Rule rule, const eval::Observed& observed) {
  const auto inputs = [this](int input) { return pieces(input); };
  return {graph(), inputs, outputs_, std::move(rule), override_for(graph()), observed};
}

Evaluator Context::on_ranks_keeping_nothing(eval::Rule rule) {
  const auto inputs = [this](int input) { return pieces(input); };
  return {graph(), inputs, {}, std::move(rule), override_for(graph()), {.bindings = false}};
}

PerRankTensor Context::whole(int input) {
  return cached(wholes_[input], input, [&] {
    return PerRankTensor{eval::share(eval::to_cells(whole_input(program().inputs[input], graph().mesh)))};
  });
}

Evaluator Context::on_one_device(eval::Rule rule, const eval::Observed& observed) {
  return {program().reference, [this](int input) { return whole(input); }, reference_outputs_,
          std::move(rule),     override_for(program().reference),          observed};
}

Evaluator Context::on_one_device_keeping_nothing() {
  return {
      program().reference, [this](int input) { return whole(input); }, {}, nullptr, override_for(program().reference),
      {.bindings = false}};
}

void Context::reserve(const char* phase, const Estimate& estimate) const {
  constexpr double kNegligibleBytes = 16 << 20;
  if (!is_large_ || !run_.reserve) return;
  if (const VerificationBytes bytes = estimate(); bytes.beside_replay + bytes.alone > kNegligibleBytes)
    run_.reserve(phase, bytes);
}

bool Context::try_to_reserve(const Estimate& estimate) const try {
  reserve("", estimate);
  return true;
} catch (const Failure&) {
  return false;
}

const Context::InputScales& Context::input_scales() {
  if (input_scales_) return *input_scales_;
  std::vector<double> scales;
  double max_elements = 0;
  for (int input = 0; input < std::ssize(program().inputs); ++input) {
    if (!is_float(program().inputs[input].dtype)) continue;
    const Comparand side{.replicas = {{.cells = whole(input)[0]}}};
    max_elements = std::max(max_elements, static_cast<double>(count_elements(side)));
    if (const double size = norm(side); size > 0) scales.push_back(size / std::sqrt(count_elements(side)));
  }
  if (scales.empty()) return input_scales_.emplace(InputScales{});
  const auto [smallest, largest] = std::ranges::minmax_element(scales);
  return input_scales_.emplace(InputScales{*smallest, *largest, max_elements});
}

// The first term is half of kResolution. The second allows for a sum of n elements, each less their mean, whose noise
// grows as n * n. Both are empirical.
double Context::max_cancellation_noise() {
  const InputScales& scales = input_scales();
  return (0x1p-14 + scales.max_elements * scales.max_elements * 0x1p-50) * std::max(1.0, scales.min_rms);
}

Evaluator Context::on_ranks_from_exact_inputs() {
  const auto inputs = [this](int input) {
    InputSource exact = program().inputs[input];
    if (is_float(exact.dtype)) exact.dtype = DType::kF64;
    return read_pieces(exact);
  };
  return {graph(), inputs, outputs_, nullptr, override_for(graph()), {.bindings = false}};
}

const Instruction& Context::step(Evaluator& evaluator, const char* phase, const Evaluator* leader) const {
  if (run_.progress) run_.progress(phase, evaluator.cursor().fraction_done());
  try {
    return evaluator.step(leader);
  } catch (Refusal& refusal) {
    if (&evaluator.graph() == &program().reference && !program().has_own_reference) {
      Diagnostic& diagnostic = refusal.diagnostics.front();
      diagnostic.code = ErrorCode::kNotOnOneDevice;
      diagnostic.message = "the program cannot run on one device: in the single-device run, " + diagnostic.message;
      diagnostic.help =
          "on one device rank() is 0 and size() is 1; take sizes and offsets from shape(), rank() and size()";
    }
    throw;
  }
}

Comparand Context::comparand_of(const PerRankTensor& tensor, const Output& output) const {
  return has_expected_pieces(output) ? pieces_of(tensor, graph(), output.value)
                                     : wholes_of(tensor, graph(), output.value);
}

std::vector<Comparand> Context::outputs_of(Evaluator& evaluator, const char* phase) const {
  while (!evaluator.done()) step(evaluator, phase);
  const bool is_on_ranks = &evaluator.graph() == &graph();
  std::vector<ValueId> values;
  std::vector<PerRankTensor> tensors;
  for (const Output& output : program().outputs) {
    values.push_back(is_on_ranks ? output.value : output.equals != kNoValue ? output.equals : output.reference);
    tensors.push_back(values.back() != kNoValue ? evaluator.value(values.back()) : PerRankTensor());
  }
  for (const ValueId value : is_on_ranks ? outputs_ : reference_outputs_) evaluator.replace(value, {});
  std::vector<Comparand> sides(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] == kNoValue) continue;
    const PerRankTensor tensor = std::move(tensors[i]);
    sides[i] = is_on_ranks ? comparand_of(tensor, output(i)) : wholes_of(tensor, evaluator.graph(), values[i]);
  }
  return sides;
}

std::vector<Comparand> Context::outputs_of_copy(Evaluator copy) const {
  reserve(kDeriving, [&] { return bytes_to_perturb(program(), 1, {.bindings = false}); });
  try {
    return outputs_of(copy, kDeriving);
  } catch (const Refusal&) {
    return {};
  }
}

Comparand Context::run_output(size_t index) const {
  return comparand_of(eval::to_per_rank(run_.outputs[index], graph().layout(outputs_[index]), graph().mesh),
                      output(index));
}

Ensemble::Ensemble(Context& context, MakeEvaluator make, int copies, Noise noise, const eval::Observed& observed)
    : context_(context), exact_((context.*make)(nullptr, observed)) {
  noise.guide = &exact_;
  for (int i = 0; i < copies; ++i, ++noise.copy)
    copies_.push_back((context.*make)(with_noise(exact_.graph(), noise), observed));
}

const Instruction& Ensemble::step(const char* phase) {
  const Instruction& instruction = context_.step(exact_, phase);
  copies_.remove_if([this](eval::Evaluator& copy) {
    try {
      copy.step(&exact_);
      return false;
    } catch (const Refusal&) {
      return true;
    }
  });
  return instruction;
}

void Ensemble::update(ValueId value, const std::function<eval::PerRankTensor(const eval::PerRankTensor&)>& change) {
  exact_.replace(value, change(exact_.value(value)));
  for (eval::Evaluator& copy : copies_) copy.replace(value, change(copy.value(value)));
}

NoiseSamples Ensemble::noise_samples(ValueId value, const Comparand& exact) const {
  NoiseSamples samples{exact};
  for (const eval::Evaluator& copy : copies_)
    samples.copies.push_back(wholes_of(copy.value(value), copy.graph(), value));
  return samples;
}

WeightedCopy copy_for_any_backend(Context& context, uint64_t copy) {
  const bool is_amplified = copy / 2 % 2 == 1;
  context.reserve(kDeriving, [&] { return bytes_to_perturb(context.program(), 2, {.bindings = false}); });
  Ensemble ensemble(
      context, &Context::on_ranks, 1,
      {.copy = copy, .gain = is_amplified ? 4.0 : 1.0, .reorders = Noise::kLibrarySums, .underflows = true});
  while (!ensemble.exact().done()) ensemble.step(kDeriving);
  WeightedCopy result{.weight = is_amplified ? 0.3 : 1};
  for (const Output& output : context.program().outputs) {
    result.exact.push_back(ensemble.exact().value(output.value));
    for (const eval::Evaluator& noisy : ensemble.copies()) result.outputs.push_back(noisy.value(output.value));
  }
  return result;
}

}  // namespace spmdrun::verification

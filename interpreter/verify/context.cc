#include "interpreter/verify/context.h"

#include <algorithm>
#include <cmath>

#include "interpreter/io/inputs.h"

namespace spmdrun::verification {

using eval::Evaluator;

Context::Context(const FinishedRun& run)
    : run_(run),
      is_large_(is_costly(run.program.graph)),
      pieces_(run.program.inputs.size()),
      wholes_(run.program.inputs.size()) {
  for (const Output& output : program().outputs) {
    outputs_.push_back(output.value);
    for (const ValueId value : {output.reference, output.equals}) {
      if (value != kNoValue) reference_outputs_.push_back(value);
    }
  }
}

PerRankTensor Context::read_pieces(const InputSource& input) const {
  const Mesh& mesh = graph().mesh;
  Type type{input.dtype, input.layout};
  if (std::holds_alternative<std::shared_ptr<const WrittenPieces>>(input.values)) {
    // Pieces that are written out for each rank may differ between replicas.
    std::ranges::replace(type.layout.placements, Placement::replicated(), Placement::varying());
  }
  return eval::on_each_rank(mesh, type, {}, [&](int rank) { return eval::to_cells(input_piece(input, mesh, rank)); });
}

Evaluator Context::on_ranks(eval::Rule rule) {
  const auto inputs = [this](int input) {
    if (pieces_[input].empty()) pieces_[input] = read_pieces(program().inputs[input]);
    return pieces_[input];
  };
  return {graph(), inputs, outputs_, std::move(rule), overflow_tests_.on_ranks(graph())};
}

const PerRankTensor& Context::whole(int input) {
  if (wholes_[input].empty())
    wholes_[input] = {eval::share(eval::to_cells(whole_input(program().inputs[input], graph().mesh)))};
  return wholes_[input];
}

Evaluator Context::on_one_device(eval::Rule rule) {
  const Graph& reference = program().reference;
  return {reference, [this](int input) { return whole(input); }, reference_outputs_, std::move(rule),
          overflow_tests_.on_one_device(program())};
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
  return {graph(), inputs, outputs_, nullptr, overflow_tests_.on_ranks(graph())};
}

const Instruction& Context::step(Evaluator& evaluator, const char* phase) const {
  if (run_.progress) run_.progress(phase, evaluator.cursor().fraction_done());
  try {
    return evaluator.step();
  } catch (Refusal& refusal) {
    if (&evaluator.graph() == &program().reference && !program().has_own_reference) {
      Diagnostic& diagnostic = refusal.diagnostics.front();
      diagnostic.code = ErrorCode::kNotOnOneDevice;
      diagnostic.message = "the program cannot run on one device: there, " + diagnostic.message;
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
  std::vector<Comparand> sides;
  for (const Output& output : program().outputs) {
    if (&evaluator.graph() == &graph()) {
      sides.push_back(comparand_of(evaluator.value(output.value), output));
    } else if (const ValueId value = output.equals != kNoValue ? output.equals : output.reference; value != kNoValue) {
      sides.push_back(wholes_of(evaluator.value(value), evaluator.graph(), value));
    } else {
      sides.emplace_back();
    }
  }
  return sides;
}

std::vector<Comparand> Context::outputs_of_copy(Evaluator copy) const {
  try {
    return outputs_of(copy, "deriving the tolerance");
  } catch (const Refusal&) {
    return {};
  }
}

std::vector<Comparand> Context::run_outputs() const {
  std::vector<Comparand> sides;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const PerRankTensor tensor = eval::to_per_rank(run_.outputs[i], graph().layout(outputs_[i]), graph().mesh);
    sides.push_back(comparand_of(tensor, program().outputs[i]));
  }
  return sides;
}

Ensemble::Ensemble(Context& context, MakeEvaluator make, int copies, Noise noise)
    : context_(context), exact_((context.*make)(nullptr)) {
  noise.guide = &exact_;
  for (int i = 0; i < copies; ++i, ++noise.copy) copies_.push_back((context.*make)(with_noise(exact_.graph(), noise)));
}

const Instruction& Ensemble::step(const char* phase) {
  const Instruction& instruction = context_.step(exact_, phase);
  copies_.remove_if([](eval::Evaluator& copy) {
    try {
      copy.step();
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
  Ensemble ensemble(
      context, &Context::on_ranks, 1,
      {.copy = copy, .gain = is_amplified ? 4.0 : 1.0, .reorders = Noise::kLibrarySums, .underflows = true});
  while (!ensemble.exact().done()) ensemble.step("deriving the tolerance");
  WeightedCopy result{.weight = is_amplified ? 0.3 : 1};
  for (const Output& output : context.program().outputs) {
    result.exact.push_back(ensemble.exact().value(output.value));
    for (const eval::Evaluator& noisy : ensemble.copies()) result.outputs.push_back(noisy.value(output.value));
  }
  return result;
}

}  // namespace spmdrun::verification

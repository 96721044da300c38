#include "interpreter/verify/subject.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/io/inputs.h"
#include "interpreter/verify/cost.h"

namespace spmdrun::verification {

using plain::Evaluator;
using plain::PerRankTensor;

Subject::Subject(const FinishedRun& run)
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

PerRankTensor Subject::read_pieces(const InputSource& input) const {
  const Mesh& mesh = graph().mesh;
  Type type{input.dtype, input.layout};
  if (std::holds_alternative<std::shared_ptr<const WrittenPieces>>(input.values)) {
    // What is written out for each rank need not be the same on replicas.
    std::replace(type.layout.placements.begin(), type.layout.placements.end(), Placement::replicated(),
                 Placement::varying());
  }
  return plain::on_each_rank(mesh, type, {}, [&](int rank) { return plain::to_cells(input_piece(input, mesh, rank)); });
}

Evaluator Subject::on_ranks(plain::Rule rule) {
  const auto inputs = [this](int input) {
    if (pieces_[input].empty()) pieces_[input] = read_pieces(program().inputs[input]);
    return pieces_[input];
  };
  return {graph(), inputs, outputs_, std::move(rule), overflow_tests_.on_ranks(graph())};
}

const PerRankTensor& Subject::whole(int input) {
  if (wholes_[input].empty())
    wholes_[input] = {plain::share(plain::to_cells(whole_input(program().inputs[input], graph().mesh)))};
  return wholes_[input];
}

Evaluator Subject::on_one_device(plain::Rule rule) {
  const Graph& reference = program().reference;
  return {reference, [this](int input) { return whole(input); }, reference_outputs_, std::move(rule),
          overflow_tests_.on_one_device(program())};
}

Subject::Scales Subject::input_scales() {
  if (input_scales_) return *input_scales_;
  std::vector<double> scales;
  double most_elements = 0;
  for (int input = 0; input < std::ssize(program().inputs); ++input) {
    if (!is_float(program().inputs[input].dtype)) continue;
    const Side side{.replicas = {{.cells = whole(input)[0]}}};
    most_elements = std::max(most_elements, static_cast<double>(count_elements(side)));
    if (const double size = norm(side); size > 0) scales.push_back(size / std::sqrt(count_elements(side)));
  }
  if (scales.empty()) return input_scales_.emplace(Scales{});
  const auto [smallest, largest] = std::minmax_element(scales.begin(), scales.end());
  return input_scales_.emplace(Scales{*smallest, *largest, most_elements});
}

double max_residue(Subject& subject) {
  // The noise in a sum of n elements, each less their mean, grows as n * n.
  const Subject::Scales scales = subject.input_scales();
  return (0x1p-14 + scales.most_elements * scales.most_elements * 0x1p-50) * std::max(1.0, scales.smallest);
}

Evaluator Subject::on_ranks_from_exact_inputs() {
  const auto inputs = [this](int input) {
    InputSource exact = program().inputs[input];
    if (is_float(exact.dtype)) exact.dtype = DType::kF64;
    return read_pieces(exact);
  };
  return {graph(), inputs, outputs_, nullptr, overflow_tests_.on_ranks(graph())};
}

const Instruction& Subject::step(Evaluator& evaluator, const char* phase) const {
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

Side Subject::side_of(const PerRankTensor& spread, const Output& output) const {
  return has_expected_pieces(output) ? pieces_of(spread, graph(), output.value)
                                     : wholes_of(spread, graph(), output.value);
}

std::vector<Side> Subject::outputs_of(Evaluator& evaluator, const char* phase) const {
  while (!evaluator.done()) step(evaluator, phase);
  std::vector<Side> sides;
  for (const Output& output : program().outputs) {
    if (&evaluator.graph() == &graph()) {
      sides.push_back(side_of(evaluator.value(output.value), output));
    } else if (const ValueId value = output.equals != kNoValue ? output.equals : output.reference; value != kNoValue) {
      sides.push_back(wholes_of(evaluator.value(value), evaluator.graph(), value));
    } else {
      sides.emplace_back();
    }
  }
  return sides;
}

std::vector<Side> Subject::outputs_of_copy(Evaluator copy) const {
  try {
    return outputs_of(copy, "deriving the tolerance");
  } catch (const Refusal&) {
    return {};
  }
}

std::vector<Side> Subject::outputs_of_the_run() const {
  std::vector<Side> sides;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const PerRankTensor spread = plain::to_per_rank(run_.outputs[i], graph().layout(outputs_[i]), graph().mesh);
    sides.push_back(side_of(spread, program().outputs[i]));
  }
  return sides;
}

}  // namespace spmdrun::verification

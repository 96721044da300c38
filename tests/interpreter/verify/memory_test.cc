// What verification holds in memory, and what it asks for.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/verify.h"

namespace spmdrun {
namespace {

CheckedProgram program_of(const std::string& text) {
  Sources sources;
  const int source = sources.add("test.yaml", text);
  return check_program(syntax::parse_program(sources, source), {}, sources);
}

constexpr double kLayers = 16;
constexpr double kWeightBytes = 8.0 * 512 * 512;

// One step of training.
const char* const kDeepModel = R"(mesh: 1
inputs:
  x: {shape: [1, 512], placement: replicated}
  w: {count: 16, shape: [512, 512], placement: replicated}
steps:
  - repeat: 16
    as: l
    steps:
      - x: relu(x @ transpose(w[l])) / 512
  - grads: grad(sum(x), w)
  - new: []
  - repeat: 16
    as: l
    steps:
      - new: new + [w[l] - grads[l]]
outputs: [new]
)";

TEST_CASE("large inputs are read again for each use, and are not held in between") {
  const CheckedProgram program = program_of(kDeepModel);
  std::vector<std::weak_ptr<const eval::Cells>> given;
  const auto ones = [&](int index) {
    const int64_t count = element_count(program.inputs[index].layout.whole_shape());
    const eval::Piece piece = eval::share(eval::Cells(count, eval::Cell{.real = 1}));
    if (index > 0) given.push_back(piece);
    return eval::PerRankTensor{piece};
  };
  const ValueId first = program.outputs[0].value;
  eval::Evaluator evaluator(program.graph, ones, {first}, nullptr, nullptr, {.bindings = false});
  int64_t most_held = 0;
  while (!evaluator.done()) {
    evaluator.step();
    most_held =
        std::max<int64_t>(most_held, std::ranges::count(given, false, &std::weak_ptr<const eval::Cells>::expired));
  }
  CHECK(most_held <= 2);
  CHECK(given.size() <= 3 * kLayers);
  CHECK(evaluator.value(first)[0]->back().real == 1 - 1.0 / 512);
}

TEST_CASE("a value that waits is held in f32 only if that loses nothing") {
  const CheckedProgram program = program_of(kDeepModel);
  const Graph& graph = program.graph;
  const auto ones = [&](int index) {
    const int64_t count = element_count(program.inputs[index].layout.whole_shape());
    return eval::PerRankTensor{eval::share(eval::Cells(count, eval::Cell{.real = 1}))};
  };
  for (const double gradient : {0.25, 0.1}) {
    std::vector<std::weak_ptr<const eval::Cells>> gradients;
    const auto rule = [&](int at, const eval::Operands& operands) {
      const Instruction& instruction = graph.instructions[at];
      const Shape shape = graph.layout(instruction.results[0]).whole_shape();
      const bool is_gradient = graph.location(instruction).backward && shape == Shape{512, 512} &&
                               !std::holds_alternative<op::View>(instruction.op);
      if (!is_gradient) return eval::compute(graph, instruction, operands);
      const eval::Piece piece = eval::share(eval::Cells(element_count(shape), eval::Cell{.real = gradient}));
      gradients.push_back(piece);
      return eval::only({piece});
    };
    const ValueId last = program.outputs.back().value;
    eval::Evaluator evaluator(graph, ones, {last}, rule, nullptr, {.bindings = false});
    int64_t most_held = 0;
    while (!evaluator.done()) {
      evaluator.step();
      most_held = std::max<int64_t>(most_held,
                                    std::ranges::count(gradients, false, &std::weak_ptr<const eval::Cells>::expired));
    }
    CHECK((gradient == 0.25 ? most_held <= 4 : most_held >= kLayers));
    CHECK(evaluator.value(last)[0]->back().real == 1 - gradient);
  }
}

TEST_CASE("the shortcut's estimate counts the gradients, but not the weights or the outputs as well") {
  const VerificationBytes bytes = verification_bytes(program_of(kDeepModel));
  CHECK(bytes.beside_replay == 0);
  CHECK(bytes.alone > kLayers * kWeightBytes);
  CHECK(bytes.alone < 1.5 * kLayers * kWeightBytes);
}

TEST_CASE("the estimate is linear in attention's length, unless its weights are watched") {
  const auto of_length = [](int length) {
    return program_of("mesh: 1\ninputs:\n  x: {shape: [" + std::to_string(length) + R"(, 64], placement: replicated}
steps:
  - p: softmax(x @ transpose(x))
  - y: p @ x
outputs: [y]
)");
  };
  const CheckedProgram longer = of_length(1 << 16);
  CHECK(verification_bytes(longer).alone < 2.1 * verification_bytes(of_length(1 << 15)).alone);
  CHECK(watching_bytes(longer, {"y"}).beside_replay < 0x1p32);
  CHECK(watching_bytes(longer, {"p"}).beside_replay > 8 * 0x1p32);
}

TEST_CASE("a run that fails the shortcut asks for the memory of the full check, and gets no verdict without it") {
  const CheckedProgram program = program_of(R"(mesh: 1
inputs:
  x: {shape: [3000000], init: ones, placement: replicated}
steps:
  - y: x + 1
outputs: [y]
)");
  const std::vector<Pieces> wrong = {{HostTensor::zeros(DType::kF32, {3000000})}};
  double asked = 0;
  const auto refuse_all = [&](const char* /*phase*/, const VerificationBytes& bytes) {
    asked = bytes.beside_replay;
    fail(ErrorCode::kOutOfMemory, {}, "none is free");
  };
  CHECK_THROWS_AS(verify({.program = program, .outputs = wrong, .reserve = refuse_all}), Failure);
  CHECK(asked >= 2 * 8 * 3000000);
}

}  // namespace
}  // namespace spmdrun

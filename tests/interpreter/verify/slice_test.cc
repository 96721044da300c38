// How a large run saves memory. Checking its outputs some at a time gives what checking them together does.
#include "interpreter/verify/slice.h"

#include <doctest/doctest.h>

#include <functional>
#include <string>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/compiler/schedule_collectives.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/io/inputs.h"
#include "interpreter/runtime/run.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/verify.h"

namespace spmdrun {
namespace {

constexpr double kOneByte = 1;

CheckedProgram scheduled(const std::string& text) {
  Sources sources;
  const int source = sources.add("test.yaml", text);
  CheckedProgram program = check_program(syntax::parse_program(sources, source), {}, sources);
  schedule_collectives(program.graph);
  return program;
}

Findings verified_with(const CheckedProgram& program, double slice_bytes,
                       const std::function<void(std::vector<Pieces>&)>& spoil = nullptr,
                       const decltype(FinishedRun::reserve)& reserve = nullptr) {
  const Mesh& mesh = program.graph.mesh;
  Job job{program.graph, {}, [&](int input, int rank) { return input_piece(program.inputs[input], mesh, rank); }};
  for (const Output& output : program.outputs) job.outputs.push_back(output.value);
  const std::unique_ptr<Backend> backend = open_cpu_backend(mesh);
  RunResult result = run_job(job, *backend);
  if (spoil) spoil(result.outputs);
  return verify({.program = program,
                 .outputs = result.outputs,
                 .replay = [&](const std::vector<bool>& probed) { return replay_job(job, *backend, probed); },
                 .reserve = reserve,
                 .slice_bytes = slice_bytes});
}

// `steps` stand in a per_rank block, after each rank has the gradients `g` of its own rows. They bind `a` and `b`.
CheckedProgram training_step(const std::string& steps, const std::string& more = "") {
  return scheduled(R"(mesh: 2
inputs:
  x: {shape: [4, 16], placement: sharded(0)}
  w: {count: 8, shape: [16, 16], std: 0.25, placement: replicated}
functions:
  normed(g):
    - return: g / sqrt(sum(g * g))
  lossy(g):
    - return: g + 1e9 - 1e9
outputs: [a, b, c, d]
steps:
  - c, d: map(sin, w), map(cos, w)
  - per_rank:
      - repeat: 8
        as: l
        steps:
          - x: tanh(x @ w[l])
      - g: grad(sum(x), w)
)" + steps + more);
}

TEST_CASE("slices give the findings of the whole program") {
  struct Variant {
    std::string steps;
    std::string code;
    std::string more = {};
  };
  const std::string right = "      - a: map(all_reduce, g)\n      - b: map('-', w, a)\n";
  for (const Variant& variant : std::vector<Variant>{
           {right, ""},
           {right, "", "expect:\n  b: {equals: \"map('-', w, a)\"}\n"},
           {"      - a: map(all_reduce, g)\n      - b: a[:7] + [g[7]]\n", "differs-from-one-device"},
           {"      - a: map(all_reduce, g)\n      - b: a[:3] + [a[3] * (1 + 1e-6 * size())] + a[4:]\n",
            "differs-from-one-device"},
           {right + "      - unused: assume(g[2], replicated)\n", "false-claim"},
           {"      - a: map(normed, map(all_reduce, g, op=avg))\n      - b: map('-', w, a)\n", "hidden-fault"},
           {"      - a: map(all_reduce, g)\n      - b: a[:5] + map(lossy, a[5:])\n", "lost-precision"},
           {"      - a: map(all_reduce, g)\n      - b: a[:7] + [0 * a[7]]\n", "empty-comparison"},
       }) {
    INFO(variant.steps, variant.more);
    const CheckedProgram program = training_step(variant.steps, variant.more);
    REQUIRE(verification::plan_slices(program, kOneByte).size() > 4);
    REQUIRE(verification::plan_slices(program, kSliceBytes).empty());
    const Findings whole = verified_with(program, kSliceBytes);
    const Findings sliced = verified_with(program, kOneByte);
    CHECK((sliced.diagnostics.empty() ? "" : std::string(name_of(sliced.diagnostics[0].code))) == variant.code);
    CHECK(sliced.is_inconclusive == whole.is_inconclusive);
    REQUIRE(sliced.diagnostics.size() == whole.diagnostics.size());
    for (size_t i = 0; i < whole.diagnostics.size(); ++i) {
      CHECK(sliced.diagnostics[i].message == whole.diagnostics[i].message);
      CHECK(sliced.diagnostics[i].help == whole.diagnostics[i].help);
      CHECK(sliced.diagnostics[i].span == whole.diagnostics[i].span);
    }
    REQUIRE(sliced.outputs.size() == 32);
    for (size_t i = 0; i < whole.outputs.size(); ++i) {
      CHECK(sliced.outputs[i].name == whole.outputs[i].name);
      CHECK(sliced.outputs[i].ok == whole.outputs[i].ok);
      CHECK(sliced.outputs[i].rel_error == whole.outputs[i].rel_error);
      CHECK(sliced.outputs[i].tolerance == whole.outputs[i].tolerance);
    }
  }
}

TEST_CASE("an output that the replay does not give again is a mismatch, in whichever slice") {
  const CheckedProgram program = training_step("      - a: map(all_reduce, g)\n      - b: map('-', w, a)\n");
  for (const size_t spoilt : {0, 9, 31}) {
    const Findings findings = verified_with(
        program, kOneByte, [&](std::vector<Pieces>& outputs) { outputs[spoilt][1].value().bytes[0] ^= std::byte{1}; });
    REQUIRE(findings.diagnostics.size() == 1);
    CHECK(findings.diagnostics[0].code == ErrorCode::kMiscomputed);
    for (size_t i = 0; i < findings.outputs.size(); ++i) CHECK(findings.outputs[i].ok == (i != spoilt));
  }
}

TEST_CASE("the slices of a large optimizer step need a fraction of its memory") {
  const CheckedProgram program = scheduled(R"(mesh: 2
inputs:
  x: {shape: [4, 2048], placement: sharded(0)}
  w: {count: 128, shape: [2048, 2048], placement: sharded(0)}
steps:
  - repeat: 128
    as: l
    steps:
      - x: tanh(x @ all_gather(w[l]))
  - w, m, v: map(adam, w, grad(sum(x) / size(), w), 0, 0, step=1, lr=0.001)
outputs: [w, m, v]
)");
  constexpr double kBytesOfWeights = 8.0 * 128 * 2048 * 2048;
  CHECK(verification::bytes_to_compare(program, 0, {}).alone > 6 * kBytesOfWeights);
  const VerificationBytes bytes = verification_bytes(program);
  CHECK(bytes.alone < 1.25 * kBytesOfWeights);
  CHECK(bytes.beside_replay < 0.8 * kBytesOfWeights);
}

TEST_CASE("sums that cancel need noisy copies in a large run only if it could be wrong") {
  // The offsets cancel, and take about 14 bits with them. Which ones depends on the order of the sum.
  const auto asks_for_noise = [](const std::string& scale) {
    const CheckedProgram program = scheduled(R"(mesh: 2
dtype: f64
inputs:
  x: {shape: [4, 700000], placement: sharded(0)}
  offset: {data: [[1e4], [2e4], [-1e4], [-2e4]], placement: sharded(0)}
steps:
  - y: all_reduce(sum(x + offset, dim=0)) * )" +
                                             scale + "\noutputs: [y]\n");
    bool asks = false;
    const auto reserve = [&](const char* phase, const VerificationBytes& /*bytes*/) {
      asks |= std::string(phase).starts_with("checking whether");
    };
    CHECK(verified_with(program, kSliceBytes, nullptr, reserve).diagnostics.empty());
    return asks;
  };
  CHECK_FALSE(asks_for_noise("1"));
  CHECK(asks_for_noise("(size() > 0)"));
}

TEST_CASE("there are no slices if each would run the same loop") {
  const CheckedProgram program = scheduled(R"(mesh: 2
inputs:
  w: {count: 8, shape: [16, 16], placement: sharded(0)}
steps:
  - repeat: 100
    steps:
      - w: map(sin, w)
outputs: [w]
)");
  CHECK(verification::plan_slices(program, kOneByte).empty());
}

}  // namespace
}  // namespace spmdrun

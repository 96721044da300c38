// The public interface, as a client uses it.
#include <doctest/doctest.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "interpreter/api/spmdrun.h"
#include "interpreter/io/tensor_file.h"
#include "tests/common/programs.h"
#include "tests/common/samples.h"
#include "tests/common/scratch.h"

namespace spmdrun::testing {
namespace {

using Numbers = std::vector<double>;

const std::string kColumnSums = R"(mesh: 2
inputs:
  x: {shape: [2, 3], placement: sharded(1)}
  biases: {shape: [], count: 2, init: ones, placement: replicated}
steps:
  - y: all_gather(sum(x, 0)) + biases[1]
outputs: [y]
)";

HostTensor floats(const Shape& shape, const std::vector<float>& elements) {
  const auto* first = reinterpret_cast<const std::byte*>(elements.data());
  return {DType::kF32, shape, {first, first + elements.size() * sizeof(float)}};
}

Program compile_text(const std::string& text) { return Program::compile({"test.yaml", text}); }

TEST_CASE("one compiled program serves every call, each with inputs of its own") {
  const Program program = compile_text(kColumnSums);
  REQUIRE(program.ok());
  const Numbers own = piece_of(program.run(), "y", 0);

  Options options = {.inputs = {{"x", floats({2, 3}, {1, 2, 3, 10, 20, 30})}}, .whole_outputs = true};
  const Report first = program.verify(options);
  INFO(to_text(first));
  REQUIRE(verdict_of(first) == "verified");
  CHECK(piece_of(first, "y", 1) == Numbers{12, 23, 34});
  CHECK(first.values[0].whole.value().bytes == floats({3}, {12, 23, 34}).bytes);
  CHECK(to_json(first).starts_with(R"({"version":1,"verdict":"verified")"));

  options.inputs["biases[1]"] = floats({}, {-1});
  const Report second = program.run(options);
  CHECK(verdict_of(second) == "unverified");
  CHECK(piece_of(second, "y", 0) == Numbers{10, 21, 32});

  CHECK(piece_of(program.run(), "y", 0) == own);
  CHECK(program.check().total_bytes() == first.total_bytes());
  Sources sources;
  CHECK(program.predict(load_hardware("h100", sources)).prediction != nullptr);
}

TEST_CASE("verification sees the inputs that were given") {
  // Leaving out the other rank's maximum is harmless only if both ranks have the same one.
  const Program program = compile_text(R"(mesh: 2
inputs:
  x: {data: [1, 5, 5, 2], placement: sharded(0)}
steps:
  - per_rank:
      - y: max(x)
outputs: [y]
)");
  CHECK(verdict_of(program.verify()) == "verified");
  CHECK(verdict_of(program.verify({.inputs = {{"x", floats({4}, {1, 5, 7, 2})}}})) == "mismatch");
  CHECK(verdict_of(program.verify({.inputs = {{"x", floats({4}, {9, 5, 7, 9})}}})) == "verified");
}

TEST_CASE("an input may come from a file, which saving must then spare") {
  const Scratch scratch;
  const std::string path = scratch.write(
      "x.safetensors", encode_safetensors({{"a", floats({2, 3}, {1, 2, 3, 4, 5, 6})}, {"b", floats({1}, {0})}}));
  const Program program = compile_text(kColumnSums);
  const Report report = program.verify({.inputs = {{"x", TensorFile{path, "a"}}}});
  REQUIRE(verdict_of(report) == "verified");
  CHECK(piece_of(report, "y", 0) == Numbers{6, 8, 10});
  CHECK(codes_of(program.run({.inputs = {{"x", TensorFile{path, "b"}}}})) == Texts{"bad-input"});
  CHECK(verdict_of(program.run({.inputs = {{"x", TensorFile{scratch.path("none.npy")}}}})) == "refused");
  CHECK(codes_of(program.run({.inputs = {{"x", TensorFile{path, "a"}}}, .save_path = path})) ==
        Texts{"unwritable-file"});
}

TEST_CASE("a wrong input is refused, with its cause") {
  const Program program = compile_text(R"(mesh: 2
inputs:
  weight: {shape: [2], placement: replicated}
  terms: {shape: [2], placement: partial}
  total: {shape: [2], init: zeros, placement: replicated}
  mask: {shape: [2], init: ones, dtype: bool, placement: replicated}
steps:
  - y: where(mask, weight + all_reduce(terms), total)
outputs: [y]
)");
  REQUIRE(program.ok());
  const auto check_refused = [&](const std::string& name, const HostTensor& tensor, const char* expected) {
    const Options options = {.inputs = {{name, tensor}}};
    for (const Report& report : {program.verify(options), program.check(options)}) {
      INFO(to_text(report));
      CHECK(verdict_of(report) == "refused");
      CHECK(has(to_text(report), expected));
    }
  };
  const HostTensor pair = floats({2}, {1, 2});
  check_refused("wieght", pair, "did you mean `weight`?");
  check_refused("weight", floats({1, 2}, {1, 2}), "has the shape [2], but was given [1, 2]");
  check_refused("weight", HostTensor::zeros(DType::kF64, {2}), "is of type f32, but was given f64");
  check_refused("weight", floats({2}, {1}), "takes 8 bytes, but was given 4");
  check_refused("terms", pair, "partial or varying");
  check_refused("total", pair, "remove `init: zeros`");
  check_refused("mask", {DType::kBool, {2}, {std::byte{1}, std::byte{2}}}, "a byte above 1");
}

TEST_CASE("a refused program, or a wrong option, is a report and not an exception") {
  const Program misspelt = compile_text(kMisspelt);
  CHECK_FALSE(misspelt.ok());
  for (const Report& report : {misspelt.check(), misspelt.predict({}), misspelt.run(), misspelt.verify()}) {
    CHECK(codes_of(report) == Texts{"unknown-name"});
    CHECK(report.mesh.value().ranks() == 2);
  }
  CHECK(codes_of(Program::compile({"no/such/program.yaml"}).verify()) == Texts{"unreadable-file"});
  const Program program = compile_text(kRight);
  CHECK(codes_of(program.run({.repeat = -1})) == Texts{"bad-option"});
  CHECK(codes_of(program.run({.timeout_seconds = 0})) == Texts{"bad-option"});
  CHECK(codes_of(program.run({.executor = local_executor("tpu")})) == Texts{"bad-option"});
  CHECK(program.run({.executor = local_executor("cpu")}).backend == "cpu");
}

TEST_CASE("several threads may use one program") {
  const Program program = compile_text(kColumnSums);
  std::vector<Report> reports(4);
  {
    std::vector<std::jthread> threads(reports.size());
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        reports[i] = program.verify({.inputs = {{"x", floats({2, 3}, std::vector<float>(6, static_cast<float>(i)))}}});
      });
    }
  }
  for (size_t i = 0; i < reports.size(); ++i) {
    CHECK(verdict_of(reports[i]) == "verified");
    CHECK(piece_of(reports[i], "y", 0) == Numbers(3, 2.0 * static_cast<double>(i) + 1));
  }
}

TEST_CASE("the library leaves the environment and the signal handlers alone") {
  const auto process_state = [] {
    Texts state;
    for (char** variable = environ; *variable != nullptr; ++variable) state.emplace_back(*variable);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) {
      struct sigaction action = {};
      sigaction(number, nullptr, &action);
      state.push_back(std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)));
    }
    return state;
  };
  const Texts before = process_state();
  for (const std::string& text : {kRight, kWrong, kMisspelt})
    compile_text(text).verify({.executor = local_executor("cpu")});
  CHECK(process_state() == before);
}

}  // namespace
}  // namespace spmdrun::testing

// What the library's operations cost once the compiler has fused them.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <memory>
#include <string>
#include <variant>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "ops/primitives/rules.h"
#include "tests/common/programs.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun::testing {
namespace {

// How many times the kernels that run `steps` read or write as much as `x`.
double passes_over_x(const std::string& steps, DType dtype) {
  const std::string program = fmt::format(R"(
mesh: 1
dtype: {}
inputs:
  x: {{shape: [8, 512]}}
  labels: {{shape: [8], init: randint, high: 512}}
steps:
  - y: {}
outputs: [y]
)",
                                          name_of(dtype), steps);
  double bytes = 0;
  std::unique_ptr<Backend> cpu;
  const auto open = [&](const Mesh& mesh) {
    cpu = open_cpu_backend_on(mesh, 1);
    auto watched = std::make_unique<WatchedBackend>(*cpu, mesh);
    watched->on_launch = [&](int /*rank*/, const Kernel& kernel, int /*instruction*/) {
      bytes += std::visit([](const auto& chosen) { return demand_of(chosen).bytes; }, kernel);
    };
    return watched;
  };
  const Report report = run_text(program, {.open_backend = open, .verify = false});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "unverified");
  return bytes / (8.0 * 512 * byte_size(dtype));
}

TEST_CASE("an operation on rows is one pass, and so is its gradient") {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    for (const char* name : {"softmax", "log_softmax", "layer_norm", "rms_norm"}) {
      INFO(name, " in ", name_of(dtype));
      CHECK(passes_over_x(fmt::format("{}(x)", name), dtype) == doctest::Approx(2));
      // The forward pass reads x and writes its result, which the loss reads. The gradient reads x and writes its own.
      CHECK(passes_over_x(fmt::format("grad(sum({}(x)), x)", name), dtype) < 5.1);
    }
    // The classes' numbers are written once and read by each pass: 4 KiB each time.
    const double classes = 8.0 / (8 * byte_size(dtype));
    CHECK(passes_over_x("cross_entropy(x, labels)", dtype) < 1.1 + 2 * classes);
    CHECK(passes_over_x("grad(cross_entropy(x, labels), x)", dtype) < 3.2 + 3 * classes);
    CHECK(passes_over_x("tanh(x * 1.5 + 0.25) * 0.5 + x", dtype) == doctest::Approx(2));
  }
}

}  // namespace
}  // namespace spmdrun::testing

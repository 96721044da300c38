// A client of the library under mpirun. Each process gives the input from memory: 1, 2, 3, and then its argument.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <string>

#include "interpreter/api/distributed_executor.h"
#include "ops/ir/element.h"

constexpr const char* kSum = R"(mesh: 2
inputs:
  x: {shape: [4], placement: sharded(0)}
steps:
  - y: all_reduce(sum(x))
outputs: [y]
)";

int main(int /*argc*/, char** argv) {
  using namespace spmdrun;
  const std::array<float, 4> elements = {1, 2, 3, std::stof(argv[1])};
  HostTensor x = HostTensor::zeros(DType::kF32, {4});
  std::memcpy(x.bytes.data(), elements.data(), sizeof elements);

  const auto executor = std::make_shared<DistributedExecutor>(find_launcher().value(), Seconds(60),
                                                              [](const Diagnostic&, const Sources&) { _exit(3); });
  executor->join("cpu", "", "test", {});
  const Program program = Program::compile({"sum.yaml", kSum});
  program.run({.executor = executor});  // so that the report is of a second run
  const Report report = program.verify({.inputs = {{"x", x}}, .executor = executor, .whole_outputs = true});
  if (executor->group().is_leader()) {
    const std::optional<HostTensor>& y = report.values[0].whole;
    std::printf("%sy = %g\n", to_text(report).c_str(), y ? load_element<double>(y->dtype, y->bytes.data(), 0) : 0);
    std::fflush(stdout);
  }
  return executor->finish(exit_status(report.verdict), std::nullopt).status;
}

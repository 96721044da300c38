#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "ops/cpu/kernels.h"
#include "ops/cpu/tiles.h"
#include "ops/ir/element.h"
#include "tests/ops/cpu/references.h"

namespace spmdrun {
namespace {

void run_on_cpu(const Kernel& kernel) { cpu::run_kernel(kernel); }

// The plain kernels share the interpreter, so this holds its strides and conversions to something that does not.
template <class T>
void map_one_by_one(const ElementwiseKernel& map) {
  std::vector<int64_t> index(map.ndim);
  const auto offset = [&](const int64_t* strides) {
    return std::inner_product(index.begin(), index.end(), strides, int64_t{0});
  };
  for (int d = 0; d >= 0;) {
    std::array<T, 3> in{};
    for (int k = 0; k < operand_count(map.formula); ++k) {
      const ElementwiseOperand& operand = map.operands[k];
      const T number = std::is_integral_v<T> ? static_cast<T>(operand.integer) : static_cast<T>(operand.real);
      in[k] = operand.data == nullptr ? number : load_element<T>(operand.dtype, operand.data, offset(operand.strides));
    }
    store_element(map.out_dtype, map.out, offset(map.out_strides), apply(map.formula, in[0], in[1], in[2]));
    for (d = map.ndim - 1; d >= 0 && ++index[d] == map.shape[d]; --d) index[d] = 0;
  }
}

void run_one_by_one(const Kernel& kernel) {
  const auto* map = std::get_if<ElementwiseKernel>(&kernel);
  if (map == nullptr || is_function(map->formula)) return run_on_cpu(kernel);
  cpu::with_arithmetic(map->arithmetic, [&](auto zero) { map_one_by_one<decltype(zero)>(*map); });
}

TEST_CASE("a fused kernel gives the bits that its nodes give as plain kernels") {
  for (unsigned seed = 0; seed < 400; ++seed) {
    RandomKernel<FusedKernel> fused = random_fused(seed, 11'000);
    RandomKernel<FusedKernel> plain = fused;
    cpu::run(fused.bound());
    run_unfused(plain, seed % 8 == 0 ? run_one_by_one : run_on_cpu);
    INFO("seed ", seed);
    REQUIRE(first_different_bits(fused.outputs, plain.outputs) == "");
  }
}

// The earliest output that may take the first input's memory, or -1.
int output_over_first_input(const FusedComputation& computation) {
  int found = -1;
  for (size_t i = computation.nodes.size(); i-- > 0;) {
    const FusedComputation::Node& node = computation.nodes[i];
    const bool fits = !node.is_per_row && byte_size(node.dtype) == byte_size(computation.inputs[0].dtype);
    if (fits && node.output >= 0) found = node.output;
    if (std::ranges::count(node.operands, 0) > 0) break;
  }
  return found;
}

TEST_CASE("a fused kernel may write over an input") {
  int tried = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    RandomKernel<FusedKernel> apart = random_fused(seed, 6000);
    const int output = output_over_first_input(*apart.kernel.computation);
    if (output < 0) continue;
    ++tried;
    RandomKernel<FusedKernel> in_place = apart;
    in_place.outputs[output].bytes = in_place.inputs[0].bytes;
    FusedKernel kernel = in_place.bound();
    kernel.inputs[0] = kernel.outputs[output];
    cpu::run(kernel);
    cpu::run(apart.bound());
    INFO("seed ", seed);
    REQUIRE(first_different_bits(in_place.outputs, apart.outputs) == "");
  }
  CHECK(tried > 50);
}

}  // namespace
}  // namespace spmdrun

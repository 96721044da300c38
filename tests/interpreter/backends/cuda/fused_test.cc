// Fused kernels, generated or not, against the plain ones, and attention against its formula.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "interpreter/backends/cuda/nvrtc_library.h"
#include "ops/ir/element.h"
#include "tests/interpreter/backends/cuda/one_gpu.h"
#include "tests/ops/cpu/references.h"

namespace spmdrun {
namespace {

using FusedNode = FusedComputation::Node;

// Copies of the host's buffers on the GPU, each in an allocation of its own.
class Staging {
 public:
  explicit Staging(Device& device) : device_(device) {}

  std::byte* in(const void* host, size_t bytes) {
    held_.push_back(device_.allocate(bytes));
    device_.upload(held_.back(), static_cast<const std::byte*>(host), bytes, in_a_minute());
    return held_.back();
  }
  std::byte* out(void* host, size_t bytes) {
    results_.push_back({static_cast<std::byte*>(host), in(host, bytes), bytes});
    return held_.back();
  }

  template <class Chosen>
  Chosen bind(RandomKernel<Chosen>& random) {
    Chosen kernel = random.kernel;
    for (size_t i = 0; i < random.inputs.size(); ++i)
      kernel.inputs[i] = in(random.inputs[i].bytes.data(), random.inputs[i].bytes.size());
    for (size_t i = 0; i < random.outputs.size(); ++i)
      kernel.outputs[i] = out(random.outputs[i].bytes.data(), random.outputs[i].bytes.size());
    return kernel;
  }

  void run(const Kernel& kernel) {
    device_.launch(kernel, 0);
    for (const Result& result : results_) device_.download(result.host, result.from, result.bytes, in_a_minute());
    for (std::byte* memory : held_) device_.release(memory);
  }

 private:
  struct Result {
    std::byte* host;
    const std::byte* from;
    size_t bytes;
  };

  Device& device_;
  std::vector<std::byte*> held_;
  std::vector<Result> results_;
};

void run_plain_kernel(Device& device, Kernel kernel) {
  Staging staging(device);
  if (auto* reduce = std::get_if<ReduceKernel>(&kernel)) {
    reduce->in = staging.in(reduce->in, reduce->lines.outer * reduce->lines.length * byte_size(reduce->dtype));
    reduce->out = staging.out(reduce->out, reduce->lines.outer * byte_size(reduce->out_dtype));
    return staging.run(kernel);
  }
  auto& map = std::get<ElementwiseKernel>(kernel);
  const auto bytes = [&](const int64_t* strides, DType type) {
    int64_t extent = 1;
    for (int d = 0; d < map.ndim; ++d) extent += (map.shape[d] - 1) * strides[d];
    return extent * byte_size(type);
  };
  for (ElementwiseOperand& operand : map.operands) {
    if (operand.data != nullptr) operand.data = staging.in(operand.data, bytes(operand.strides, operand.dtype));
  }
  map.out = staging.out(map.out, bytes(map.out_strides, map.out_dtype));
  staging.run(kernel);
}

enum class Way : uint8_t { kGenerated, kGeneratedInPlace, kUnfused };

// In place, each output starts as the input of the same number, and replaces it.
void check_against_plain_kernels(OneGpu& one, RandomKernel<FusedKernel> fused, Way way) {
  RandomKernel<FusedKernel> plain = fused;
  run_unfused(plain, [&](const Kernel& kernel) { run_plain_kernel(one.device, kernel); });
  if (way == Way::kGeneratedInPlace) fused.outputs = fused.inputs;
  Staging staging(one.device);
  FusedKernel kernel = staging.bind(fused);
  if (way == Way::kGeneratedInPlace) std::ranges::copy(kernel.outputs, kernel.inputs.begin());
  if (way != Way::kUnfused) {
    one.device.prepare(kernel, 1);
    CHECK((one.gpu.generated.launch_of(kernel).has_value() || !cuda::nvrtc_matches_build()));
  }
  staging.run(kernel);
  CHECK(first_different_bits(fused.outputs, plain.outputs) == "");
}

// Builds a computation over [rows, length], whose inputs are between 0 and 2.
struct RowsBuilder {
  RowsBuilder(DType type, int64_t rows, int64_t length) : type(type) { computation.shape = {rows, length}; }

  int add(FusedNode node) {
    node.dtype = type;
    node.arithmetic = arithmetic_type(type);
    computation.nodes.push_back(node);
    return static_cast<int>(computation.nodes.size()) - 1;
  }
  HostTensor add_tensor(std::vector<FusedComputation::Tensor>& tensors, bool is_per_row) const {
    const int64_t length = is_per_row ? 1 : computation.shape[1];
    tensors.push_back({type, {length, is_per_row ? 0 : 1}});
    return HostTensor::zeros(type, {computation.shape[0] * length});
  }
  int load(bool is_per_row) {
    HostTensor& tensor = made.inputs.emplace_back(add_tensor(computation.inputs, is_per_row));
    for (int64_t i = 0; i < tensor.shape[0]; ++i)
      store_element(type, tensor.bytes.data(), i, 1 + std::sin(1.0 + i + is_per_row));
    return add(
        {.kind = FusedNode::kLoad, .is_per_row = is_per_row, .argument = static_cast<int>(made.inputs.size()) - 1});
  }
  int map(ElementwiseOp formula, std::array<int, 3> operands, bool is_per_row = false) {
    std::fill(operands.begin() + operand_count(formula), operands.end(), -1);
    return add({.kind = FusedNode::kElementwise, .is_per_row = is_per_row, .formula = formula, .operands = operands});
  }
  int reduce(ReduceOp op, int operand) {
    computation.reduces_rows = true;
    return add({.kind = FusedNode::kReduce, .is_per_row = true, .op = op, .operands = {operand, -1, -1}});
  }
  RandomKernel<FusedKernel> storing(std::initializer_list<int> nodes) {
    for (const int node : nodes) {
      computation.nodes[node].output = static_cast<int>(made.outputs.size());
      made.outputs.push_back(add_tensor(computation.outputs, computation.nodes[node].is_per_row));
    }
    made.kernel.computation = std::make_shared<FusedComputation>(computation);
    return made;
  }

  DType type;
  FusedComputation computation;
  RandomKernel<FusedKernel> made;
};

TEST_CASE("kernel: a fused kernel without NVRTC gives the bits of its plain kernels, also in pieces") {
  on_each_machine({1}, [] {
    OneGpu one(4 * kSmallScratchBytes);
    for (unsigned seed = 0; seed < 60; ++seed) {
      CAPTURE(seed);
      RandomKernel<FusedKernel> fused = random_fused(seed, 20'000);
      const FusedComputation& computation = *fused.kernel.computation;
      if (computation.reduces_rows && computation.shape.back() > 2048) fused = random_fused(seed, 2048);
      check_against_plain_kernels(one, fused, Way::kUnfused);
    }
  });
}

TEST_CASE("generated: random kernels give the bits of their plain kernels") {
  const AlwaysGenerating always;
  on_each_machine({1}, [] {
    OneGpu one;
    for (unsigned seed = 0; seed < 12; ++seed) {
      CAPTURE(seed);
      check_against_plain_kernels(one, random_fused(seed, 11'000), Way::kGenerated);
    }
  });
}

TEST_CASE("generated: so does every formula") {
  const AlwaysGenerating always;
  on_each_machine({1}, [] {
    OneGpu one;
    for (const DType type : {DType::kF32, DType::kF64}) {
      // With rows of 3, a thread takes one element, which keeps the code short.
      RowsBuilder builder(type, 300, 3);
      const int x = builder.load(false);
      const int y = builder.load(true);
      int total = x;
      for (const ElementwiseInfo& formula : kElementwiseOps) {
        total = builder.map(ElementwiseOp::kAdd, {total, builder.map(formula.op, {x, y, x})});
      }
      builder.computation.nodes[y].is_per_row = false;  // nothing is reduced
      check_against_plain_kernels(one, builder.storing({total}), Way::kGenerated);
    }
  });
}

TEST_CASE("generated: so does a softmax in place, with rows in registers, or partly in shared memory") {
  const AlwaysGenerating always;
  on_each_machine({1}, [] {
    OneGpu one;
    for (const auto& [type, length] :
         {std::pair(DType::kF16, 50), std::pair(DType::kBF16, 4096), std::pair(DType::kF32, 70'001)}) {
      using enum ElementwiseOp;
      RowsBuilder builder(type, 3, length);
      CAPTURE(builder.computation.shape[1]);
      const int x = builder.load(false);
      const int extra = builder.load(true);
      const int terms = builder.map(kExp, {builder.map(kSub, {x, builder.reduce(ReduceOp::kMax, x)})});
      const int sum = builder.map(kAdd, {builder.reduce(ReduceOp::kSum, terms), extra}, true);
      check_against_plain_kernels(one, builder.storing({builder.map(kDiv, {terms, sum}), sum}), Way::kGeneratedInPlace);
    }
  });
}

// A GPU takes it for granted that what it skips is finite.
void make_finite_if_causal(RandomKernel<AttentionKernel>& attention) {
  const AttentionOptions& options = attention.kernel.problem->options;
  if (!options.is_causal || options.masked_score > -1e5) return;
  for (HostTensor& input : attention.inputs) {
    for (size_t i = 0; i < input.bytes.size() / byte_size(input.dtype); ++i) {
      if (!(load_element<double>(input.dtype, input.bytes.data(), i) < INFINITY))
        store_element(input.dtype, input.bytes.data(), i, 0.0);
    }
  }
}

void check_attention(OneGpu& one, unsigned seed, int64_t length) {
  CAPTURE(seed);
  const bool is_backward = seed % 2 == 1;
  RandomKernel<AttentionKernel> attention = random_attention(seed, length, is_backward);
  make_finite_if_causal(attention);
  RandomKernel<AttentionKernel> again = attention;
  for (RandomKernel<AttentionKernel>* run : {&attention, &again}) {
    if (run == &again && seed % 8 > 1) break;
    Staging staging(one.device);
    const AttentionKernel kernel = staging.bind(*run);
    staging.run(is_backward ? Kernel(AttentionGradKernel{kernel}) : Kernel(kernel));
    if (run == &again) CHECK(first_different_bits(again.outputs, attention.outputs) == "");
  }
  CHECK(first_wrong_element(attention) == "");
}

TEST_CASE("kernel: attention and its gradients are those of the formula, and the same on every run") {
  on_each_machine({1}, [] {
    OneGpu one;
    for (unsigned seed = 0; seed < 120; ++seed) check_attention(one, seed, seed % 5 == 0 ? 300 : 50);
  });
}

TEST_CASE("kernel: so they are when the keys do not fit in one tile") {
  on_each_machine({1}, [] {
    OneGpu one(kSmallScratchBytes / 4);
    for (unsigned seed = 1000; seed < 1100; ++seed) check_attention(one, seed, 130);
  });
}

}  // namespace
}  // namespace spmdrun

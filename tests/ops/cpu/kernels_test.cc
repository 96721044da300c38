// What small graphs do not reach: every formula and type, lengths beyond a tile, rounding and faults.
#include "ops/cpu/kernels.h"

#include <cblas.h>
#include <doctest/doctest.h>

#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>
#include <vector>

#include "ops/cpu/tiles.h"
#include "ops/cpu/vector_width.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun {
namespace {

constexpr int64_t kLength = 2 * cpu::kTileLength + 37;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

HostTensor tensor_of(DType dtype, const std::vector<double>& values) {
  HostTensor tensor = HostTensor::zeros(dtype, {static_cast<int64_t>(values.size())});
  for (int64_t i = 0; i < tensor.shape[0]; ++i) store_element(dtype, tensor.bytes.data(), i, values[i]);
  return tensor;
}

template <class T = double>
T element(const HostTensor& tensor, int64_t i) {
  return load_element<T>(tensor.dtype, tensor.bytes.data(), i);
}

// Ordinary numbers of both signs, with the awkward ones among them.
HostTensor samples(DType dtype, int64_t count, int seed) {
  const std::vector<double> awkward = {0,  -0.0, 1,   -1,   2,    0.5,   -2.5,      1e-40,      1e-20,
                                       30, -30,  100, -100, 1e30, -1e30, kInfinity, -kInfinity, kNaN};
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) {
    const auto turn = static_cast<size_t>(seed == 0 ? i : i / static_cast<int64_t>(awkward.size()));
    values[i] = i < 400 ? awkward[turn % awkward.size()] : 12 * std::sin(static_cast<double>(i * (seed + 3)));
  }
  return tensor_of(dtype, values);
}

ElementwiseKernel map_of(ElementwiseOp formula, DType arithmetic, const std::vector<HostTensor>& operands,
                         HostTensor& out) {
  ElementwiseKernel kernel{formula, arithmetic, 1, {out.shape[0]}, {}, out.bytes.data(), out.dtype, {1}};
  for (size_t i = 0; i < operands.size(); ++i) kernel.operands[i] = {operands[i].bytes.data(), operands[i].dtype, {1}};
  return kernel;
}

template <class T>
bool is_close(ElementwiseOp formula, T got, T want) {
  if (got == want || (got != got && want != want)) return true;
  if constexpr (std::is_floating_point_v<T>) {
    // Vector maths may differ from the C library's in the last places. The slopes of gelu cross zero by cancelling.
    const bool cancels = formula == ElementwiseOp::kGeluSlope || formula == ElementwiseOp::kGeluTanhSlope;
    const T scale = std::max<T>(std::fabs(want), cancels ? 1 : std::numeric_limits<T>::min());
    return needs_floats(formula) && formula != ElementwiseOp::kDiv &&
           std::fabs(got - want) <= 8 * std::numeric_limits<T>::epsilon() * scale;
  }
  return false;
}

TEST_CASE_TEMPLATE("each formula gives what it gives one element at a time", T, float, double, int64_t) {
  const DType dtype = cpu::kDTypeOf<T>;
  const std::vector<HostTensor> operands = {samples(dtype, kLength, 0), samples(dtype, kLength, 1),
                                            samples(dtype, kLength, 2)};
  for (int index = 0; index < kElementwiseOpCount; ++index) {
    const auto formula = static_cast<ElementwiseOp>(index);
    HostTensor out = HostTensor::zeros(dtype, {kLength});
    const KernelFault fault = cpu::run(map_of(formula, dtype, operands, out));
    CHECK((fault.kind == KernelFault::kDivisionByZero) == divides_by_zero(formula, T{0}));
    for (int64_t i = 0; i < kLength; ++i) {
      const T a = element<T>(operands[0], i);
      const T want = apply(formula, a, element<T>(operands[1], i), element<T>(operands[2], i));
      const T got = element<T>(out, i);
      if (!is_close(formula, got, want)) FAIL(name_of(formula), " of ", a, " gave ", got, ", not ", want);
    }
  }
}

TEST_CASE("an element's outcome does not depend on where in the tensor it lies") {
  for (int index = 0; index < kElementwiseOpCount; ++index) {
    const std::vector<HostTensor> operands(3, tensor_of(DType::kF32, std::vector<double>(45, 0.7321)));
    HostTensor out = HostTensor::zeros(DType::kF32, {45});
    cpu::run(map_of(static_cast<ElementwiseOp>(index), DType::kF32, operands, out));
    CHECK(out.bytes == tensor_of(DType::kF32, std::vector<double>(45, element(out, 0))).bytes);
  }
}

TEST_CASE("casts between every two types, with and without strides") {
  for (int from = 0; from < kDTypeCount; ++from) {
    for (int to = 0; to < kDTypeCount; ++to) {
      const std::vector<HostTensor> in = {samples(static_cast<DType>(from), 2 * kLength, 0)};
      for (const int64_t stride : {0, 1, 2}) {
        HostTensor got = HostTensor::zeros(static_cast<DType>(to), {kLength});
        HostTensor want = got;
        ElementwiseKernel kernel = map_of(ElementwiseOp::kCopy, DType::kF64, in, got);
        kernel.operands[0].strides[0] = stride;
        cpu::run(kernel);
        for (int64_t i = 0; i < kLength; ++i)
          store_element(want.dtype, want.bytes.data(), i, element(in[0], i * stride));
        CHECK(got.bytes == want.bytes);
      }
    }
  }
}

TEST_CASE("rows, columns and numbers broadcast, over short rows and long") {
  for (const int64_t columns : {int64_t{3}, int64_t{64}, kLength}) {
    const int64_t rows = 3 * kLength / columns;
    const std::vector<HostTensor> in = {samples(DType::kBool, rows, 0), samples(DType::kI32, columns, 0)};
    HostTensor out = HostTensor::zeros(DType::kI64, {rows * columns});
    const ElementwiseKernel kernel{ElementwiseOp::kWhere,
                                   DType::kI64,
                                   2,
                                   {rows, columns},
                                   {{in[0].bytes.data(), DType::kBool, {1, 0}},
                                    {in[1].bytes.data(), DType::kI32, {0, 1}},
                                    {nullptr, DType::kI64, {}, 0, 77}},
                                   out.bytes.data(),
                                   DType::kI64,
                                   {columns, 1}};
    cpu::run(kernel);
    int64_t wrong = 0;
    for (int64_t i = 0; i < rows * columns; ++i) {
      wrong += element(out, i) != (element(in[0], i / columns) != 0 ? element(in[1], i % columns) : 77) ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("long sums stay exact where a running total would drift") {
  constexpr int64_t kCount = 3'000'000;
  const HostTensor tenths = tensor_of(DType::kF32, std::vector<double>(kCount, 0.1));
  for (const int64_t inner : {1, 3}) {
    HostTensor out = HostTensor::zeros(DType::kF32, {inner});
    cpu::run(ReduceKernel{
        ReduceOp::kSum, {1, kCount / inner, inner}, tenths.bytes.data(), DType::kF32, out.bytes.data(), DType::kF32});
    CHECK(element(out, inner - 1) * static_cast<double>(inner) == doctest::Approx(0.1 * kCount).epsilon(1e-6));
  }
}

TEST_CASE("max and min find an extreme, or a NaN, wherever it is") {
  for (const int64_t place : {int64_t{0}, int64_t{31}, int64_t{40}, cpu::kTileLength, kLength - 1}) {
    for (const auto& [op, odd] : std::vector<std::pair<ReduceOp, double>>{
             {ReduceOp::kMax, 5}, {ReduceOp::kMin, -5}, {ReduceOp::kMax, kNaN}, {ReduceOp::kMin, kNaN}}) {
      std::vector<double> values(kLength, 1);
      values[place] = odd;
      const HostTensor in = tensor_of(DType::kF32, values);
      HostTensor out = HostTensor::zeros(DType::kF32, {1});
      cpu::run(ReduceKernel{op, {1, kLength, 1}, in.bytes.data(), DType::kF32, out.bytes.data(), DType::kF32});
      CHECK(is_close(ElementwiseOp::kCopy, element(out, 0), odd));
    }
  }
}

TEST_CASE("a running sum of 16-bit floats is kept in f32") {
  const HostTensor ones = tensor_of(DType::kBF16, std::vector<double>(1024, 1));
  for (const int64_t inner : {1, 2}) {
    HostTensor out = ones;
    cpu::run(ScanKernel{DType::kBF16, {1, 1024 / inner, inner}, false, ones.bytes.data(), out.bytes.data()});
    CHECK(element<int64_t>(out, 1023) == 1024 / inner);
  }
}

TEST_CASE("topk puts NaN first and breaks ties by index") {
  const HostTensor in = tensor_of(DType::kF32, {1, 7, kNaN, 7, -kInfinity});
  std::vector<int64_t> order(5);
  cpu::run(TopKKernel{DType::kF32, {1, 5, 1}, 5, in.bytes.data(), order.data()});
  CHECK(order == std::vector<int64_t>{2, 1, 3, 0, 4});
}

TEST_CASE("an index out of range is reported, and touches nothing") {
  const HostTensor in = tensor_of(DType::kF32, {1, 2, 3});
  const std::vector<int64_t> indices = {2, INT64_MIN, 3};
  HostTensor out = tensor_of(DType::kF32, {9, 9, 9, 9});
  const IndexKernel kernel{DType::kF32, {1, 3, 1}, 3, indices.data(), false, 0, 3, in.bytes.data(), out.bytes.data()};
  const KernelFault fault = cpu::run(TakeKernel{kernel});
  CHECK(fault.kind == KernelFault::kIndexOutOfRange);
  CHECK(fault.index == INT64_MIN);
  CHECK(fault.limit == 3);
  CHECK(out.bytes == tensor_of(DType::kF32, {3, 0, 0, 9}).bytes);
  CHECK(cpu::run(ScatterAddKernel{kernel}).kind == KernelFault::kIndexOutOfRange);
  CHECK(out.bytes == tensor_of(DType::kF32, {0, 0, 1, 9}).bytes);
}

TEST_CASE("OpenBLAS has kernels for our own vectors, and chooses for itself where we have none") {
  if (cpu::vector_width() == cpu::Width::kPlain) {
    CHECK(std::getenv("OPENBLAS_CORETYPE") == nullptr);
  } else {
    const std::string_view kernels = openblas_get_corename();
    CHECK(kernels == (cpu::vector_width() == cpu::Width::kAvx512 ? "SkylakeX" : "Haswell"));
  }
}

}  // namespace
}  // namespace spmdrun

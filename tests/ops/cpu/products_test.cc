#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "ops/cpu/gemm.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/onednn.h"
#include "ops/cpu/vector_width.h"
#include "ops/ir/host_tensor.h"

namespace spmdrun {
namespace {

using Multiply = std::function<void(const cpu::Product&)>;

// Small integers, whose sums are exact in f32 in any order, and would not be in 16 bits.
HostTensor integer_matrix(DType dtype, int64_t rows, int64_t columns, int64_t stride, std::mt19937& random) {
  HostTensor matrix = HostTensor::zeros(dtype, {(rows - 1) * stride + columns});
  for (int64_t i = 0; i < matrix.shape[0]; ++i) {
    store_element(dtype, matrix.bytes.data(), i, static_cast<float>(random() % 9) - 3);
  }
  return matrix;
}

// Each bit of `transposes` is a factor's. Every matrix has a gap after each row.
void check_product(const Multiply& multiply, DType dtype, int64_t m, int64_t n, int64_t k, int transposes,
                   int64_t gap = 3) {
  INFO(name_of(dtype), " ", m, " x ", n, " x ", k, ", transposes ", transposes);
  std::mt19937 random(m + n + k + transposes);
  std::vector<HostTensor> storage;
  const auto factor = [&](int64_t rows, int64_t columns, bool transposed) -> cpu::Factor {
    if (transposed) std::swap(rows, columns);
    storage.push_back(integer_matrix(dtype, rows, columns, columns + 3, random));
    return {{dtype, storage.back().bytes.data(), columns + 3}, transposed};
  };
  const cpu::Factor a = factor(m, k, (transposes & 1) != 0);
  const cpu::Factor b = factor(k, n, (transposes & 2) != 0);
  HostTensor out = HostTensor::zeros(dtype, {m * (n + gap)});
  const double unwritten = is_float(dtype) ? NAN : 77;
  for (int64_t i = 0; i < out.shape[0]; ++i) store_element(dtype, out.bytes.data(), i, unwritten);
  multiply({m, n, k, a, b, {dtype, out.bytes.data(), n + gap}});

  const auto at = [dtype](const cpu::Factor& matrix, int64_t i, int64_t j) {
    return load_element<double>(dtype, matrix.from(i, j).stored.data, 0);
  };
  const int64_t step = 1 + m * n * k / 20'000;
  for (int64_t i = out.shape[0] - 1 - gap; i >= 0; i -= 1 + static_cast<int64_t>(random() % step)) {
    double want = i % (n + gap) < n ? 0 : unwritten;
    for (int64_t l = 0; l < k && i % (n + gap) < n; ++l) want += at(a, i / (n + gap), l) * at(b, l, i % (n + gap));
    const double got = load_element<double>(dtype, out.bytes.data(), i);
    if (std::isnan(want) ? !std::isnan(got) : got != as_stored(dtype, want))
      FAIL("element ", i, " is ", got, ", not ", want);
  }
}

TEST_CASE("products in blocks are right at every edge of a tile or a block") {
  for (int transposes = 0; transposes < 4; ++transposes) {
    for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
      for (int64_t m = 1; m < 15; m += 2) {
        check_product(cpu::multiply_in_blocks, dtype, m + transposes % 2, 8 * m + transposes / 2 * 9, 21 - m,
                      transposes);
      }
    }
    const DType dtype = transposes % 3 == 0 ? DType::kF32 : DType::kBF16;
    check_product(cpu::multiply_in_blocks, dtype, 4300, 16, 3, transposes);
    check_product(cpu::multiply_in_blocks, dtype, 7, transposes == 1 ? 1040 : 144, 1030, transposes);
  }
}

TEST_CASE("oneDNN's products are right, when they are prepared and when they are found again") {
  const Multiply matmul = [](const cpu::Product& product) { REQUIRE(cpu::multiply_with_onednn_matmul(product)); };
  const Multiply sgemm = [](const cpu::Product& product) { REQUIRE(cpu::multiply_with_onednn_sgemm(product)); };
  for (int transposes = 0; transposes < 8; ++transposes) {
    check_product(sgemm, DType::kF32, 37, 50, 29, transposes);
    check_product(matmul, DType::kF32, 37, 37, 37, transposes);
  }
  std::thread(check_product, matmul, DType::kF32, 37, 37, 37, 0, 0).join();
}

TEST_CASE(
    "oneDNN takes products of bf16 where the processor has the instructions, and is right or declines elsewhere") {
  const Multiply matmul = [](const cpu::Product& product) {
    if (cpu::multiply_with_onednn_matmul(product)) return;
    CHECK(!(cpu::has_bf16_instructions() && product.out.stride == product.n && !product.a.transposed &&
            !product.b.transposed));
    cpu::multiply_in_blocks(product);
  };
  for (int transposes = 0; transposes < 8; ++transposes) {
    check_product(matmul, DType::kBF16, 37, 50, 1501, transposes, transposes / 4);
  }
}

TEST_CASE("a product is right in each method that may take it, and reads nothing of its result") {
  const Multiply kernel = [](const cpu::Product& product) {
    const auto operand = [](const cpu::Factor& factor) {
      return MatrixOperand{factor.stored.data, factor.transposed, factor.stored.stride};
    };
    cpu::run(MatmulKernel{product.out.dtype, 1, product.m, product.n, product.k, operand(product.a), operand(product.b),
                          product.out.data});
  };
  for (int transposes = 0; transposes < 4; ++transposes) {
    check_product(kernel, DType::kF32, 401, 419, 409, transposes, 0);
    check_product(kernel, DType::kF32, 29, 48, 31, transposes, 0);
    check_product(kernel, DType::kBF16, 251, 263, 257, transposes, 0);
    for (const DTypeInfo& type : kDTypes) {
      if (type.type == DType::kBool || type.type == DType::kU8 || is_float8(type.type)) continue;
      check_product(kernel, type.type, 2, 3, 5, transposes, 0);
      check_product(kernel, type.type, 1, 13, 7, transposes, 0);
    }
  }
}

TEST_CASE("a large product of bf16 does not take a subnormal factor for zero") {
  constexpr int64_t kSide = 256;
  std::vector<uint16_t> a(kSide * kSide);
  a.back() = to_bf16(0x1p-130F);
  const std::vector<uint16_t> b(kSide * kSide, to_bf16(0x1p100F));
  std::vector<uint16_t> out(kSide * kSide);
  CHECK(cpu::has_subnormal_bf16({DType::kBF16, a.data(), kSide}, kSide, kSide));
  CHECK(!cpu::has_subnormal_bf16({DType::kBF16, a.data(), kSide}, kSide, kSide - 1));
  cpu::run(MatmulKernel{
      DType::kBF16, 1, kSide, kSide, kSide, {a.data(), false, kSide}, {b.data(), false, kSide}, out.data()});
  CHECK(from_bf16(out.back()) == 0x1p-30F);
}

}  // namespace
}  // namespace spmdrun

// Every kernel, in every type, against the CPU's.
#include <doctest/doctest.h>

#include <cmath>
#include <string>
#include <vector>

#include "ops/cuda/launches.h"
#include "tests/interpreter/backends/cuda/kernel_bench.h"
#include "tests/interpreter/backends/cuda/machines.h"

namespace spmdrun {
namespace {

using Base = KernelBench::Base;
using Region = KernelBench::Region;

void for_each_type(const std::function<void(KernelBench&, DType)>& test) {
  on_each_machine({1}, [&] {
    KernelBench bench;
    for (int type = 0; type < kDTypeCount; ++type) {
      INFO(std::string(name_of(static_cast<DType>(type))));
      test(bench, static_cast<DType>(type));
    }
  });
}

int64_t elements(const Lines& lines) { return lines.outer * lines.length * lines.inner; }

const std::vector<double> kAwkward = {0,  -0.0, 1,     -1,  2,    0.5, -0.5,     2.5,       -3.25, 7,
                                      -7, 1e-3, 19.75, 127, -128, 3e9, INFINITY, -INFINITY, NAN};

// Every pair of awkward values, as a row against a column.
void compare_formula(KernelBench& bench, DType type, ElementwiseOp formula) {
  const auto n = static_cast<int64_t>(kAwkward.size());
  const Region values = bench.tensor(type, kAwkward);
  const Region out = bench.result(is_comparison(formula) ? DType::kBool : type, n * n);
  const bool is_exact = formula == ElementwiseOp::kDiv || (!needs_floats(formula) && formula != ElementwiseOp::kPow);
  bench.compare(
      [&](Base at) {
        return ElementwiseKernel{formula,
                                 arithmetic_type(type),
                                 2,
                                 {n, n},
                                 {{at(values), type, {0, 1}}, {at(values), type, {1, 0}}, {.real = 5, .integer = 5}},
                                 at(out),
                                 out.dtype,
                                 {n, 1}};
      },
      out, is_exact ? 0 : 16, 1);
  const bool divides = formula == ElementwiseOp::kFloorDiv || formula == ElementwiseOp::kMod;
  CHECK(bench.fault() == (divides && !is_float(type) ? KernelFault::kDivisionByZero : KernelFault::kNone));
}

TEST_CASE("kernel: every formula") {
  for_each_type([](KernelBench& bench, DType type) {
    for (int index = 0; index < kElementwiseOpCount; ++index) {
      const auto formula = static_cast<ElementwiseOp>(index);
      INFO(std::string(name_of(formula)));
      if (is_float(type) || !needs_floats(formula)) compare_formula(bench, type, formula);
    }
  });
}

TEST_CASE("kernel: every cast") {
  for_each_type([](KernelBench& bench, DType from) {
    for (int to = 0; to < kDTypeCount; ++to) {
      CAPTURE(to);
      const Region in = bench.tensor(from, kAwkward);
      const Region out = bench.result(static_cast<DType>(to), in.count);
      bench.compare(
          [&](Base at) {
            return ElementwiseKernel{ElementwiseOp::kCopy,
                                     arithmetic_type(from),
                                     1,
                                     {in.count},
                                     {{at(in), from, {1}}},
                                     at(out),
                                     out.dtype,
                                     {1}};
          },
          out);
    }
  });
}

TEST_CASE("kernel: strides, windows, scalars and results in place") {
  const std::vector<ElementwiseKernel> layouts = {
      {.ndim = 0},
      {.ndim = 3, .shape = {4, 5, 6}, .operands = {{.strides = {30, 6, 1}}}, .out_strides = {30, 6, 1}},
      {.ndim = 3, .shape = {4, 5, 6}, .operands = {{.strides = {1, 4, 20}}}, .out_strides = {30, 6, 1}},
      {.ndim = 4, .shape = {2, 1, 3, 5}, .operands = {{.strides = {0, 99, 5, 1}}}, .out_strides = {60, 7, 10, 1}},
      {.ndim = 4, .shape = {2, 3, 4, 5}, .operands = {{.strides = {3, 1, 0, 0}}}, .out_strides = {60, 20, 5, 1}},
  };
  for_each_type([&](KernelBench& bench, DType type) {
    for (size_t layout = 0; layout <= layouts.size(); ++layout) {
      CAPTURE(layout);
      const bool in_place = layout == layouts.size();
      const Region in = bench.random(type, 120, -50, 50);
      const Region out = in_place ? in : bench.random(type, 120, 0, 9);
      bench.compare(
          [&](Base at) {
            ElementwiseKernel map = layouts[in_place ? 1 : layout];
            map.formula = ElementwiseOp::kSub;
            map.arithmetic = arithmetic_type(type);
            map.operands[0].data = at(in);
            map.operands[0].dtype = map.out_dtype = type;
            map.operands[1] = {.real = 3, .integer = 3};
            map.out = at(out);
            return map;
          },
          out);
    }
  });
}

TEST_CASE("kernel: transposes, with partial tiles, batches and casts") {
  const std::vector<ElementwiseKernel> layouts = {
      {.ndim = 2, .shape = {33, 70}, .operands = {{.strides = {1, 33}}}, .out_strides = {70, 1}},
      {.ndim = 3, .shape = {17, 3, 40}, .operands = {{.strides = {1, 680, 17}}}, .out_strides = {120, 40, 1}},
      {.ndim = 3, .shape = {2, 32, 16}, .operands = {{.strides = {0, 16, 1}}}, .out_strides = {600, 1, 35}},
  };
  for_each_type([&](KernelBench& bench, DType type) {
    for (ElementwiseKernel copy : layouts) {
      CAPTURE(copy.shape[0]);
      const Region in = bench.random(type, 2310, -500, 500, 7);
      const Region out = bench.result(copy.shape[0] == 17 ? DType::kBF16 : type, 2310);
      bench.compare(
          [&](Base at) {
            copy.arithmetic = arithmetic_type(type);
            copy.operands[0].data = at(in);
            copy.operands[0].dtype = type;
            copy.out = at(out);
            copy.out_dtype = out.dtype;
            CHECK(std::holds_alternative<cuda::TransposeBody>(cuda::launch_of(copy).body));
            return copy;
          },
          out);
    }
  });
}

TEST_CASE("kernel: iota, also with more elements than a grid has threads") {
  on_each_machine({1}, [] {
    KernelBench bench;
    for (const int64_t count : {int64_t{1}, cuda::kBlockThreads * cuda::kMaxBlocks + 3}) {
      const Region out = bench.result(DType::kI64, count);
      bench.compare([&](Base at) { return IotaKernel{count, at.integers(out)}; }, out);
    }
  });
}

const std::vector<Lines> kLines = {{1, 1, 1}, {3, 7, 5}, {2, 64, 1}, {1, 333, 3}, {2, 5003, 1}, {300, 2, 1}};

TEST_CASE("kernel: reductions") {
  std::vector<Lines> shapes = kLines;
  shapes.insert(shapes.end(), {{2, 0, 3}, {1, 70001, 1}});
  for_each_type([&](KernelBench& bench, DType type) {
    for (const Lines& lines : shapes) {
      for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}) {
        INFO(std::string(name_of(op)), " of ", lines.length);
        const Region in = bench.random(type, elements(lines), -100, 101);  // sums are exact in any order
        const Region out = bench.result(lines.inner == 5 ? arithmetic_type(type) : type, lines.outer * lines.inner);
        bench.compare([&](Base at) { return ReduceKernel{op, lines, at(in), type, at(out), out.dtype}; }, out);
      }
    }
  });
}

TEST_CASE("kernel: sums keep their precision, their infinities and their NaNs") {
  on_each_machine({1}, [] {
    KernelBench bench;
    for (const double odd_one : {0.1, 1e9, double{INFINITY}, double{NAN}}) {
      for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax, ReduceOp::kMin}) {
        CAPTURE(odd_one);
        std::vector<double> values(300000, 0.1);
        values[4321] = odd_one;
        const Region in = bench.tensor(DType::kF32, values);
        const Region out = bench.result(DType::kF32, 1);
        bench.compare(
            [&](Base at) {
              return ReduceKernel{op, {1, in.count, 1}, at(in), in.dtype, at(out), out.dtype};
            },
            out, 16);
      }
    }
  });
}

TEST_CASE("kernel: running sums") {
  std::vector<Lines> shapes = kLines;
  shapes.push_back({2, 25001, 1});
  for_each_type([&](KernelBench& bench, DType type) {
    for (const Lines& lines : shapes) {
      for (const bool reverse : {false, true}) {
        CAPTURE(lines.length);
        const Region in = bench.random(type, elements(lines), -100, 101);
        const Region out = bench.result(type, in.count);
        bench.compare([&](Base at) { return ScanKernel{type, lines, reverse, at(in), at(out)}; }, out);
      }
    }
  });
}

TEST_CASE("kernel: topk, with ties and NaNs") {
  for_each_type([](KernelBench& bench, DType type) {
    if (is_float8(type)) return;  // verify_graph() allows no sort, product or put in these
    const auto compare = [&](const Region& in, const Lines& lines, int64_t k) {
      INFO(k, " of ", lines.length);
      const Region out = bench.result(DType::kI64, lines.outer * k * lines.inner);
      bench.compare([&](Base at) { return TopKKernel{type, lines, k, at(in), at.integers(out)}; }, out);
    };
    for (const Lines& lines : kLines) {
      for (const int64_t k : {int64_t{1}, (lines.length + 9) / 10, lines.length}) {
        compare(bench.random(type, elements(lines), -100, 101), lines, k);
      }
    }
    std::vector<double> values;
    for (int copy = 0; copy < 9; ++copy) values.insert(values.end(), kAwkward.begin(), kAwkward.end());
    const Region in = bench.tensor(type, values);
    compare(in, {1, in.count, 1}, in.count - 3);
  });
}

TEST_CASE("kernel: topk of more than the scratch holds") {
  on_each_machine({1}, [] {
    KernelBench bench(2 * kSmallScratchBytes);
    for (const Lines& lines : {Lines{1, 7001, 2}, Lines{4, 1100, 1}, Lines{30, 50, 3}}) {
      for (const int64_t k : {int64_t{3}, lines.length / 8, lines.length / 2, lines.length}) {
        INFO(k, " of ", lines.length);
        const Region in = bench.random(DType::kF32, elements(lines), -1000, 1000);
        const Region out = bench.result(DType::kI64, lines.outer * k * lines.inner);
        bench.compare([&](Base at) { return TopKKernel{in.dtype, lines, k, at(in), at.integers(out)}; }, out);
      }
    }
  });
}

struct ProductCase {
  int64_t batch, m, n, k;
  int64_t padding = 0;  // after each stored row
  bool shares_b = false;
};

void compare_product(KernelBench& bench, DType type, const ProductCase& shape, bool a_transposed, bool b_transposed) {
  const auto layout = [&](bool transposed, int64_t rows, int64_t columns) {
    if (transposed) std::swap(rows, columns);
    const int64_t leading = rows == 1 || columns == 0 ? 1 : columns + shape.padding;
    return MatrixOperand{nullptr, transposed, leading, rows * (columns + shape.padding)};
  };
  MatrixOperand a = layout(a_transposed, shape.m, shape.k);
  MatrixOperand b = layout(b_transposed, shape.k, shape.n);
  // These have more bits than TF32 keeps.
  const Region left = bench.random(type, shape.batch * a.batch_stride, -9000, 9000, is_float(type) ? 9000 : 1);
  const Region right = bench.random(type, shape.batch * b.batch_stride, -9000, 9000, is_float(type) ? 9000 : 1);
  if (shape.shares_b) b.batch_stride = 0;
  const Region out = bench.result(type, shape.batch * shape.m * shape.n);
  bench.compare(
      [&](Base at) {
        a.data = at(left);
        b.data = at(right);
        return MatmulKernel{type, shape.batch, shape.m, shape.n, shape.k, a, b, at(out)};
      },
      out, 4, static_cast<double>(shape.k));
}

TEST_CASE("kernel: products") {
  const std::vector<ProductCase> shapes = {{1, 1, 1, 1},    {1, 3, 4, 5},          {1, 1, 7, 9},
                                           {1, 7, 1, 9},    {2, 5, 3, 1},          {2, 3, 4, 0},
                                           {3, 4, 6, 5, 2}, {4, 2, 3, 8, 0, true}, {1, 32, 40, 72}};
  for_each_type([&](KernelBench& bench, DType type) {
    if (is_float8(type)) return;
    for (const ProductCase& shape : shapes) {
      for (int transposes = 0; transposes < 4; ++transposes) {
        INFO(shape.batch, " of ", shape.m, " by ", shape.n, " by ", shape.k, ", transposes ", transposes);
        compare_product(bench, type, shape, (transposes & 1) != 0, (transposes & 2) != 0);
      }
    }
  });
}

void compare_indexing(KernelBench& bench, IndexKernel kernel, bool puts, const Region& indices) {
  const int64_t taken = kernel.table.outer * kernel.entries * kernel.table.inner;
  // Sevenths round, so entries that were put in another order would give other bits.
  const Region in = bench.random(kernel.dtype, puts ? taken : elements(kernel.table), -100, 100, 7);
  const Region out = bench.result(kernel.dtype, puts ? elements(kernel.table) : taken);
  bench.compare(
      [&](Base at) -> Kernel {
        kernel.indices = at.integers(indices);
        kernel.in = at(in);
        kernel.out = at(out);
        if (puts) return ScatterAddKernel{kernel};
        return TakeKernel{kernel};
      },
      out);
}

TEST_CASE("kernel: take and put") {
  const std::vector<IndexKernel> cases = {
      {.table = {2, 5, 3}, .entries = 7, .limit = 5},
      {.table = {2, 5, 3}, .entries = 4, .per_element = true, .limit = 5},
      {.table = {1, 4, 2}, .entries = 30, .first = 3, .limit = 11},
      {.table = {1, 13, 2}, .entries = 300, .limit = 13},
      {.table = {2, 6, 3}, .entries = 50, .per_element = true, .first = 2, .limit = 11},
  };
  for_each_type([&](KernelBench& bench, DType type) {
    for (const bool puts : {false, true}) {
      if (puts && (is_half(type) || is_float8(type))) continue;
      for (IndexKernel kernel : cases) {
        INFO(kernel.entries, " entries, puts ", puts);
        kernel.dtype = type;
        const int64_t count = kernel.entries * (kernel.per_element ? kernel.table.outer * kernel.table.inner : 1);
        compare_indexing(bench, kernel, puts, bench.random(DType::kI64, count, 0, static_cast<int>(kernel.limit)));
        CHECK(bench.fault() == KernelFault::kNone);
      }
      for (const double bad : {-1.0, 5.0, 1e15}) {
        compare_indexing(bench, {.dtype = type, .table = {2, 5, 3}, .entries = 3, .limit = 5}, puts,
                         bench.tensor(DType::kI64, {4, bad, 0}));
        CHECK(bench.fault() == KernelFault::kIndexOutOfRange);
      }
    }
  });
}

TEST_CASE("kernel: put adds in the entries' order when they are more than the scratch holds, and finds a bad index") {
  on_each_machine({1}, [] {
    KernelBench bench(kSmallScratchBytes);
    for (const IndexKernel& kernel :
         {IndexKernel{.table = {2, 40, 2}, .entries = 2500, .limit = 40},
          IndexKernel{.table = {2, 9, 1}, .entries = 1500, .per_element = true, .limit = 9},
          IndexKernel{.table = {3, 9, 5}, .entries = 100, .per_element = true, .limit = 9}}) {
      CAPTURE(kernel.entries);
      const int64_t count = kernel.entries * (kernel.per_element ? kernel.table.outer * kernel.table.inner : 1);
      compare_indexing(bench, kernel, true, bench.random(DType::kI64, count, 0, static_cast<int>(kernel.limit)));
      CHECK(bench.fault() == KernelFault::kNone);
      compare_indexing(bench, kernel, true, bench.random(DType::kI64, count, -1, static_cast<int>(kernel.limit)));
      CHECK(bench.fault() == KernelFault::kIndexOutOfRange);
    }
  });
}

}  // namespace
}  // namespace spmdrun

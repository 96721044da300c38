// Each form that a rank computes alone, lowered and run, against the plain evaluator.
#include <doctest/doctest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun {
namespace {

void check_on_cpu(const Sketch& sketch, const std::vector<ValueId>& outputs) {
  check_run(sketch, outputs, *open_cpu_backend(sketch.mesh()));
}

// Calls `visit` with a replicated value of this shape, once for each order in which its dimensions can be stored.
void for_each_storage(DType dtype, const Shape& shape, const std::function<void(Sketch&, ValueId)>& visit) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    Shape stored(shape.size());
    for (size_t d = 0; d < shape.size(); ++d) stored[order[d]] = shape[d];
    Sketch sketch(mesh_of({3}));
    visit(sketch, sketch.permute(sketch.input(dtype, sketch.whole(stored)), order));
  } while (std::next_permutation(order.begin(), order.end()));
}

Shape shape_of(const std::string& letters) {
  const std::map<char, int64_t> sizes = {{'b', 2}, {'h', 3}, {'i', 5}, {'j', 7}, {'k', 4}, {'u', 1}, {'z', 0}};
  Shape shape;
  for (const char letter : letters) shape.push_back(sizes.at(letter));
  return shape;
}

int copies_in(const Sketch& sketch, ValueId output) {
  const auto backend = open_cpu_backend_on(sketch.mesh(), 1);
  WatchedBackend watched(*backend, sketch.mesh());
  int copies = 0;
  watched.on_launch = [&](int rank, const Kernel& kernel, int /*instruction*/) {
    copies += rank == 0 && std::holds_alternative<ElementwiseKernel>(kernel) ? 1 : 0;
  };
  run_job(sketch.job({output}), watched);
  return copies;
}

TEST_CASE("contractions, however their operands are stored") {
  const std::vector<op::DotGeneral> contractions = {
      {"ij", "jk", "ik"},      {"ij", "jk", "ki"}, {"bij", "bjk", "bik"}, {"bhij", "hjk", "bik"},
      {"bij", "jk", "bik"},    {"i", "i", ""},     {"i", "j", "ji"},      {"bi", "bi", "b"},
      {"bij", "bkj", "kbi"},   {"", "ij", "ij"},   {"iu", "uk", "ik"},    {"uj", "ju", "u"},
      {"iz", "zk", "ik"},      {"zj", "jk", "zk"}, {"ij", "j", "i"},      {"ijk", "kjh", "hi"},
      {"bhij", "bhjk", "bihk"}};
  for (const op::DotGeneral& contract : contractions) {
    for (const DType dtype : {DType::kF32, DType::kF16, DType::kI32}) {
      INFO(contract.a, ",", contract.b, "->", contract.out, " in ", name_of(dtype));
      for_each_storage(dtype, shape_of(contract.a), [&](Sketch& sketch, ValueId a) {
        const ValueId b = sketch.input(dtype, sketch.whole(shape_of(contract.b)));
        const Layout out = sketch.whole(shape_of(contract.out));
        check_on_cpu(sketch, {sketch.add(contract, {a, b}, dtype, out),
                              sketch.add(op::DotGeneral{contract.b, contract.a, contract.out}, {b, a}, dtype, out)});
      });
    }
  }
}

TEST_CASE("a product reads transposes where they lie") {
  Sketch sketch(mesh_of({1}));
  const ValueId a = sketch.input(DType::kF32, sketch.whole(shape_of("bji")));
  const ValueId b = sketch.input(DType::kF32, sketch.whole(shape_of("kbj")));
  const ValueId product = sketch.add(op::DotGeneral{"bij", "kbj", "bki"}, {sketch.permute(a, {0, 2, 1}), b},
                                     DType::kF32, sketch.whole(shape_of("bki")));
  CHECK(copies_in(sketch, product) == 0);
  CHECK(copies_in(sketch, sketch.permute(product, {2, 1, 0})) == 1);
}

TEST_CASE("an expanded operand is read through its strides, or copied for a product") {
  Sketch sketch(mesh_of({1}));
  const ValueId row = sketch.input(DType::kF64, sketch.whole({7}));
  const ValueId matrix = sketch.input(DType::kF64, sketch.whole({7, 4}));
  const ValueId rows =
      sketch.add(op::Elementwise{ElementwiseOp::kCopy, DType::kF64}, {row}, DType::kF64, sketch.whole({5, 7}));
  const ValueId batch =
      sketch.add(op::Elementwise{ElementwiseOp::kCopy, DType::kF64}, {matrix}, DType::kF64, sketch.whole({2, 7, 4}));
  check_on_cpu(sketch,
               {sketch.map(ElementwiseOp::kMul, {rows, rows}), rows,
                sketch.add(op::DotGeneral{"ij", "bjk", "bik"}, {rows, batch}, DType::kF64, sketch.whole({2, 5, 4})),
                sketch.add(op::Reduce{}, {batch}, DType::kF64, sketch.whole({1, 7, 1})),
                sketch.add(op::View{}, {rows}, DType::kF64, sketch.whole({35}))});
}

TEST_CASE("reductions over every set of dimensions") {
  for (const Shape& shape : std::vector<Shape>{{3, 4, 5}, {2, 0, 3}, {2, 1, 3, 2}}) {
    for_each_storage(DType::kF16, shape, [&](Sketch& sketch, ValueId x) {
      std::vector<ValueId> outputs;
      for (unsigned reduced = 0; reduced < 1U << shape.size(); ++reduced) {
        Shape left = shape;
        for (const int d : axes_in(reduced)) left[d] = 1;
        for (const ReduceOp op : {ReduceOp::kSum, ReduceOp::kMax}) {
          outputs.push_back(sketch.add(op::Reduce{op}, {x}, DType::kF16, sketch.whole(left)));
        }
      }
      check_on_cpu(sketch, outputs);
    });
  }
}

TEST_CASE("16-bit sums are rounded once") {
  Sketch sketch(mesh_of({1}));
  const ValueId ones = sketch.add(op::Elementwise{}, {sketch.integer(1)}, DType::kBF16, sketch.whole({3, 2, 257}));
  const ValueId index = sketch.add(op::Elementwise{ElementwiseOp::kCopy, DType::kI64}, {sketch.integer(0)}, DType::kI64,
                                   sketch.whole({1542}));
  const ValueId flat = sketch.add(op::View{}, {ones}, DType::kBF16, sketch.whole({1542}));
  const Job job =
      sketch.job({sketch.add(op::Reduce{}, {ones}, DType::kBF16, sketch.whole({1, 2, 1})),
                  sketch.add(op::ScatterAdd{{0, false, 0, 1}}, {flat, index}, DType::kBF16, sketch.whole({1}))});
  const RunResult result = run_job(job, *open_cpu_backend(sketch.mesh()));
  // 3 x 257 is nearest to 772. With 257 rounded first it would be 768, and a running bf16 sum would stall at 256.
  CHECK(elements_of(result.outputs[0][0].value()) == std::vector<double>{772, 772});
  CHECK(elements_of(result.outputs[1][0].value()) == std::vector<double>{1544});
}

TEST_CASE("reshapes, windows, joins, scans and selections") {
  const Shape shape = {4, 3, 6};
  for_each_storage(DType::kI32, shape, [&](Sketch& sketch, ValueId x) {
    std::vector<ValueId> outputs;
    const auto add = [&](Op op, std::vector<ValueId> operands, const Layout& layout, DType dtype = DType::kI32) {
      return outputs.emplace_back(sketch.add(std::move(op), std::move(operands), dtype, layout));
    };
    for (const Shape& to : std::vector<Shape>{{72}, {12, 6}, {4, 18}, {2, 2, 1, 3, 3, 2}, {6, 12}, {8, 9}}) {
      add(op::View{}, {x}, sketch.whole(to));
    }
    const ValueId own_start = sketch.number(
        PerRank<Scalar>::tabulate(sketch.mesh(), 1, [](int rank) { return Scalar::integer(int64_t{3} * rank - 2); }));
    for (int dim = 0; dim < 3; ++dim) {
      const auto resized = [&](int64_t size, Placement placement = Placement::replicated()) {
        Shape to = shape;
        to[dim] = size;
        return sketch.all(to, placement);
      };
      for (const int64_t start : {int64_t{-20}, int64_t{-1}, int64_t{1}, int64_t{20}}) {
        for (const int64_t size : {0, 2, 9}) add(op::DynamicSlice{dim}, {x, sketch.integer(start)}, resized(size));
      }
      add(op::DynamicSlice{dim}, {x, own_start}, resized(3, Placement::varying()));
      const ValueId none = add(op::DynamicSlice{dim}, {x, sketch.integer(0)}, resized(0));
      add(op::Concat{dim}, {x, none, sketch.map(ElementwiseOp::kNeg, {x})}, resized(2 * shape[dim]));
      add(op::Scan{dim, dim == 1}, {x}, sketch.whole(shape));
      const ValueId best = add(op::TopK{dim}, {x}, resized(2), DType::kI64);
      const ValueId taken = add(op::Take{{dim, true, 0, shape[dim]}}, {x, best}, resized(2));
      add(op::ScatterAdd{{dim, true, 0, shape[dim]}}, {taken, best}, sketch.whole(shape));
    }
    add(op::MaskToRank{0, 1}, {x}, sketch.all(shape, Placement::partial()));
    check_on_cpu(sketch, outputs);
  });
}

TEST_CASE("a table cut by rows gives zeros for the indices that a rank lacks") {
  Sketch sketch(mesh_of({4}));
  const Layout rows = sketch.all({5, 3}, Placement::sharded(0));
  const ValueId table = sketch.input(DType::kBF16, rows);
  const ValueId counting = sketch.add(op::Iota{}, {}, DType::kI64, sketch.whole({8}));
  const ValueId indices = sketch.map(ElementwiseOp::kMod, {counting, sketch.integer(5)});
  const op::Indexing by_rows{0, false, rows.dims[0].offset(), 5};
  const ValueId taken =
      sketch.add(op::Take{by_rows}, {table, indices}, DType::kBF16, sketch.all({8, 3}, Placement::partial()));
  check_on_cpu(sketch, {taken, sketch.add(op::ScatterAdd{by_rows}, {taken, indices}, DType::kBF16, rows)});
}

}  // namespace
}  // namespace spmdrun

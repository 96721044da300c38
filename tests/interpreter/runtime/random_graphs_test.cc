// Aliases, fusion, writes in place, exchanges in flight and nested loops meet in more ways than can be listed, so they
// are drawn.
#include <doctest/doctest.h>

#include <random>
#include <set>
#include <utility>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "interpreter/verify/evaluator.h"
#include "ops/ir/cursor.h"
#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun {
namespace {

// Every tensor is a replicated square or column of i64, which wraps alike in the run and in the evaluator.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : sketch(mesh_of({3})), random_(seed), side_(seed % 2 == 0 ? 4 : 12) {
    for (int i = 0; i < 3; ++i) tensors_.push_back(sketch.input(DType::kI64, square()));
    numbers_.push_back(sketch.integer(3));
    add_steps(0);
    for (int i = 0; i < 3; ++i) outputs.push_back(pick(tensors_));
    outputs.push_back(pick(numbers_));
  }

  Sketch sketch;
  std::vector<ValueId> outputs;

 private:
  Layout square() const { return sketch.whole({side_, side_}); }
  size_t below(size_t limit) { return random_() % limit; }
  // Recent ones more often, so that chains form and old values die.
  ValueId pick(const std::vector<ValueId>& values) {
    return values[values.size() - 1 - below(below(3) == 0 ? values.size() : std::min<size_t>(3, values.size()))];
  }

  void add_steps(int depth) {
    for (size_t left = 1 + below(depth == 0 ? 24 : 7); left > 0; --left) {
      if (depth < 3 && below(9) == 0) {
        add_loop(depth);
      } else if (below(7) == 0) {
        add_exchange();
      } else {
        tensors_.push_back(compute(pick(tensors_), pick(tensors_)));
      }
    }
  }

  ValueId compute(ValueId a, ValueId b) {
    switch (below(14)) {
      case 0:
        return sketch.permute(a, {1, 0});
      case 1:
        return sketch.add(op::View{}, {a}, DType::kI64, square());
      case 2:
        return sketch.add(op::DotGeneral{"ij", "jk", "ik"}, {a, b}, DType::kI64, square());
      case 3: {
        const ValueId row = sketch.add(op::Reduce{}, {a}, DType::kI64, sketch.whole({1, side_}));
        return sketch.add(op::Elementwise{ElementwiseOp::kCopy, DType::kI64}, {row}, DType::kI64, square());
      }
      case 4:
        numbers_.push_back(sketch.map(ElementwiseOp::kSub, {pick(numbers_), pick(numbers_)}));
        numbers_.back() = sketch.map(ElementwiseOp::kMod, {numbers_.back(), sketch.integer(1009)});
        return sketch.map(ElementwiseOp::kAdd, {a, numbers_.back()});
      case 5:
        return shifted(a);
      case 6:
      case 7: {
        ValueId column = sketch.add(op::Reduce{}, {a}, DType::kI64, sketch.whole({side_, 1}));
        if (below(2) == 0) columns_.push_back(column);
        if (!columns_.empty()) column = sketch.map(ElementwiseOp::kSub, {column, pick(columns_)});
        return sketch.map(ElementwiseOp::kAdd, {b, column});
      }
      case 8:
        if (columns_.empty()) return a;
        columns_.push_back(sketch.map(ElementwiseOp::kNeg, {pick(columns_)}));
        return sketch.map(ElementwiseOp::kMul, {a, columns_.back()});
      default:
        return sketch.map(below(2) == 0 ? ElementwiseOp::kAdd : ElementwiseOp::kSub, {a, b});
    }
  }

  // A slice that is padded unless its start is 0.
  ValueId shifted(ValueId a) {
    const ValueId start = sketch.map(ElementwiseOp::kMod, {pick(numbers_), sketch.integer(2)});
    return sketch.add(op::DynamicSlice{static_cast<int>(below(2))}, {a, start}, DType::kI64, square());
  }

  void add_exchange() {
    const bool sums = below(2) == 0;
    std::vector<ValueId> operands;
    for (size_t left = 1 + below(2); left > 0; --left) {
      const ValueId x = pick(tensors_);
      const Layout partial = sketch.all({side_, side_}, Placement::partial());
      operands.push_back(sketch.add(op::MaskToRank{0, static_cast<int>(below(3))}, {x}, DType::kI64, partial));
    }
    const std::vector<Layout> wholes(operands.size(), square());
    if (!sums) {
      const Layout cut = sketch.all({side_, side_}, Placement::sharded(static_cast<int>(below(2))));
      operands = sketch.bucket({CollectiveKind::kReduceScatter, 1}, operands, {operands.size(), cut});
    }
    const CollectiveKind kind = sums ? CollectiveKind::kAllReduce : CollectiveKind::kAllGather;
    for (const ValueId result : sketch.bucket({kind, 1}, operands, wholes)) tensors_.push_back(result);
  }

  void add_loop(int depth) {
    std::vector<ValueId> starts = {pick(numbers_), pick(numbers_)};
    for (size_t left = 1 + below(3); left > 0; --left) starts.push_back(pick(tensors_));
    const auto remember = [&](const std::vector<ValueId>& values) {
      numbers_.insert(numbers_.end(), values.begin(), values.begin() + 2);
      tensors_.insert(tensors_.end(), values.begin() + 2, values.end());
    };
    const size_t tensors = tensors_.size();
    const size_t numbers = numbers_.size();
    const size_t columns = columns_.size();
    const auto count = static_cast<int64_t>(1 + below(3));
    const std::vector<ValueId> finals = sketch.loop(count, starts, [&](ValueId index, const auto& carried) {
      numbers_.push_back(index);
      remember(carried);
      add_steps(depth + 1);
      std::vector<ValueId> next;
      for (size_t i = 0; i < carried.size(); ++i) next.push_back(pick(i < 2 ? numbers_ : tensors_));
      return next;
    });
    tensors_.resize(tensors);
    numbers_.resize(numbers);
    columns_.resize(columns);
    remember(finals);
  }

  std::mt19937 random_;
  int64_t side_;
  std::vector<ValueId> tensors_;
  std::vector<ValueId> columns_;  // with one element for each row
  std::vector<ValueId> numbers_;
};

TEST_CASE("random graphs give what the plain evaluator gives") {
  const auto backend = open_cpu_backend_on(mesh_of({3}), 2);
  for (unsigned seed = 0; seed < 1000; ++seed) {
    INFO("seed ", seed);
    const RandomGraph random(seed);
    check_run(random.sketch, random.outputs, *backend);
  }
}

// All instructions, or every third.
std::vector<bool> probes_for(const Graph& graph, unsigned seed) {
  std::vector<bool> probed;
  for (const Instruction& instruction : graph.instructions) {
    const bool is_loop =
        std::holds_alternative<op::For>(instruction.op) || std::holds_alternative<op::Yield>(instruction.op);
    probed.push_back(!is_loop && (seed % 3 == 0 || probed.size() % 3 == seed % 3));
  }
  return probed;
}

TEST_CASE("a replay shows each probed instruction's results, iteration by iteration") {
  const auto backend = open_cpu_backend(mesh_of({3}));
  for (unsigned seed = 0; seed < 300; ++seed) {
    INFO("seed ", seed);
    RandomGraph random(seed);
    random.sketch.probe(random.outputs[0]);
    const Graph& graph = random.sketch.graph;
    const Job job = random.sketch.job(random.outputs);
    const std::vector<bool> probed = probes_for(graph, seed);
    const std::unique_ptr<Replay> replay = replay_job(job, *backend, probed);
    const auto inputs = [&](int input) {
      Pieces pieces;
      for (int rank = 0; rank < 3; ++rank) pieces.emplace_back(job.input_piece(input, rank));
      return eval::to_per_rank(pieces, graph.layout(input), graph.mesh);
    };
    for (eval::Evaluator evaluator(graph, inputs, {}); !evaluator.done();) {
      const int at = evaluator.cursor().at();
      const Instruction& instruction = evaluator.step();
      if (!probed[at]) continue;
      const std::vector<ValueId>& shown = instruction.results.empty() ? instruction.operands : instruction.results;
      const std::vector<Pieces> got = replay->next(at);
      REQUIRE(got.size() == shown.size());
      for (size_t i = 0; i < shown.size() * 3; ++i) {
        const HostTensor& piece = got[i / 3][i % 3].value();
        CHECK(piece.bytes == eval::to_tensor(*evaluator.value(shown[i / 3])[i % 3], DType::kI64, piece.shape).bytes);
      }
    }
  }
}

struct NondeterministicBackend : WatchedBackend {
  using WatchedBackend::WatchedBackend;
  bool is_deterministic() const override { return false; }
};

TEST_CASE("where a library chooses the order of sums, a replay aligns each product's operands as the run did") {
  const Mesh mesh = mesh_of({3});
  const auto cpu = open_cpu_backend_on(mesh, 1);
  NondeterministicBackend backend(*cpu, mesh);
  std::vector<std::vector<uintptr_t>> misalignments(3);
  backend.on_launch = [&](int rank, const Kernel& kernel, int /*instruction*/) {
    const auto* product = std::get_if<MatmulKernel>(&kernel);
    if (product == nullptr) return;
    for (const void* data : {product->a.data, product->b.data, static_cast<const void*>(product->out)}) {
      misalignments[rank].push_back(reinterpret_cast<uintptr_t>(data) % 256);
    }
  };
  std::set<uintptr_t> seen;
  for (unsigned seed = 0; seed < 300; ++seed) {
    INFO("seed ", seed);
    RandomGraph random(seed);
    random.sketch.probe(random.outputs[0]);
    const Job job = random.sketch.job(random.outputs);
    run_job(job, backend);
    const auto of_the_run = std::exchange(misalignments, std::vector<std::vector<uintptr_t>>(3));
    seen.insert(of_the_run[0].begin(), of_the_run[0].end());

    std::vector<bool> probed = probes_for(job.graph, seed);
    probed.back() = true;
    const std::unique_ptr<Replay> replay = replay_job(job, backend, probed);
    std::vector<Pieces> last;
    for (Cursor cursor(job.graph); !cursor.done(); cursor.advance()) {
      if (probed[cursor.at()]) last = replay->next(cursor.at());
    }
    CHECK(last.at(0).at(0).value().bytes == run_job(job, *cpu).outputs[0][0].value().bytes);
    CHECK(std::exchange(misalignments, std::vector<std::vector<uintptr_t>>(3)) == of_the_run);
  }
  CHECK(seen.size() > 1);
}

}  // namespace
}  // namespace spmdrun

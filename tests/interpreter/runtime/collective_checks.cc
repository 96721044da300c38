#include <doctest/doctest.h>

#include <utility>
#include <vector>

#include "tests/interpreter/runtime/sketch.h"
#include "tests/interpreter/runtime/transport_suite.h"

namespace spmdrun {
namespace {

using Kind = CollectiveKind;

struct Entry {
  Layout from;
  Layout to;
  DType dtype = DType::kF32;
};

class Checker {
 public:
  Checker(const OpenBackend& open, const Mesh& mesh) : layouts(mesh), backend_(open(mesh)) {}

  // Once as the inputs lie, which must survive, and once with every operand a transposed view, packed and then free.
  void check(const op::Collective& collective, const std::vector<Entry>& entries) {
    const Mesh& mesh = layouts.mesh();
    INFO(name_of(collective.kind), " on ", mesh.to_string(), " of ", entries.size(), " x ",
         entries[0].from.shape_text(), " from ", entries[0].from.placement_text(mesh), " to ",
         entries[0].to.placement_text(mesh));
    for (const bool is_transposed : {false, true}) {
      Sketch sketch(mesh);
      std::vector<ValueId> operands;
      std::vector<Layout> results;
      for (const Entry& entry : entries) {
        operands.push_back(sketch.input(entry.dtype, is_transposed ? reversed(entry.from) : entry.from));
        results.push_back(entry.to);
      }
      for (ValueId& operand : operands) {
        std::vector<int> order;
        for (int d = sketch.graph.layout(operand).ndim() - 1; d >= 0; --d) order.push_back(d);
        if (is_transposed) operand = sketch.permute(operand, order);
      }
      std::vector<ValueId> outputs = sketch.bucket(collective, operands, results);
      if (!is_transposed) outputs.insert(outputs.end(), operands.begin(), operands.end());
      check_run(sketch, outputs, *backend_);
    }
  }

  void check(Kind kind, const Layout& from, const Layout& to) {
    check({kind, layouts.mesh().all_axes()}, {{from, to}});
  }

  const Sketch layouts;

 private:
  static Layout reversed(Layout layout) {
    std::reverse(layout.dims.begin(), layout.dims.end());
    layout.renumber();
    return layout;
  }

  std::unique_ptr<Backend> backend_;
};

void check_shape(Checker& checker, const Shape& shape) {
  const Sketch& make = checker.layouts;
  const int ranks = make.mesh().ranks();
  const Layout whole = make.whole(shape);
  const Layout partial = make.all(shape, Placement::partial());
  checker.check(Kind::kAllReduce, partial, whole);
  for (int root = 0; root < ranks; ++root) {
    checker.check(Kind::kBroadcast, make.on(shape, root), whole);
    checker.check(Kind::kReduce, partial, make.on(shape, root));
    checker.check(Kind::kSend, make.on(shape, root), make.on(shape, root * 2 % ranks));
  }
  for (int dim = 0; dim < whole.ndim(); ++dim) {
    const Layout sharded = make.all(shape, Placement::sharded(dim));
    checker.check(Kind::kAllGather, sharded, whole);
    checker.check(Kind::kReduceScatter, partial, sharded);
    for (int root = 0; root < ranks; ++root) {
      checker.check(Kind::kScatter, make.on(shape, root), sharded);
      checker.check(Kind::kGather, sharded, make.on(shape, root));
    }
    for (int other = 0; other < whole.ndim(); ++other) {
      if (other != dim) checker.check(Kind::kAllToAll, sharded, make.all(shape, Placement::sharded(other)));
    }
  }
}

// Entries of several types, shapes, dimensions and roots.
void check_buckets(Checker& checker) {
  const Sketch& make = checker.layouts;
  const std::vector<std::pair<Shape, DType>> tensors = {{{5, 3}, DType::kF32}, {{2, 9}, DType::kBF16},
                                                        {{0, 2}, DType::kF32}, {{8, 14}, DType::kF32},
                                                        {{3, 3}, DType::kI8},  {{4, 2}, DType::kF32}};
  using Place = std::function<Layout(const Shape& shape, int entry)>;
  const Place whole = [&](const Shape& shape, int) { return make.whole(shape); };
  const Place partial = [&](const Shape& shape, int) { return make.all(shape, Placement::partial()); };
  const Place cut = [&](const Shape& shape, int entry) { return make.all(shape, Placement::sharded(entry % 2)); };
  const Place recut = [&](const Shape& shape, int entry) { return cut(shape, entry + 1); };
  const Place rooted = [&](const Shape& shape, int entry) { return make.on(shape, entry / 4 % make.mesh().ranks()); };
  const Place last = [&](const Shape& shape, int) { return make.on(shape, make.mesh().ranks() - 1); };
  const std::vector<std::tuple<Kind, Place, Place>> moves = {
      {Kind::kScatter, rooted, cut},        {Kind::kBroadcast, rooted, whole}, {Kind::kGather, cut, rooted},
      {Kind::kReduce, partial, rooted},     {Kind::kAllGather, cut, whole},    {Kind::kAllReduce, partial, whole},
      {Kind::kReduceScatter, partial, cut}, {Kind::kAllToAll, cut, recut},     {Kind::kSend, rooted, last}};
  for (const auto& [kind, from, to] : moves) {
    std::vector<Entry> entries;
    for (const auto& [shape, dtype] : tensors) {
      const auto entry = static_cast<int>(entries.size());
      entries.push_back({from(shape, entry), to(shape, entry), dtype});
    }
    checker.check({kind, make.mesh().all_axes()}, entries);
  }
}

// Round the ring, off its end, in place, and with several readers of one piece. Pieces differ in size.
void check_shifts(Checker& checker, AxisSet axes) {
  const Mesh& mesh = checker.layouts.mesh();
  const int size = mesh.group_size(axes);
  const std::vector<std::function<int(int)>> sources = {[=](int i) { return (i + size - 1) % size; },
                                                        [](int i) { return i - 1; }, [](int i) { return i; },
                                                        [](int i) { return i / 2; }};
  for (const auto& source : sources) {
    const auto table = [&](const std::function<int(int)>& entry) {
      return Extent::tabulate(mesh, axes, [&](int rank) { return entry(mesh.index_in_group(rank, axes)); });
    };
    const Layout even = checker.layouts.all({2, 3}, Placement::varying());
    Entry uneven{even, even};
    uneven.from.dims[0] = table([](int i) { return i % 3; });
    uneven.to.dims[0] = table([&](int i) { return (source(i) < 0 ? i : source(i)) % 3; });
    checker.check({Kind::kShift, axes, ReduceOp::kSum, table(source)}, {uneven});
    checker.check({Kind::kShift, axes, ReduceOp::kSum, table(source)}, {{even, even}, uneven});
  }
}

// Over `axis`, while the other axis places the value in each way that it can.
void check_within_groups(Checker& checker, int axis) {
  const Sketch& make = checker.layouts;
  for (const Placement other : {Placement::replicated(), Placement::sharded(0), Placement::sharded(1),
                                Placement::partial(), Placement::on(1)}) {
    const Layout whole = make.placed(make.whole({7, 5}), 1 - axis, other);
    const auto with = [&](Placement placement) { return make.placed(whole, axis, placement); };
    const auto check = [&](Kind kind, const Layout& from, const Layout& to) {
      checker.check({kind, only_axis(axis)}, {{from, to}});
    };
    const Layout rows = with(Placement::sharded(0));
    check(Kind::kScatter, with(Placement::on(1)), rows);
    check(Kind::kBroadcast, with(Placement::on(1)), whole);
    check(Kind::kGather, rows, with(Placement::on(1)));
    check(Kind::kReduce, with(Placement::partial()), with(Placement::on(1)));
    check(Kind::kAllGather, rows, whole);
    check(Kind::kAllReduce, with(Placement::partial()), whole);
    check(Kind::kReduceScatter, with(Placement::partial()), rows);
    check(Kind::kAllToAll, rows, with(Placement::sharded(1)));
    check(Kind::kSend, with(Placement::on(1)), with(Placement::on(0)));
  }
  // Each group holds one entry of the bucket.
  std::vector<Entry> entries;
  for (int holder = 0; holder < make.mesh().size(1 - axis); ++holder) {
    const Layout whole = make.placed(make.whole({holder + 2}), 1 - axis, Placement::on(holder));
    entries.push_back({make.placed(whole, axis, Placement::partial()), whole});
  }
  checker.check({Kind::kAllReduce, only_axis(axis)}, entries);
  check_shifts(checker, only_axis(axis));
}

// Blocks that are not in the order of the ranks, or not along one dimension.
void check_crossed_cuts(Checker& checker) {
  const Sketch& make = checker.layouts;
  const Layout whole = make.whole({7, 5});
  const auto cut = [&](int first_axis, int first_dim, int second_dim) {
    const Layout once = make.placed(whole, first_axis, Placement::sharded(first_dim));
    return make.placed(once, 1 - first_axis, Placement::sharded(second_dim));
  };
  for (const Layout& blocks : {cut(1, 0, 0), cut(0, 0, 1), cut(0, 1, 0)}) {
    checker.check(Kind::kAllGather, blocks, whole);
    checker.check(Kind::kReduceScatter, make.all({7, 5}, Placement::partial()), blocks);
    checker.check(Kind::kScatter, make.on({7, 5}, 4), blocks);
    checker.check(Kind::kGather, blocks, make.on({7, 5}, 4));
    checker.check(Kind::kAllToAll, blocks, cut(0, 1, 1));
  }
}

}  // namespace

void check_collectives(const OpenBackend& open, int ranks) {
  Checker checker(open, mesh_of({ranks}));
  for (const Shape& shape : std::vector<Shape>{{}, {ranks}, {0, 3}, {1, 9}, {5, 2 * int64_t{ranks}, 13}}) {
    check_shape(checker, shape);
  }
  for (const ReduceOp op : {ReduceOp::kMax, ReduceOp::kMin}) {
    const Layout partial = checker.layouts.all({4, 3}, Placement::partial(op));
    checker.check({Kind::kAllReduce, 1, op}, {{partial, checker.layouts.whole({4, 3})}});
  }
  check_buckets(checker);
  check_shifts(checker, 1);
}

void check_collectives_on_several_axes(const OpenBackend& open) {
  Checker checker(open, mesh_of({2, 3}));
  check_shape(checker, {7, 4});
  check_buckets(checker);
  check_shifts(checker, 3);
  check_crossed_cuts(checker);
  for (const int axis : {0, 1}) check_within_groups(checker, axis);
}

}  // namespace spmdrun

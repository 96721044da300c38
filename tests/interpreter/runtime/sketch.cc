#include "tests/interpreter/runtime/sketch.h"

#include <doctest/doctest.h>

#include <string>
#include <utility>

#include "interpreter/compiler/plan.h"
#include "interpreter/perf/traffic.h"
#include "interpreter/verify/evaluator.h"
#include "ops/ir/element.h"
#include "ops/ir/verifier.h"
#include "tests/interpreter/runtime/watched_backend.h"

namespace spmdrun {

Mesh mesh_of(std::initializer_list<int> sizes) {
  std::vector<MeshAxis> axes;
  for (const int size : sizes) axes.push_back({"axis" + std::to_string(axes.size()), size});
  return Mesh(std::move(axes));
}

Sketch::Sketch(const Mesh& mesh) {
  graph.mesh = mesh;
  graph.frames.emplace_back();
}

Layout Sketch::placed(Layout layout, int axis, Placement placement) const {
  layout.placements[axis] = placement;
  if (placement.kind == Placement::kSharded) {
    layout.dims[placement.index] = layout.dims[placement.index].cut_evenly(mesh(), axis);
  }
  return layout;
}

Layout Sketch::all(const Shape& shape, Placement placement) const {
  Layout layout = whole(shape);
  for (int axis = 0; axis < mesh().axis_count(); ++axis) layout = placed(layout, axis, placement);
  return layout;
}

Layout Sketch::on(const Shape& shape, int rank) const {
  Layout layout = whole(shape);
  for (int axis = 0; axis < mesh().axis_count(); ++axis)
    layout.placements[axis] = Placement::on(mesh().index(rank, axis));
  return layout;
}

std::vector<ValueId> Sketch::append(Op op, std::vector<ValueId> operands, const std::vector<Type>& types) {
  const auto index = static_cast<uint32_t>(graph.instructions.size());
  std::vector<ValueId> results;
  for (const Type& type : types) {
    results.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back({std::make_shared<const Type>(type), static_cast<int>(index)});
  }
  graph.locations.push_back({{0, index, index + 1}});
  graph.append({std::move(op), std::move(operands), results, static_cast<int>(index)});
  return results;
}

ValueId Sketch::add(Op op, std::vector<ValueId> operands, DType dtype, const Layout& layout) {
  return append(std::move(op), std::move(operands), {{dtype, layout}})[0];
}

ValueId Sketch::input(DType dtype, const Layout& layout) {
  return inputs_.emplace_back(add(op::Input{static_cast<int>(inputs_.size())}, {}, dtype, layout));
}

ValueId Sketch::number(const PerRank<Scalar>& value) {
  Layout layout = whole({});
  for (const int axis : axes_in(value.axes())) layout.placements[axis] = Placement::varying();
  return append(op::Literal{value}, {}, {{value.at(0).dtype(), layout, true}})[0];
}

ValueId Sketch::map(ElementwiseOp formula, std::vector<ValueId> operands) {
  const Type type = graph.type(operands[0]);
  return append(op::Elementwise{formula, arithmetic_type(type.dtype)}, std::move(operands), {type})[0];
}

ValueId Sketch::permute(ValueId operand, const std::vector<int>& order) {
  Layout layout = graph.layout(operand);
  for (size_t d = 0; d < order.size(); ++d) layout.dims[d] = graph.layout(operand).dims[order[d]];
  layout.renumber();
  return add(op::Permute{order}, {operand}, graph.type(operand).dtype, layout);
}

std::vector<ValueId> Sketch::bucket(op::Collective collective, const std::vector<ValueId>& operands,
                                    const std::vector<Layout>& layouts) {
  std::vector<Type> types;
  for (size_t i = 0; i < operands.size(); ++i) {
    types.push_back({graph.type(operands[i]).dtype, layouts[i]});
    collective.labels.push_back("v" + std::to_string(operands[i]));
  }
  return append(std::move(collective), operands, types);
}

ValueId Sketch::exchange(CollectiveKind kind, ValueId operand, const Layout& layout) {
  return bucket({kind, mesh().all_axes()}, {operand}, {layout})[0];
}

void Sketch::probe(ValueId value) { append(op::Probe{}, {value}, {}); }

std::vector<ValueId> Sketch::loop(int64_t count, const std::vector<ValueId>& starts, const Body& body) {
  std::vector<Type> types = {{DType::kI64, whole({}), true}};
  for (const ValueId start : starts) types.push_back(graph.type(start));
  const std::vector<ValueId> inside = append(op::For{0, count}, starts, types);
  std::vector<ValueId> next = body(inside[0], {inside.begin() + 1, inside.end()});
  return append(op::Yield{}, std::move(next), {types.begin() + 1, types.end()});
}

HostTensor Sketch::input_piece(int input, int rank) const {
  const Type& type = graph.type(inputs_[input]);
  const Layout& layout = type.layout;
  const Box box = layout.box(rank);
  const AxisSet differing = layout.axes_where(Placement::kPartial) | layout.axes_where(Placement::kVarying);
  HostTensor piece = HostTensor::zeros(type.dtype, box.size);
  for (int64_t i = 0; i < element_count(box.size); ++i) {
    uint64_t hash = input * 4099 + mesh().index_in_group(rank, differing) + 1;
    for (int64_t d = layout.ndim() - 1, rest = i; d >= 0; rest /= box.size[d--]) {
      hash = (hash * 1'000'003 + box.offset[d] + rest % box.size[d]) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 29;
    }
    const auto value = static_cast<int64_t>(hash % (type.dtype == DType::kBool ? 2 : 19));
    store_element(type.dtype, piece.bytes.data(), i, type.dtype == DType::kBool ? value : value - 9);
  }
  return piece;
}

const Graph& Sketch::scheduled() const {
  schedule_collectives(graph);
  verify_graph(graph);
  return graph;
}

Job Sketch::job(std::vector<ValueId> outputs) const {
  return {scheduled(), std::move(outputs), [this](int input, int rank) { return input_piece(input, rank); },
          std::chrono::steady_clock::now() + std::chrono::minutes(2)};
}

std::vector<double> elements_of(const HostTensor& tensor) {
  std::vector<double> elements(element_count(tensor.shape));
  for (size_t i = 0; i < elements.size(); ++i) {
    elements[i] = load_element<double>(tensor.dtype, tensor.bytes.data(), static_cast<int64_t>(i));
  }
  return elements;
}

namespace {

// The `wanted` values of `graph`, rank by rank, from the f64 evaluator.
std::vector<Pieces> evaluate(const Graph& graph, const std::function<HostTensor(int, int)>& input_piece,
                             const std::vector<ValueId>& wanted) {
  const Mesh& mesh = graph.mesh;
  int at = 0;
  const auto inputs = [&](int input) {
    const Layout& layout = graph.layout(graph.instructions[at].results[0]);
    Pieces pieces(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (layout.is_held_by(mesh, rank)) pieces[rank] = input_piece(input, rank);
    }
    return eval::to_per_rank(pieces, layout, mesh);
  };
  eval::Evaluator evaluator(graph, inputs, wanted);
  for (; !evaluator.done(); evaluator.step()) at = evaluator.cursor().at();

  std::vector<Pieces> results;
  for (const ValueId value : wanted) {
    const Type& type = graph.type(value);
    Pieces& pieces = results.emplace_back(mesh.ranks());
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      const eval::Piece& piece = evaluator.value(value)[rank];
      if (piece) pieces[rank] = eval::to_tensor(*piece, type.dtype, type.layout.local_shape(rank));
    }
  }
  return results;
}

}  // namespace

void check_run(const Sketch& sketch, const std::vector<ValueId>& outputs, Backend& backend) {
  const Job job = sketch.job(outputs);
  WatchedBackend watched(backend, sketch.mesh());
  const RunResult result = run_job(job, watched);
  const std::vector<Pieces> wanted = evaluate(sketch.graph, job.input_piece, outputs);
  const int first = backend.only_rank().value_or(0);
  const int end = backend.only_rank() ? first + 1 : sketch.mesh().ranks();
  for (size_t output = 0; output < outputs.size(); ++output) {
    for (int rank = first; rank < end; ++rank) {
      INFO("output ", output, " on rank ", rank);
      const std::optional<HostTensor>& got = result.outputs[output][rank - first];
      const std::optional<HostTensor>& want = wanted[output][rank];
      CHECK(got.has_value() == want.has_value());
      if (!got || !want) continue;
      CHECK(got->shape == want->shape);
      CHECK(elements_of(*got) == elements_of(*want));
    }
  }
  int64_t predicted = 0;
  for (const TrafficRow& row : count_traffic(sketch.graph)) predicted += row.bytes;
  if (!backend.only_rank()) CHECK(watched.bytes_posted() == predicted);  // the prediction is for all ranks
  CHECK(watched.breaches() == 0);
  const auto own = [&](const std::vector<int64_t>& all) { return std::vector(all.begin() + first, all.begin() + end); };
  CHECK(own(watched.bytes_allocated()) == own(planned_peak_bytes(sketch.graph, outputs)));
  CHECK(own(watched.bytes_allocated()) == result.peak_bytes);
}

}  // namespace spmdrun

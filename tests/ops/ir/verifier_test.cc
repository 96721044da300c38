#include "ops/ir/verifier.h"

#include <doctest/doctest.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "support/diagnostic.h"
#include "tests/interpreter/runtime/sketch.h"

namespace spmdrun {
namespace {

// 0: input, 1: for, 2: neg, 3: yield, 4: all_gather, 5: neg
Graph sample_graph() {
  Sketch sketch(mesh_of({2}));
  const ValueId x = sketch.input(DType::kF32, sketch.all({4}, Placement::sharded(0)));
  const std::vector<ValueId> finals = sketch.loop(3, {x}, [&](ValueId /*index*/, const std::vector<ValueId>& carried) {
    return std::vector{sketch.map(ElementwiseOp::kNeg, carried)};
  });
  sketch.map(ElementwiseOp::kNeg, {sketch.exchange(CollectiveKind::kAllGather, finals[0], sketch.whole({4}))});
  return sketch.graph;
}

void change_type(Graph& graph, int instruction, const std::function<void(Type&)>& change) {
  Value& value = graph.values[graph.instructions[instruction].results[0]];
  Type type = *value.type;
  change(type);
  value.type = std::make_shared<const Type>(type);
}

TEST_CASE("the verifier accepts a valid graph, and names each broken invariant") {
  CHECK_NOTHROW(verify_graph(sample_graph()));
  const auto to_f64 = [](Type& type) { type.dtype = DType::kF64; };
  const std::vector<std::pair<std::string, std::function<void(Graph&)>>> faults = {
      {"undefined value", [](Graph& graph) { graph.instructions[2].operands = graph.instructions[5].results; }},
      {"loop that has ended", [](Graph& graph) { graph.instructions[5].operands = graph.instructions[2].results; }},
      {"defines a value again", [](Graph& graph) { graph.instructions[5].results = graph.instructions[0].results; }},
      {"as its definer", [](Graph& graph) { graph.values[0].definer = 1; }},
      {"no location", [](Graph& graph) { graph.locations.clear(); }},
      {"region that is open", [](Graph& graph) { graph.instructions[2].region = 0; }},
      {"count is wrong", [](Graph& graph) { graph.regions[1].executions = 2; }},
      {"no yield", [](Graph& graph) { graph.instructions.resize(3); }},
      {"different numbers of values", [](Graph& graph) { graph.instructions[3].operands.clear(); }},
      {"changes its type", [&](Graph& graph) { change_type(graph, 2, to_f64); }},
      {"result of the same type", [&](Graph& graph) { change_type(graph, 4, to_f64); }},
      {"sharded but not cut", [](Graph& graph) { change_type(graph, 0, [](Type& type) { type.layout.dims = {4}; }); }},
      {"outside its scope",
       [](Graph& graph) {
         graph.scopes.push_back({.kind = Scope::kOperation, .begin = 2, .end = 3});
         graph.instructions[5].scope = 1;
       }},
  };
  for (const auto& fault : faults) {
    Graph graph = sample_graph();
    fault.second(graph);
    CHECK_THROWS_WITH_AS(verify_graph(graph), doctest::Contains(fault.first.c_str()), Failure);
  }
}

}  // namespace
}  // namespace spmdrun

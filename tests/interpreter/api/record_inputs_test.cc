// Lists and records as inputs, as outputs and under `expect`.
#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "tests/interpreter/api/folder.h"

namespace spmdrun::testing {
namespace {

const std::string kTwoLayers = R"(mesh: 2
inputs:
  layers:
    count: 2
    placement: sharded(0)
    fields:
      up: {data: [1, 2]}
      down: {data: [3, 4, 5]}
)";

TEST_CASE_FIXTURE(Folder, "a field takes the nearest default that goes with its source") {
  save("w.safetensors", {{"w", {7, 8}}});
  const Report report = verified(R"(mesh: 2
inputs:
  p:
    file: w.safetensors
    key: w
    std: 0
    placement: replicated
    fields:
      stored:
      zero: {shape: [2]}
      inner:
        shape: [2]
        init: ones
        fields:
          one: {placement: sharded(0)}
          counted: {init: arange, count: 2}
          written: {data: [5]}
outputs: [p]
)");
  CHECK(piece_of(report, "p.stored", 1) == Numbers{7, 8});
  CHECK(piece_of(report, "p.zero", 1) == Numbers{0, 0});
  CHECK(piece_of(report, "p.inner.one", 1) == Numbers{1});
  CHECK(piece_of(report, "p.inner.counted[1]", 1) == Numbers{0, 1});
  CHECK(piece_of(report, "p.inner.written", 1) == Numbers{5});
}

TEST_CASE_FIXTURE(Folder, "each random leaf has values of its own, which the mesh does not change") {
  const std::string program =
      "mesh: 1\ninputs:\n  p: {count: 2, shape: [3], placement: replicated, fields: {a: {}, b: {count: 2}}}\noutputs: "
      "[p]";
  const Report one = verified(program);
  const Report three = verified(program, on_ranks(3));
  std::set<Numbers> distinct;
  for (const OutputValue& value : one.values) {
    distinct.insert(piece_of(one, value.name, 0));
    CHECK(piece_of(three, value.name, 2) == piece_of(one, value.name, 0));
  }
  CHECK(distinct.size() == 6);
}

TEST_CASE_FIXTURE(Folder, "nested counts are held against the limit before they are written out") {
  rejected("mesh: 1\ninputs: {p: {count: 90000, fields: {a: {count: 90000, shape: []}}}}\noutputs: [p]", "too-big",
           "100000");
  rejected("mesh: 1\ninputs: {p: {count: 90000, fields: {a: {count: 90000, fields: {b: {count: 0, shape: []}}}}}}",
           "too-big", "100000");
  std::string program =
      "mesh: 1\ninputs:\n  p:\n    key: " + std::string(100'000, 'k') + "\n    file: f\n    fields:\n";
  for (int i = 0; i < 20; ++i) program += "      f" + std::to_string(i) + ":\n";
  rejected(program, "over-limit", "defaults");
}

TEST_CASE_FIXTURE(Folder, "records pair by field name, and a mismatch names the leaf") {
  const std::string program = kTwoLayers + "steps:\n  - r: layers[0]\nexpect:\n  r:\n    equals: ";
  verified(program + "record(down=layers[1].down, up=layers[1].up)");
  rejected(program + "record(down=2 * layers[1].down, up=layers[1].up)", "unmet-expectation", "r.down");
  rejected(program + "record(gate=layers[1].down, up=layers[1].up)", "shape-mismatch", "only the ranks have r.down");
  verified(kTwoLayers + "steps: [r: 'record(a=1, b=2)']\nreference: [r: 'record(b=2, a=1)']\noutputs: [r]");
}

TEST_CASE_FIXTURE(Folder, "an expectation holds for each leaf, or names one") {
  verified(kTwoLayers + "expect: {layers: {placement: sharded(0), rel_error: 0}}");
  rejected(kTwoLayers + "expect: {layers: {shape: [2]}}", "unmet-expectation", "layers[0].down is expected");
  rejected(kTwoLayers + "expect: {layers: {data: [1, 2]}}", "bad-argument", "such as `layers[0].up`");
  verified(kTwoLayers + "outputs: ['layers[1]']\nexpect:\n  layers[1].up: {data: [1, 2]}");
  rejected(kTwoLayers + "expect:\n  layers[1].up: {data: [1, 3]}", "unmet-expectation", "layers[1].up");
  rejected(kTwoLayers + "outputs: ['layers[2].up']", "unknown-name", "since layers is a list of 2");
  rejected(kTwoLayers + "outputs: ['layers[1].u']", "unknown-name", "since layers[1] is a record with up and down");
}

TEST_CASE_FIXTURE(Folder, "the fix for a partial leaf reduces only that leaf") {
  for (const std::string name : {"r", "r.total"}) {
    const Report report =
        rejected(kTwoLayers + "steps:\n  - r: record(w=layers[0].up, total=sum(layers[0].up))\noutputs: [" + name + "]",
                 "partial-output", "the output r.total is partial");
    CHECK(piece_of(verified(with_fix(report, report.diagnostics[0])), "r.total", 1) == Numbers{3});
  }
}

TEST_CASE_FIXTURE(Folder, "a model's leaves take a few lines of the report, and a wrong one its own") {
  const std::string program = R"(mesh: 2
inputs:
  layers: {count: 50, placement: sharded(0), fields: {up: {shape: [2]}, down: {shape: [4]}}}
outputs: [layers]
)";
  const Report report = verified(program);
  CHECK(std::ranges::count(text_of(report), '\n') < 16);
  CHECK(prints(report, "input layers (100 tensors)"));
  CHECK(prints(report, "layers[*].down (worst of 50)"));
  CHECK(report.outputs.size() == 100);
  CHECK(prints(check_text(program), "  layers[*].up  "));
  rejected(program + "expect:\n  layers[47].up: {data: [0, 0]}", "unmet-expectation", "\nlayers[47].up  ");
  const Report doubled = rejected(program + "expect:\n  layers:\n    equals: map('*', layers, 0.5)",
                                  "unmet-expectation", "layers[0].down (first of 50)");
  CHECK_FALSE(prints(doubled, "layers[1].down"));

  const Report partial = rejected(program + "steps:\n  - layers: layers + [sum(layers[0].up)]", "partial-output",
                                  "layers: all_reduce(layers, axis=partial_axes(layers))");
  verified(with_fix(partial, partial.diagnostics[0]));
}

}  // namespace
}  // namespace spmdrun::testing

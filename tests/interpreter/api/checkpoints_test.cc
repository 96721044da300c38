// Patterns of keys, sharded checkpoints, a file for each rank, and inputs that a caller replaces.
#include <doctest/doctest.h>

#include <filesystem>

#include "tests/interpreter/api/folder.h"

namespace spmdrun::testing {
namespace {

const std::string kIndex = R"({"metadata": {"total_size": 32, "weight_map": [1]}, "weight_map": {
  "h.0.up": "a.safetensors", "h.0.down": "a.safetensors", "h.1.up": "a.safetensors", "h.1.down": "b.safetensors"}})";

std::string reading(const std::string& input, const std::string& mesh = "2") {
  return "mesh: " + mesh + "\ninputs:\n  x: " + input + "\noutputs: [x]\n";
}

std::string layers_from(const std::string& file) {
  return reading("{count: 2, file: " + file +
                 ", placement: sharded(0), fields: {up: {key: 'h.{i}.up'}, down: {key: 'h.{i}.down'}}}");
}

struct Sharded : Folder {
  Sharded() {
    save("model/a.safetensors", {{"h.0.up", {1, 2}}, {"h.0.down", {3, 4}}, {"h.1.up", {5, 6}}});
    save("model/b.safetensors", {{"h.1.down", {7, 8}}});
    write("model/index.json", kIndex);
  }
  RunOptions given(const std::string& name, const std::string& file, const std::optional<std::string>& key = {}) const {
    return {.overrides = {.inputs = {{name, path(file), key}}}};
  }
};

TEST_CASE_FIXTURE(Sharded, "keys follow the entry's index through a checkpoint's index") {
  const Report report = verified(layers_from("model/index.json"));
  CHECK(piece_of(report, "x[0].down", 0) == Numbers{3});
  CHECK(piece_of(report, "x[1].down", 1) == Numbers{8});
  write("model/windows.json", "\xef\xbb\xbf\r\n" + kIndex);
  verified(layers_from("model/windows.json"));
}

TEST_CASE_FIXTURE(Sharded, "shards are beside the index as it is named, as in a cache of links") {
  std::filesystem::create_directory(path("snapshot"));
  std::filesystem::create_directory(path("blobs"));
  for (const std::string name : {"a.safetensors", "b.safetensors", "index.json"}) {
    std::filesystem::rename(path("model/" + name), path("blobs/" + name.substr(0, 1)));
    std::filesystem::create_symlink("../blobs/" + name.substr(0, 1), path("snapshot/" + name));
  }
  CHECK(piece_of(verified(layers_from("snapshot/index.json")), "x[1].down", 0) == Numbers{7});
}

TEST_CASE_FIXTURE(Sharded, "an index that is broken, or that leads out of its folder, is refused") {
  const auto check = [&](const std::string& index, const std::string& words,
                         const std::string& code = "bad-tensor-file") {
    write("model/other.json", index);
    rejected(reading("{file: model/other.json, key: w}"), code, words);
  };
  check(R"({"weight_map": {"w": "../model/a.safetensors"}})", "not within the index's own folder");
  check(R"({"weight_map": {"w": ")" + path("model/a.safetensors") + "\"}}", "not within the index's own folder");
  check(R"({"weight_map": {"w": "a.safetensors"}})", "which has no such tensor");
  check(R"({"weight_map": {"w": "other.json"}})", "which is not a safetensors file");
  check(R"({"weight_map": {"w": "c.safetensors"}})", "no such file", "unreadable-file");
  check(R"({"weight_map": {"w": "a.safetensors", "w": "b.safetensors"}})", "lists `w` twice");
  check(R"({"weight_map": {"w": 1}})", "needs one `weight_map`");
  check(R"({"weight_map": ["a.safetensors"]})", "needs one `weight_map`");
  check(R"({"hidden_size": 576})", "no `weight_map`");
  check(kIndex.substr(0, 90), "not valid JSON");
}

TEST_CASE_FIXTURE(Folder, "a missing key lists the nearest of many") {
  std::vector<std::pair<std::string, std::vector<float>>> many;
  for (int i = 0; i < 40; ++i) many.push_back({"layers." + std::to_string(i) + ".mlp.up_proj.weight", {1}});
  save("w.safetensors", many);
  rejected(reading("{file: w.safetensors, key: layers.37.mlp.up.weight}"), "missing-tensor",
           "the nearest of its 40 keys are layers.37.mlp.up_proj.weight, ");
  rejected(reading("{file: w.safetensors, key: 'layers.{i}.mlp.up_proj.weight'}"), "missing-tensor",
           "that `count` makes");
}

TEST_CASE_FIXTURE(Folder, "lists within lists have an index each") {
  save("w0.safetensors", {{"e00", {1}}, {"e01", {2}}});
  save("w1.safetensors", {{"e00", {3}}, {"e01", {4}}});
  const Report report =
      verified(reading("{count: 2, file: 'w{i}.safetensors', fields: {e: {count: 2, key: 'e{j:02d}'}}}"));
  CHECK(piece_of(report, "x[1].e[0]", 0) == Numbers{3});
  CHECK(piece_of(report, "x[0].e[1]", 0) == Numbers{2});
  rejected(reading("{count: 2, file: w0.safetensors, fields: {e: {count: 2, key: 'e0{i}'}}}"), "bad-input", "`{j}`");
}

TEST_CASE_FIXTURE(Folder, "a leaf with no key is found by its name, or in a file of its own") {
  save("named.safetensors", {{"x[0].w", {1}}, {"x.1.w", {2}}});
  CHECK(piece_of(verified(reading("{count: 2, file: named.safetensors, fields: {w: {}}}")), "x[1].w", 0) == Numbers{2});
  save("w0.safetensors", {{"weight", {3}}});
  save("w1.safetensors", {{"weight", {4}}});
  CHECK(piece_of(verified(reading("{count: 2, file: 'w{i}.safetensors'}")), "x[1]", 0) == Numbers{4});
  rejected(reading("{count: 2, file: w0.safetensors}"), "missing-tensor", "no tensor `x[0]`");
  rejected(reading("{file: w0.safetensors, fields: {a: {}, b: {}}}"), "missing-tensor", "no tensor `x.a`");
}

TEST_CASE_FIXTURE(Sharded, "one file has the expected values of a whole tree") {
  const std::string program = layers_from("model/index.json");
  verified(program + "expect: {x: {file: model/index.json, key: h}}");
  verified(program + "expect: {x: {file: model/index.json, key: 'h.{i}'}}");
  save("saved.safetensors", {{"x[0].up", {1, 2}}, {"x[0].down", {3, 4}}, {"x[1].up", {5, 6}}, {"x[1].down", {7, 9}}});
  rejected(program + "expect: {x: {file: saved.safetensors}}", "unmet-expectation", "x[1].down");
  verified(program + "expect: {'x[0]': {file: saved.safetensors}}");
}

TEST_CASE_FIXTURE(Sharded, "a list that has lost entries does not meet the file that has them all") {
  const auto keeping = [](const std::string& part, const std::string& expectation) {
    return layers_from("model/index.json") + "steps: [y: '" + part + "']\nexpect: {y: " + expectation + "}";
  };
  for (const std::string key : {"h", "'h.{i}'"}) {
    const std::string file = "{file: model/index.json, key: " + key + "}";
    verified(keeping("x[:2]", file));
    rejected(keeping("x[:1]", file), "unmet-expectation", "also has y[1].up");
    rejected(keeping("x[:0]", file), "unmet-expectation", "no tensor to compare");
  }
  rejected(keeping("record(h=x[:1]).h", "{equals: x}"), "shape-mismatch", "only `equals` has y[1].up");
  save("nested.safetensors", {{"y.a.0.0", {1, 2}}, {"y.a.0.1", {3, 4}}});
  rejected(keeping("record(a=[[x[0].up]])", "{file: nested.safetensors}"), "unmet-expectation", "also has y.a[0][1]");
}

struct Dumps : Folder {
  void dump(const std::vector<std::vector<float>>& pieces) const {
    for (size_t rank = 0; rank < pieces.size(); ++rank)
      save("r" + std::to_string(rank) + ".safetensors", {{"x", pieces[rank]}});
  }
  static std::string placed(const std::string& placement, const std::string& mesh = "2") {
    return reading("{file: 'r{rank}.safetensors', placement: " + placement + "}", mesh);
  }
};

TEST_CASE_FIXTURE(Dumps, "each rank's file is its piece, under every placement") {
  dump({{1, 2}, {10, 20}});
  verified(placed("sharded(0)") + "expect: {x: {data: [1, 2, 10, 20]}}");
  verified(placed("partial") + "steps: [x: all_reduce(x)]\nexpect: {x: {data: [11, 22]}}");
  verified(placed("on(1)") + "expect: {x: {data: [10, 20]}}");
  CHECK(piece_of(run(placed("varying"), {.verify = false}), "x", 1) == Numbers{10, 20});
  dump({{1, 2, 3}, {}, {1, 2, 3}, {}});
  verified(placed("{tp: sharded(0)}", "{dp: 2, tp: 2}") +
           "steps: [x: 'all_gather(x, axis=tp)']\nexpect: {x: {data: [1, 2, 3]}}");
}

TEST_CASE_FIXTURE(Dumps, "dumps that do not make one value are refused") {
  dump({{1, 2}, {1, 3}});
  rejected(placed("replicated"), "bad-input", "ranks 0 and 1 are replicas of x");
  rejected(placed("replicated"), "bad-input", "r1.safetensors differ", {.verify = false});
  rejected(placed("sharded(0)", "3"), "unreadable-file", "rank 2 needs a tensor");
  rejected(placed("sharded(0)", "1"), "bad-input", "has a tensor for rank 1");
  rejected(reading("{file: 'r{rank}.safetensors'}"), "bad-input", "say how the ranks' local tensors combine");
  dump({{1, 2}, {3}});
  rejected(placed("partial"), "pieces-do-not-fit", "does not fit the others in x");
  write("r1.safetensors", encode_safetensors({{"x", HostTensor::zeros(DType::kI64, {2})}}));
  rejected(placed("sharded(0)"), "pieces-do-not-fit", "is i64");
}

TEST_CASE_FIXTURE(Dumps, "each rank's piece is compared with its own dump") {
  const auto expecting = [](const std::string& input) {
    return "mesh: 2\ninputs: {x: " + input + "}\nexpect: {x: {file: 'r{rank}.safetensors'}}";
  };
  dump({{1, 2}, {3}});
  verified(expecting("{data: [1, 2, 3], placement: sharded(0)}"));
  rejected(expecting("{data: [1, 2, 4], placement: sharded(0)}"), "unmet-expectation", "rank 1");
  rejected(expecting("{data: [1, 2]}"), "unmet-expectation", "rank 1");
  dump({{1, 2}, {1, 5}});
  rejected(expecting("{data: [1, 2], placement: replicated}"), "unmet-expectation", "rank 1");
  verified(expecting("{pieces: [[1, 2], [1, 5]], placement: partial}"));
}

TEST_CASE_FIXTURE(Sharded, "a replaced tree keeps its keys, and its own file is not needed") {
  const std::string program = layers_from("missing.safetensors");
  RunOptions options = given("x", "model/index.json");
  CHECK(piece_of(verified(program, options), "x[1].up", 1) == Numbers{6});
  options.overrides.inputs.insert(options.overrides.inputs.begin(), {"x[1].up", path("model/b.safetensors")});
  const Report report = verified(program, options);
  CHECK(piece_of(report, "x[1].up", 1) == Numbers{8});
  CHECK(piece_of(report, "x[0].up", 1) == Numbers{2});
}

TEST_CASE_FIXTURE(Sharded, "a generated input is replaced by name, and keeps its shape and its type") {
  const std::string program = reading("{count: 2, shape: [2], init: zeros, dtype: i32, fields: {up: {}, down: {}}}");
  const Report report = verified(program, given("x", "model/index.json", "h"));
  CHECK(piece_of(report, "x[1].down", 0) == Numbers{7, 8});
  CHECK(report.values[0].pieces[0].value().dtype == DType::kI32);
  rejected(program, "missing-tensor", "no tensor `x[0].up`", given("x", "model/index.json"));
  rejected(program, "missing-tensor", "no tensor `x[0].up`", given("x", "model/b.safetensors"));
  rejected(program, "bad-option", "nearest names are x[0].up", given("x[0].u", "model/b.safetensors"));
  rejected(program, "unreadable-file", "working directory", given("x", "nothing"));
  rejected(reading("{shape: [3]}"), "bad-input", "x has the shape [3], but", given("x", "model/b.safetensors"));
}

TEST_CASE_FIXTURE(Sharded, "a file's metadata can make an input keep its stored type") {
  const auto file_with = [&](const std::string& metadata) {
    const std::string header =
        R"({"__metadata__":)" + metadata + R"(,"x":{"dtype":"F64","shape":[],"data_offsets":[0,8]}})";
    write("x.safetensors", static_cast<char>(header.size()) + std::string(7, '\0') + header + std::string(8, '?'));
    return given("x", "x.safetensors");
  };
  const auto type_of = [](const Report& report, int output) { return report.values[output].pieces[0].value().dtype; };
  const std::string program =
      "mesh: 1\ninputs: {w: {shape: [2]}, x: {shape: []}}\nsteps: [y: w * x]\noutputs: [x, y]\n";
  CHECK(type_of(verified(program, file_with(R"({"format":"keep_dtypes"})")), 0) == DType::kF32);

  RunOptions options = file_with(R"({"spmdrun":"keep_dtypes"})");
  const Report kept = verified(program, options);
  CHECK(type_of(kept, 0) == DType::kF64);
  CHECK(type_of(kept, 1) == DType::kF64);
  CHECK(kept.diagnostics.empty());

  const Report rounded = verified(program + "dtype: f32\n", options);
  CHECK(type_of(rounded, 0) == DType::kF32);
  CHECK(prints(rounded, "warning[bad-input]: x was given as f64, and is rounded to f32"));

  options.overrides.dtype = DType::kF32;
  const Report chosen = verified(program, options);
  CHECK(type_of(chosen, 0) == DType::kF32);
  CHECK(chosen.diagnostics.empty());
}

TEST_CASE_FIXTURE(Sharded, "a compiled program's tree can be bound to one file") {
  const Program program =
      Program::compile({write("main.yaml", reading("{count: 2, shape: [2], fields: {up: {}, down: {}}}"))});
  Options options = {
      .inputs = {{"x", TensorFile{path("model/index.json"), "h"}}, {"x[0].up", HostTensor::zeros(DType::kF32, {2})}}};
  const Report report = program.verify(options);
  CHECK(piece_of(report, "x[1].up", 0) == Numbers{5, 6});
  CHECK(piece_of(report, "x[0].up", 0) == Numbers{0, 0});
  options.inputs["x"] = HostTensor::zeros(DType::kF32, {2});
  CHECK(prints(program.verify(options), "give each leaf under its own name"));
}

TEST_CASE_FIXTURE(Sharded, "no shard of a checkpoint is saved over, even one that is not read") {
  const Program program = Program::compile({write("main.yaml", reading("{file: model/index.json, key: h.0.up}"))});
  CHECK(codes_of(program.run({.save_path = path("model/b.safetensors")})) ==
        std::vector<std::string>{"unwritable-file"});
}

}  // namespace
}  // namespace spmdrun::testing

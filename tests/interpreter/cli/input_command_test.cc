// --input, and the files that a program reads beside its own.
#include <doctest/doctest.h>

#include "tests/interpreter/cli/process.h"

namespace spmdrun::testing {
namespace {

struct ModelFiles : Scratch {
  ModelFiles() {
    write("model/lib.json", R"json({"functions": {"twice(x)": [{"return": "2 * x"}]}})json");
    write("model/all.yaml", "import: [lib.json]\n");
    write("model/main.yaml", R"(import: [all.yaml]
mesh: 2
inputs:
  layers: {count: 2, shape: [2], init: ones, placement: replicated, fields: {up: {}, down: {}}}
steps:
  - layers: map(twice, layers)
outputs: [layers, "layers[1].down"]
)");
  }
  // What it prints, given that it exits with `status`.
  std::string printed(const std::string& arguments, int status = 0) const {
    const Ended ended = shell(*this, "spmdrun " + arguments);
    INFO(arguments, ended.out, ended.error);
    CHECK(ended.status == status);
    return ended.out + ended.error;
  }
  bool says(const std::string& arguments, const std::string& words, int status = 0) const {
    return printed(arguments, status).find(words) != std::string::npos;
  }
};

TEST_CASE_FIXTURE(ModelFiles, "a saved tree is another run's input, by a path that may have colons") {
  printed("model/main.yaml --save at:12:00.safetensors");
  CHECK_FALSE(says("model/main.yaml --show", "4  4"));
  CHECK(says("model/main.yaml --show --input layers=at:12:00.safetensors", "4  4"));
  CHECK(says("model/main.yaml --show --input 'layers[0].up=at:12:00.safetensors:layers[1].down'", "4  4"));
  CHECK(says("model/main.yaml --input layers=none.safetensors:key", "cannot read none.safetensors: ", 2));
  CHECK(says("model/main.yaml --input at:12:00.safetensors", "NAME=FILE", 2));
  CHECK(says("model/main.yaml --input layers=at:12:00.safetensors:", "no key", 2));
}

TEST_CASE_FIXTURE(ModelFiles,
                  "a folder's libraries are not tested, and --input goes to the programs that have the name") {
  write("model/other.yaml", "mesh: 1\ninputs: {x: {shape: []}}\noutputs: [x]");
  printed("model/main.yaml --save w.safetensors");
  CHECK(says("test model --input layers=w.safetensors", "2 passed, 0 failed"));
  CHECK(says("test model --input layers=none.safetensors", "1 passed, 1 failed", 1));
  CHECK(says("test model --input layer=w.safetensors", "applies to none", 2));
}

TEST_CASE_FIXTURE(ModelFiles, "no report replaces a file that the program reads") {
  printed("model/main.yaml --save weights");
  const std::string library = read("model/lib.json");
  const std::string weights = read("weights");
  const std::string index = R"({"weight_map": {"w": "weights"}})";
  write("index.json", index);
  write("model/typo.yaml", read("model/main.yaml") + "seed: (\nbudgets: 1\n");
  for (const std::string arguments :
       {"model/main.yaml --json model/lib.json", "check model/main.yaml --html model/lib.json",
        "test model --junit model/lib.json", "plan model/main.yaml --ranks 1,2 --json model/lib.json",
        "model/main.yaml --set typo=1 --json model/lib.json", "model/main.yaml --input layers=weights --csv weights",
        "model/main.yaml --input layers=weights --save weights", "model/typo.yaml --json model/lib.json",
        "model/typo.yaml --json index.json", "check model/typo.yaml --html weights", "test model --junit index.json"}) {
    CHECK(says(arguments, "would overwrite", 2));
  }
  CHECK(read("model/lib.json") == library);
  CHECK(read("weights") == weights);
  CHECK(read("index.json") == index);
  write("old.json", "{}");
  CHECK_FALSE(says("model/typo.yaml --json old.json", "would overwrite", 2));
  CHECK(read("old.json").find("refused") != std::string::npos);
}

}  // namespace
}  // namespace spmdrun::testing

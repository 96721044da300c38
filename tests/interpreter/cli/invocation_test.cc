#include "interpreter/cli/invocation.h"

#include <doctest/doctest.h>

#include <cmath>
#include <utility>

#include "tests/interpreter/cli/samples.h"

namespace spmdrun::testing {
namespace {

TEST_CASE("options may stand anywhere") {
  for (const Texts& line :
       std::vector<Texts>{{"--backend", "cpu", "p.yaml", "--json", "-"},
                          {"--backend=cpu", "run", "--json", "-", "p.yaml"},
                          {"--json=-", "--backend", "cpu", "run", "p.yaml"},
                          {"--backend", "cuda", "--json", "-", "--backend", "cpu", "--", "p.yaml"}}) {
    const Invocation invocation = parse_invocation(line);
    CHECK(invocation.command == Command::kRun);
    CHECK(invocation.operands == Texts{"p.yaml"});
    CHECK(invocation.backend == "cpu");
    CHECK(invocation.json_path == "-");
    CHECK(json_path_among(line) == "-");
  }
  CHECK(parse_invocation({"--ranks", "3", "check", "-"}).command == Command::kCheck);
  CHECK(parse_invocation({"--show", "p.yaml"}).operands == Texts{"p.yaml"});
  CHECK(parse_invocation({"p.yaml", "-h"}).command == Command::kHelp);
}

TEST_CASE("each option reaches the run") {
  const Invocation invocation = parse_invocation({"--set",
                                                  "n=1",
                                                  "--set",
                                                  "dims=[1,2]",
                                                  "--set",
                                                  "n=a==b",
                                                  "p.yaml",
                                                  "--mesh",
                                                  "dp=2,tp=4",
                                                  "--dtype",
                                                  "bfloat16",
                                                  "--seed",
                                                  "18446744073709551615",
                                                  "--watch",
                                                  "a,b",
                                                  "--watch",
                                                  "c",
                                                  "--timeout",
                                                  "inf",
                                                  "--repeat",
                                                  "5",
                                                  "--no-verify",
                                                  "--save",
                                                  "o.safetensors"});
  const RunOptions& options = invocation.options;
  CHECK(options.overrides.params == decltype(options.overrides.params){{"dims", "[1,2]"}, {"n", "a==b"}});
  CHECK(Mesh(options.overrides.mesh).to_string() == "dp=2,tp=4");
  CHECK(options.overrides.dtype == DType::kBF16);
  CHECK(options.overrides.seed == UINT64_MAX);
  CHECK(options.watch == Texts{"a", "b", "c"});
  CHECK(std::isinf(options.timeout_seconds));
  CHECK(options.repeat == 5);
  CHECK_FALSE(options.verify);
  CHECK(options.save_path == "o.safetensors");
  CHECK(parse_invocation({"p.yaml", "--mesh", "8"}).options.overrides.ranks == 8);
}

TEST_CASE("test takes several of each") {
  const Invocation invocation = parse_invocation({"test", "a", "--ranks", "1,2,8", "--mesh", "dp=1,tp=2", "dp=2,tp=2",
                                                  "--mesh", "pp=3", "--dtype", "f32,bf16", "b"});
  CHECK(invocation.operands == Texts{"a", "b"});
  CHECK(invocation.sweeps.ranks == std::vector{1, 2, 8});
  CHECK(invocation.sweeps.meshes.size() == 3);
  CHECK(invocation.sweeps.dtypes == std::vector{DType::kF32, DType::kBF16});
}

TEST_CASE("a wrong command line is refused with its cause") {
  const std::vector<std::pair<Texts, std::string>> lines = {
      {{}, "no program"},
      {{"test"}, "no program"},
      {{"a.yaml", "b.yaml"}, "`spmdrun test` takes several"},
      {{"chekc", "p.yaml"}, "did you mean `spmdrun check`"},
      {{"devices", "x"}, "no use for `x`"},
      {{"p.yaml", "--rank", "2"}, "did you mean --ranks"},
      {{"p.yaml", "-x"}, "no option -x"},
      {{"p.yaml", "--json"}, "--json needs a value"},
      {{"p.yaml", "--json", "--show"}, "--json needs a value"},
      {{"p.yaml", "--json", ""}, "--json needs a value"},
      {{"p.yaml", "--no-verify=false"}, "takes no value"},
      {{"p.yaml", "--ranks", "0"}, "from 1 to"},
      {{"p.yaml", "--ranks", "-2"}, "cannot be `-2`"},
      {{"p.yaml", "--ranks", "2x"}, "cannot be `2x`"},
      {{"p.yaml", "--ranks", "4294967298"}, "cannot be"},
      {{"p.yaml", "--ranks", "1,2"}, "`spmdrun test` tries several"},
      {{"p.yaml", "--ranks", "2", "--mesh", "dp=2"}, "more than one mesh"},
      {{"test", "p", "--ranks", "1,,2"}, "cannot be ``"},
      {{"p.yaml", "--mesh", "dp"}, "NAME=VALUE"},
      {{"p.yaml", "--mesh", "dp=2,dp=4"}, "dp twice"},
      {{"p.yaml", "--set", "n="}, "NAME=VALUE"},
      {{"p.yaml", "--dtype", "i64"}, "f64, f32, bf16 or f16"},
      {{"p.yaml", "--backend", "gpu"}, "auto, cpu or cuda"},
      {{"p.yaml", "--timeout", "nan"}, "seconds above 0"},
      {{"p.yaml", "--junit", "r.xml"}, "an option of test"},
      {{"check", "p.yaml", "--save", "o"}, "an option of run"},
      {{"test", "p", "--no-verify"}, "an option of run"},
  };
  for (const auto& line : lines) {
    std::string said = "accepted";
    try {
      parse_invocation(line.first);
    } catch (const Refusal& refusal) {
      said = refusal.diagnostics[0].message + "; " + refusal.diagnostics[0].help;
    }
    INFO(said, " / ", line.second);
    CHECK(has(said, line.second));
  }
}

TEST_CASE("an unknown option, or a value of the wrong kind, has the code that `explain` gives for it") {
  const auto code_of = [](const Texts& arguments) -> std::string {
    try {
      parse_invocation(arguments);
    } catch (const Refusal& refusal) {
      return name_of(refusal.diagnostics[0].code);
    }
    return "accepted";
  };
  CHECK(code_of({"p.yaml", "--nonsense"}) == "command-line");
  CHECK(code_of({"p.yaml", "--json"}) == "command-line");
  CHECK(code_of({"p.yaml", "--junit", "r.xml"}) == "command-line");
  CHECK(code_of({"p.yaml", "--ranks", "many"}) == "command-line");
  CHECK(code_of({"p.yaml", "--ranks", "0"}) == "bad-option");
}

}  // namespace
}  // namespace spmdrun::testing

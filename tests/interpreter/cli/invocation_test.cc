#include "interpreter/cli/invocation.h"

#include <doctest/doctest.h>

#include <cmath>
#include <utility>

#include "tests/common/samples.h"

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

TEST_CASE("a value or an operand may look like a command, an option or a list") {
  CHECK(parse_invocation({"--watch", "test", "p.yaml"}).options.watch == Texts{"test"});
  CHECK(parse_invocation({"test", "run", "[a,b]", "--", "--show"}).operands == Texts{"run", "[a,b]", "--show"});
  CHECK(json_path_among({"p.yaml", "--ranks", "--json", "-"}) == "-");
  CHECK(parse_invocation({"p.yaml", "--csv=-r.csv"}).csv_path == "-r.csv");
  CHECK(parse_invocation({"--", "check", "p.yaml"}).command == Command::kCheck);
  CHECK(parse_invocation({"check", "--", "test"}).operands == Texts{"test"});
}

TEST_CASE("what follows -- belongs to a script") {
  const Texts line = {"--python", "py",        "torch", "a.py",    "b.py", "--ranks",
                      "2,3",      "--steps=5", "--",    "--ranks", "--",   "x"};
  const ScriptOptions script = parse_invocation(line).script;
  CHECK(script.paths == Texts{"a.py", "b.py"});
  CHECK(script.arguments == Texts{"--ranks", "--", "x"});
  CHECK(script.ranks == std::vector{2, 3});
  CHECK(script.steps == 5);
  CHECK(script.python == "py");
  CHECK(parse_invocation({"torch", "a.py"}).script.ranks == std::vector{2});
  CHECK(parse_invocation({"--watch", "torch", "--", "p.yaml"}).operands == Texts{"p.yaml"});
  for (const Texts& wrong : std::vector<Texts>{{"torch"},
                                               {"torch", "a.py", "0.1"},
                                               {"torch", "a.py", "--lr"},
                                               {"torch", "a.py", "--ranks", "17"},
                                               {"a.py"}})
    CHECK_THROWS_AS(parse_invocation(wrong), Refusal);
}

TEST_CASE("each command has its own help") {
  for (const Texts& line : std::vector<Texts>{{"check", "--help"}, {"-h", "check", "--ranks", "many"}}) {
    const std::string help = parse_invocation(line).help;
    CHECK(has(help, "spmdrun check PROGRAM"));
    CHECK(has(help, "--ir "));
    CHECK_FALSE(has(help, "--junit"));
    CHECK_FALSE(has(help, "spmdrun test"));
  }
  for (const char* option : {"--junit", "--version", "--help"}) CHECK(has(parse_invocation({"help"}).help, option));
  CHECK(parse_invocation({"help"}).help == parse_invocation({"--help"}).help);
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
  const Options& options = invocation.options;
  const Overrides& overrides = invocation.overrides;
  CHECK(overrides.params == decltype(overrides.params){{"dims", "[1,2]"}, {"n", "a==b"}});
  CHECK(Mesh(overrides.mesh).to_string() == "dp=2,tp=4");
  CHECK(overrides.dtype == DType::kBF16);
  CHECK(overrides.seed == UINT64_MAX);
  CHECK(options.watch == Texts{"a", "b", "c"});
  CHECK(std::isinf(options.timeout_seconds));
  CHECK(options.repeat == 5);
  CHECK_FALSE(invocation.verify);
  CHECK(options.save_path == "o.safetensors");
  CHECK(parse_invocation({"p.yaml", "--mesh", "8"}).overrides.ranks == 8);
}

TEST_CASE("fix searches for longer than a run, and for two edits") {
  const auto search = [](const Texts& line) {
    const FixSearch limits = parse_invocation(line).options.fix_search;
    return std::pair(limits.seconds, limits.max_edits);
  };
  CHECK(search({"p.yaml"}) == std::pair(2.0, 1));
  CHECK(search({"test", "p.yaml", "--fix-time", "0"}) == std::pair(0.0, 1));
  CHECK(search({"fix", "p.yaml"}) == std::pair(30.0, 2));
  CHECK(search({"--fix-time=2", "fix", "p.yaml"}) == std::pair(2.0, 2));

  const Invocation fix = parse_invocation({"fix", "--write", "p.yaml", "--ranks", "3", "--seed", "1", "--set", "n=2"});
  CHECK(fix.command == Command::kFix);
  CHECK(fix.writes);
  CHECK(fix.overrides.ranks == 3);
  for (const Texts& line : std::vector<Texts>{{"fix.yaml"}, {"./fix"}, {"run", "fix"}}) {
    CHECK(parse_invocation(line).command == Command::kRun);
    CHECK(parse_invocation(line).operands == Texts{line.back()});
  }
  CHECK(parse_invocation({"fix", "fix"}).operands == Texts{"fix"});
}

TEST_CASE("test takes several of each") {
  const Invocation invocation = parse_invocation({"test", "a", "--ranks", "1,2,8", "--mesh", "dp=1,tp=2", "dp=2,tp=2",
                                                  "--mesh", "pp=3", "--dtype", "f32,bf16", "b"});
  CHECK(invocation.operands == Texts{"a", "b"});
  Texts meshes;
  for (const MeshOption& mesh : invocation.meshes) meshes.push_back(mesh.text);
  CHECK(meshes == Texts{"1", "2", "8", "dp=1,tp=2", "pp=3", "dp=2,tp=2"});
  CHECK(invocation.meshes[2].ranks == 8);
  CHECK(invocation.dtypes == std::vector{DType::kF32, DType::kBF16});
}

TEST_CASE("a wrong command line is refused with its cause") {
  const std::vector<std::pair<Texts, std::string>> lines = {
      {{}, "no program"},
      {{"test"}, "no program"},
      {{"a.yaml", "b.yaml"}, "`spmdrun test` takes several"},
      {{"p.yaml", "check"}, "no use for `check`"},
      {{"check", "p.yaml", "run"}, "no use for `run`"},
      {{"chekc", "p.yaml", "--ir", "--ranks", "x"}, "did you mean `spmdrun check`"},
      {{"check", "p.yaml", "--seeed", "--ranks"}, "did you mean --seed"},
      {{"check", "p.yaml", "--json="}, "--json needs a value"},
      {{"--ranks", "--mesh", "dp=2", "p.yaml"}, "--ranks needs a value"},
      {{"p.yaml", "--csv", "-h"}, "--csv needs a value"},
      {{"p.yaml", "--html", "-show"}, "--html needs a value"},
      {{"chekc", "p.yaml"}, "did you mean `spmdrun check`"},
      {{"devices", "x"}, "no use for `x`"},
      {{"p.yaml", "--rank", "2"}, "did you mean --ranks"},
      {{"check", "-2"}, "no option -2"},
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
      {{"fix"}, "no program"},
      {{"fix", "p.yaml", "--ranks", "2,3"}, "more than one mesh"},
      {{"p.yaml", "--write"}, "an option of fix"},
      {{"p.yaml", "--fix-time", "-1"}, "0 for no search"},
      {{"p.yaml", "--fix-time", "nan"}, "0 for no search"},
      {{"p.yaml", "--fix-time", "2s"}, "0 for no search"},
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

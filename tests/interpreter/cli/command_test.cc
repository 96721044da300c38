#include <doctest/doctest.h>

#include <csignal>

#include "tests/common/samples.h"
#include "tests/interpreter/cli/process.h"

namespace spmdrun::testing {
namespace {

struct Programs : Scratch {
  Programs() {
    write("right.yaml", kRight);
    write("wrong.yaml", kWrong);
    write("misspelt.yaml", kMisspelt);
    write("slow/endless.yaml", kEndless);
  }
  Ended run(const std::string& command) const { return shell(*this, command); }
};

TEST_CASE_FIXTURE(Programs, "an error points to its explanation, which has a wrong and a right program") {
  CHECK(run("spmdrun misspelt.yaml").error.find("spmdrun explain unknown-name") != std::string::npos);
  const Ended explained = run("spmdrun explain partial-not-linear");
  CHECK(explained.status == 0);
  CHECK(explained.out.find("\n-     - h: relu(x @ w)\n") < explained.out.find("Right:"));
  CHECK(explained.out.find("\n+     - h: relu(all_reduce(x @ w))\n") != std::string::npos);
  CHECK(run("spmdrun explain").out.find("\nfalse-claim ") != std::string::npos);
  const Ended misspelt = run("spmdrun explain false-clam");
  CHECK(misspelt.status == 2);
  CHECK(misspelt.error.find("`false-claim`") != std::string::npos);
}

TEST_CASE_FIXTURE(Programs, "each verdict has its status, and JSON is all that standard output then holds") {
  struct Case {
    std::string arguments;
    int status;
    std::string verdict;
  };
  for (const Case& each : std::vector<Case>{{"right.yaml --show", 0, "verified"},
                                            {"- < right.yaml", 0, "verified"},
                                            {"check wrong.yaml", 0, "checked"},
                                            {"wrong.yaml --no-verify", 0, "unverified"},
                                            {"run wrong.yaml", 1, "mismatch"},
                                            {"misspelt.yaml", 2, "refused"},
                                            {"missing.yaml", 2, "refused"},
                                            {"right.yaml --ranks many", 2, "refused"},
                                            {"right.yaml --nonsense", 2, "refused"},
                                            {"right.yaml --backend cuda", 3, "failed"},
                                            {"slow/endless.yaml --timeout 0.05", 3, "failed"},
                                            {"test right.yaml", 0, "verified"},
                                            {"test right.yaml wrong.yaml", 1, "mismatch"},
                                            {"test nowhere", 2, "refused"},
                                            {"test right.yaml --backend cuda", 3, "failed"}}) {
    CAPTURE(each.arguments);
    const std::string start = R"({"version":1,"verdict":")" + each.verdict + '"';
    const Ended piped = run("CUDA_VISIBLE_DEVICES= spmdrun --json - " + each.arguments);
    CHECK(piped.status == each.status);
    CHECK(piped.out.starts_with(start));
    CHECK(piped.out.find('\n') == piped.out.size() - 1);

    CHECK(run("CUDA_VISIBLE_DEVICES= spmdrun --json report.json " + each.arguments).status == each.status);
    CHECK(read("report.json").starts_with(start));
  }
}

TEST_CASE_FIXTURE(Programs, "an inconclusive run exits with 4, and a test may expect it") {
  write("imprecise.yaml", kImprecise);
  write("expected.yaml", kZeroGradient + "expect_verdict: inconclusive\nexpect_error: empty-comparison\n");
  const Ended ended = run("spmdrun imprecise.yaml");
  CHECK(ended.status == 4);
  CHECK(has(ended.error, "error[lost-precision]"));
  CHECK(has(ended.out, "\ninconclusive: "));
  CHECK(run("spmdrun test expected.yaml right.yaml").status == 0);
  CHECK(run("spmdrun test imprecise.yaml right.yaml").status == 4);
  CHECK(run("spmdrun test imprecise.yaml wrong.yaml").status == 1);
}

TEST_CASE_FIXTURE(Programs, "errors go to standard error, and the rest to standard output") {
  const Ended refused = run("spmdrun misspelt.yaml");
  CHECK(has(refused.error, "misspelt.yaml:5:8"));
  CHECK(refused.out == "refused: 1 error; mesh 2\n");

  const Ended shown = run("spmdrun right.yaml --backend cpu --set scale=10 --show --watch xs");
  CHECK(shown.error.empty());
  CHECK(has(shown.out, "10  20  30  40  |  10  20  30  40"));
  CHECK(has(shown.out, "watch xs"));
  CHECK(has(shown.out, "verified: 1 output within tolerance; mesh 2; cpu back end"));
}

TEST_CASE_FIXTURE(Programs, "the other commands answer") {
  CHECK(run("spmdrun --version").out.starts_with("spmdrun "));
  const std::string listing = run("spmdrun check right.yaml --ir").out;
  CHECK(has(listing, "%0"));
  CHECK(has(listing, "all_gather"));
  CHECK(has(run("spmdrun --help").out, "--watch NAME"));
  CHECK(has(run("CUDA_VISIBLE_DEVICES= spmdrun devices").out, "auto:  cpu"));
}

TEST_CASE_FIXTURE(Programs, "--save writes what a program can read, beside it and from any folder") {
  const std::string reader =
      "mesh: 3\ninputs:\n  y: {file: y.safetensors, key: y}\nsteps:\n  - z: shard(y)\nexpect:\n  z: {data: [2, 4, 6, "
      "8]}\n";
  write("data/reader.yaml", reader);
  CHECK(run("spmdrun right.yaml --set scale=2 --save data/y.safetensors").status == 0);
  CHECK(run("spmdrun data/reader.yaml").status == 0);

  const std::string saved = read("data/y.safetensors");
  CHECK(run("spmdrun data/reader.yaml --save data/y.safetensors").status == 2);
  CHECK(read("data/y.safetensors") == saved);
}

TEST_CASE_FIXTURE(Programs, "a destination that is unwritable or precious is refused before the run") {
  write("program.json", kEndless);
  const Texts before = names();
  for (const std::string arguments :
       {"program.json --json no/folder.json", "program.json --save no/folder.safetensors", "program.json --json slow",
        "program.json --json ./program.json", "- --json program.json < program.json", "--json program.json",
        "--json right.yaml", "program.json --json right.yaml", "program.json --save out.npy",
        "program.json --json out --save ./out", "test slow --junit no/folder.xml",
        "test slow --junit slow/endless.yaml"}) {
    CAPTURE(arguments);
    CHECK(run("spmdrun --timeout 5 " + arguments + "; status=$?; rm -f out; exit $status").status == 2);
  }
  CHECK(read("program.json") == kEndless);
  CHECK(read("right.yaml") == kRight);
  CHECK(read("slow/endless.yaml") == kEndless);
  CHECK(names() == before);
}

TEST_CASE_FIXTURE(Programs, "output that cannot be written is a failure, but a reader that leaves is not") {
  for (const std::string arguments : {"> /dev/full", "--json - > /dev/full", "--json /dev/full", "--save /dev/full"}) {
    CAPTURE(arguments);
    const Ended ended = run("spmdrun right.yaml " + arguments);
    CHECK(ended.status == 3);
    CHECK(has(ended.error, "No space left"));
  }
  const std::string closed_pipe = "exec 3> >(true); wait $!; ";
  CHECK(run(closed_pipe + "spmdrun right.yaml --json report.json >&3").status == 0);
  CHECK(has(read("report.json"), "verified"));
  CHECK(run(closed_pipe + "spmdrun wrong.yaml >&3").status == 1);
}

TEST_CASE_FIXTURE(Programs, "colour is for a terminal, unless NO_COLOR is set") {
  const auto screen = [&](const std::string& command) { return OnTerminal(*this, command).finish().out; };
  CHECK(has(screen("spmdrun check misspelt.yaml"), "\x1b[1;31merror"));
  for (const std::string& plain :
       {screen("NO_COLOR=1 spmdrun check misspelt.yaml"), run("spmdrun check misspelt.yaml").error}) {
    CHECK(has(plain, "error["));
    CHECK_FALSE(has(plain, "\x1b[1"));
  }
}

TEST_CASE_FIXTURE(Programs, "a long run shows progress on a terminal, and Ctrl-C ends it without touching a file") {
  write("report.json", "old");
  const Texts before = names();
  OnTerminal terminal(*this, "exec spmdrun slow/endless.yaml --json report.json --save out.safetensors --timeout 40");
  REQUIRE(terminal.wait_for("% running"));
  terminal.press_control_c();
  CHECK(terminal.finish().status == 128 + SIGINT);
  CHECK(read("report.json") == "old");
  CHECK(names() == before);
}

TEST_CASE_FIXTURE(Programs, "spmdrun test writes JUnit, and annotates under GitHub Actions") {
  const std::string command = "spmdrun test right.yaml wrong.yaml --ranks 1,2 --junit results.xml";
  const Ended ended = run(command);
  CHECK(ended.status == 1);
  CHECK(has(ended.out, "FAIL  wrong.yaml --ranks 2: mismatch, but expected verified"));
  CHECK(ended.out.ends_with("\n3 passed, 1 failed\n"));
  CHECK(has(read("results.xml"), R"(tests="4" failures="1")"));
  CHECK_FALSE(has(ended.out, "::error"));
  CHECK(has(run("GITHUB_ACTIONS=true " + command).out, "\n::error file=wrong.yaml,line=6,"));
}

TEST_CASE_FIXTURE(Programs, "no output lets a program or its name start a command in a CI log") {
  // The comment is within the text of the step that is at fault.
  write("##[a].yaml",
        "mesh: 2\ninputs:\n  x: {shape: [4], placement: replicated}\nsteps:\n  - per_rank:\n"
        "      - y: [all_reduce(x),  # ##[error]b ##vso[c]\n          x]\noutputs: [y]\n");
  write("key.yaml", kRight + "'##[a]': 1\n");
  for (const std::string arguments :
       {"'##[a].yaml'", "'##[a].yaml' --json -", "'##[a].yaml' --csv -", "'##[a].yaml' --trace -",
        "'##[a].yaml' --html -", "key.yaml", "test '##[a].yaml' key.yaml", "test '##[a].yaml' key.yaml --junit -",
        "test '##[a].yaml' --json -", "'--##[a]'", "plan right.yaml --mesh world=2 --mesh '::error::##[a]=2'"}) {
    CAPTURE(arguments);
    const Ended ended = run("GITHUB_ACTIONS=true spmdrun " + arguments);
    const std::string log = "\n" + ended.out + ended.error;
    CHECK(has(log, "##"));
    for (const char* marker : {"##[", "##vso[", "\n::error::"}) CHECK_FALSE(has(log, marker));
  }
}

}  // namespace
}  // namespace spmdrun::testing

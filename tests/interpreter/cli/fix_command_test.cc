#include <doctest/doctest.h>

#include "tests/common/samples.h"
#include "tests/interpreter/cli/process.h"

namespace spmdrun::testing {
namespace {

const std::string kTwoMistakes =
    "mesh: 2 # \u200b é\ninputs:\n  p: {shape: [4], placment: partial}\noutputs: [p, y]\nsteps:\n  - y: p\n";
const std::string kBothMended =
    "mesh: 2 # \u200b é\ninputs:\n  p: {shape: [4], placement: partial}\noutputs: [p, y]\nsteps:\n  - y: p\n"
    "  - p: all_reduce(p)\n  - y: all_reduce(y)\n";

TEST_CASE("fix prints only the patch on standard output, and changes nothing") {
  const Scratch scratch;
  scratch.write("p.yaml", kMisspelt);
  const Ended ended = shell(scratch, "spmdrun fix ./p.yaml");
  CHECK(ended.status == 0);
  CHECK(ended.out ==
        "--- a/p.yaml\n+++ b/p.yaml\n@@ -2,5 +2,5 @@\n inputs:\n   weight: {shape: [2]}\n steps:\n"
        "-  - y: wieght + 1\n+  - y: weight + 1\n outputs: [y]\n");
  CHECK(has(ended.error, "error[unknown-name]"));
  CHECK(has(ended.error, "the patch fixes 1 error, and --write applies it. With it, the program gives:\nverified: "));
  CHECK(scratch.read("p.yaml") == kMisspelt);
  CHECK(has(shell(scratch, "spmdrun fix - < p.yaml").out, "+  - y: weight + 1\n"));
  CHECK(has(shell(scratch, "spmdrun p.yaml").error, "`spmdrun fix --write`"));
  CHECK_FALSE(has(shell(scratch, "spmdrun - < p.yaml").error, "`spmdrun fix --write`"));
}

TEST_CASE("--write, patch and git apply give the same bytes, however the file was saved") {
  const Scratch scratch;
  scratch.write("wrong", kTwoMistakes);
  scratch.write("right", kBothMended);
  for (const std::string save : {"cat", "sed 's/$/\\r/'", "sed '1s/^/\\xef\\xbb\\xbf/'", "head -c -1", "tr '\\n' '\\r'",
                                 "LC_ALL=C sed 's/\\xc3\\xa9/\\xe9/'", "sed 's/$/\\r/' | iconv -f UTF-8 -t UTF-16"}) {
    for (const std::string apply : {"--write", "| patch -p1", "| git apply"}) {
      const Ended ended =
          shell(scratch, "save() { " + save + "; }; mkdir -p 'a b'; save < wrong > 'a b/p.yaml' && " +
                             "spmdrun fix 'a b/p.yaml' " + apply + " && save < right | cmp - 'a b/p.yaml'");
      INFO(save, " ", apply, "\n", ended.out, ended.error);
      CHECK(ended.status == 0);
    }
  }
}

TEST_CASE("--write keeps the mode and the link, and refuses what is not a file") {
  const Scratch scratch;
  scratch.write("real/p.yaml", kTwoMistakes);
  const Ended ended =
      shell(scratch, "chmod 750 real/p.yaml; ln -s real/p.yaml link.yaml; spmdrun fix --write link.yaml");
  CHECK(ended.status == 0);
  CHECK(ended.out.starts_with("--- a/real/p.yaml\n"));
  CHECK(has(ended.error, "fixed 2 errors in link.yaml"));
  CHECK(scratch.read("real/p.yaml") == kBothMended);
  CHECK(shell(scratch, "stat -c %a real/p.yaml; readlink link.yaml; ls -A real").out == "750\nreal/p.yaml\np.yaml\n");

  scratch.write("p.yaml", kTwoMistakes);
  for (const std::string operand : {"- < p.yaml", "<(cat p.yaml)", "real", "missing.yaml"}) {
    const Ended refused = shell(scratch, "spmdrun fix --write " + operand);
    CAPTURE(operand);
    CHECK(refused.status == 2);
    CHECK(refused.out.empty());
  }
  CHECK(shell(scratch, "spmdrun fix --write p.yaml > /dev/full").status == 3);
  CHECK(scratch.read("p.yaml") == kTwoMistakes);
}

TEST_CASE("with nothing to fix or no proven fix, the file stays, and the status is the verdict's") {
  struct Case {
    std::string program;
    int status;
    std::string said;
  };
  const Scratch scratch;
  for (const Case& each : std::vector<Case>{{kRight, 0, "there is nothing to fix\nverified: "},
                                            {kWrong, 1, "no fix was proven, so there is no patch\nmismatch: "},
                                            {kRight + "budget: {bytes: 1}\n", 1, "error[over-budget]"},
                                            {"mesh: 0\n", 2, "error[bad-value]"},
                                            {kImprecise, 4, "error[lost-precision]"}}) {
    scratch.write("p.yaml", each.program);
    const Ended ended = shell(scratch, "spmdrun fix --write p.yaml --fix-time 0");
    INFO(ended.error);
    CHECK(ended.status == each.status);
    CHECK(ended.out.empty());
    CHECK(has(ended.error, each.said));
    CHECK(scratch.read("p.yaml") == each.program);
  }
}

TEST_CASE("a patch that leaves an error says so, and the status is that of the result") {
  const Scratch scratch;
  scratch.write("p.yaml", kWrong + "descripton: twice too large\n");
  const Ended ended = shell(scratch, "spmdrun fix p.yaml --fix-time 0");
  CHECK(ended.status == 1);
  CHECK(has(ended.out, "\n+description: "));
  CHECK(has(ended.error.substr(ended.error.find("With it")), "error[differs-from-one-device]"));
  CHECK(shell(scratch, "spmdrun fix p.yaml --fix-time 0 --ranks 1").status == 0);
}

TEST_CASE("fix goes on from a refusal to the mismatch behind it") {
  const Scratch scratch;
  const auto program = [](const std::string& step) {
    return "mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}\nsteps:\n  - per_rank:\n      - y: " + step +
           "\noutputs: [y]\n";
  };
  scratch.write("p.yaml", program("allreduce(sum(x), op=max)"));
  const Ended ended = shell(scratch, "spmdrun fix p.yaml --write --fix-time 3600");
  INFO(ended.error);
  CHECK(ended.status == 0);
  CHECK(has(ended.error, "fixed 2 errors"));
  CHECK(has(scratch.read("p.yaml"), "y: all_reduce(sum(x)"));
  CHECK(shell(scratch, "spmdrun p.yaml --ranks 3").status == 0);

  scratch.write("p.yaml", program("all_reduce(sum(x), op=max)"));
  CHECK(has(shell(scratch, "spmdrun p.yaml --fix-time 3600").error, "\nfix:\n"));
  CHECK_FALSE(has(shell(scratch, "spmdrun p.yaml --fix-time 0").error, "\nfix:\n"));
}

TEST_CASE("a patch on a terminal has none of the program's hidden characters") {
  const Scratch scratch;
  scratch.write("p.yaml", kTwoMistakes);
  const std::string screen = OnTerminal(scratch, "spmdrun fix p.yaml").finish().out;
  CHECK(has(screen, " mesh: 2 # \\u200b"));
  CHECK_FALSE(has(screen, "\u200b"));
}

}  // namespace
}  // namespace spmdrun::testing

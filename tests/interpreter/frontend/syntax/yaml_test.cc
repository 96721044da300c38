#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "tests/interpreter/frontend/syntax/support.h"

namespace spmdrun::syntax {
namespace {

constexpr std::u32string_view kClean =
    U"mesh: 2  # \U0001F600\n"
    "inputs:\n"
    "  é: {shape: [1000], std: 0.001, dtype: f32}\n"
    "  m: {data: true}\n"
    "steps:\n"
    "  - y: shard(é, dim=0)\n"
    "outputs:\n"
    "  - y\n";
constexpr std::string_view kOutline =
    "mesh world=2\ninput é shape=[1000] std=0.001 f32\ninput m data=[](true)\nsteps y: shard(é, dim=0)\noutputs y";

std::string encoded(std::u32string_view text, int unit, bool big_endian) {
  std::string bytes;
  const auto put = [&](char32_t code) {
    for (int i = 0; i < unit; ++i) bytes += static_cast<char>(code >> (8 * (big_endian ? unit - 1 - i : i)));
  };
  for (const char32_t code : text) {
    if (unit == 1 && code >= 0x80) {
      bytes += code == U'é' ? "é" : code == 0xfeff ? "\ufeff" : "\U0001F600";
    } else if (unit == 2 && code > 0xffff) {
      put(0xd800 + ((code - 0x10000) >> 10));
      put(0xdc00 + (code & 0x3ff));
    } else {
      put(code);
    }
  }
  return bytes;
}

TEST_CASE("every encoding and line end gives the same text, or is refused by name") {
  const std::string clean = encoded(kClean, 1, false);
  CHECK(Reading(clean).outline() == kOutline);
  for (const std::u32string_view mark : {U"", U"\ufeff"}) {
    for (const std::u32string_view line_end : {U"\n", U"\r\n", U"\r"}) {
      std::u32string text(mark);
      for (const char32_t& code : kClean) text += code == '\n' ? line_end : std::u32string_view(&code, 1);
      for (const int unit : {1, 2, 4}) {
        for (const bool big_endian : {false, true}) {
          const Reading reading(encoded(text, unit, big_endian));
          if (unit == 1 || !mark.empty()) {
            CHECK(reading.sources.text(0) == clean);
          } else {
            CHECK(reading.outline().find("UTF-16 or UTF-32 without a byte order mark") != std::string::npos);
          }
        }
      }
    }
  }
}

TEST_CASE("a program as people save it reads like the clean one") {
  const std::string clean = encoded(kClean, 1, false);
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long texts are split over lines
  const std::vector<std::string> spellings = {
      clean.substr(0, clean.size() - 1),
      "%YAML 1.2\n---\n" + clean + "...\n",
      clean + "---\n# nothing more\n",
      "# caf\xe9 in Latin-1\n" + clean + "\t\n\t# after a tab\n",
      "\n # JSON\n{\n\t\"mesh\":2,\n\t\"inputs\": {\"\\u00e9\": {\"shape\": [1000], \"std\": 1e-3, \"dtype\": "
      "\"float32\"},"
      "\"m\": {\"data\": true}},\n\t\"steps\": [{\"y\": \"shard(é, dim=0)\"}], \"outputs\": [\"y\"]\n}",
      "outputs: y\nsteps:\n- 'y': shard(é,\n     dim=0)\nmesh: !!int '2'\nparams:\ninputs:\n  é:\n    shape:\n    - "
      "1_000\n"
      "    std:\t1E-3\n    dtype: torch.float32\n  m: {data: True}\n",
      "x-a: &a {shape: [1000], std: 5}\nx-b: &b {shape: [7], dtype: f32}\nmesh: 2\ninputs:\n  é: {std: 0.001, <<: [*a, "
      "*b]}\n"
      "  m: {data: TRUE}\nsteps: [&y y: \"shard(é, dim=0)\"]\noutputs: [*y]\n",
  };
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const std::string& spelling : spellings) {
    INFO(spelling);
    CHECK(Reading(spelling).outline() == kOutline);
  }
}

TEST_CASE("a merged key that is given again keeps its place") {
  CHECK(Reading("mesh: 1\nx-p: &p {N: 1, M: 2 * N}\nparams: {<<: *p, K: 0, N: 3}").outline() ==
        "mesh world=1\nparams N: 3, M: (2 * N), K: 0");
}

TEST_CASE("words that YAML 1.1 takes for truth values stay names") {
  CHECK(Reading("mesh: {y: 2, n: 1}\ninputs: {on: {shape: [n], placement: on(0)}}\nsteps: [no: yes]").outline() ==
        "mesh y=2, n=1\ninput on shape=[n] placement={: on(0)}\nsteps no: yes");
}

TEST_CASE("what yaml-cpp would let pass is refused") {
  check_mistakes("mesh: 2\n",
                 {
                     {"seed: 1\nseed: 2\n", "duplicate-key", "seed", "twice"},
                     {"inputs: {x: {shape: [1], shape: [2]}}", "duplicate-key", "shape", "twice"},
                     {"x-a: &a {N: 1, N: 2}\nparams: {<<: *a}", "duplicate-key", "N", "twice"},
                     {"params: {<<: {N: 1}, <<: {M: 2}}", "duplicate-key", "<<", "[*first, *second]"},
                     {"params: {<<: 3}", "bad-yaml", "<<", "merges a map"},
                     {"steps: &loop\n  - per_rank: *loop\n", "bad-yaml", "*loop", "never end"},
                     {"---\nmesh: 3\n", "bad-yaml", "mesh: 3", "second YAML document"},
                     {"...\nseed: 3\n", "bad-yaml", "seed: 3", "second YAML document"},
                     {"description: \"abc\nseed: 1\n", "bad-yaml", "\"abc", "never closed"},
                     {"description: 'abc", "bad-yaml", "'abc", "never closed"},
                     {"description: \"abc\nseed: 1  # 5\"\n", "bad-yaml", "\"abc", "never closed"},
                     {"description: \"abc\nsteps:\n  - y: einsum(\"i->\", a)\n", "bad-yaml", "\"abc", "never closed"},
                     {"description: \"abc\nseed: 1  # \\d\n", "bad-yaml", "\"abc", "never closed"},
                     {"expect", "bad-yaml", "expect", "no colon"},
                     {"seed: 010", "bad-number", "010", "octal"},
                     {"seed: !!python/object:os.system 1", "bad-yaml", "!!python/object:os.system", "tag"},
                     {"seed: 1\x04\nseed: 2", "bad-yaml", "\x04", "U+0004"},
                     {std::string("seed: 1\0", 8), "bad-yaml", std::string(1, '\0'), "U+0000"},
                     {"inputs:\n\u00a0 x: {shape: [4]}", "bad-yaml", "\u00a0", "no-break space"},
                 });
  check_mistakes("", {
                         {",", "bad-yaml", ",", "comma"},
                         {"mesh: 2\n,\n", "bad-yaml", ",", "comma"},
                         {"{\"mesh\": 2},", "bad-yaml", ",", "comma"},
                         {"{mesh: 2} seed: 1", "bad-yaml", "seed: 1", "ended"},
                         {"  mesh: 2\nseed: 1\n", "bad-yaml", "seed: 1", "ended"},
                         {"# only a comment\n", "bad-value", "# only a comment", "empty"},
                         {"```yaml\nmesh: 2\n```\n", "bad-yaml", "```yaml", "Markdown"},
                         {"- mesh: 2\n", "bad-value", "- mesh: 2", "map of keys"},
                     });
}

TEST_CASE("faulty YAML is named by its cause") {
  check_mistakes("mesh: 2\nsteps:\n",
                 {
                     {"\t- y: x\n", "bad-yaml", "\t", "tab"},
                     {"  - y: x\n\t- z: x\n", "bad-yaml", "\t", "tab"},
                     {"  -\ty: x\n", "bad-yaml", "\t", "tab"},
                     {"  - y: x\n  z: y\n", "bad-yaml", "z: y", "write `- z: y`"},
                     {"  - y: x\n  -z: y\n", "bad-yaml", "-z: y", "write `- z: y`"},
                     {"  - y: x\n - z: y\n", "bad-yaml", "- z: y", "line up"},
                     {"  - y: x\n      z: y\n", "bad-yaml", "z:", "continues the value"},
                     {"  - y: relu(x\n  )\n", "bad-yaml", ")", "indent the line further"},
                     {"  - y: x\n```\n", "bad-yaml", "```", "Markdown"},
                     {"  - y: - x\n", "bad-yaml", "- x", "-x"},
                     {"  - y: *x\n", "bad-yaml", "*x", "no anchor"},
                     {"  - y: \"a\" + b\n", "bad-yaml", "+ b", "in quotes"},
                     {"  - ws: [w] + ws\n", "needs-quotes", "[w] + ws", "\"[w] + ws\""},
                     {"  - ws: [w] * 2  # two\n", "needs-quotes", "[w] * 2", "\"[w] * 2\""},
                     {"  - a, b: [w], x\n", "needs-quotes", "[w], x", "quotes"},
                     {"  - y: [sum(x, dim=0), b]\n", "needs-quotes", "sum(x, dim=0)", "comma"},
                     {"  - {y: einsum(\"i,i\", a, b) + 1}\n", "needs-quotes", "einsum(\"i,i\", a, b) + 1", "comma"},
                     {"  - y: [ws[0], b]\n", "needs-quotes", "ws[0]", "\"ws[0]\""},
                     {"  - y: [zeros([1, 2])]\n", "needs-quotes", "zeros([1, 2])", "quotes"},
                 });
  check_mistakes("mesh: 2\ninputs:\n  x: ",
                 {
                     {"{shape: [4]\n  y: {shape: [3]}\n", "bad-yaml", "{", "never closed"},
                     {"{shape: [4}\n", "bad-yaml", "}", "does not match"},
                     {"{shape:[4]}\n", "bad-yaml", "shape:", "space"},
                     {"{shape: [4], dtype:f32}\n", "unknown-key", "dtype:f32", "`dtype: f32`"},
                     {"{shape: [4] dtype: f32}\n", "bad-yaml", "dtype: f32}", "comma"},
                     {"{shape: 4, 6}\n", "unknown-key", "6", "a comma starts a new key"},
                     {"{file: \"C:\\data\"}\n", "bad-yaml", "\\d", "single quotes"},
                 });
}

TEST_CASE("lines count from 1 and columns in characters, and an empty value is reported at its key") {
  const Reading reading("\ufeffmesh: 2\r\nparams: {é: 1, b: 2x}\r\nseed:\r\n\r\n# far away\r\ndtype: f32\r\n");
  REQUIRE(reading.errors.size() == 2);
  CHECK(reading.sources.position(reading.errors[0].span).line == 2);
  CHECK(reading.sources.position(reading.errors[0].span).column == 19);
  CHECK(reading.sources.position(reading.errors[1].span).line == 3);
}

std::string message_of_reading(const std::string& path) {
  Sources sources;
  try {
    return sources.text(read_source(path, sources));
  } catch (const Refusal& refusal) {
    return name_of(refusal.diagnostics[0].code) + ": " + refusal.what();
  }
}

TEST_CASE("a program comes from a file or from standard input, up to 16 MiB") {
  const char* folder = std::getenv("TEST_TMPDIR");
  const std::string path = std::string(folder != nullptr ? folder : "/tmp") + "/program" + std::to_string(getpid());
  CHECK(message_of_reading(path) == "unreadable-file: cannot read " + path + ": No such file or directory");
  CHECK(message_of_reading(".") == "unreadable-file: cannot read .: Is a directory");
  CHECK(message_of_reading("/dev/zero").starts_with("over-limit"));

  std::FILE* file = std::fopen(path.c_str(), "w");
  REQUIRE(file != nullptr);
  std::fputs("\ufeffmesh: 2\r\n", file);
  std::fclose(file);
  CHECK(message_of_reading(path) == "mesh: 2\n");
  REQUIRE(std::freopen(path.c_str(), "r", stdin) != nullptr);
  CHECK(message_of_reading("-") == "mesh: 2\n");

  REQUIRE(truncate(path.c_str(), 16 << 20) == 0);
  CHECK(message_of_reading(path).starts_with("mesh: 2\n"));
  REQUIRE(truncate(path.c_str(), (16 << 20) + 1) == 0);
  CHECK(message_of_reading(path).find("16 MiB") != std::string::npos);
  std::remove(path.c_str());
}

}  // namespace
}  // namespace spmdrun::syntax

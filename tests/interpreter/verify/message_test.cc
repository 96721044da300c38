// What a mismatch says is true, whole, and no more than has been shown.
#include <doctest/doctest.h>

#include <string>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

// `y` is the expression, in a per_rank block.
Report run_per_rank(const std::string& expression) {
  return run_text(R"(mesh: {dp: 2, tp: 2}
inputs:
  x: {shape: [4, 3], placement: {dp: sharded(0)}}
outputs: [y]
steps:
  - per_rank:
      - y: )" + expression);
}

bool includes_text(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST_CASE("a wrong value is put on every rank only if every rank has it") {
  const auto detail_of = [](const std::string& expression) { return run_per_rank(expression).outputs.at(0).detail; };
  CHECK(detail_of("all_reduce(max(x, dim=0), axis=dp)").starts_with("on every rank, element"));

  const std::string copies = detail_of("sum(x, dim=0)");
  INFO(copies);
  CHECK(copies.starts_with("on rank "));
  CHECK_FALSE(includes_text(copies, "every rank"));
  CHECK(includes_text(copies, "no rank is right); the replicas on ranks 0 and 2 differ"));

  // Only the owners of a block have its elements.
  const std::string blocks = detail_of("assume(x + (size() - 1) * (1 + rank(dp)), dp=sharded(0))");
  CHECK(blocks.starts_with("on ranks 2 and 3, element"));
  CHECK(includes_text(blocks, "no rank is right"));
  CHECK(includes_text(detail_of("all_gather(x, axis=dp) + rank()"), "ranks 1, 2 and 3 are wrong"));
}

TEST_CASE("a ratio that is bound to be constant is no factor, in the message or in the table") {
  const std::string wrong = "all_reduce(sum(x) ** 2, axis=dp)";
  for (const std::string form : {"", " * ones([3])", " * (arange(3) == 1)", " * (1 - 2 * (arange(3) == 1))"}) {
    const Report report = run_per_rank(wrong + form);
    const std::string text = text_of(report);
    INFO(text);
    CHECK(report.outputs.at(0).ratio);
    CHECK_FALSE(includes_text(text, "constant factor"));
    CHECK_FALSE(includes_text(text, "times what it should be"));
  }
  for (const std::string& expression : {wrong + " * (arange(3) + 1)", std::string("all_reduce(sum(x)) * ones([3])")}) {
    const std::string text = text_of(run_per_rank(expression));
    INFO(text);
    CHECK(includes_text(text, "constant factor"));
    CHECK(includes_text(text, "times what it should be"));
  }
  CHECK(run_per_rank("all_gather(x, axis=dp) * (size() == 1)").outputs.at(0).detail.ends_with("every element is zero"));
}

TEST_CASE("a NaN or an infinity is reported in a whole sentence, with the entry of a list") {
  CHECK(run_per_rank("sqrt(-sum(x * x))").diagnostics.at(0).message ==
        "`sqrt` produces the first NaN: on rank 0, the value is NaN");
  const Report report = run_text(R"(mesh: 2
dtype: f16
inputs:
  small: {pieces: [1, 2], placement: partial}
  big: {pieces: [60000, 60000], placement: partial}
steps:
  - gs: [small, big]
  - gs: all_reduce(gs)
outputs: [gs]
)");
  CHECK(report.diagnostics.at(0).message ==
        "the all_reduce of gs[1] overflows f16: on rank 0, the value is inf where it should be 120000");
}

TEST_CASE("a NaN from a library function stands at the program's call") {
  const std::string call = "adam(x, x, 0, -1, 1, 0.1)";
  const Report report = run_per_rank(call + "[0]");
  REQUIRE(codes_of(report).at(0) == "not-finite");
  CHECK(std::string(report.sources.text(report.diagnostics[0].span)) == call);
}

TEST_CASE("an unmet expectation names the entry of a list") {
  const Report report = run_text(R"(mesh: 2
inputs:
  a: {data: [1, 2], placement: replicated}
steps:
  - ys: [a, 2 * a]
expect:
  ys: {equals: "[a, a + 1]"}
)");
  CHECK(report.diagnostics.at(0).message.starts_with("ys[1] is not what `expect` says"));
}

}  // namespace
}  // namespace spmdrun::testing

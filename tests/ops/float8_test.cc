// 8-bit floats. tests/programs/pytorch/float8.yaml holds the casts against PyTorch's.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cmath>
#include <string>
#include <vector>

#include "ops/ir/element.h"
#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

std::string float8_program(const std::string& steps, const std::string& rest = "outputs: [y]") {
  return fmt::format(R"(mesh: 4
inputs:
  x: {{shape: [10, 12], placement: sharded(0)}}
  w: {{shape: [12, 6], std: 0.02, placement: sharded(0)}}
  terms: {{shape: [6, 5], placement: partial}}
steps:{}
{}
)",
                     steps, rest);
}

void check_float8_verdict(const std::string& program, const std::string& verdict,
                          const std::vector<std::string>& codes = {}) {
  const Report report = run_text(program);
  INFO(program, text_of(report));
  CHECK(verdict_of(report) == verdict);
  CHECK(codes_of(report) == codes);
}

std::string scaled_gather(const std::string& type, int limit) {
  return fmt::format(R"(
  - scale: {} / all_reduce(max(abs(detach(w))), op=max)
  - gathered: all_gather(cast(w * scale, {}))
  - y: x @ (cast(gathered, f32) / scale)
  - dw: grad(sum(y * y), w))",
                     limit, type);
}

uint8_t code_of(DType type, float value) {
  uint8_t code = 0;
  store_element(type, &code, 0, value);
  return code;
}

TEST_CASE("each code of an 8-bit float has the value of its fields, and is that value's code") {
  for (const DType type : {DType::kF8E4M3, DType::kF8E5M2}) {
    const int fraction_bits = info_of(type).digits - 1;
    const int bias = type == DType::kF8E4M3 ? 7 : 15;
    for (int bits = 0; bits < 256; ++bits) {
      CAPTURE(bits);
      const auto code = static_cast<uint8_t>(bits);
      const auto value = load_element<float>(type, &code, 0);
      const int rest = bits & 0x7f;
      CHECK(std::isnan(value) == (rest > (type == DType::kF8E4M3 ? 0x7e : 0x7c)));
      CHECK(code_of(type, value) == (std::isnan(value) ? bits | 0x7f : bits));
      if (!std::isfinite(value)) continue;
      const int exponent = rest >> fraction_bits;
      const int digits = rest % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
      CHECK(value == std::ldexp(bits < 128 ? digits : -digits, (exponent > 0 ? exponent : 1) - bias - fraction_bits));
    }
  }
}

TEST_CASE("f8e4m3 saturates, and f8e5m2 becomes infinite") {
  CHECK(code_of(DType::kF8E4M3, -INFINITY) == 0xfe);
  CHECK(code_of(DType::kF8E5M2, 61439) == 0x7b);
  CHECK(code_of(DType::kF8E5M2, 61440) == 0x7c);
  CHECK(!overflows(464, DType::kF8E4M3));
  CHECK(overflows(-464.1, DType::kF8E4M3));
  CHECK(!overflows(NAN, DType::kF8E4M3));
}

TEST_CASE("a scaled gather in 8 bits verifies, with its gradient") {
  check_float8_verdict(float8_program(scaled_gather("f8e4m3", 448), "outputs: [y, dw]"), "verified");
  check_float8_verdict(float8_program(scaled_gather("f8e5m2", 57344), "outputs: [y, dw]"), "verified");
}

TEST_CASE("an 8-bit float is sent at a byte an element") {
  const std::string step = "\n  - y: all_gather(cast(w, f8e5m2))";
  check_float8_verdict(float8_program(step, "outputs: [y]\nbudget: {bytes: 3 * 72}"), "verified");
  check_float8_verdict(float8_program(step, "outputs: [y]\nbudget: {bytes: 3 * 72 - 1}"), "mismatch", {"over-budget"});
}

TEST_CASE("8-bit rounding hides no fault") {
  // The scales differ by less than a cast's own rounding.
  check_float8_verdict(float8_program(R"(
  - per_rank:
      - scale: 1000 + rank()
      - y: cast(all_gather(cast(w * scale, f8e4m3)), f32) / 1000)"),
                       "mismatch", {"differs-from-one-device"});
  check_float8_verdict(float8_program(R"(
  - per_rank:
      - scale: 448 / max(abs(w))
      - y: cast(all_gather(cast(w * scale, f8e4m3)), f32) / scale)"),
                       "mismatch", {"differs-from-one-device"});
  check_float8_verdict(float8_program(R"(
  - per_rank:
      - y: cast(cast(sum(x, dim=0), f8e4m3), f32))"),
                       "mismatch", {"differs-from-one-device"});
}

TEST_CASE("values that are too small for 8 bits are inconclusive, and the help says to scale them") {
  const Report report = run_text(float8_program("\n  - y: cast(w / 100, f8e4m3)"));
  REQUIRE(codes_of(report) == std::vector<std::string>{"lost-precision"});
  CHECK(report.first_error()->help.find("scale them towards 448") != std::string::npos);
}

TEST_CASE("an overflow in 8 bits is a mismatch, unless it is asked for or changes nothing") {
  check_float8_verdict(float8_program(scaled_gather("f8e4m3", 480)), "mismatch", {"overflow"});
  check_float8_verdict(float8_program(scaled_gather("f8e5m2", 62000)), "mismatch", {"overflow"});
  check_float8_verdict(float8_program("\n  - y: all_reduce(cast(sum(zeros_like(x) + 50, dim=0), f8e4m3))"), "mismatch",
                       {"overflow"});
  check_float8_verdict(float8_program("\n  - y: cast(clamp(300 * x, -448, 448), f8e4m3)"), "verified");
  check_float8_verdict(float8_program(R"(
  - mask: cast(where(arange(12) < 9, 0, -inf), f8e4m3)
  - y: softmax(x + cast(mask, f32)))"),
                       "verified");
  check_float8_verdict(float8_program("\n  - y: cast(1000 * ones([1]), f8e4m3)", "expect: {y: {data: [448]}}"),
                       "verified");
}

TEST_CASE("an expectation in 8 bits may be off by about one rounding") {
  const std::string step = "\n  - y: cast(0.3 + 10 * arange(3), f8e4m3)";
  check_float8_verdict(float8_program(step, "expect: {y: {data: [0.3125, 10, 20]}}"), "verified");
  check_float8_verdict(float8_program(step, "expect: {y: {data: [0.34375, 10, 20]}}"), "mismatch",
                       {"unmet-expectation"});
}

TEST_CASE("an 8-bit float can be rearranged, selected, compared and reduced across ranks") {
  for (const std::string expression : {"transpose(q)",
                                       "reshape(all_gather(q), [-1])",
                                       "concat([q, q], 1)",
                                       "pad(q, 1, 1, 2)",
                                       "tril(all_gather(q))",
                                       "all_to_all(q, dim=1)",
                                       "gather(q, root=2)",
                                       "where(x > 0, q, 0)",
                                       "q == q",
                                       "q.T[1]",
                                       "flip(q, 1)",
                                       "roll(q, 1, 1)",
                                       "chunk(q, 2, 1)[1]",
                                       "repeat_interleave(q, 2, 1)",
                                       "isfinite(q)",
                                       "grad(sum(cast(abs(q), f32)), x)",
                                       "embedding(arange(3), all_gather(q))",
                                       "all_reduce(embedding(arange(10), q))",
                                       "reduce_scatter(cast(terms, f8e4m3), dim=1)",
                                       "all_reduce(cast(max(x, dim=0), f8e4m3), op=max)"}) {
    check_float8_verdict(float8_program("\n  - q: cast(x, f8e4m3)\n  - y: " + expression), "verified");
  }
}

TEST_CASE("maths in 8 bits is refused, and the remedy mends it") {
  for (const std::string expression : {"q + q", "2 * q", "-q", "exp(q)", "sum(q, dim=1)", "mean(q, dim=1)",
                                       "softmax(q)", "rms_norm(q)", "cumsum(q, 1)", "topk(q, 2)[0]",
                                       "q @ transpose(all_gather(q))", "dropout(q)", "q * x", "q * cast(x, f8e5m2)"}) {
    const Report report = run_text(float8_program("\n  - q: cast(x, f8e4m3)\n  - y: " + expression));
    INFO(expression, "\n", text_of(report));
    REQUIRE(verdict_of(report) == "refused");
    check_float8_verdict(with_fix(report, *report.first_error()), "verified");
  }
  const Report report = check_text(float8_program("\n  - y: all_reduce(cast(terms, f8e4m3), codec=int8)"));
  CHECK(codes_of(report) == std::vector<std::string>{"wrong-type"});
}

TEST_CASE("the gradient of an 8-bit float is not rounded to 8 bits") {
  const Report report = run_text(R"(mesh: 1
inputs:
  w: {data: [1, 2]}
  slopes: {data: [0.3, 1e-7]}
steps:
  - q: cast(w, f8e4m3)
  - dw, dq: grad(sum(cast(q, f32) * slopes), w, q)
  - twice: grad(sum(cast(q, f32) * slopes) + cast(sum(cast(q, bf16)), f32), w)
outputs: [dw, dq, twice]
)");
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "verified");
  CHECK(piece_of(report, "dw", 0) == std::vector<double>{0.3F, 1e-7F});
  CHECK(piece_of(report, "dq", 0) == std::vector<double>{0.3F, 1e-7F});
  CHECK(piece_of(report, "twice", 0) == std::vector<double>{1 + 0.3F, 1 + 1e-7F});
}

TEST_CASE("an input may be an 8-bit float if its values fit, but the default type may not") {
  const auto with_input = [](const std::string& input) {
    return fmt::format("mesh: 2\ninputs:\n  x: {{{}, placement: sharded(0)}}\noutputs: [x]", input);
  };
  for (const char* input : {"shape: [50], dtype: f8e4m3", "shape: [50], init: uniform, dtype: float8_e5m2",
                            "data: [inf, 464], dtype: f8e5m2", "data: [0.3, 464], dtype: torch.float8_e4m3fn"})
    check_float8_verdict(with_input(input), "verified");
  for (const char* input : {"data: [465], dtype: f8e4m3", "data: [inf], dtype: f8e4m3", "data: [62000], dtype: f8e5m2",
                            "shape: [500], std: 300, dtype: f8e4m3", "shape: [500], init: arange, dtype: f8e4m3"})
    check_float8_verdict(with_input(input), "refused", {"bad-input"});
  const std::string program = with_input("shape: [2]");
  check_float8_verdict("dtype: f8e4m3\n" + program, "refused", {"bad-value"});
  CHECK(verdict_of(check_text(program, {.overrides = {.dtype = DType::kF8E5M2}})) == "refused");
}

}  // namespace
}  // namespace spmdrun::testing

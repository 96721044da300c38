// A name is suggested for a slip of the hand, and never for another name that means something else.
#include <doctest/doctest.h>

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

constexpr const char* kNamesHeader = R"(mesh: {dp: 1, tp: 1}
dtype: f64
inputs:
  x: {data: [-1.5, 0.25, 2.75], placement: replicated}
  w1: {shape: [3], placement: replicated}
  grad_q: {shape: [3], placement: replicated}
  grad_v: {shape: [3], placement: replicated}
outputs: [y]
)";

Diagnostic error_in(const std::string& rest) {
  const Report report = check_text(kNamesHeader + rest);
  INFO(text_of(report));
  REQUIRE(report.first_error() != nullptr);
  return *report.first_error();
}

Diagnostic error_in_step(const std::string& expression) { return error_in("steps:\n  - y: " + expression + "\n"); }

bool advises(const Diagnostic& error, const std::string& part) { return error.help.find(part) != std::string::npos; }

TEST_CASE("a slip of the hand draws the name") {
  for (const auto& [written, meant] : {std::pair{"sfotmax(x)", "softmax"},
                                       {"sotfmx(x)", ""},
                                       {"softmx(x)", "softmax"},
                                       {"oftmax(x)", "softmax"},
                                       {"sym(x)", "sum"},
                                       {"sun(x)", ""},  // as near to sin
                                       {"smu(x)", "sum"},
                                       {"rleu(x)", "relu"},
                                       {"reluu(x)", "relu"},
                                       {"meen(x)", "mean"},
                                       {"tranpsoe(x)", "transpose"},
                                       {"all_reduse(x)", "all_reduce"},
                                       {"sum(x, keepdims=true)", "keepdim"},
                                       {"sum(x, dmi=0)", "dim"},
                                       {"all_reduce(x, axis=pd)", "dp"},
                                       {"all_reduce(x, axis=TP)", "tp"},
                                       {"W1", "w1"},
                                       {"gard_q", "grad_q"}}) {
    const Diagnostic error = error_in_step(written);
    INFO(error.message, ": ", error.help);
    CHECK(advises(error, "did you mean " + std::string(meant) + "?") == (*meant != '\0'));
  }
}

TEST_CASE("a name that means something else draws no near name and no fix") {
  std::vector<Diagnostic> errors;
  for (const char* name :
       {"isposinf", "isreal",  "isin",    "sinh",   "asin",  "atanh",   "log2",        "exp2",   "argmin",
        "conv1d",   "conv3d",  "cumprod", "cummax", "std",   "erfc",    "erfinv",      "median", "selu",
        "celu",     "fmax",    "fliplr",  "msort",  "rot90", "linear",  "rand",        "sinc",   "tan",
        "nansum",   "softmin", "irecv",   "take",   "relu6", "unstack", "torch.gather"}) {
    errors.push_back(error_in_step(std::string(name) + "(x)"));
  }
  for (const char* expression : {"all_reduce(x, axis=pp)", "all_reduce(x, axis=ddp2)", "w2", "dx", "grad_k",
                                 "sum(x, dtype=f32)", "softmax(x, min=0)"}) {
    errors.push_back(error_in_step(expression));
  }
  for (const char* key : {"speed_of_light: 1", "mask: 1", "exports: []"}) errors.push_back(error_in(key));
  for (const char* dtype : {"i16", "u32", "f8"})
    errors.push_back(check_text("mesh: 2\ndtype: " + std::string(dtype)).diagnostics.at(0));
  for (const Diagnostic& error : errors) {
    INFO(error.message, ": ", error.help);
    CHECK_FALSE(advises(error, "did you mean"));
    CHECK(error.fix.empty());
  }
}

TEST_CASE("the way to write a function that the language lacks gives that function") {
  const std::vector<std::pair<std::string, std::function<double(double)>>> functions = {
      {"trunc", [](double x) { return std::trunc(x); }},
      {"tan", [](double x) { return std::tan(x); }},
      {"sinh", [](double x) { return std::sinh(x); }},
      {"cosh", [](double x) { return std::cosh(x); }},
      {"exp2", [](double x) { return std::exp2(x); }},
      {"expm1", [](double x) { return std::expm1(x); }},
      {"log2", [](double x) { return std::log2(x); }},
      {"log10", [](double x) { return std::log10(x); }},
      {"log1p", [](double x) { return std::log1p(x); }},
      {"erfc", [](double x) { return std::erfc(x); }},
      {"logsigmoid", [](double x) { return -std::log1p(std::exp(-x)); }},
      {"elu", [](double x) { return x > 0 ? x : std::expm1(x); }},
  };
  const std::string lead = "here it is written ";
  const std::vector<double> inputs = {-1.5, 0.25, 2.75};
  for (const auto& [name, function] : functions) {
    const std::string help = error_in_step("torch." + name + "(x)").help;
    INFO(help);
    REQUIRE(help.starts_with(lead));
    const Report report = run_text(kNamesHeader + ("steps:\n  - y: " + help.substr(lead.size())), {.verify = false});
    const std::vector<double> got = piece_of(report, "y", 0);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double want = function(inputs[i]);
      CHECK((std::isnan(want) ? std::isnan(got.at(i)) : std::fabs(got.at(i) - want) < 1e-12));
    }
  }
}

TEST_CASE("a statement of a PyTorch script is answered wherever and however it is typed") {
  const std::vector<std::pair<std::string, std::vector<std::string>>> statements = {
      {"`--show`",
       {"print(x)", "print x", "print()", R"(print("loss:", x))", R"(print("loss: ", x))", R"(print(f"loss {x}"))",
        R"(print(f"step {i}: {x:.3f}"))", "print(x.item())", "_: print(x)", R"(_: print("x: ", x))",
        R"(_: print(f"{x}"))", "_: print(x.shape)", "if rank() == 0: print(x)", "y: 2 * print(x)"}},
      {"grad(loss, w)",
       {"loss.backward()", "loss.backward(retain_graph=True)", "_: loss.backward()", "y: backward(loss)",
        "backward(loss)", "(loss / 4).backward()", "scaler.scale(loss).backward()", "torch.autograd.backward(loss)",
        "_: torch.autograd.backward(loss)", "y: w.grad", "w.grad: all_reduce(w.grad)", "dist.all_reduce(w.grad)",
        "w -= 0.1 * w.grad", "optimizer.step()", "_: optimizer.step()", "optimizer.zero_grad()", "_: zero_grad()",
        "w.requires_grad_()"}},
      {"grad(total, w)", {"total.backward()"}},
      {"a rank waits automatically", {"torch.cuda.synchronize()"}},
      {"_: barrier()", {"dist.barrier()"}},
      {"wait(handle)", {"handle.wait()"}},
      {"detach(x)", {"with torch.no_grad():"}},
  };
  for (const auto& [advice, steps] : statements) {
    for (const std::string& step : steps) {
      for (const std::string& place :
           {"steps:\n  - " + step + "\n", "steps:\n  - per_rank:\n      - " + step + "\n",
            "functions:\n  f(x):\n    - " + step + "\n    - return: x\nsteps:\n  - y: f(x)\n"}) {
        const Diagnostic error = error_in(place);
        INFO(place, error.message, ": ", error.help);
        CHECK(advises(error, advice));
      }
    }
  }
}

TEST_CASE("a program's own function may have the name of such a statement") {
  const std::string own = "functions:\n  backward(g): [return: 2 * g]\nsteps:\n  - y: backward(x";
  CHECK(verdict_of(run_text(kNamesHeader + own + ")\n")) == "verified");
  CHECK_FALSE(advises(error_in(own + "\n"), "grad("));
  CHECK_FALSE(advises(error_in_step("x ^ 2  # print(x)"), "--show"));
}

}  // namespace
}  // namespace spmdrun::testing

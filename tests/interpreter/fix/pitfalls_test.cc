#include <doctest/doctest.h>

#include <filesystem>
#include <map>
#include <string>

#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

struct Pitfall {
  std::string line;  // a part of the faulty line that no other line has
  std::string fix;   // a part of the program with its proven fix, if it has one
};

const std::map<std::string, Pitfall> kPitfalls = {
    {"batch_statistics", {"- centre:", "all_reduce(mean(h, dim=0), op=avg, grad=adjoint)"}},
    {"clip_by_own_norm", {"- norm:", "sqrt(all_reduce(sum(g * g)))"}},
    {"fused_weight_cut_in_blocks", {"- hidden:", ""}},
    {"gather_covers_one_node", {"- spread:", "var(all_gather(z), dim=0)"}},
    {"gather_stops_the_gradient", {"- all_z:", "all_gather(z, grad=adjoint)"}},
    {"labels_without_offset", {"- labels:", "rank() * rows + arange(rows)"}},
    {"mean_of_means", {"- loss:", ""}},
    {"mean_over_own_tokens", {"- loss:", "all_reduce(sum(token_loss * real)) / all_reduce(sum(real))"}},
    {"metrics_in_another_order", {"- accuracy: all_reduce", ""}},
    {"n_times_too_big", {"- dw:", "all_reduce(grad(loss, w), op=avg)"}},
    {"n_times_too_small", {"- dw:", "all_reduce(grad(loss, w))"}},
    {"no_backward_all_reduce", {"- hidden:", "gelu(sync_grad(x) @ w1)"}},
    {"positions_start_again", {"- positions:", "rank() * shape(x, 0) + arange(shape(x, 0))"}},
    {"ring_sends_its_sum", {"- passing: shift(", "shift(passing)"}},
    {"softmax_of_a_shard", {"softmax(logits)", ""}},
    {"sum_overflows_f16", {"- average:", "all_reduce(sum(g, dim=0) / shape(g, 0))"}},
    {"sync_every_micro_batch", {"budget:", ""}},
    {"weights_never_broadcast", {"placement: varying", "- w: broadcast(w, root=0)"}},
};

TEST_CASE("each mismatch among the pitfalls is on its line, and two thirds have a proven fix") {
  size_t mismatches = 0;
  size_t proven = 0;
  for (const auto& entry : std::filesystem::directory_iterator("programs/pitfalls")) {
    const Report report = run_program({entry.path()}, searching());
    if (report.verdict != Verdict::kMismatch) continue;
    ++mismatches;
    INFO(text_of(report));
    REQUIRE(kPitfalls.contains(entry.path().stem()));
    const Pitfall& pitfall = kPitfalls.at(entry.path().stem());
    const Diagnostic& error = *report.first_error();
    CHECK(report.sources.line(0, report.sources.line_number(error.span)).find(pitfall.line) != std::string::npos);
    CHECK((error.fix_check == FixCheck::kVerifies) == !pitfall.fix.empty());
    if (error.fix_check != FixCheck::kVerifies) continue;
    ++proven;
    const std::string fixed = with_fix(report, error);
    CHECK(fixed.find(pitfall.fix) != std::string::npos);
    CHECK(verdict_of(run_text(fixed, {.overrides = {.seed = 41}})) == "verified");
  }
  CHECK(mismatches == kPitfalls.size());
  CHECK(3 * proven >= 2 * mismatches);
}

}  // namespace
}  // namespace spmdrun::testing

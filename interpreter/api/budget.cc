#include "interpreter/api/budget.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "interpreter/report/plain_text.h"

namespace spmdrun {
namespace {

Diagnostic excess(const Bound& bound, std::string_view key, int64_t used, std::string_view claim,
                  std::string_view remedy) {
  return {.code = ErrorCode::kOverBudget,
          .message = fmt::format("{}, over the budget of {}", claim, bound.most),
          .span = bound.span,
          .help = fmt::format("{}, or raise the budget to `{}: {}`", remedy, key, used),
          .why = fmt::format("exceeded by {}", used - bound.most),
          .fix = {{bound.span, std::to_string(used)}}};
}

Label largest_share(const Report& report, int64_t TrafficRow::*amount, std::string_view unit) {
  const TrafficRow& row =
      *std::max_element(report.communication.begin(), report.communication.end(),
                        [&](const TrafficRow& a, const TrafficRow& b) { return a.*amount < b.*amount; });
  return {row.span, fmt::format("the largest share: {} in {}{}", counted(row.*amount, unit),
                                row.backward ? "its gradient's " : "", row.collective)};
}

}  // namespace

std::vector<Diagnostic> budget_excesses(const Budget& budget, const Report& report,
                                        const std::vector<int64_t>& planned_bytes) {
  std::vector<Diagnostic> errors;
  if (const int64_t bytes = report.total_bytes(); budget.bytes && bytes > budget.bytes->most) {
    errors.push_back(excess(*budget.bytes, "bytes", bytes, "the ranks send " + counted(bytes, "byte"), "send less"));
    if (bytes > 0) errors.back().causes = {largest_share(report, &TrafficRow::bytes, "byte")};
  }
  if (const int64_t calls = report.total_calls(); budget.collectives && calls > budget.collectives->most) {
    errors.push_back(excess(*budget.collectives, "collectives", calls,
                            "the program calls " + counted(calls, "collective"),
                            "send several values as one bucket, as in `a, b: all_reduce(a, b)`"));
    if (calls > 0) errors.back().causes = {largest_share(report, &TrafficRow::calls, "call")};
  }
  const auto peak = std::max_element(planned_bytes.begin(), planned_bytes.end());
  if (budget.memory && *peak > budget.memory->most) {
    errors.push_back(
        excess(*budget.memory, "memory", *peak,
               fmt::format("rank {} needs {} of memory", peak - planned_bytes.begin(), counted(*peak, "byte")),
               "shard more, or `recompute` what the backward pass keeps"));
  }
  return errors;
}

}  // namespace spmdrun

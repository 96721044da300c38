// The text of a prediction, and the table that compares several.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "interpreter/perf/predict.h"
#include "interpreter/report/plan_comparison.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

constexpr size_t kMaxSearchRows = 10;
constexpr size_t kMaxReasons = 3;
constexpr int kWidestSetting = 160;

std::string percent_text(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string tokens_text(double tokens) { return fmt::format("{:.{}f}", tokens, tokens < 100 ? 1 : 0); }

std::string size_text(int64_t bytes) { return bytes_text(static_cast<double>(bytes)); }

std::string hardware_line(const Prediction& prediction) {
  const std::string& description = prediction.hardware_description;
  return visible(prediction.hardware) + (description.empty() ? "" : " (" + one_line(description, 200) + ")");
}

std::string stack_line(const Prediction& prediction) {
  std::vector<std::string> traits = {"fused kernels"};
  if (prediction.has_fused_attention) traits.emplace_back("fused attention");
  if (prediction.forbids_fused_attention) traits.emplace_back("stored attention scores");
  traits.emplace_back(prediction.overlaps ? "overlapped communication" : "no overlap");
  return "as a good training stack would run it, with " + join_words(traits, "and");
}

std::string memory_lines(const Report& report, const Prediction& prediction) {
  const PeakMemory& memory = prediction.memory;
  std::string text;
  if (size_text(memory.peak_bytes()) != size_text(std::ranges::max(report.peak_bytes))) {
    text = fmt::format("         {} on rank {} in a training stack, which keeps the inputs that a run frees early:\n",
                       size_text(memory.peak_bytes()), prediction.fullest_rank);
  }
  text += fmt::format("         {} of inputs, {} of activations kept for the backward pass, and {} for the rest\n",
                      size_text(memory.input_bytes), size_text(memory.activation_bytes), size_text(memory.other_bytes));
  if (memory.prefetch_bytes == 0) return text;
  return text + fmt::format("         prefetched gathers need up to {} more\n", size_text(memory.prefetch_bytes));
}

std::string exposed_line(const Prediction& prediction) {
  if (prediction.exposed.empty()) return "exposed: no communication\n";
  std::vector<std::string> parts;
  for (const auto& [axes, seconds] : prediction.exposed) {
    parts.push_back(fmt::format("{} over {}", seconds_text(seconds),
                                clipped(fmt::format("{}", fmt::join(axes, "+")), kWidestSetting)));
  }
  return fmt::format("exposed: communication that does not overlap computation takes {}\n", join_words(parts, "and"));
}

std::string varied_text(const Report& plan) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : plan.varied) settings.push_back(name + "=" + value);
  return one_line(fmt::format("{}", fmt::join(settings, " ")), kWidestSetting);
}

std::vector<Cell> plan_row(const Report& plan, const std::string& mesh) {
  std::vector<Cell> row = {{clipped(plan.mesh ? plan.mesh->to_string() : mesh, kWidestSetting)}, {varied_text(plan)}};
  if (!plan.prediction || !plan.mesh) {
    row.resize(12);
    row.push_back({std::string(name_of(plan.verdict)), Ink::kRed});
    return row;
  }
  const Prediction& p = *plan.prediction;
  Cell note = plan.verdict == Verdict::kChecked ? Cell() : Cell{"over budget", Ink::kRed};
  if (!p.fits()) note = {note.text + (note.text.empty() ? "" : ", ") + "does not fit", Ink::kRed};
  row.insert(row.end(), {{std::to_string(plan.mesh->ranks())},
                         {size_text(plan.total_bytes())},
                         {size_text(p.memory.peak_bytes())},
                         {decimal_text(p.product_operations, "FLOP")},
                         {seconds_text(p.seconds)},
                         {p.model_operations > 0 ? percent_text(p.mfu) : ""},
                         {p.tokens_per_second ? tokens_text(*p.tokens_per_second) : ""},
                         {seconds_text(p.communication_seconds)},
                         {percent_text(p.bubble())},
                         {std::string(p.bound())},
                         note});
  return row;
}

std::string plans_table(std::span<const Report> plans, const std::vector<std::string>& meshes, bool is_search,
                        const TextStyle& style) {
  std::vector<std::vector<Cell>> rows = {{{"mesh"},
                                          {"params"},
                                          {"ranks"},
                                          {"traffic"},
                                          {"peak memory"},
                                          {"matmul work"},
                                          {"predicted time"},
                                          {"MFU"},
                                          {"tokens/s/GPU"},
                                          {"exposed"},
                                          {"bubble"},
                                          {"bound"},
                                          {""}}};
  for (size_t i = 0; i < plans.size(); ++i) {
    std::vector<Cell>& row = rows.emplace_back(plan_row(plans[i], is_search ? "" : meshes[i]));
    // A search's rows have the same ranks, and a column with nothing in it is left out.
    if (is_search) row[2] = row[5] = row[11] = {};
  }
  return table_text(rows, "llrrrrrrrrrll", style, {.foldable = {{12}}, .key_columns = 2});
}

// The first error of each refused plan, counted by its place, with the most frequent first.
std::string refusals_text(const std::vector<Report>& refused) {
  std::map<std::pair<Span, ErrorCode>, std::vector<const Report*>> by_cause;
  for (const Report& plan : refused) by_cause[{plan.first_error()->span, plan.first_error()->code}].push_back(&plan);
  std::vector<std::vector<const Report*>> causes;
  causes.reserve(by_cause.size());
  for (auto& [cause, plans] : by_cause) causes.push_back(std::move(plans));
  std::ranges::stable_sort(causes, std::greater(), &std::vector<const Report*>::size);
  std::string text;
  for (size_t i = 0; i < std::min(causes.size(), kMaxReasons); ++i) {
    const Report& example = *causes[i][0];
    const Diagnostic& error = *example.first_error();
    text += fmt::format(
        "  {} refused{}, such as {}: {}\n", causes[i].size(),
        error.span.source == 0 && error.span.exists() ? " at " + line_name(error.span, example.sources) : "",
        plan_name(example, "one"), one_line(error.message, 200));
  }
  return text + and_more(causes.size(), kMaxReasons, " reasons\n");
}

std::string search_summary(const PlanComparison& search) {
  const size_t tried = search.plans.size() + search.too_large.size() + search.refused.size();
  std::string text =
      fmt::format("tried {} on {}: {} fit, {} over memory or budget, and {} refused\n",
                  counted(static_cast<int64_t>(tried), "plan"), counted(search.searched_ranks.value_or(0), "rank"),
                  search.plans.size(), search.too_large.size(), search.refused.size());
  text += refusals_text(search.refused);
  if (search.plans.empty()) {
    if (search.too_large.empty()) return text;
    return text +
           "none fits, so the table lists the plans that need the least memory; use more ranks, shard more, or use "
           "`recompute`\n";
  }
  const auto work = [](const Report& plan) { return plan.prediction->model_operations; };
  const double least = work(*std::ranges::min_element(search.plans, {}, work));
  const double most = work(*std::ranges::max_element(search.plans, {}, work));
  if (most <= 1.01 * least) return text;
  return text +
         fmt::format(
             "warning: the plans do different amounts of work, from {} to {}, so the fastest may not be the best.\n"
             "  Compare their MFU, or keep the global batch fixed; --tokens cannot be right for all of them.\n",
             decimal_text(least, "FLOP"), decimal_text(most, "FLOP"));
}

}  // namespace

std::string plan_name(const Report& plan, const std::string& mesh) {
  return clipped(plan.mesh ? plan.mesh->to_string() : mesh, kWidestSetting) +
         (plan.varied.empty() ? "" : " with " + varied_text(plan));
}

std::string prediction_text(const Report& report) {
  if (!report.prediction) return "";
  const Prediction& p = *report.prediction;
  std::string text = memory_lines(report, p);
  text += fmt::format("work:    {} in matrix products, and {} in other kernels, summed over all ranks\n",
                      decimal_text(p.product_operations, "FLOP"),
                      decimal_text(p.other_operations, p.other_operations < 999.5 ? "elements" : " elements"));
  text += fmt::format(
      "time:    predicted {}, bound by {}\n"
      "         the busiest rank, {}, computes for {}, communicates for {} and is idle for {}\n",
      seconds_text(p.seconds), p.bound(), p.rank, seconds_text(p.compute_seconds),
      seconds_text(p.communication_seconds), seconds_text(p.idle_seconds));
  text += exposed_line(p);
  text += fmt::format("bubble:  {} of the time\n", percent_text(p.bubble()));
  if (p.product_operations > 0) {
    text += fmt::format(
        "MFU:     {} of the peak rate, counting {} of the model's own matrix products{}\n", percent_text(p.mfu),
        decimal_text(p.model_operations, "FLOP"),
        p.model_operations > 1.01 * p.product_operations ? ", with the masked scores that causal attention skips" : "");
  }
  if (p.tokens_per_second)
    text += fmt::format("tokens:  {} per second on each GPU\n", tokens_text(*p.tokens_per_second));
  return text + fmt::format("on:      {}, {}\n", hardware_line(p), stack_line(p));
}

std::span<const Report> listed_plans(const PlanComparison& comparison) {
  if (!comparison.searched_ranks) return comparison.plans;
  const std::span<const Report> best = comparison.plans.empty() ? comparison.too_large : comparison.plans;
  return best.first(std::min(best.size(), kMaxSearchRows));
}

std::string plans_text(const PlanComparison& comparison, const std::vector<std::string>& meshes,
                       const TextStyle& style) {
  const bool is_search = comparison.searched_ranks.has_value();
  const std::span<const Report> listed = listed_plans(comparison);
  std::string text = listed.empty() ? "" : plans_table(listed, meshes, is_search, style);
  if (is_search) {
    text +=
        wrapped(and_more(comparison.plans.size(), kMaxSearchRows, " that fit, which --json lists\n"), style.width, 4);
    text += (text.empty() ? "" : "\n") + wrapped(search_summary(comparison), style.width, 4);
  }
  const auto predicted = std::ranges::find_if(listed, [](const Report& plan) { return plan.prediction != nullptr; });
  if (predicted == listed.end()) return text;
  return text + wrapped(fmt::format("\npredicted for {}, {}\n", hardware_line(*predicted->prediction),
                                    stack_line(*predicted->prediction)),
                        style.width, 0);
}

}  // namespace spmdrun

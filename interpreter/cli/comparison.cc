#include "interpreter/cli/comparison.h"

#include <fmt/core.h>

#include <algorithm>

#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

// How each plan's mesh was asked for. A plan that is refused early has no other name.
std::vector<std::string> meshes_as_given(const Invocation& invocation, const PlanComparison& comparison) {
  std::vector<std::string> meshes(listed_plans(comparison).size(), "as written");
  if (comparison.searched_ranks || invocation.meshes.empty()) return meshes;
  for (size_t i = 0; i < meshes.size(); ++i)
    meshes[i] = invocation.meshes[i * invocation.meshes.size() / meshes.size()].text;
  return meshes;
}

std::string errors_of_plan(const Report& plan, const std::string& mesh, const TextStyle& style) {
  if (plan.diagnostics.empty()) return "";
  return wrapped(fmt::format("on the mesh {}:\n", plan_name(plan, mesh)), style.width, 4) +
         diagnostics_text(plan.diagnostics, plan.sources, style);
}

}  // namespace

std::vector<Overrides> overrides_of_meshes(const Invocation& invocation) {
  std::vector<Overrides> all(std::max<size_t>(invocation.meshes.size(), 1), invocation.overrides);
  for (size_t i = 0; i < invocation.meshes.size(); ++i) invocation.meshes[i].apply_to(all[i]);
  return all;
}

std::string comparison_errors_text(const Invocation& invocation, const PlanComparison& comparison,
                                   const TextStyle& style) {
  if (const std::optional<Report>& stopped = comparison.stopped)
    return diagnostics_text(stopped->diagnostics, stopped->sources, style);
  if (!comparison.searched_ranks) {
    const std::vector<std::string> meshes = meshes_as_given(invocation, comparison);
    std::string text;
    for (size_t i = 0; i < meshes.size(); ++i) text += errors_of_plan(comparison.plans[i], meshes[i], style);
    return text;
  }
  const auto failed = std::ranges::find(comparison.refused, Verdict::kFailed, &Report::verdict);
  if (failed != comparison.refused.end()) return errors_of_plan(*failed, "", style);
  const std::span<const Report> listed = listed_plans(comparison);
  return errors_of_plan(listed.empty() ? comparison.refused.front() : listed.front(), "", style);
}

std::string comparison_text(const Invocation& invocation, const PlanComparison& comparison, const TextStyle& style) {
  if (comparison.stopped) return "";
  const std::vector<std::string> meshes = meshes_as_given(invocation, comparison);
  const std::span<const Report> listed = listed_plans(comparison);
  std::string text;
  for (size_t i = 0; i < listed.size() && invocation.options.print_accounts; ++i) {
    if (listed[i].accounts)
      text += wrapped(fmt::format("mesh {}\n", plan_name(listed[i], meshes[i])), style.width, 4) +
              accounts_text(listed[i], style);
  }
  return text + plans_text(comparison, meshes, style);
}

}  // namespace spmdrun

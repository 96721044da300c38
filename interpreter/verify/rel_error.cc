#include "interpreter/verify/rel_error.h"

#include <cmath>
#include <vector>

namespace spmdrun::verification {
namespace {

double error_of(const Side& got, const Side& want) {
  const Distance off = distance(got, want);
  const double size = norm(want);
  const double error = relative_error(off, size);
  return !std::isnan(error) && (off.infinite_share > 0 || (size == 0 && off.finite > 0)) ? INFINITY : error;
}

}  // namespace

BoundedComparison compare_within_rel_error(const Output& output, const Side& got, const Side& expected,
                                           const Side& one_device) {
  const double bound = output.rel_error.value_or(0);
  if (expected.replicas.empty()) return {error_of(got, one_device), one_device, "", true};
  const bool is_held = !one_device.replicas.empty() && (output.is_listed || error_of(one_device, expected) <= bound);
  std::vector<BoundedComparison> comparisons = {{error_of(got, expected), expected, "", is_held}};
  if (!got.by_piece)
    comparisons.push_back({error_of(got, first_replica(got)), first_replica(got), " from its first replica", is_held});
  if (is_held) comparisons.push_back({error_of(got, one_device), one_device, " from one device's", is_held});
  for (const BoundedComparison& comparison : comparisons) {
    if (!(comparison.error <= bound)) return comparison;
  }
  return comparisons[0];
}

}  // namespace spmdrun::verification

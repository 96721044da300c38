#include "tools/soundness/expectations.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "tools/soundness/runs.h"

namespace spmdrun::soundness {
namespace {

constexpr int64_t kMaxDataElements = 24;
// The generator keeps values near 1, so f64's rounding stays below this and a mask lies beyond the next.
constexpr double kMaxResidue = 1e-12;
constexpr double kMinMask = 5e3;
// A run that misses its expectation by 10% is a mismatch, however right its program. The margin is for `equals`, which
// starts from rounded inputs as the f64 run does not.
constexpr double kMaxRunError = 0.02;

// Null if the value cannot be put together.
const HostTensor* whole_of(const Report& report, const std::string& name) {
  const auto value = std::find_if(report.values.begin(), report.values.end(),
                                  [&](const OutputValue& each) { return each.name == name; });
  return value != report.values.end() && value->whole ? &*value->whole : nullptr;
}

bool is_residue(const HostTensor& tensor) {
  const std::vector<double> elements = elements_of(tensor);
  return std::all_of(elements.begin(), elements.end(), [](double value) { return std::abs(value) <= kMaxResidue; });
}

// By norm, without the masked entries. Integers have to be equal.
bool is_near(const HostTensor& run, const HostTensor& exact) {
  const std::vector<double> got = elements_of(run);
  const std::vector<double> want = elements_of(exact);
  if (!is_float(exact.dtype)) return got == want;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    if (want[i] < -kMinMask) continue;
    error = std::hypot(error, got[i] - want[i]);
    size = std::hypot(size, want[i]);
  }
  return error <= kMaxRunError * size;
}

std::string nested_lists(std::span<const double> elements, std::span<const int64_t> shape, int digits) {
  if (shape.empty()) return fmt::format("{:.{}g}", elements[0], digits);
  const size_t stride = elements.size() / shape[0];
  std::string items;
  for (int64_t i = 0; i < shape[0]; ++i) {
    items += (i > 0 ? ", " : "") + nested_lists(elements.subspan(i * stride, stride), shape.subspan(1), digits);
  }
  return "[" + items + "]";
}

void state_value(Result& result, const HostTensor& exact, DType dtype, Rng& rng) {
  const bool is_small = element_count(exact.shape) <= kMaxDataElements;
  // In 16 bits, the rounding of the inputs can move a single number by more than the margin.
  const bool suits_equals = !is_half(dtype) || element_count(exact.shape) >= 4;
  if (!result.formula.empty() && suits_equals && (!is_small || rng.one_in(2))) {
    result.expect["equals"] = '"' + result.formula + '"';
  } else if (is_small) {
    result.expect["data"] = nested_lists(elements_of(exact), exact.shape, rng.between(7, 17));
  } else {
    return;
  }
  result.is_listed = rng.one_in(2);
}

}  // namespace

void choose_expectations(Draft& draft) {
  const std::string text = draft.text();
  const bool has_per_rank = text.find("per_rank:") != std::string::npos;
  const bool states_values = draft.rng.one_in(3);
  if (!has_per_rank && !states_values) return;
  const Report exact = run_all_in_f64("draft", text);
  if (has_per_rank) {
    std::erase_if(draft.results, [&](const Result& result) {
      const HostTensor* value = whole_of(exact, result.name);
      return value != nullptr && is_residue(*value);
    });
  }
  if (!states_values) return;
  const Report as_written = run_unverified({"draft", text});
  for (Result& result : draft.results) {
    const HostTensor* want = whole_of(exact, result.name);
    const HostTensor* got = whole_of(as_written, result.name);
    if (want != nullptr && got != nullptr && is_near(*got, *want) && !draft.rng.one_in(4)) {
      state_value(result, *want, got->dtype, draft.rng);
    }
  }
}

}  // namespace spmdrun::soundness

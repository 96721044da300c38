#include "interpreter/verify/expectation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "interpreter/io/inputs.h"
#include "interpreter/io/tensor_file.h"
#include "interpreter/verify/rounding.h"
#include "ops/ir/element.h"

namespace spmdrun::verification {
namespace {

// Noisy copies are added one at a time until the expectation is met, up to this many.
constexpr int kMaxCopies = 8;
// About 2e-6. It covers a value typed with seven digits (off by 5e-7 at most), and most with six, such as 0.333333.
constexpr double kTypedPrecision = 0x1p-19;

bool has_fractions(const WrittenTensor& written) {
  return std::ranges::any_of(written.values, [](const Scalar& value) { return value.is_real(); });
}

Replica replica_of(const HostTensor& tensor) { return {{}, tensor.shape, eval::share(eval::to_cells(tensor))}; }

template <class Test>
bool all_finite(const Comparand& side, const Test& test) {
  return all_elements(side, [&](double value) { return !std::isfinite(value) || test(value); });
}

bool fit_in(const Comparand& side, DType dtype) {
  return all_finite(side, [&](double value) { return eval::rounded(dtype, value) == value; });
}

// A larger whole number may have a fraction that was not printed, such as a logit plus a mask of -1e9.
bool is_small(double value) { return std::fabs(value) < 1e6; }

bool have_at_most(const Comparand& side, int digits) {
  return all_finite(side, [&](double value) {
    return (is_small(value) && value == std::rint(value)) ||
           std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr) == value;
  });
}

// Null unless the expected values are in files.
const StoredTensor* largest_stored(const Output& output) {
  const auto* pieces = std::get_if<std::shared_ptr<const StoredPieces>>(&output.expected);
  if (pieces == nullptr) return std::get_if<StoredTensor>(&output.expected);
  const auto size = [](const std::optional<StoredTensor>& piece) { return piece ? element_count(piece->shape) : -1; };
  return &std::ranges::max_element(**pieces, {}, size)->value();
}

// The type that the expected values seem to have been computed in.
DType precision_of(const Graph& graph, const Output& output, const Comparand& want) {
  const DType dtype = graph.type(output.value).dtype;
  const StoredTensor* stored = largest_stored(output);
  if (stored != nullptr && is_narrow_float(stored->dtype)) return stored->dtype;
  if (is_narrow_float(dtype) && (fit_in(want, dtype) || have_at_most(want, 4))) return dtype;
  if (dtype != DType::kF64 || (stored != nullptr && stored->dtype == DType::kF32)) return DType::kF32;
  // Small numbers with one or two digits are meant exactly. f32 prints up to nine, and drops the zeros at their end.
  const bool is_exact = have_at_most(want, 2) && all_finite(want, is_small);
  const bool is_f32 = !is_exact && (have_at_most(want, 9) || fit_in(want, DType::kF32));
  return is_f32 ? DType::kF32 : DType::kF64;
}

Tolerance tolerance_for(const Comparand& value, const Comparand& want, DType precision) {
  if (!value.is_real) return {};
  if (is_float8(precision)) {
    // Nothing is computed in such a type. Values are rounded to it once, and its subnormals are within their reach.
    alignas(Cell) const std::array<uint8_t, sizeof(Cell)> least_subnormal = {1};
    return {.relative = unit_roundoff(precision),
            .absolute = load_element<double>(precision, least_subnormal.data(), 0) / 2};
  }
  if (precision != DType::kF64) return {.relative = kTypedPrecision};
  // Ten digits or more were printed from f64. From 14 on, their rounding is within the tight bound.
  Tolerance tolerance = tight_in_f64();
  for (int digits = 13; digits >= 9 && have_at_most(want, digits); --digits) tolerance.digits = digits > 9 ? digits : 0;
  return tolerance;
}

double error_of(const Comparand& got, const Comparand& want) {
  const Distance off = distance(got, want);
  const double size = norm(want);
  const double error = relative_error(off, size);
  return !std::isnan(error) && (off.infinite_share > 0 || (size == 0 && off.finite > 0)) ? INFINITY : error;
}

}  // namespace

Comparand expected_values(const Output& output) {
  if (!has_expected_values(output)) return {};
  if (const auto* stored = std::get_if<StoredTensor>(&output.expected)) {
    return {.is_real = is_float(stored->dtype), .replicas = {replica_of(read_stored_tensor(*stored, stored->dtype))}};
  }
  if (const auto* dumps = std::get_if<std::shared_ptr<const StoredPieces>>(&output.expected)) {
    Comparand side{.is_real = is_float(largest_stored(output)->dtype), .by_piece = true};
    for (const std::optional<StoredTensor>& piece : **dumps) {
      side.replicas.push_back(piece ? replica_of(read_stored_tensor(*piece, side.is_real ? DType::kF64 : DType::kI64))
                                    : Replica());
    }
    return side;
  }
  if (const auto* written = std::get_if<std::shared_ptr<const WrittenTensor>>(&output.expected)) {
    const bool is_real = has_fractions(**written);
    return {.is_real = is_real,
            .replicas = {replica_of(to_host_tensor(**written, is_real ? DType::kF64 : DType::kI64))}};
  }
  const WrittenPieces& pieces = *std::get<std::shared_ptr<const WrittenPieces>>(output.expected);
  const auto is_real = [](const auto& piece) { return piece && has_fractions(*piece); };
  Comparand side{.is_real = std::ranges::any_of(pieces, is_real), .by_piece = true};
  for (const std::optional<WrittenTensor>& piece : pieces) {
    side.replicas.push_back(piece ? replica_of(to_host_tensor(*piece, side.is_real ? DType::kF64 : DType::kI64))
                                  : Replica());
  }
  return side;
}

void Expectations::add_noisy_copy(Tolerance& tolerance, size_t output, DType precision, int copy) {
  if (is_float8(precision)) {
    const auto has_16_bits = [](const Value& value) { return is_half(value.type->dtype); };
    precision = std::ranges::any_of(context_.graph().values, has_16_bits) ? DType::kBF16 : DType::kF32;
  }
  const auto [entry, is_new] = copies_.try_emplace({precision, copy});
  if (is_new) {
    // Another library's kernels may be off by several roundoffs, which in 16 bits the final rounding outweighs.
    const Noise noise{.copy = static_cast<uint64_t>(copy),
                      .precision = precision,
                      .gain = is_narrow_float(precision) ? 1.0 : 8.0,
                      .on_inputs = true};
    entry->second = context_.outputs_of_copy(context_.on_ranks(with_noise(context_.graph(), noise)));
  }
  if (!entry->second.empty()) tolerance.noise[0].copies.push_back(entry->second[output]);
}

std::optional<Disagreement> Expectations::check(size_t output, const Comparand& want, const Comparand& exact,
                                                const Comparand& got) {
  const DType precision = precision_of(context_.graph(), context_.output(output), want);
  Tolerance tolerance = tolerance_for(got, want, precision);
  tolerance.noise = {NoiseSamples{exact}};
  for (int copy = 0;; ++copy) {
    std::optional<Disagreement> found = disagreement(exact, want, tolerance);
    if (found && found->shapes_differ) return found;
    if (!found || !disagreement(got, want, tolerance)) return std::nullopt;
    if (!from_exact_inputs_) from_exact_inputs_ = context_.outputs_of_copy(context_.on_ranks_from_exact_inputs());
    if (!from_exact_inputs_->empty() && !disagreement((*from_exact_inputs_)[output], want, tolerance))
      return std::nullopt;
    if (copy == kMaxCopies) return found;
    add_noisy_copy(tolerance, output, precision, copy);
  }
}

bool Expectations::is_met_by(const Comparand& other, size_t output, const Comparand& want, const Comparand& exact) {
  const Distance off = distance(other, want);
  // Noise can excuse even gross rounding, but values that were written to show such rounding are not one device's.
  if (off.shapes_differ || (norm(want) > 0 && relative_error(off, norm(want)) > kMaxError)) return false;
  const DType precision = precision_of(context_.graph(), context_.output(output), want);
  Tolerance tolerance = tolerance_for(other, want, precision);
  tolerance.noise = {NoiseSamples{exact}};
  for (int copy = 0; disagreement(other, want, tolerance); ++copy) {
    if (copy == kMaxCopies) return false;
    add_noisy_copy(tolerance, output, precision, copy);
  }
  return true;
}

BoundedComparison compare_within_rel_error(const Output& output, const Comparand& got, const Comparand& expected,
                                           const Comparand& one_device) {
  const double bound = output.rel_error.value_or(0);
  if (!expected.exists())
    return {.error = error_of(got, one_device), .want = one_device, .must_equal_one_device = true};
  const bool is_held = one_device.exists() && (output.is_listed || error_of(one_device, expected) <= bound);
  std::vector<BoundedComparison> comparisons = {{error_of(got, expected), expected, "", is_held}};
  if (!got.by_piece)
    comparisons.push_back({error_of(got, first_replica(got)), first_replica(got), " from its first replica", is_held});
  if (is_held)
    comparisons.push_back({error_of(got, one_device), one_device, " from the single-device result", is_held});
  for (const BoundedComparison& comparison : comparisons) {
    if (!(comparison.error <= bound)) return comparison;
  }
  return comparisons[0];
}

}  // namespace spmdrun::verification

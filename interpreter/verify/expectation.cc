#include "interpreter/verify/expectation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "interpreter/io/inputs.h"
#include "interpreter/io/tensor_file.h"
#include "interpreter/verify/rounding.h"

namespace spmdrun::verification {
namespace {

constexpr int kMaxCopies = 8;
// What a number with six or seven digits is good for.
constexpr double kTypedPrecision = 0x1p-19;

bool has_fractions(const WrittenTensor& written) {
  return std::any_of(written.values.begin(), written.values.end(), [](const Scalar& value) { return value.is_real(); });
}

Replica replica_of(const HostTensor& tensor) { return {{}, tensor.shape, plain::share(plain::to_cells(tensor))}; }

template <class Test>
bool all_values(const Side& side, const Test& test) {
  return std::all_of(side.replicas.begin(), side.replicas.end(), [&](const Replica& replica) {
    return !replica.cells || std::all_of(replica.cells->begin(), replica.cells->end(), [&](plain::Cell cell) {
      const double value = plain::real_of(cell, side.is_real);
      return !std::isfinite(value) || test(value);
    });
  });
}

bool fit_in(const Side& side, DType dtype) {
  return all_values(side, [&](double value) { return plain::rounded(dtype, value) == value; });
}

// A larger whole number may be a real one whose fraction was not printed, as -1e9 is after a mask has been added.
bool is_small(double value) { return std::fabs(value) < 1e6; }

bool have_at_most(const Side& side, int digits) {
  return all_values(side, [&](double value) {
    return (is_small(value) && value == std::rint(value)) ||
           std::strtod(fmt::format("{:.{}g}", value, digits).c_str(), nullptr) == value;
  });
}

// The type that the expected values seem to have been computed in.
DType precision_of(const Output& output, const Side& want, DType dtype) {
  const auto* stored = std::get_if<StoredTensor>(&output.expected);
  if (stored != nullptr && is_half(stored->dtype)) return stored->dtype;
  if (is_half(dtype) && (fit_in(want, dtype) || have_at_most(want, 4))) return dtype;
  if (dtype != DType::kF64 || (stored != nullptr && stored->dtype == DType::kF32)) return DType::kF32;
  // Small numbers with one or two digits are meant exactly. f32 prints up to nine, and drops the zeros at their end.
  const bool is_exact = have_at_most(want, 2) && all_values(want, is_small);
  const bool is_f32 = !is_exact && (have_at_most(want, 9) || fit_in(want, DType::kF32));
  return is_f32 ? DType::kF32 : DType::kF64;
}

Tolerance tolerance_for(const Side& value, const Side& want, DType precision) {
  if (!value.is_real) return {};
  if (precision != DType::kF64) return {kTypedPrecision};
  // Ten digits or more were printed from f64. From 14 on, their rounding is within the tight bound.
  Tolerance tolerance = tight_in_f64();
  for (int digits = 13; digits >= 9 && have_at_most(want, digits); --digits) tolerance.digits = digits > 9 ? digits : 0;
  return tolerance;
}

}  // namespace

Side expected_values(const Output& output) {
  if (const auto* stored = std::get_if<StoredTensor>(&output.expected)) {
    const Box whole{Shape(stored->shape.size(), 0), stored->shape};
    return {is_float(stored->dtype), false, {replica_of(read_stored_tensor(*stored, whole, stored->dtype))}};
  }
  if (const auto* written = std::get_if<std::shared_ptr<const WrittenTensor>>(&output.expected)) {
    const bool is_real = has_fractions(**written);
    return {is_real, false, {replica_of(to_host_tensor(**written, is_real ? DType::kF64 : DType::kI64))}};
  }
  const WrittenPieces& pieces = *std::get<std::shared_ptr<const WrittenPieces>>(output.expected);
  Side side{std::any_of(pieces.begin(), pieces.end(), [](const auto& piece) { return piece && has_fractions(*piece); }),
            true};
  for (const std::optional<WrittenTensor>& piece : pieces) {
    side.replicas.push_back(piece ? replica_of(to_host_tensor(*piece, side.is_real ? DType::kF64 : DType::kI64))
                                  : Replica());
  }
  return side;
}

const std::vector<Side>& Expectations::noisy_copy(DType precision, int copy) {
  const auto [entry, is_new] = copies_.try_emplace({precision, copy});
  if (is_new) {
    const Noise noise{static_cast<uint64_t>(copy), precision, is_half(precision) ? 1.0 : 8.0, true};
    entry->second = subject_.outputs_of_copy(subject_.on_ranks(with_noise(subject_.graph(), noise)));
  }
  return entry->second;
}

std::optional<Disagreement> Expectations::check(size_t output, const Side& want, const Side& exact, const Side& got) {
  const Output& declared = subject_.program().outputs[output];
  const DType precision = precision_of(declared, want, subject_.graph().type(declared.value).dtype);
  Tolerance tolerance = tolerance_for(got, want, precision);
  std::optional<Disagreement> found = disagreement(exact, want, tolerance);
  if (found && found->shapes_differ) return found;
  if (!found || !disagreement(got, want, tolerance)) return std::nullopt;

  if (!from_exact_inputs_) from_exact_inputs_ = subject_.outputs_of_copy(subject_.on_ranks_from_exact_inputs());
  tolerance.wobbles = {NoiseSamples{exact}};
  for (int copy = 0;; ++copy) {
    found = disagreement(exact, want, tolerance);
    if (!found || !disagreement(got, want, tolerance)) return std::nullopt;
    if (!from_exact_inputs_->empty() && !disagreement((*from_exact_inputs_)[output], want, tolerance))
      return std::nullopt;
    if (copy == kMaxCopies) return found;
    const std::vector<Side>& noisy = noisy_copy(precision, copy);
    if (!noisy.empty()) tolerance.wobbles[0].copies.push_back(noisy[output]);
  }
}

bool Expectations::is_met_by(const Side& other, size_t output, const Side& want, const Side& exact) {
  const Distance off = distance(other, want);
  // Noise can stand for any rounding, however gross. What is typed to show such rounding is not one device's value.
  if (off.shapes_differ || (norm(want) > 0 && relative_error(off, norm(want)) > kMaxError)) return false;
  const Output& declared = subject_.program().outputs[output];
  const DType precision = precision_of(declared, want, subject_.graph().type(declared.value).dtype);
  Tolerance tolerance = tolerance_for(other, want, precision);
  tolerance.wobbles = {NoiseSamples{exact}};
  for (int copy = 0; disagreement(other, want, tolerance); ++copy) {
    if (copy == kMaxCopies) return false;
    const std::vector<Side>& noisy = noisy_copy(precision, copy);
    if (!noisy.empty()) tolerance.wobbles[0].copies.push_back(noisy[output]);
  }
  return true;
}

}  // namespace spmdrun::verification

#include "interpreter/frontend/syntax/number.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string>

#include "interpreter/frontend/syntax/text.h"
#include "support/diagnostic.h"

namespace spmdrun::syntax {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// False unless each underscore stands between two digits.
bool remove_underscores(std::string& digits, int base) {
  const auto is_base_digit = [&](char c) { return is_digit(c) || (base == 16 && c >= 'a' && c <= 'f'); };
  for (size_t at = digits.find('_'); at != std::string::npos; at = digits.find('_', at + 1)) {
    if (at == 0 || !is_base_digit(digits[at - 1]) || !is_base_digit(byte_at(digits, at + 1))) return false;
  }
  std::erase(digits, '_');
  return true;
}

std::optional<Scalar> read_integer(const std::string& digits, int base, bool negative, Span span) {
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), magnitude, base);
  if (end != digits.data() + digits.size() || digits.empty()) return std::nullopt;
  if (error != std::errc() || magnitude > uint64_t{INT64_MAX} + (negative ? 1 : 0)) {
    refuse(ErrorCode::kBadNumber, span, "this integer does not fit in 64 bits", "write it as a float, such as 1e20");
  }
  if (base == 10 && digits[0] == '0' && magnitude != 0) {
    const std::string plain = fmt::format("{}{}", negative ? "-" : "", magnitude);
    refuse_with_fix(ErrorCode::kBadNumber, span,
                    fmt::format("{} is octal to some YAML readers and decimal to others", excerpt(digits)),
                    "leave out the leading zero: " + plain, plain);
  }
  return Scalar::integer(static_cast<int64_t>(negative ? 0 - magnitude : magnitude));
}

std::optional<Scalar> read_fraction(const std::string& digits, bool negative, Span span) {
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (end != digits.data() + digits.size()) return std::nullopt;
  // from_chars does not say whether a number was too large or too small.
  if (error != std::errc()) value = std::strtod(digits.c_str(), nullptr);
  if (std::isinf(value))
    refuse(ErrorCode::kBadNumber, span, "this number is too large for f64", "for infinity, write inf");
  return Scalar::real(negative ? -value : value);
}

}  // namespace

std::optional<Scalar> constant_named(std::string_view word) {
  if (word == "true" || word == "True" || word == "TRUE") return Scalar::truth(true);
  if (word == "false" || word == "False" || word == "FALSE") return Scalar::truth(false);
  if (word == "inf") return Scalar::real(kInfinity);
  return std::nullopt;
}

std::optional<DType> dtype_spelt(std::string_view name) {
  for (const std::string_view module : {"torch.", "np.", "numpy.", "jnp."}) {
    if (name.starts_with(module)) name.remove_prefix(module.size());
  }
  return dtype_named(name);
}

std::optional<Scalar> read_number(std::string_view text, Span span) {
  if (const auto constant = constant_named(text)) return constant;
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  std::string digits(text);
  for (char& c : digits) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (!is_digit(byte_at(digits, digits.starts_with('.') ? 1 : 0))) {
    if (digits == "inf" || digits == ".inf" || digits == "infinity")
      return Scalar::real(negative ? -kInfinity : kInfinity);
    if (digits == "nan" || digits == ".nan") return Scalar::real(std::numeric_limits<double>::quiet_NaN());
    return std::nullopt;
  }
  const int base = digits.starts_with("0x") ? 16 : digits.starts_with("0o") ? 8 : digits.starts_with("0b") ? 2 : 10;
  if (base != 10) digits.erase(0, 2);
  if (!remove_underscores(digits, base)) return std::nullopt;
  if (base != 10 || std::ranges::all_of(digits, is_digit)) return read_integer(digits, base, negative, span);
  return read_fraction(digits, negative, span);
}

}  // namespace spmdrun::syntax

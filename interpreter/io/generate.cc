// Generated inputs. Each element depends only on the seed, the name and its index, so every rank can make its own.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "interpreter/io/inputs.h"
#include "interpreter/io/runs.h"
#include "ops/ir/element.h"
#include "support/hash.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

constexpr int64_t kBatch = 512;
constexpr int64_t kElementsPerThread = int64_t{1} << 18;

// The top 53 bits, in [0, 1).
double fraction(uint64_t bits) { return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53; }

// Marsaglia and Tsang's ziggurat: layers of equal area cover the density, and nearly every draw falls well inside one.
class Ziggurat {
 public:
  Ziggurat() {
    widths_[0] = kLayerArea / density(kTailStart);
    widths_[1] = kTailStart;
    for (size_t i = 2; i < kLayers; ++i)
      widths_[i] = std::sqrt(-2 * std::log(kLayerArea / widths_[i - 1] + density(widths_[i - 1])));
  }

  // The low 8 bits pick the layer, the next the sign, and the top 53 the place. A rejected draw seeds the next.
  double normal(uint64_t bits) const {
    const auto next = [&bits] { return bits = splitmix64(bits + kSplitMix64Gamma); };
    for (;; next()) {
      const size_t layer = bits % kLayers;
      const uint64_t sign = (bits & kLayers) << 55;
      const auto with_sign = [sign](double x) { return same_bits<double>(same_bits<uint64_t>(x) | sign); };
      const double x = fraction(bits) * widths_[layer];
      if (x < widths_[layer + 1]) return with_sign(x);
      while (layer == 0) {
        const double beyond = -std::log1p(-fraction(next())) / kTailStart;
        if (-2 * std::log1p(-fraction(next())) > beyond * beyond) return with_sign(kTailStart + beyond);
      }
      const double floor = density(widths_[layer]);
      if (floor + fraction(next()) * (density(widths_[layer + 1]) - floor) < density(x)) return with_sign(x);
    }
  }

 private:
  static constexpr size_t kLayers = 256;
  static constexpr double kTailStart = 3.6541528853610088;
  static constexpr double kLayerArea = 0.004928673233974655;

  static double density(double x) { return std::exp(-x * x / 2); }

  std::array<double, kLayers + 1> widths_{};
};

// The largest value of a float type that is below `bound`, or equal to it if `or_equal`.
double largest_below(DType dtype, double bound, bool or_equal) {
  alignas(8) std::array<std::byte, 8> element{};
  store_element(dtype, element.data(), 0, bound);
  const auto rounded = load_element<double>(dtype, element.data(), 0);
  if (rounded < bound || (or_equal && rounded == bound)) return rounded;
  auto bits = same_bits<uint64_t>(element);
  bits = rounded > 0 ? bits - 1 : (bits | uint64_t{1} << (8 * byte_size(dtype) - 1)) + 1;
  std::memcpy(element.data(), &bits, sizeof bits);
  return load_element<double>(dtype, element.data(), 0);
}

// A counter-based generator: each number is a hash of the tensor's key and its own index, so any order will do.
class Generator {
 public:
  Generator(const GeneratedTensor& recipe, std::string_view name, int draw, DType dtype)
      : recipe_(recipe), dtype_(dtype), key_(splitmix64(recipe.seed + kSplitMix64Gamma)) {
    for (const char c : name) key_ = splitmix64(key_ + kSplitMix64Gamma + static_cast<unsigned char>(c));
    key_ = splitmix64(key_ ^ splitmix64(kSplitMix64Gamma + static_cast<uint64_t>(draw)));
    // Rounding must not carry a value out of [low, high).
    if (recipe.kind == GeneratedTensor::kUniform && is_float(dtype) && recipe.low.as_real() < recipe.high.as_real()) {
      least_ = -largest_below(dtype, -recipe.low.as_real(), true);
      most_ = largest_below(dtype, recipe.high.as_real(), false);
    }
  }

  // At most kBatch elements, from index `first` of the whole.
  void fill(int64_t first, int64_t count, std::byte* to) const {
    switch (recipe_.kind) {
      case GeneratedTensor::kNormal: {
        static const Ziggurat kZiggurat;
        std::array<double, kBatch> normals;
        for (int64_t i = 0; i < count; ++i) normals[i] = kZiggurat.normal(bits(first + i));
        return store(count, to, [&](int64_t i) { return normals[i] * recipe_.deviation; });
      }
      case GeneratedTensor::kUniform:
        return store(count, to, [&](int64_t i) {
          const double part = fraction(bits(first + i));
          return std::min(std::max((1 - part) * recipe_.low.as_real() + part * recipe_.high.as_real(), least_), most_);
        });
      case GeneratedTensor::kRandint: {
        const auto low = static_cast<uint64_t>(recipe_.low.as_integer());
        const uint64_t range = static_cast<uint64_t>(recipe_.high.as_integer()) - low;
        // Lemire's multiply and shift maps 64 random bits to [0, range).
        return store(count, to, [&](int64_t i) {
          return static_cast<int64_t>(low + (__uint128_t{bits(first + i)} * range >> 64));
        });
      }
      default:
        return store(count, to, [&](int64_t i) { return recipe_.kind == GeneratedTensor::kArange ? first + i : 1; });
    }
  }

 private:
  uint64_t bits(int64_t index) const { return splitmix64(key_ + static_cast<uint64_t>(index) * kSplitMix64Gamma); }

  template <class Value>
  void store(int64_t count, std::byte* to, const Value& value) const {
    for (int64_t i = 0; i < count; ++i) store_element(dtype_, to, i, value(i));
  }

  const GeneratedTensor& recipe_;
  DType dtype_;
  uint64_t key_;
  double least_ = -std::numeric_limits<double>::infinity();
  double most_ = std::numeric_limits<double>::infinity();
};

}  // namespace

HostTensor generate(const GeneratedTensor& recipe, std::string_view name, int draw, const Shape& whole, const Box& box,
                    DType dtype) {
  HostTensor result = HostTensor::zeros(dtype, box.size);
  if (recipe.kind == GeneratedTensor::kZeros) return result;
  const Generator generator(recipe, name, draw, dtype);
  const Runs runs(whole, box);
  parallel_for(element_count(box.size), kElementsPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end;) {
      const int64_t within = at % runs.length();
      const int64_t count = std::min({kBatch, runs.length() - within, end - at});
      generator.fill(runs.start(at / runs.length()) + within, count, &result.bytes[at * byte_size(dtype)]);
      at += count;
    }
  });
  return result;
}

}  // namespace spmdrun

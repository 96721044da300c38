#include "interpreter/io/random.h"

#include <array>
#include <cmath>

#include "ops/ir/element.h"
#include "support/hash.h"

namespace spmdrun {
namespace {

double fraction(uint64_t bits) { return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53; }

// Marsaglia and Tsang's ziggurat: layers of equal area cover the bell, and nearly every draw falls well inside one.
class Ziggurat {
 public:
  Ziggurat() {
    widths_[0] = kLayerArea / bell(kTailStart);
    widths_[1] = kTailStart;
    for (size_t i = 2; i < kLayers; ++i)
      widths_[i] = std::sqrt(-2 * std::log(kLayerArea / widths_[i - 1] + bell(widths_[i - 1])));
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
      const double floor = bell(widths_[layer]);
      if (floor + fraction(next()) * (bell(widths_[layer + 1]) - floor) < bell(x)) return with_sign(x);
    }
  }

 private:
  static constexpr size_t kLayers = 256;
  static constexpr double kTailStart = 3.6541528853610088;
  static constexpr double kLayerArea = 0.004928673233974655;

  static double bell(double x) { return std::exp(-x * x / 2); }

  std::array<double, kLayers + 1> widths_{};
};

}  // namespace

RandomStream::RandomStream(uint64_t seed, std::string_view name, int draw) : key_(splitmix64(seed + kSplitMix64Gamma)) {
  for (const char c : name) key_ = splitmix64(key_ + kSplitMix64Gamma + static_cast<unsigned char>(c));
  key_ = splitmix64(key_ ^ splitmix64(kSplitMix64Gamma + static_cast<uint64_t>(draw)));
}

uint64_t RandomStream::bits(int64_t index) const {
  return splitmix64(key_ + static_cast<uint64_t>(index) * kSplitMix64Gamma);
}

double RandomStream::uniform(int64_t index) const { return fraction(bits(index)); }

uint64_t RandomStream::below(int64_t index, uint64_t bound) const {
  return static_cast<uint64_t>(static_cast<__uint128_t>(bits(index)) * bound >> 64);
}

void RandomStream::normals(int64_t first, int64_t count, double* values) const {
  static const Ziggurat kZiggurat;
  for (int64_t i = 0; i < count; ++i) values[i] = kZiggurat.normal(bits(first + i));
}

}  // namespace spmdrun

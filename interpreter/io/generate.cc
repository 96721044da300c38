#include "interpreter/io/generate.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "interpreter/io/random.h"
#include "interpreter/io/runs.h"
#include "ops/ir/element.h"
#include "support/thread_pool.h"

namespace spmdrun {
namespace {

constexpr int64_t kBatch = 512;
constexpr int64_t kElementsPerThread = int64_t{1} << 18;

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

class Generator {
 public:
  Generator(const GeneratedTensor& recipe, const RandomStream& stream, DType dtype)
      : recipe_(recipe), stream_(stream), dtype_(dtype) {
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
        std::array<double, kBatch> normals;
        stream_.normals(first, count, normals.data());
        return store(count, to, [&](int64_t i) { return normals[i] * recipe_.deviation; });
      }
      case GeneratedTensor::kUniform:
        return store(count, to, [&](int64_t i) {
          const double part = stream_.uniform(first + i);
          return std::min(std::max((1 - part) * recipe_.low.as_real() + part * recipe_.high.as_real(), least_), most_);
        });
      case GeneratedTensor::kRandint: {
        const auto low = static_cast<uint64_t>(recipe_.low.as_integer());
        const uint64_t range = static_cast<uint64_t>(recipe_.high.as_integer()) - low;
        return store(count, to, [&](int64_t i) { return static_cast<int64_t>(low + stream_.below(first + i, range)); });
      }
      default:
        return store(count, to, [&](int64_t i) { return recipe_.kind == GeneratedTensor::kArange ? first + i : 1; });
    }
  }

 private:
  template <class Value>
  void store(int64_t count, std::byte* to, const Value& value) const {
    for (int64_t i = 0; i < count; ++i) store_element(dtype_, to, i, value(i));
  }

  const GeneratedTensor& recipe_;
  RandomStream stream_;
  DType dtype_;
  double least_ = -std::numeric_limits<double>::infinity();
  double most_ = std::numeric_limits<double>::infinity();
};

}  // namespace

HostTensor generate(const GeneratedTensor& recipe, std::string_view name, int draw, const Shape& whole, const Box& box,
                    DType dtype) {
  HostTensor result = HostTensor::zeros(dtype, box.size);
  if (recipe.kind == GeneratedTensor::kZeros) return result;
  const Generator generator(recipe, RandomStream(recipe.seed, name, draw), dtype);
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

#include "interpreter/verify/compare/clusters.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "ops/ir/element.h"

namespace spmdrun::verification {
namespace {

constexpr int kExponents = 2047;  // of finite f64 values
constexpr int kExponentBias = 1023;
// The smallest of many normal samples stands this many binades apart from the next in one tensor of 256.
constexpr int kEmptyBinades = 8;
// The smallest mask in common use is f16's -1e4.
constexpr double kLeastMask = 8192;

}  // namespace

MagnitudeClusters::MagnitudeClusters(const plain::Cells& cells, bool is_real) {
  std::bitset<kExponents + 1> occurs;
  for (const plain::Cell cell : cells) {
    const double magnitude = std::fabs(plain::real_of(cell, is_real));
    if (magnitude > 0) occurs[same_bits<uint64_t>(magnitude) >> 52] = true;
  }
  int last = -1;
  for (int exponent = 0; exponent < kExponents; ++exponent) {
    if (!occurs[exponent]) continue;
    if (last >= 0 && exponent - last > kEmptyBinades) starts_.push_back(std::ldexp(1.0, exponent - kExponentBias));
    last = exponent;
  }
}

size_t MagnitudeClusters::of(double magnitude) const {
  return std::upper_bound(starts_.begin(), starts_.end(), magnitude) - starts_.begin();
}

double MagnitudeClusters::least_mask() const {
  const auto start = std::lower_bound(starts_.begin(), starts_.end(), kLeastMask);
  return start == starts_.end() ? INFINITY : *start;
}

bool has_masks(const Side& side) {
  return std::any_of(side.replicas.begin(), side.replicas.end(), [&](const Replica& replica) {
    return replica.cells && std::isfinite(MagnitudeClusters(*replica.cells, side.is_real).least_mask());
  });
}

Side without_masks(const Side& side, const Side& want) {
  Side result = side;
  for (size_t r = 0; r < side.replicas.size(); ++r) {
    const plain::Piece& wanted = want.facing(r).cells;
    if (!wanted) continue;
    if (r > 0 && side.replicas[r].cells == side.replicas[r - 1].cells && wanted == want.facing(r - 1).cells) {
      result.replicas[r].cells = result.replicas[r - 1].cells;
      continue;
    }
    const double least_mask = MagnitudeClusters(*wanted, want.is_real).least_mask();
    plain::Cells cells = *side.replicas[r].cells;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (std::fabs(plain::real_of((*wanted)[i], want.is_real)) >= least_mask) cells[i] = {};
    }
    result.replicas[r].cells = plain::share(std::move(cells));
  }
  return result;
}

}  // namespace spmdrun::verification

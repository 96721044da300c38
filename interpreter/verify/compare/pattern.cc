#include "interpreter/verify/compare/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/diagnostic.h"

namespace spmdrun::verification {
namespace {

constexpr size_t kMaxRanksNamed = 8;
constexpr int kMaxBlocks = 64;  // matching blocks takes quadratic time

// "rank 2", "ranks 0 and 1" or "every rank".
std::string ranks_text(std::vector<int> ranks, const Mesh& mesh) {
  if (mesh.ranks() > 1 && std::ssize(ranks) == mesh.ranks()) return "every rank";
  if (ranks.size() == 1) return fmt::format("rank {}", ranks[0]);
  std::ranges::sort(ranks);
  std::vector<std::string> words;
  for (size_t i = 0; i < std::min(ranks.size(), kMaxRanksNamed); ++i) words.push_back(std::to_string(ranks[i]));
  if (ranks.size() > kMaxRanksNamed) words.push_back(fmt::format("{} more", ranks.size() - kMaxRanksNamed));
  return "ranks " + join_words(words, "and");
}

Shape index_of_element(int64_t element, const Shape& shape) {
  Shape index(shape.size());
  for (size_t d = shape.size(); d-- > 0; element /= shape[d]) index[d] = element % shape[d];
  return index;
}

// The ranks that hold the worst element. Unless the replicas are alike, only the worst one is known to have its value.
std::vector<int> ranks_with_worst_element(const Disagreement& found, const Comparand& got, const Layout& layout,
                                          bool are_alike) {
  const Shape index = index_of_element(found.element, got.replicas[found.replica].shape);
  const auto is_held_by = [&](int rank) {
    const Box box = layout.box(rank);
    for (size_t d = 0; d < index.size(); ++d) {
      if (index[d] < box.offset[d] || index[d] >= box.offset[d] + box.size[d]) return false;
    }
    return true;
  };
  std::vector<int> ranks;
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    if (r != found.replica && (!are_alike || found.off[r].empty() || !found.off[r][found.element])) continue;
    for (const int rank : got.replicas[r].ranks) {
      if (got.replicas[r].ranks.size() == 1 || is_held_by(rank)) ranks.push_back(rank);
    }
  }
  return ranks;
}

std::vector<int> ranks_that_are_off(const Disagreement& found, const Comparand& got, const Layout& layout) {
  std::vector<int> ranks;
  for (size_t r = 0; r < got.replicas.size(); ++r) {
    const Replica& replica = got.replicas[r];
    if (found.off[r].empty()) continue;
    for (const int rank : replica.ranks) {
      bool is_off = replica.ranks.size() == 1;
      if (!is_off) {
        const Box box = layout.box(rank);
        const eval::Path path = eval::path_within({Shape(box.size.size(), 0), replica.shape}, box.offset);
        eval::walk(box.size, path, path, [&](int64_t i, int64_t /*same*/) { is_off = is_off || found.off[r][i]; });
      }
      if (is_off) ranks.push_back(rank);
    }
  }
  return ranks;
}

bool nearly_equal(const Cells& a, bool a_is_real, const Cells& b, bool b_is_real) {
  if (a.size() != b.size()) return false;
  double largest = 0;
  double worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (const double size = std::fabs(real_of(b[i], b_is_real)); std::isfinite(size)) largest = std::max(largest, size);
    worst = std::max(worst, gap_between(a[i], a_is_real, b[i], b_is_real));
  }
  return worst <= kPatternTolerance * largest;
}

std::optional<int> rank_of_another_replica(const Comparand& got) {
  const Replica& first = got.replicas[0];
  for (const Replica& other : got.replicas) {
    if (got.by_piece || other.cells == first.cells) continue;
    if (!nearly_equal(*other.cells, got.is_real, *first.cells, got.is_real)) return other.ranks[0];
  }
  return std::nullopt;
}

std::vector<Cells> blocks_of(const Replica& replica, size_t dim, int count) {
  const Box whole{Shape(replica.shape.size(), 0), replica.shape};
  Box block = whole;
  block.size[dim] /= count;
  std::vector<Cells> blocks;
  for (int i = 0; i < count; ++i, block.offset[dim] += block.size[dim]) {
    blocks.push_back(eval::collect(*replica.cells, eval::path_within(whole, block.offset), block.size));
  }
  return blocks;
}

// Which block of `want` each block of `got` is, if it is a reordering.
std::optional<Shape> block_order(const Comparand& got, const Comparand& want, size_t replica, size_t dim, int count) {
  const std::vector<Cells> wanted = blocks_of(want.at(replica), dim, count);
  Shape order;
  for (const Cells& block : blocks_of(got.replicas[replica], dim, count)) {
    int match = 0;
    while (match < count && (std::ranges::find(order, match) != order.end() ||
                             !nearly_equal(block, got.is_real, wanted[match], want.is_real))) {
      ++match;
    }
    if (match == count) return std::nullopt;
    order.push_back(match);
  }
  if (std::ranges::is_sorted(order)) return std::nullopt;
  return order;
}

// The sizes of the axes and of the whole mesh, as a program writes them.
std::vector<std::pair<int, std::string>> named_sizes(const Mesh& mesh) {
  std::vector<std::pair<int, std::string>> sizes;
  for (const MeshAxis& axis : mesh.axes()) {
    if (axis.size > 1 && axis.name != "world") sizes.emplace_back(axis.size, "size(" + axis.name + ")");
  }
  if (mesh.ranks() > 1 && (sizes.empty() || sizes[0].first != mesh.ranks())) sizes.emplace_back(mesh.ranks(), "size()");
  return sizes;
}

std::string reordering_text(const Comparand& got, const Comparand& want, size_t replica, const Mesh& mesh) {
  const Shape& shape = got.replicas[replica].shape;
  for (const auto& [count, name] : named_sizes(mesh)) {
    for (size_t dim = 0; dim < shape.size() && count <= kMaxBlocks; ++dim) {
      if (shape[dim] % count != 0) continue;
      if (const std::optional<Shape> order = block_order(got, want, replica, dim, count)) {
        return fmt::format("its shards along dimension {} are in the wrong order, {}", dim, to_string(*order));
      }
    }
  }
  return "";
}

// How a program would write the ratio with the mesh's sizes, or "".
std::string name_of_ratio(double ratio, const Mesh& mesh) {
  std::vector<std::string> names;
  for (const int power : {1, -1, 2, -2}) {
    for (const auto& [size, name] : named_sizes(mesh)) {
      if (std::fabs(ratio / std::pow(size, power) - 1) > kPatternTolerance) continue;
      names.push_back((power < 0 ? "1/" : "") + name + (std::abs(power) == 2 ? "**2" : ""));
    }
    if (!names.empty()) return join_words(names, "or");
  }
  return "";
}

// Whether it has finite elements of two sizes, both large enough to count in the fit of a factor.
bool has_two_magnitudes(const Comparand& side) {
  constexpr double kApart = 100 * kPatternTolerance;
  double largest = 0;
  all_elements(side, [&](double value) {
    if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
    return true;
  });
  return !all_elements(side, [&](double value) {
    const double size = std::fabs(value);
    return !(size > kApart * largest && size < (1 - kApart) * largest);
  });
}

// A varying value that is short along one dimension is most often a shard with no `assume`.
std::string help_for_shapes(const Replica& got, const Replica& want, const Layout& layout) {
  if (layout.axes_where(Placement::kVarying) == 0 || !got.cells || got.shape.size() != want.shape.size()) return "";
  const auto [own, whole] = std::mismatch(got.shape.begin(), got.shape.end(), want.shape.begin());
  if (own == got.shape.end() || *own > *whole || !std::equal(own + 1, got.shape.end(), whole + 1)) return "";
  return fmt::format(
      "a varying value is compared as if every rank held all of it; if each rank holds a shard, gather the shards, or "
      "state sharded({}) with `assume`",
      own - got.shape.begin());
}

std::string shapes_text(const Replica& got, const Replica& want) {
  const auto text = [](const Replica& replica) {
    return replica.cells ? "shape " + to_string(replica.shape) : "nothing";
  };
  return fmt::format("rank {} has {}, where it should have {}", got.ranks[0], text(got), text(want));
}

}  // namespace

bool is_mesh_factor(std::optional<double> ratio, const Mesh& mesh) {
  return ratio && !name_of_ratio(*ratio, mesh).empty();
}

bool is_meaningful_factor(std::optional<double> ratio, const Comparand& want, const Mesh& mesh) {
  return ratio && *ratio != 0 && (is_mesh_factor(ratio, mesh) || has_two_magnitudes(want));
}

Description describe_factor(double ratio, const Mesh& mesh) {
  Description description{fmt::format("it is off by a constant factor, {}", number_text(ratio, 1))};
  const std::string name = name_of_ratio(ratio, mesh);
  if (name.empty()) return description;
  description.text += " = " + name;
  description.help = ratio > 1
                         ? "look for a sum that should be an average, or for a value that is summed twice"
                         : "look for an average that should be a sum, or for a second division by the group's size";
  return description;
}

std::optional<double> rough_mesh_factor(const Comparand& got, const Comparand& want, const Mesh& mesh) {
  if (!got.is_real || distance(got, want).shapes_differ) return std::nullopt;
  for (const auto& [size, name] : named_sizes(mesh)) {
    for (const double factor : {1.0 * size, 1.0 / size}) {
      Cells cells = *want.at(0).cells;
      for (Cell& cell : cells) cell.real = factor * real_of(cell, want.is_real);
      Comparand scaled = first_replica(want);
      scaled.replicas[0].cells = eval::share(std::move(cells));
      if (distance(got, scaled).finite < kMaxError * norm(scaled)) return factor;
    }
  }
  return std::nullopt;
}

std::string describe_replicas(const Disagreement& found, const Comparand& got) {
  const Replica& first = got.replicas[0];
  const Replica& other = got.replicas[found.replica];
  const auto text = [&](const Replica& replica, const Replica& beside) {
    if (found.shapes_differ) return to_string(replica.shape);
    const eval::Cell cell = (*replica.cells)[found.element];
    return got.is_real ? number_text(cell.real, (*beside.cells)[found.element].real) : std::to_string(cell.integer);
  };
  return fmt::format("{} is {} on rank {} and {} on rank {}",
                     found.shapes_differ ? "the shape" : element_text(found.element, first.shape), text(first, other),
                     first.ranks[0], text(other, first), other.ranks[0]);
}

std::optional<double> constant_ratio(const Comparand& got, const Comparand& want) {
  const auto each_pair = [&](const auto& visit) {
    for (size_t r = 0; r < got.replicas.size(); ++r) {
      const eval::Piece& a = got.replicas[r].cells;
      const eval::Piece& b = want.at(r).cells;
      if (!a || (got.repeats(r) && want.repeats(r))) continue;
      for (size_t i = 0; i < a->size(); ++i) visit(real_of((*a)[i], got.is_real), real_of((*b)[i], want.is_real));
    }
  };
  if (distance(got, want).shapes_differ) return std::nullopt;
  double product = 0;
  double square = 0;
  each_pair([&](double a, double b) {
    product += a * b;
    square += b * b;
  });
  const double ratio = product / square;  // the least-squares fit
  double residue = 0;
  each_pair([&](double a, double b) { residue += (a - ratio * b) * (a - ratio * b); });
  // The factor must also explain 99% of the difference, however small that is.
  const double allowed = std::min(kPatternTolerance * std::fabs(ratio), 1e-2 * std::fabs(ratio - 1));
  if (!std::isfinite(ratio) || ratio == 1 || !(residue <= allowed * allowed * square)) return std::nullopt;
  return ratio;
}

Description describe(const Disagreement& found, const Comparand& got, const Comparand& want, const Mesh& mesh,
                     const Layout& layout) {
  const Replica& worst = got.replicas[found.replica];
  if (found.shapes_differ) {
    const Replica& wanted = want.at(found.replica);
    return {shapes_text(worst, wanted), got.by_piece ? "" : help_for_shapes(worst, wanted, layout)};
  }
  const eval::Cell got_cell = (*worst.cells)[found.element];
  const eval::Cell want_cell = (*want.at(found.replica).cells)[found.element];
  const double a = real_of(got_cell, got.is_real);
  const double b = real_of(want_cell, want.is_real);
  const std::vector<bool>& off = found.off[found.replica];
  const std::optional<int> other = rank_of_another_replica(got);
  const std::vector<int> holders = ranks_with_worst_element(found, got, layout, !got.by_piece && !other);
  const std::vector<int> wrong = ranks_that_are_off(found, got, layout);
  Description description;
  description.text = fmt::format(
      "on {}{}, {} is {}", ranks_text(holders, mesh), wrong.size() == 1 && mesh.ranks() > 1 ? " alone" : "",
      element_text(found.element, worst.shape), got.is_real ? number_text(a, b) : std::to_string(got_cell.integer));
  if (!std::isnan(a) || !std::isnan(b)) {
    description.text += " where it should be " + (want.is_real ? number_text(b, a) : std::to_string(want_cell.integer));
  }
  std::vector<std::string> counts;
  if (off.size() > 1)
    counts.push_back(fmt::format("wrong elements: {} of {}", std::ranges::count(off, true), off.size()));
  if (std::ssize(wrong) == mesh.ranks() && wrong.size() > holders.size()) {
    counts.emplace_back("no rank is right");
  } else if (wrong.size() > holders.size()) {
    counts.push_back(ranks_text(wrong, mesh) + " are wrong");
  }
  if (!counts.empty()) description.text += fmt::format(" ({})", fmt::join(counts, "; "));
  if (!std::isfinite(a) || !std::isfinite(b)) return description;

  description.ratio = constant_ratio(got, want);
  if (description.ratio && is_meaningful_factor(description.ratio, want, mesh)) {
    const Description factor = describe_factor(*description.ratio, mesh);
    description.text += "; " + factor.text;
    description.help = factor.help;
  } else if (off.size() > 1 && is_zero(got)) {
    description.text += "; every element is zero";
  } else if (const std::string order = reordering_text(got, want, found.replica, mesh); !order.empty()) {
    description.text += "; " + order;
    description.help = "check the direction of each shift, and the order of the axes in each gather";
  } else if (other) {
    description.text += fmt::format("; the replicas on ranks {} and {} differ", got.replicas[0].ranks[0], *other);
    description.help = "look for a collective that is missing, or that acts on too few axes";
  }
  return description;
}

std::string element_text(int64_t element, const Shape& shape) {
  return shape.empty() ? "the value" : "element " + to_string(index_of_element(element, shape));
}

std::string number_text(double value, double other) {
  if (std::isnan(value)) return "NaN";
  if (value == 0) return "0";  // -0 is no other number
  int digits = 6;
  while (digits < 17 && value != other &&
         fmt::format("{:.{}g}", value, digits) == fmt::format("{:.{}g}", other, digits)) {
    ++digits;
  }
  return fmt::format("{:.{}g}", value, digits);
}

std::string iteration_text(const std::vector<int64_t>& iterations) {
  if (iterations.empty()) return "";
  return " in iteration " + (iterations.size() == 1 ? std::to_string(iterations[0]) : to_string(iterations));
}

}  // namespace spmdrun::verification

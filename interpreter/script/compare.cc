#include "interpreter/script/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "interpreter/verify/compare/pattern.h"

namespace spmdrun::script {
namespace {

using verification::Comparand;
using verification::Tolerance;

// Far above the rounding of a step in f64, and a millionth of the 0.1% that verification has to show.
constexpr double kFirstTolerance = 0x1p-30;
// Past an eighth of that 0.1%, a fault could hide.
constexpr double kLoosestTolerance = 0x1p-13;
// How much one step may magnify the differences that earlier ones have left.
constexpr double kGrowthPerStep = 0x1p12;
// An element that cancels keeps the rounding of its terms. The largest of its tensor, and of its step, stand for those.
constexpr double kShareOfTensor = 0x1p-6;
constexpr double kShareOfStep = 0x1p-12;
// Adam divides by the gradient's size, and so magnifies the rounding of a small one.
constexpr double kUpdateGain = 0x1p10;
// Where the whole of a step is smaller than this, it is rounding of a true zero.
constexpr double kRoundedZero = 0x1p-44;

double largest_of(const LocalTensor& tensor) {
  double largest = 0;
  for (size_t i = 0; tensor.cells && i < tensor.cells->size(); ++i) {
    if (const double size = std::fabs((*tensor.cells)[i].real); std::isfinite(size)) largest = std::max(largest, size);
  }
  return largest;
}

template <class Change>
eval::Piece changed_cells(const eval::Piece& cells, const Change& change) {
  eval::Cells result = *cells;
  for (size_t i = 0; i < result.size(); ++i) result[i].real = change(result[i].real, i);
  return eval::share(std::move(result));
}

LocalTensor zeros(const Shape& shape) { return {shape, eval::share(eval::Cells(element_count(shape)))}; }

struct Sides {
  Comparand got;
  Comparand want;
  Layout layout;  // of `got`, if its replicas are on several ranks each
};

class Comparer {
 public:
  Comparer(const Runs& runs, const Mesh& mesh, const Pairing& pairing)
      : runs_(runs), one_device_(runs.one_device), mesh_(mesh), pairing_(pairing), noise_(pairing.parameters.size()) {}

  std::vector<Compared> run() {
    size_t steps = 0;
    for (size_t at = 0; at < pairing_.parameters.size(); ++at) {
      compare_initial(at);
      steps = std::max(steps, updates_of(at));
    }
    for (size_t step = 0; step < steps; ++step) {
      compare_outputs([&](int taken) { return taken == static_cast<int>(step); });
      if (!has_difference()) compare_step(step);
      if (has_difference()) return std::move(results_);
    }
    // Steps that were not compared may have let the two runs drift apart.
    compare_outputs([&](int taken) { return taken == static_cast<int>(steps); });
    relative_ = std::max(relative_, kUpdateGain * kFirstTolerance);
    compare_outputs([&](int taken) { return taken > static_cast<int>(steps); });
    return std::move(results_);
  }

 private:
  const Parameter& parameter_of(const Shard& shard) const {
    return runs_.ranks[shard.rank].parameters[shard.parameter];
  }

  // Whatever follows one differs too, and so is not compared.
  bool has_difference() const {
    return std::ranges::any_of(results_, [](const Compared& each) { return !each.comparison.ok; });
  }

  // How many steps both sides took.
  size_t updates_of(size_t at) const {
    const PairedParameter& paired = pairing_.parameters[at];
    size_t count = paired.fits && !paired.shards.empty() ? one_device_.parameters[at].updates.size() : 0;
    for (const Shard& shard : paired.shards) count = std::min(count, parameter_of(shard).updates.size());
    return count;
  }

  // A gradient of None counts as zeros.
  static LocalTensor load(const ProcessRecording& process, const Parameter& parameter, int value) {
    return value != kNone ? process.load(value) : zeros(process.load(parameter.initial).shape);
  }

  // Each rank's tensor, beside the elements of one device's that it should have.
  template <class ValueOf>
  Sides sides_of(size_t at, const ValueOf& value_of, Compared& result) const {
    const Parameter& parameter = one_device_.parameters[at];
    result.on_one_device = value_of(parameter);
    result.on_ranks.assign(runs_.ranks.size(), kNone);
    const LocalTensor whole = load(one_device_, parameter, result.on_one_device);
    result.comparison.name =
        one_device_.values[parameter.initial].name + (result.role == Value::kGradient ? ".grad" : "");
    result.comparison.shape = whole.shape;
    Sides sides;
    for (const Shard& shard : pairing_.parameters[at].shards) {
      result.on_ranks[shard.rank] = value_of(parameter_of(shard));
      const LocalTensor part = load(runs_.ranks[shard.rank], parameter_of(shard), result.on_ranks[shard.rank]);
      LocalTensor wanted = whole;
      if (const auto& positions = shard.positions; positions && positions->size() == part.cells->size()) {
        const auto there = [&](double own, size_t i) {
          return (*positions)[i] == kNone ? own : whole.cells->at((*positions)[i]).real;
        };
        wanted = {part.shape, changed_cells(part.cells, there)};
        sides.got.by_piece = sides.want.by_piece = true;
      }
      sides.got.replicas.push_back({{shard.rank}, part.shape, part.cells});
      sides.want.replicas.push_back({{shard.rank}, wanted.shape, wanted.cells});
    }
    return sides;
  }

  // `scale` is the least norm that the error is taken relative to, so that a true zero does not show an error of 1.
  void judge(const Sides& sides, const Tolerance& tolerance, double scale, const Mesh& mesh, Compared& result) const {
    Comparison& comparison = result.comparison;
    const double size = std::max(verification::norm(sides.want), scale);
    const auto elements = static_cast<double>(verification::count_elements(sides.want));
    comparison.rel_error = verification::relative_error(verification::distance(sides.got, sides.want), size);
    comparison.tolerance = tolerance.relative + (size > 0 ? tolerance.absolute * std::sqrt(elements) / size : 0);
    const std::optional<verification::Disagreement> found =
        verification::disagreement(sides.got, sides.want, tolerance);
    if (!verification::all_elements(sides.want, [](double value) { return !std::isnan(value); })) {
      comparison.is_inconclusive = true;
      comparison.detail = "it has a NaN in the single-device run";
      result.doubt = ErrorCode::kNotFinite;
    } else if (found) {
      const verification::Description description =
          verification::describe(*found, sides.got, sides.want, mesh, sides.layout);
      comparison.detail = description.text;
      if (const size_t at = comparison.detail.find("size()"); at != std::string::npos)
        comparison.detail.replace(at, std::string_view("size()").size(), "world_size");
      comparison.ratio = description.ratio;
      comparison.is_ratio_trivial = !verification::is_meaningful_factor(description.ratio, sides.want, mesh);
      result.shapes_differ = found->shapes_differ;
      result.replicas_differ = !sides.got.by_piece &&
                               verification::disagreement(sides.got, verification::first_replica(sides.got), tolerance);
    } else if (relative_ > kLoosestTolerance) {
      comparison.is_inconclusive = true;
      comparison.detail = "the rounding of the earlier steps has grown too large";
      result.doubt = ErrorCode::kIllConditioned;
    } else {
      comparison.ok = true;
      comparison.passed_by = Criterion::kTolerance;
    }
  }

  // A rank that takes the wrong block leaves another that no rank has.
  std::optional<int64_t> element_on_no_rank(size_t at, const Shape& shape) const {
    std::vector<bool> is_held(element_count(shape));
    for (const Shard& shard : pairing_.parameters[at].shards) {
      if (!shard.positions) return std::nullopt;
      for (const int64_t position : *shard.positions) {
        if (position != kNone) is_held.at(position) = true;
      }
    }
    const auto missing = std::ranges::find(is_held, false);
    return missing == is_held.end() ? std::nullopt : std::optional(missing - is_held.begin());
  }

  void compare_initial(size_t at) {
    if (!pairing_.parameters[at].fits || pairing_.parameters[at].shards.empty()) return;
    Compared result{{.step = 1, .group = "weights before step 1"}, Value::kInitial};
    const Sides sides = sides_of(
        at, [](const Parameter& parameter) { return parameter.initial; }, result);
    judge(sides, {.relative = relative_, .typical = relative_}, 0, mesh_, result);
    Comparison& comparison = result.comparison;
    if (const std::optional<int64_t> element = element_on_no_rank(at, comparison.shape); element && comparison.ok) {
      comparison.ok = false;
      comparison.passed_by = Criterion::kNone;
      comparison.rel_error = NAN;
      comparison.detail = "no rank has its " + verification::element_text(*element, comparison.shape);
    }
    if (!comparison.ok) results_.push_back(std::move(result));
  }

  // An optimizer that communicates may reduce the gradients itself. Then they are terms until it has.
  bool is_reduced_later(size_t at, size_t step, const Compared& result) const {
    std::vector<LocalTensor> terms(runs_.ranks.size());
    for (const Shard& shard : pairing_.parameters[at].shards) {
      if (!parameter_of(shard).updates[step].communicates || result.on_ranks[shard.rank] == kNone) return false;
      terms[shard.rank] = runs_.ranks[shard.rank].load(result.on_ranks[shard.rank]);
    }
    if (result.on_one_device == kNone) return false;
    const cause::Relation relation =
        cause::relate(mesh_, terms, one_device_.load(result.on_one_device), cause::Extremes::kNotTaken);
    return relation.kind >= cause::Relation::kInterleaved && relation.terms != 0 &&
           (relation.factor == 1 || relation.factor == mesh_.group_size(relation.terms));
  }

  void compare_gradient(size_t at, size_t step, double largest) {
    const auto number = static_cast<int>(step) + 1;
    Compared result{{.step = number, .group = fmt::format("gradients at step {}", number)}, Value::kGradient};
    const Sides sides = sides_of(
        at, [&](const Parameter& parameter) { return parameter.updates[step].gradient; }, result);
    if (result.on_one_device == kNone && std::ranges::max(result.on_ranks) == kNone) return;
    const double own = result.on_one_device == kNone ? 0 : largest_of(one_device_.load(result.on_one_device));
    const double floor =
        largest < kRoundedZero ? kRoundedZero : relative_ * (kShareOfTensor * own + kShareOfStep * largest);
    judge(sides, {.relative = relative_, .absolute = floor}, kShareOfStep * largest, mesh_, result);
    if (!result.comparison.ok && is_reduced_later(at, step, result)) return;
    result.is_zero = own <= floor;
    // An optimizer may turn the rounding of a gradient that is truly zero into a step of any size.
    std::vector<std::vector<bool>>& noise = noise_[at];
    noise.resize(sides.got.replicas.size());
    for (size_t r = 0; result.comparison.ok && r < noise.size(); ++r) {
      const eval::Cells& got = *sides.got.replicas[r].cells;
      const eval::Cells& want = *sides.want.replicas[r].cells;
      noise[r].resize(got.size());
      for (size_t i = 0; i < got.size(); ++i) {
        if (got[i].real != want[i].real &&
            std::fabs(want[i].real) <= kFirstTolerance * largest + kRoundedZero * (largest < kRoundedZero))
          noise[r][i] = true;
      }
    }
    add(std::move(result), sides, largest);
  }

  void compare_weights(size_t at, size_t step, double largest, double largest_update) {
    const auto number = static_cast<int>(step) + 1;
    Compared result{{.step = number, .group = fmt::format("weights after step {}", number)}, Value::kWeights};
    Sides sides = sides_of(
        at, [&](const Parameter& parameter) { return parameter.updates[step].weights; }, result);
    for (size_t r = 0; r < noise_[at].size(); ++r) {
      const std::vector<bool>& noise = noise_[at][r];
      const eval::Cells& want = *sides.want.replicas[r].cells;
      eval::Piece& got = sides.got.replicas[r].cells;
      if (noise.size() != got->size() || noise.size() != want.size()) continue;
      got =
          changed_cells(got, [&](double own, size_t i) { return noise[i] && std::isfinite(own) ? want[i].real : own; });
    }
    const Tolerance tolerance = {.relative = verification::tight_in_f64().relative,
                                 .absolute = std::min(kUpdateGain * relative_, kLoosestTolerance) * largest_update};
    judge(sides, tolerance, largest_update, mesh_, result);
    // Weights that agree show nothing by themselves, since they may not have moved.
    result.is_zero = largest_update == 0;
    add(std::move(result), sides, largest);
  }

  void add(Compared result, const Sides& sides, double scale) {
    if (result.comparison.ok && scale >= kRoundedZero)
      drift_ = std::max(drift_, verification::distance(sides.got, sides.want).finite / scale);
    results_.push_back(std::move(result));
  }

  void compare_step(size_t step) {
    std::vector<size_t> stepped;
    double gradient = 0;
    double weight = 0;
    double update = 0;
    for (size_t at = 0; at < pairing_.parameters.size(); ++at) {
      if (step >= updates_of(at)) continue;
      stepped.push_back(at);
      const Parameter& parameter = one_device_.parameters[at];
      const LocalTensor before = one_device_.load(parameter.initial);
      const LocalTensor after = one_device_.load(parameter.updates[step].weights);
      const auto less_before = [&](double value, size_t i) {
        return i < before.cells->size() ? value - (*before.cells)[i].real : 0;
      };
      gradient = std::max(gradient, largest_of(load(one_device_, parameter, parameter.updates[step].gradient)));
      weight = std::max(weight, largest_of(after));
      update = std::max(update, largest_of({after.shape, changed_cells(after.cells, less_before)}));
    }
    for (const size_t at : stepped) compare_gradient(at, step, gradient);
    if (has_difference()) return;
    for (const size_t at : stepped) compare_weights(at, step, weight, gradient < kRoundedZero ? 0 : update);
    relative_ = std::max(relative_, kGrowthPerStep * drift_);
  }

  // Nothing, if the ranks' tensors do not have the shapes of shards.
  static std::optional<Layout> layout_of(const std::vector<AxisPlacement>& axes, const Mesh& mesh,
                                         const std::vector<LocalTensor>& parts) {
    const auto first = std::ranges::find_if(parts, [](const LocalTensor& part) { return bool(part.cells); });
    if (first == parts.end()) return std::nullopt;
    const auto has_other_ndim = [&](const LocalTensor& part) { return part.shape.size() != first->shape.size(); };
    Layout layout = Layout::replicated(mesh, first->shape);
    for (size_t axis = 0; axis < axes.size(); ++axis) layout.placements[axis] = axes[axis].placement;
    const AxisSet joined = layout.axes_where(Placement::kSharded) | layout.axes_where(Placement::kPartial);
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      for (const int member : parts[rank].cells ? mesh.group(rank, joined) : std::vector<int>()) {
        if (!parts[member].cells || has_other_ndim(parts[member])) return std::nullopt;
      }
    }
    const auto holder = static_cast<int>(first - parts.begin());
    for (int dim = 0; dim < layout.ndim(); ++dim) {
      AxisSet cuts = 0;
      for (const int axis : axes_in(joined))
        cuts |= layout.placements[axis] == Placement::sharded(dim) ? only_axis(axis) : 0;
      const auto total = [&](int rank, AxisSet along) {
        int64_t sum = 0;
        for (const int member : mesh.group(mesh.member(holder, cuts, mesh.index_in_group(rank, cuts)), along))
          sum += parts[member].shape[dim];
        return sum;
      };
      layout.dims[dim] = total(holder, cuts);
      AxisSet later = cuts;
      for (const int axis : axes_in(cuts)) {
        later &= ~only_axis(axis);
        const Extent sizes = Extent::tabulate(mesh, cuts & ~later, [&](int rank) { return total(rank, later); });
        layout.dims[dim] = layout.dims[dim].cut_into(mesh, axis, sizes);
      }
    }
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      if (parts[rank].cells && parts[rank].shape != layout.local_shape(rank)) return std::nullopt;
    }
    return layout;
  }

  void compare_output(const std::vector<AxisPlacement>& axes, Compared& result) const {
    std::vector<MeshAxis> mesh_axes = mesh_.axes();
    if (axes.size() != mesh_axes.size()) mesh_axes = {{"world", mesh_.ranks()}};
    const Mesh mesh(mesh_axes);
    std::vector<LocalTensor> parts(mesh.ranks());
    eval::PerRankTensor tensor(mesh.ranks());
    double divisor = 1;
    for (const AxisPlacement& axis : axes) divisor *= axis.averages ? axis.size : 1;
    for (int rank = 0; rank < mesh.ranks(); ++rank) {
      bool is_held = result.on_ranks[rank] != kNone && axes.size() == mesh_axes.size();
      for (int axis = 0; is_held && axis < mesh.axis_count(); ++axis) {
        const Placement& placement = axes[axis].placement;
        is_held = placement.kind != Placement::kOn || placement.index == mesh.index(rank, axis);
      }
      if (!is_held) continue;
      parts[rank] = runs_.ranks[rank].load(result.on_ranks[rank]);
      tensor[rank] = changed_cells(parts[rank].cells, [&](double value, size_t) { return value / divisor; });
    }
    const LocalTensor whole = one_device_.load(result.on_one_device);
    result.comparison.shape = whole.shape;
    const std::optional<Layout> layout = layout_of(axes, mesh, parts);
    if (!layout) {
      std::vector<std::string> shapes;
      shapes.reserve(parts.size());
      for (const LocalTensor& part : parts) shapes.push_back(part.cells ? to_string(part.shape) : "nothing");
      result.comparison.rel_error = NAN;
      result.comparison.detail = "the ranks have " + join_words(shapes, "and") + ", which does not fit its placement";
      result.shapes_differ = true;
      return;
    }
    const Sides sides = {verification::wholes_of(tensor, mesh, {DType::kF64, *layout}),
                         {.replicas = {{{0}, whole.shape, whole.cells}}},
                         *layout};
    const double largest = largest_of(whole);
    const double floor = largest < kRoundedZero ? kRoundedZero : relative_ * kShareOfTensor * largest;
    const bool is_float = one_device_.values[result.on_one_device].tensor.value_or(StoredTensor()).is_float;
    // A mask of -1e9 must not loosen the check of the other elements, so then their own sizes set the floor.
    const Tolerance tolerance = verification::has_masks(sides.want)
                                    ? Tolerance{.relative = relative_, .typical = relative_}
                                    : Tolerance{.relative = relative_, .absolute = floor};
    judge(sides, is_float ? tolerance : Tolerance(), 0, mesh, result);
    result.is_zero = largest < kRoundedZero;
  }

  template <class IsDue>
  void compare_outputs(const IsDue& is_due) {
    std::map<std::string, size_t> indices;
    std::vector<std::pair<Compared, const MarkedOutput*>> outputs;
    for (int rank = 0; rank < std::ssize(runs_.ranks); ++rank) {
      for (const MarkedOutput& output : runs_.ranks[rank].outputs) {
        const Value& value = runs_.ranks[rank].values[output.value];
        const auto [entry, is_new] = indices.try_emplace(value.key, outputs.size());
        if (is_new)
          outputs.emplace_back(Compared{{value.name}, Value::kOutput, std::vector(runs_.ranks.size(), kNone)}, &output);
        outputs[entry->second].first.on_ranks[rank] = output.value;
      }
    }
    std::map<std::string, int> occurrences;
    for (const MarkedOutput& output : one_device_.outputs) {
      const Value& value = one_device_.values[output.value];
      const auto entry = indices.find(value.key);
      const int occurrence = ++occurrences[value.name];
      if (entry == indices.end() || !is_due(value.step)) continue;
      auto& [result, marked] = outputs[entry->second];
      result.on_one_device = output.value;
      if (occurrence > 1) result.comparison.name += fmt::format(" ({})", occurrence);
      compare_output(marked->axes, result);
      results_.push_back(result);
    }
  }

  const Runs& runs_;
  const ProcessRecording& one_device_;
  const Mesh& mesh_;
  const Pairing& pairing_;
  std::vector<std::vector<std::vector<bool>>> noise_;  // by parameter, shard and element
  double relative_ = kFirstTolerance;
  double drift_ = 0;  // the largest difference so far, relative to the largest element of its step
  std::vector<Compared> results_;
};

}  // namespace

std::vector<Compared> compare(const Runs& runs, const Mesh& mesh, const Pairing& pairing) {
  return Comparer(runs, mesh, pairing).run();
}

}  // namespace spmdrun::script

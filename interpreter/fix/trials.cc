#include "interpreter/fix/trials.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "interpreter/fix/blocks.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/expectation.h"

namespace spmdrun::fix {
namespace {

using syntax::Expr;
using Axes = std::vector<MeshAxis>;
using ExprTest = std::function<bool(const Expr&)>;

constexpr size_t kMaxMeshesChecked = 150;
constexpr size_t kMaxOtherMeshes = 3;

bool has_expression(const Expr& expr, const ExprTest& test) {
  return test(expr) || std::ranges::any_of(expr.items, [&](const Expr& item) { return has_expression(item, test); });
}

bool has_expression(const std::vector<syntax::Step>& steps, const ExprTest& test) {
  return std::ranges::any_of(steps, [&](const syntax::Step& step) {
    return has_expression(step.body, test) || has_expression(step.otherwise, test) ||
           std::ranges::any_of(step.values, [&](const Expr& value) { return has_expression(value, test); });
  });
}

bool has_expression(const syntax::Program& tree, const ExprTest& test) {
  const auto has_it = [&](const syntax::Function& function) { return has_expression(function.body, test); };
  return has_expression(tree.steps, test) || has_expression(tree.reference, test) ||
         std::ranges::any_of(tree.params, [&](const auto& param) { return has_expression(param.value, test); }) ||
         std::ranges::any_of(tree.functions, has_it) || std::ranges::any_of(tree.imported_functions, has_it);
}

bool divides_whole_numbers(const syntax::Program& tree) {
  return has_expression(tree, [](const Expr& expr) { return expr.kind == Expr::kBinary && expr.text == "//"; });
}

// One device does not run the steps of a program with a `reference`, so nothing keeps either from having the size of an
// axis or of a block as a literal.
bool may_be_written_for_one_mesh(const Draft& draft) {
  const Mesh& mesh = draft.program.graph.mesh;
  std::set<double> sizes = {static_cast<double>(mesh.ranks())};
  for (const MeshAxis& axis : mesh.axes()) sizes.insert(axis.size);
  for (const InputSource& input : draft.program.inputs) {
    for (const Dim& dim : input.layout.dims) {
      if (!dim.cuts.empty()) sizes.insert(static_cast<double>(dim.local().at(0)));
    }
  }
  sizes.erase(1);
  return draft.program.has_own_reference && has_expression(draft.tree, [&](const Expr& expr) {
           return expr.kind == Expr::kNumber && sizes.contains(expr.number.as_real());
         });
}

// An axis of one rank is one that the user has left out, unless all are.
bool is_in_use(const Axes& axes, size_t axis) {
  return axes[axis].size > 1 || std::ranges::count(axes, 1, &MeshAxis::size) == std::ssize(axes);
}

// What only the mesh `own` makes true: an axis has its size (a == b), or two axes have the same size (a < b).
using Coincidences = std::set<std::pair<size_t, size_t>>;
Coincidences coincidences_shared(const Axes& own, const Axes& other) {
  Coincidences shared;
  for (size_t a = 0; a < own.size(); ++a) {
    if (!is_in_use(own, a)) continue;
    if (other[a].size == own[a].size) shared.emplace(a, a);
    for (size_t b = a + 1; b < own.size(); ++b) {
      if (own[a].size == own[b].size && other[a].size == other[b].size) shared.emplace(a, b);
    }
  }
  return shared;
}

// Best first. An axis of one rank tests little, and two ranks cannot tell the next from the previous.
std::vector<Axes> meshes_other_than(const Mesh& mesh) {
  constexpr size_t kMaxListed = 1000;
  constexpr int kFewRanks = 32;
  std::vector<Axes> meshes = {mesh.axes()};
  for (int axis = 0; axis < mesh.axis_count() && meshes.size() < kMaxListed; ++axis) {
    const int size = mesh.size(axis);
    if (!is_in_use(mesh.axes(), axis)) continue;
    std::set<int> sizes = {1, 2, 3, 4, 5, 6, size / 2, 2 * size};
    sizes.erase(size);
    sizes.erase(0);
    for (size_t i = 0, count = meshes.size(); i < count; ++i) {
      for (const int other : sizes) meshes.emplace_back(Axes(meshes[i]))[axis].size = other;
    }
  }
  meshes.erase(meshes.begin());
  const auto ranks_of = [](const Axes& axes) {
    double ranks = 1;
    for (const MeshAxis& axis : axes) ranks *= axis.size;
    return ranks;
  };
  std::erase_if(meshes, [&](const Axes& axes) {
    return ranks_of(axes) == 1 || ranks_of(axes) > std::max(2 * mesh.ranks(), kFewRanks);
  });
  std::ranges::stable_sort(meshes, {}, [&](const Axes& axes) {
    return std::tuple(std::ranges::count(axes, 1, &MeshAxis::size), coincidences_shared(mesh.axes(), axes).size(),
                      ranks_of(axes) == 2, ranks_of(axes));
  });
  meshes.resize(std::min(meshes.size(), kMaxMeshesChecked));
  return meshes;
}

class TrialChooser {
 public:
  TrialChooser(const Subject& subject, const Draft& original, const Overrides& overrides, Timer& timer)
      : subject_(subject), original_(original), timer_(timer) {
    trials_.own = {overrides, original.program.graph.mesh, overrides.seed.value_or(original.tree.seed),
                   evaluate_one_device(original.program, timer)};
    trials_.needs_only_one_mesh = divides_whole_numbers(original.tree);
  }

  Trials choose() {
    const auto draws = [](const Instruction& step) { return is_formula(step.op, ElementwiseOp::kRandomBits); };
    if (std::ranges::any_of(original_.program.inputs, has_random_values) ||
        std::ranges::any_of(original_.program.graph.instructions, draws)) {
      Overrides overrides = trials_.own.overrides;
      overrides.seed = trials_.own.seed + 1;
      if (const auto draft = try_draft(subject_, original_.text(), overrides))
        trials_.other_seed = trial_of(*draft, overrides);
    }
    trials_.may_need_own_mesh = may_be_written_for_one_mesh(original_);
    if (!expects_what_depends_on_the_ranks()) choose_meshes();
    return std::move(trials_);
  }

 private:
  bool expects_what_depends_on_the_ranks() const {
    for (size_t i = 0; i < original_.program.outputs.size(); ++i) {
      const Output& output = original_.program.outputs[i];
      if (!verification::has_expected_values(output)) continue;
      const verification::Comparand& one_device = trials_.own.one_device.outputs[i];
      if (verification::has_expected_pieces(output) || !one_device.exists() ||
          error_between(one_device, verification::expected_values(output)) > kNearExpectedValues)
        return true;
    }
    return false;
  }

  // Nothing if one device cannot run it, or no longer gives the values that `expect` has written out.
  std::optional<Trial> trial_of(const Draft& draft, const Overrides& overrides) const try {
    Trial trial = {overrides, draft.program.graph.mesh, overrides.seed.value_or(draft.tree.seed),
                   evaluate_one_device(draft.program, timer_)};
    const bool expects_values = std::ranges::any_of(draft.program.outputs, verification::has_expected_values);
    if (expects_values && (trial.seed != trials_.own.seed || !are_same(trial.one_device, trials_.own.one_device)))
      return std::nullopt;
    // An index may leave its table, as with `select(parts, 0, rank())` on more ranks than there are parts.
    evaluate_ranks(draft.program, timer_);
    return trial;
  } catch (const Refusal&) {
    return std::nullopt;
  }

  void choose_meshes() {
    const Mesh& mesh = trials_.own.mesh;
    const Blocks own_blocks = blocks_of(original_.program.graph);
    Coincidences left = coincidences_shared(mesh.axes(), mesh.axes());
    for (const Axes& axes : meshes_other_than(mesh)) {
      timer_.poll();
      Coincidences after;
      std::ranges::set_intersection(left, coincidences_shared(mesh.axes(), axes), std::inserter(after, after.end()));
      const bool is_spare = trials_.needs_only_one_mesh && std::ranges::count(axes, 1, &MeshAxis::size) == 0 &&
                            coincidences_shared(mesh.axes(), axes).empty();
      const bool is_wanted = (after != left || is_spare) && trials_.other_meshes.size() < kMaxOtherMeshes;
      const bool wants_uneven = own_blocks.uneven.empty() && !trials_.uneven && uneven_tries_++ < kMaxUnevenTries;
      if (!is_wanted && !wants_uneven) continue;
      Overrides overrides = trials_.own.overrides;
      overrides.ranks.reset();
      overrides.mesh = axes;
      const std::unique_ptr<Draft> draft = try_draft(subject_, original_.text(), overrides);
      if (!draft || draft->program.warnings.size() > original_.program.warnings.size()) continue;
      const Blocks blocks = blocks_of(draft->program.graph);
      if (!blocks.are_as_even_as(own_blocks)) {
        if (wants_uneven && !blocks.has_empty) trials_.uneven = trial_of(*draft, overrides);
      } else if (std::optional<Trial> trial = is_wanted ? trial_of(*draft, overrides) : std::nullopt) {
        // Meshes that each rule out another coincidence are all needed.
        if (!is_spare && !trials_.other_meshes.empty()) trials_.needs_only_one_mesh = false;
        trials_.other_meshes.push_back(std::move(*trial));
        left = after;
      }
    }
  }

  static constexpr int kMaxUnevenTries = 12;

  const Subject& subject_;
  const Draft& original_;
  Timer& timer_;
  Trials trials_;
  int uneven_tries_ = 0;
};

}  // namespace

bool has_random_values(const InputSource& input) {
  const auto* generated = std::get_if<GeneratedTensor>(&input.values);
  return generated != nullptr && generated->kind != GeneratedTensor::kZeros &&
         generated->kind != GeneratedTensor::kOnes && generated->kind != GeneratedTensor::kArange;
}

Trials choose_trials(const Subject& subject, const Draft& original, const Overrides& overrides, Timer& timer) {
  return TrialChooser(subject, original, overrides, timer).choose();
}

}  // namespace spmdrun::fix

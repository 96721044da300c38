#include "ops/ir/op.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <concepts>

#include "placement/shape.h"

namespace spmdrun {
namespace {

template <class T, class Text>
std::string by_rank(const PerRank<T>& values, const Text& text) {
  constexpr size_t kMaxShown = 8;
  if (values.axes() == 0) return text(values.at(0));
  std::string list;
  for (size_t i = 0; i < values.entries().size() && i <= kMaxShown; ++i)
    list += (i > 0 ? ", " : "") + (i < kMaxShown ? text(values.entries()[i]) : "...");
  return "by rank [" + list + "]";
}

struct Describe {
  const Mesh& mesh;

  // Most ops are their name, and perhaps a dimension.
  template <class Chosen>
  std::string operator()(const Chosen& op) const {
    std::string text(Chosen::kTraits.name);
    if constexpr (requires { op.reverse; }) text += op.reverse ? " reversed" : "";
    if constexpr (requires { op.dim; }) text += fmt::format(" dim={}", op.dim);
    return text;
  }

  std::string operator()(const op::Input& input) const { return fmt::format("input {}", input.index); }
  std::string operator()(const op::Literal& literal) const {
    return by_rank(literal.value, [](const Scalar& value) { return value.to_string(); });
  }
  std::string operator()(const op::Elementwise& map) const { return std::string(name_of(map.formula)); }
  std::string operator()(const op::Reduce& reduce) const { return std::string(name_of(reduce.op)); }
  std::string operator()(const op::DotGeneral& letters) const {
    return fmt::format("dot_general {},{}->{}", letters.a, letters.b, letters.out);
  }
  template <std::derived_from<AttentionOptions> Chosen>
  std::string operator()(const Chosen& attention) const {
    return fmt::format("{}{} scale={:.6g}{}{}", Chosen::kTraits.name, attention.is_causal ? " causal" : "",
                       attention.scale,
                       std::isinf(attention.masked_score) ? "" : fmt::format(" masked={}", attention.masked_score),
                       attention.is_spelt_out ? " spelt_out" : "");
  }
  std::string operator()(const op::View& view) const {
    return std::array{"view", "place", "detach", "sync_grad"}[view.purpose];
  }
  std::string operator()(const op::Permute& permute) const {
    return "permute " + to_string({permute.order.begin(), permute.order.end()});
  }
  std::string operator()(const op::MaskToRank& mask) const {
    return fmt::format("mask_to_rank {}={}", mesh.name(mask.axis), mask.index);
  }
  std::string operator()(const op::SelectByRank& select) const {
    return "select_by_rank operand " +
           by_rank(select.operand, [](int64_t position) { return position < 0 ? "none" : std::to_string(position); });
  }
  std::string operator()(const op::Wait& wait) const {
    return wait.ranks.is_all() ? "wait" : "wait on " + wait.ranks.to_string(mesh);
  }
  std::string operator()(const op::For& loop) const {
    return fmt::format("for from={} count={}", loop.first, loop.count);
  }
  std::string operator()(const op::Probe& probe) const {
    return fmt::format("{} {}", std::array{"bind", "claim", "gradient"}[probe.purpose], probe.name);
  }

  std::string operator()(const op::Collective& collective) const {
    std::string text = fmt::format("{}{}", collective.is_async ? "async " : "", name_of(collective.kind));
    for (const int axis : axes_in(collective.axes)) text += " axis=" + mesh.name(axis);
    if (collective.op != ReduceOp::kSum) text += fmt::format(" op={}", name_of(collective.op));
    if (collective.kind != CollectiveKind::kShift) return text;
    return text + " from " +
           by_rank(collective.source, [](int64_t source) { return source < 0 ? "none" : std::to_string(source); });
  }
};

}  // namespace

std::string_view name_of(CollectiveKind kind) {
  static constexpr std::array<std::string_view, 12> kNames = {
      "scatter",        "broadcast",  "gather", "reduce", "all_gather", "all_reduce",
      "reduce_scatter", "all_to_all", "send",   "send",   "barrier",    "all_to_all"};
  return kNames[static_cast<int>(kind)];
}

const OpTraits& traits_of(const Op& op) {
  return std::visit([]<class Chosen>(const Chosen&) -> const OpTraits& { return Chosen::kTraits; }, op);
}

bool is_sum(const Op& op) {
  if (const auto* collective = std::get_if<op::Collective>(&op)) {
    return collective->op == ReduceOp::kSum && reduces(collective->kind);
  }
  const auto* reduce = std::get_if<op::Reduce>(&op);
  return reduce != nullptr ? reduce->op == ReduceOp::kSum : traits_of(op).kind == OpTraits::kSum;
}

bool is_formula(const Op& op, ElementwiseOp formula) {
  const auto* map = std::get_if<op::Elementwise>(&op);
  return map != nullptr && map->formula == formula;
}

bool passes_factors(const Op& op) {
  const auto* map = std::get_if<op::Elementwise>(&op);
  if (map == nullptr) return traits_of(op).has(OpTraits::kKeepsScale);
  const ElementwiseInfo& formula = info_of(map->formula);
  return formula.has(ElementwiseInfo::kProduct) ||
         (formula.has(ElementwiseInfo::kLinear) && formula.op != ElementwiseOp::kWhere);
}

std::string to_string(const Op& op, const Mesh& mesh) { return std::visit(Describe{mesh}, op); }

}  // namespace spmdrun

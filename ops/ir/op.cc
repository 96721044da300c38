#include "ops/ir/op.h"

#include <fmt/core.h>

#include <array>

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

  std::string operator()(const op::Input& input) const { return fmt::format("input {}", input.index); }
  std::string operator()(const op::Literal& literal) const {
    return by_rank(literal.value, [](const Scalar& value) { return value.to_string(); });
  }
  std::string operator()(const op::Elementwise& map) const { return std::string(name_of(map.formula)); }
  std::string operator()(const op::Iota& /*iota*/) const { return "iota"; }
  std::string operator()(const op::Reduce& reduce) const { return std::string(name_of(reduce.op)); }
  std::string operator()(const op::DotGeneral& letters) const {
    return fmt::format("contract {},{}->{}", letters.a, letters.b, letters.out);
  }
  std::string operator()(const op::View& view) const {
    return std::array{"view", "place", "detach", "sync_grad"}[view.purpose];
  }
  std::string operator()(const op::Permute& permute) const {
    return "permute " + to_string({permute.order.begin(), permute.order.end()});
  }
  std::string operator()(const op::DynamicSlice& window) const { return fmt::format("window dim={}", window.dim); }
  std::string operator()(const op::Concat& concat) const { return fmt::format("concat dim={}", concat.dim); }
  std::string operator()(const op::Take& take) const { return fmt::format("take dim={}", take.dim); }
  std::string operator()(const op::ScatterAdd& put) const { return fmt::format("put dim={}", put.dim); }
  std::string operator()(const op::Scan& scan) const {
    return fmt::format("scan{} dim={}", scan.reverse ? " reversed" : "", scan.dim);
  }
  std::string operator()(const op::TopK& top) const { return fmt::format("topk dim={}", top.dim); }
  std::string operator()(const op::MaskToRank& keep) const {
    return fmt::format("keep {}={}", mesh.name(keep.axis), keep.index);
  }
  std::string operator()(const op::For& loop) const {
    return fmt::format("loop from={} count={}", loop.first, loop.count);
  }
  std::string operator()(const op::Yield& /*end*/) const { return "next"; }
  std::string operator()(const op::Probe& probe) const {
    return fmt::format("{} {}", std::array{"bind", "claim", "gradient"}[probe.purpose], probe.name);
  }

  std::string operator()(const op::Collective& collective) const {
    std::string text(name_of(collective.kind));
    for (const int axis : axes_in(collective.axes)) text += " axis=" + mesh.name(axis);
    if (collective.op != ReduceOp::kSum) text += fmt::format(" op={}", name_of(collective.op));
    if (collective.kind != CollectiveKind::kShift) return text;
    return text + " from " +
           by_rank(collective.source, [](int64_t source) { return source < 0 ? "none" : std::to_string(source); });
  }
};

}  // namespace

std::string_view name_of(CollectiveKind kind) {
  static constexpr std::array<std::string_view, 10> kNames = {
      "scatter",    "broadcast",      "gather",     "reduce", "all_gather",
      "all_reduce", "reduce_scatter", "all_to_all", "send",   "send"};
  return kNames[static_cast<int>(kind)];
}

std::string to_string(const Op& op, const Mesh& mesh) { return std::visit(Describe{mesh}, op); }

}  // namespace spmdrun

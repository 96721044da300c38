#include "ops/ir/builder.h"

#include <fmt/core.h>

#include <algorithm>

namespace spmdrun {
namespace {

// Leaves room to count bytes over all ranks without overflow.
constexpr double kMaxElements = 0x1p50;

// Sizes may differ only along varying axes.
void normalize_uneven_axes(const Mesh& mesh, Layout& layout) {
  AxisSet uneven = 0;
  for (const Dim& dim : layout.dims) uneven |= dim.whole.axes();
  for (const int axis : axes_in(uneven)) {
    const Placement placement = layout.placements[axis];
    if (placement.kind == Placement::kOn) layout = layout.only_on(mesh, axis, placement.index);
    if (placement.kind == Placement::kReplicated) layout.placements[axis] = Placement::varying();
  }
}

void check_size(const Layout& layout, Span span) {
  double elements = 1;
  for (const Dim& dim : layout.dims)
    elements *= static_cast<double>(std::max<int64_t>(1, std::ranges::max(dim.whole.entries())));
  if (elements > kMaxElements) {
    refuse(ErrorCode::kTooBig, span,
           fmt::format("a tensor of shape {} is too large for any machine's memory", layout.shape_text()),
           "check the sizes");
  }
}

}  // namespace

const Type& ValueRef::type() const { return builder_->graph.type(id_); }

bool ValueRef::is_known_to_be(double number) const {
  return is_known() && known_.axes() == 0 && known_.at(0).as_real() == number;
}

bool is_same_value(const ValueRef& a, const ValueRef& b) {
  return a.id() == b.id() &&
         (!a.is_known() || (a.known().axes() == b.known().axes() && a.known().equals(a.builder().mesh(), b.known())));
}

Builder::Builder(Mesh mesh, const Sources& sources, DType default_float, bool is_reference)
    : sources(sources), default_float(default_float), is_reference(is_reference), counted_mesh(mesh) {
  graph.mesh = std::move(mesh);
  graph.last_import = sources.last_import();
  graph.frames.emplace_back();
}

void Builder::set_location(Location location) {
  location_ = std::move(location);
  location_is_stored_ = false;
}

ValueRef Builder::term(ValueId value) {
  if (const auto* literal = std::get_if<op::Literal>(&graph.definer(value).op)) return {*this, literal->value};
  return {*this, value};
}

ValueRef Builder::materialize(const ValueRef& term) {
  if (!term.is_known()) return term;
  Type type{term.dtype(), Layout::replicated(mesh(), {}), true};
  for (const int axis : axes_in(term.known().axes())) type.layout.placements[axis] = Placement::varying();
  ValueRef literal = emit(op::Literal{term.known()}, {}, std::move(type));
  graph.values.back().is_zero = term.is_known_to_be(0);
  return literal;
}

ValueRef Builder::emit(Op op, const std::vector<ValueRef>& operands, Type type) {
  std::vector<Type> types;
  types.push_back(std::move(type));
  return emit_several(std::move(op), operands, std::move(types))[0];
}

std::vector<ValueRef> Builder::emit_several(Op op, const std::vector<ValueRef>& operands, std::vector<Type> types) {
  Instruction instruction{std::move(op)};
  Ancestry inherited;
  for (const ValueRef& operand : operands) {
    const ValueId id = materialize(operand).id();
    instruction.operands.push_back(id);
    if (ancestry[id].lossy_codec.exists()) inherited.lossy_codec = ancestry[id].lossy_codec;
    inherited.assumed_axes |= ancestry[id].assumed_axes;
    inherited.latest_gradient = std::max(inherited.latest_gradient, ancestry[id].latest_gradient);
  }
  restrict_results(instruction, types);
  for (Type& type : types) {
    normalize_uneven_axes(mesh(), type.layout);
    check_size(type.layout, location_.span);
  }
  const bool only_rearranges = is_view(instruction.op) || is_formula(instruction.op, ElementwiseOp::kCopy);
  const bool is_zero = only_rearranges && graph.values[instruction.operands[0]].is_zero;
  const bool pairs_up = types.size() == operands.size();
  std::vector<ValueRef> results;
  for (Type& type : types) {
    ancestry.push_back(pairs_up ? Ancestry(ancestry[instruction.operands[results.size()]]) : inherited);
    if (const auto* collective = std::get_if<op::Collective>(&instruction.op))
      ancestry.back().assumed_axes &= ~collective->axes;
    results.emplace_back(*this, static_cast<ValueId>(graph.values.size()));
    instruction.results.push_back(results.back().id());
    graph.values.push_back({share(std::move(type), instruction.operands), next_instruction(), is_zero});
  }
  if (!std::exchange(location_is_stored_, true)) graph.locations.push_back(location_);
  instruction.location = static_cast<int>(graph.locations.size()) - 1;
  instruction.scope = scope_;
  graph.append(std::move(instruction));
  return results;
}

// A rank computes a value if it is active and holds the operands. Some instructions say themselves who holds theirs.
void Builder::restrict_results(const Instruction& instruction, std::vector<Type>& types) const {
  const Op& op = instruction.op;
  if (types.empty() || std::holds_alternative<op::For>(op) || closes_region(op)) return;
  const bool is_collective = std::holds_alternative<op::Collective>(op);
  RankSet ranks = active_;
  // Blocks that are cut among active and other ranks stay a whole, so that its gradient can be put together.
  if (std::holds_alternative<op::View>(op) && (types[0].layout.axes_where(Placement::kSharded) & ranks.axes()) != 0)
    ranks = RankSet();
  if (!is_collective && !std::holds_alternative<op::SelectByRank>(op)) {
    for (const ValueId operand : instruction.operands) ranks = ranks.intersection(mesh(), graph.layout(operand).ranks);
  }
  for (Type& type : types) {
    if (type.is_number || (ranks.is_all() && type.layout.ranks.is_all())) continue;
    type.layout =
        type.layout.restricted_to(mesh(), is_collective ? ranks.intersection(mesh(), type.layout.ranks) : ranks);
  }
}

std::optional<ValueRef> Builder::predicate() {
  for (int at = scope_; at != 0; at = graph.scopes[at].parent) {
    if (graph.scopes[at].kind == Scope::kPredicated) return ValueRef(*this, graph.scopes[at].inputs[0]);
  }
  return std::nullopt;
}

// One device is rank 0, so only that rank's steps meet it in order. The verifier compares no value of only some ranks,
// but it checks their replicas, and scales their gradients.
void Builder::probe(op::Probe probe, const ValueRef& x) {
  const bool is_restricted = !x.is_number() && !x.layout().ranks.is_all();
  const bool is_of_ranks = x.is_number() ? active_.is_all() : is_restricted || active_.contains(0);
  if (probe.is_source || (is_of_ranks && !predicate())) {
    emit_several(std::move(probe), {x}, {});
  } else if (probe.purpose == op::Probe::kBinding && !x.is_number() && !predicate() &&
             (x.layout().axes_where(Placement::kSharded) & active_.axes()) == 0) {
    // The reports still show it, as a value of these ranks.
    emit_several(std::move(probe), {emit(op::View{op::View::kPlace}, {x}, x.type())}, {});
  }
}

// Most values have the type of an operand, and sharing it keeps a long program small.
std::shared_ptr<const Type> Builder::share(Type type, const std::vector<ValueId>& operands) {
  const auto is_same = [&](const Type& other) {
    return other.dtype == type.dtype && other.is_number == type.is_number && other.layout.equals(mesh(), type.layout);
  };
  for (size_t i = 0; i < std::min<size_t>(operands.size(), 3); ++i) {
    if (is_same(graph.type(operands[i]))) return graph.values[operands[i]].type;
  }
  if (!type.is_number) return std::make_shared<const Type>(std::move(type));
  if (!last_number_type_ || !is_same(*last_number_type_)) last_number_type_ = std::make_shared<const Type>(type);
  return last_number_type_;
}

void Builder::warn(ErrorCode code, std::string message, std::string help) {
  constexpr size_t kMaxWarnings = 100;
  const auto is_same = [&](const Diagnostic& other) { return other.code == code && other.span == location_.span; };
  if (warnings.size() >= kMaxWarnings || std::ranges::any_of(warnings, is_same)) return;
  warnings.push_back({code, std::move(message), location_.span, std::move(help)});
  warnings.back().severity = Diagnostic::kWarning;
}

void Builder::begin_scope(Scope::Kind kind, std::string_view name) {
  graph.scopes.push_back({kind, std::string(name), scope_, next_instruction()});
  scope_ = static_cast<int>(graph.scopes.size()) - 1;
}

void Builder::end_scope() {
  Scope& ended = scope();
  ended.end = next_instruction();
  scope_ = ended.parent;
  // A call on known numbers emits nothing. Its inner scopes were as empty, so it is the last.
  if (ended.end == ended.begin) graph.scopes.pop_back();
}

Builder::ScopeGuard::ScopeGuard(Builder& builder, Scope::Kind kind, std::string_view name) : builder_(builder) {
  builder.begin_scope(kind, name);
}

Builder::ScopeGuard::~ScopeGuard() { builder_.end_scope(); }

Builder::Suspension::Suspension(Builder& builder, int outer)
    : builder_(builder), active_(builder, RankSet()), location_(builder.location_), subject_(builder.subject) {
  for (; builder.scope_ != outer; builder.end_scope()) scopes_.push_back(builder.scope());
}

Builder::Suspension::~Suspension() {
  for (; !scopes_.empty(); scopes_.pop_back()) {
    builder_.begin_scope(scopes_.back().kind, scopes_.back().name);
    builder_.scope().inputs = std::move(scopes_.back().inputs);
  }
  builder_.set_location(std::move(location_));
  builder_.subject = std::move(subject_);
}

Builder::Checkpoint Builder::checkpoint() const {
  return {graph.instructions.size(), graph.values.size(), graph.locations.size(),
          graph.frames.size(),       graph.scopes.size(), gradients_in_loops.size()};
}

void Builder::roll_back(const Checkpoint& to) {
  graph.truncate(static_cast<int>(to.instructions));
  graph.scopes.resize(to.scopes);
  graph.values.resize(to.values);
  graph.locations.resize(to.locations);
  graph.frames.resize(to.frames);
  ancestry.resize(to.values);
  gradients_in_loops.resize(std::min(to.gradients_in_loops, gradients_in_loops.size()));
  gradient_syncs.erase(gradient_syncs.lower_bound(static_cast<ValueId>(to.values)), gradient_syncs.end());
  shard_labels.erase(shard_labels.lower_bound(static_cast<ValueId>(to.values)), shard_labels.end());
  alternatives.erase(alternatives.lower_bound(static_cast<ValueId>(to.values)), alternatives.end());
  location_is_stored_ = false;
}

}  // namespace spmdrun

#include "interpreter/verify/evaluator.h"

#include "ops/primitives/rules.h"
#include "support/diagnostic.h"

namespace spmdrun::eval {
namespace {

std::vector<PerRankTensor> evaluate_all(const op::Input& /*input*/, const Work& work) {
  return spmdrun::evaluate_all(op::View(), work);
}

std::vector<PerRankTensor> evaluate_all(const op::Item& /*item*/, const Work& work) {
  return spmdrun::evaluate_all(op::View(), work);
}

std::vector<PerRankTensor> evaluate_all(const op::Literal& literal, const Work& work) {
  const Mesh& mesh = work.graph.mesh;
  const DType dtype = work.result().dtype;
  PerRankTensor result(mesh.ranks());
  const std::span<const Scalar> entries = literal.value.entries();
  std::vector<Piece> pieces(entries.size());
  for (int rank = 0; rank < mesh.ranks(); ++rank) {
    const Scalar& number = literal.value.at(rank);
    Piece& piece = pieces[&number - entries.data()];
    if (!piece)
      piece = share({is_float(dtype) ? Cell{.real = number.as_real()} : Cell{.integer = number.as_integer()}});
    result[rank] = piece;
  }
  return only(std::move(result));
}

using spmdrun::evaluate_all;

template <class Primitive>
constexpr bool kHasPieceRule =
    Primitive::kTraits.kind != OpTraits::kControl && !requires(const Primitive& op, const Work& work) {
  evaluate_all(op, work);
};

// In f64 it changes nothing, so its result shares its operand's pieces.
bool is_cast_of_floats(const Graph& graph, const Instruction& instruction) {
  if (!is_formula(instruction.op, ElementwiseOp::kCopy)) return false;
  const Type& from = graph.type(instruction.operands[0]);
  const Type& to = graph.type(instruction.results[0]);
  return is_float(from.dtype) && is_float(to.dtype) && from.dtype != to.dtype && !from.is_number &&
         from.layout.equals(graph.mesh, to.layout);
}

}  // namespace

std::vector<PerRankTensor> compute(const Graph& graph, const Instruction& instruction, const Operands& operands) {
  const Work all{graph, instruction, operands, 0};
  if (is_cast_of_floats(graph, instruction)) return evaluate_all(op::View(), all);
  const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> std::vector<PerRankTensor> {
    if constexpr (requires { evaluate_all(op, all); }) {
      return evaluate_all(op, all);
    } else if constexpr (Primitive::kTraits.kind == OpTraits::kControl) {
      fail(ErrorCode::kInternalError, all.span(), "an instruction that computes nothing was evaluated");
    } else {
      return only(on_each_rank(graph.mesh, all.result(), operands, [&](int rank) {
        return evaluate_piece(op, {graph, instruction, operands, rank});
      }));
    }
  };
  return std::visit(by_its_rule, instruction.op);
}

bool is_computed_by_piece(const Instruction& instruction) {
  return std::visit([]<class Primitive>(const Primitive& /*op*/) { return kHasPieceRule<Primitive>; }, instruction.op);
}

Cells compute_piece(const Work& work) {
  const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> Cells {
    if constexpr (kHasPieceRule<Primitive>) {
      return evaluate_piece(op, work);
    } else {
      fail(ErrorCode::kInternalError, work.span(), "an instruction that needs all its ranks was evaluated on one");
    }
  };
  return std::visit(by_its_rule, work.instruction.op);
}

Evaluator::Evaluator(const Graph& graph, Inputs inputs, const std::vector<ValueId>& kept, Rule rule, Override override,
                     const Observed& observed)
    : graph_(graph),
      inputs_(std::move(inputs)),
      rule_(std::move(rule)),
      override_(std::move(override)),
      cursor_(graph),
      lifetimes_(graph, kept, observed),
      can_reload_(graph.values.size()),
      values_(graph.values.size()) {}

std::span<const ValueId> Evaluator::results() const {
  return finished_ >= 0 ? std::span(graph_.instructions[finished_].results) : std::span<const ValueId>();
}

const PerRankTensor& Evaluator::value(ValueId id) const {
  if (auto entry = narrowed_.extract(id)) values_[id] = std::move(entry.mapped()).widen();
  if (can_reload_[id] && values_[id].empty()) values_[id] = reloaded(id);
  return values_[id];
}

void Evaluator::replace(ValueId id, PerRankTensor tensor) {
  values_[id] = std::move(tensor);
  narrowed_.erase(id);
  can_reload_[id] = false;
}

PerRankTensor Evaluator::reloaded(ValueId id) const {
  if (can_reload_[id] && !values_[id].empty()) return values_[id];
  const Instruction& definer = graph_.definer(id);
  const auto* input = std::get_if<op::Input>(&definer.op);
  const PerRankTensor operand = input != nullptr ? inputs_(input->index) : reloaded(definer.operands[0]);
  return std::move(compute(graph_, definer, {&operand})[0]);
}

void Evaluator::evaluate(int at) {
  const Instruction& instruction = graph_.instructions[at];
  const ValueId first = instruction.results[0];
  const auto* source = std::get_if<op::Input>(&instruction.op);
  can_reload_[first] = lifetimes_.is_reloaded(first) && (source != nullptr || can_reload_[instruction.operands[0]]);
  if (can_reload_[first] && !rule_) return;

  Operands operands;
  for (const ValueId operand : instruction.operands) operands.push_back(&value(operand));
  const PerRankTensor input = source != nullptr ? inputs_(source->index) : PerRankTensor();
  if (source != nullptr) operands.push_back(&input);
  std::vector<PerRankTensor> results = rule_ ? rule_(at, operands) : compute(graph_, instruction, operands);
  if (override_) override_(cursor_, operands, results[0]);
  if (source != nullptr && results[0] != input) can_reload_[first] = false;
  for (size_t i = 0; i < results.size(); ++i) values_[instruction.results[i]] = std::move(results[i]);
}

void Evaluator::carry(const Instruction& instruction, const std::vector<ValueId>& into, size_t first) {
  std::vector<PerRankTensor> next;
  next.reserve(instruction.operands.size());
  for (const ValueId operand : instruction.operands) next.push_back(value(operand));
  for (size_t i = 0; i < next.size(); ++i) values_[into[first + i]] = std::move(next[i]);
}

void Evaluator::end_branch(const Instruction& end) {
  for (size_t i = 0; i < end.operands.size() && cursor_.has_skipped(); ++i) {
    const Type& type = graph_.type(end.operands[i]);
    replace(end.operands[i], on_each_rank(graph_.mesh, type, {}, [&](int rank) {
              return Cells(element_count(type.layout.local_shape(rank)), Cell{});
            }));
  }
  carry(end, end.results, 0);
}

void Evaluator::release_after(int at) {
  for (const ValueId dead : lifetimes_.dying(at)) {
    values_[dead] = PerRankTensor();
    narrowed_.erase(dead);
  }
  for (const ValueId idle : lifetimes_.idle(at)) {
    if (can_reload_[idle]) values_[idle] = PerRankTensor();
  }
  // Only a rule gives values that have been rounded.
  if (!rule_) return;
  for (const ValueId waiting : lifetimes_.waiting(at)) {
    if (NarrowedTensor::can_take(values_[waiting])) narrowed_.emplace(waiting, std::exchange(values_[waiting], {}));
  }
}

const Instruction& Evaluator::step(const Evaluator* leader) {
  if (finished_ >= 0) release_after(finished_);
  const int at = finished_ = cursor_.at();
  const Instruction& instruction = graph_.instructions[at];
  if (std::holds_alternative<op::If>(instruction.op)) {
    cursor_.advance(leader != nullptr ? !leader->cursor_.has_skipped() : truth_of(value(instruction.operands[0])));
    return instruction;
  }
  const Instruction* loop = std::holds_alternative<op::For>(instruction.op) ? &instruction : nullptr;
  if (std::holds_alternative<op::Yield>(instruction.op)) {
    if (cursor_.repeats()) {
      loop = &graph_.instructions[graph_.body(instruction).begin];
      finished_ = -1;
    } else {
      carry(instruction, instruction.results, 0);
    }
  } else if (std::holds_alternative<op::EndIf>(instruction.op)) {
    end_branch(instruction);
  } else if (loop == nullptr && !instruction.results.empty() && !skips(instruction)) {
    evaluate(at);
  }
  cursor_.advance();
  if (loop != nullptr) {
    carry(instruction, loop->results, 1);
    values_[loop->results[0]] = PerRankTensor(graph_.mesh.ranks(), share({Cell{.integer = cursor_.loop_index()}}));
  }
  return instruction;
}

std::optional<ValueId> ProbeFinder::seek(const std::vector<int64_t>& key) {
  while (reached_ < key && !evaluator_.done()) {
    const Instruction& instruction = step_();
    if (!std::holds_alternative<op::Probe>(instruction.op) || evaluator_.skips(instruction)) continue;
    reached_ = evaluator_.cursor().key(instruction);
    probed_ = instruction.operands[0];
  }
  return reached_ == key ? std::optional(probed_) : std::nullopt;
}

}  // namespace spmdrun::eval

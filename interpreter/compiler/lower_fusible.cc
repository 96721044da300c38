// Elementwise steps and reductions, which wait in the planner's fusion group until something else has to run.
#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "interpreter/compiler/lower_ops.h"

namespace spmdrun {
namespace {

void lower_numbers(Planner& planner, const Instruction& instruction, const op::Elementwise& map) {
  const Number result = planner.new_number();
  step::Calculate calculate{map.formula, {}, result.slot};
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    calculate.operands[i] = planner.number(instruction.operands[i]);
  }
  planner.add_before_group(calculate);
  planner.bind(instruction.results[0], result);
}

// The result may take the place of an operand if each element is read only where it is then written.
void allow_in_place(Planner& planner, const FusibleStep& step) {
  Buffers& buffers = planner.buffers();
  const Tensor& out = *step.out;
  for (const FusibleStep::Operand& candidate : step.operands) {
    if (candidate.tensor == nullptr) continue;
    const BufferId buffer = buffers.owner(candidate.tensor->place.buffer);
    const bool is_safe = std::ranges::all_of(step.operands, [&](const FusibleStep::Operand& operand) {
      const Tensor* in = operand.tensor;
      return in == nullptr || buffers.owner(in->place.buffer) != buffer ||
             (planner.fills_its_buffer(*in) && in->count() == out.count() && in->bytes() == out.bytes());
    });
    if (is_safe) buffers.allow_overwrite(out.place.buffer, buffer);
  }
}

step::Launch reduce_launch(ReduceOp op, const Lines& lines, const Tensor& in, const Tensor& out) {
  return {ReduceKernel{op, lines, nullptr, in.dtype, nullptr, out.dtype}, {in.place}, out.place};
}

// The step's own plain kernel.
step::Launch launch_alone(Planner& planner, const FusibleStep& step) {
  if (step.reduction) {
    const Tensor& in = *step.operands[0].tensor;
    return reduce_launch(*step.reduction, {step.out->count(), in.shape.back()}, in, *step.out);
  }
  step::Launch launch{elementwise_into(*step.out, step.map.formula, step.map.arithmetic), {}, step.out->place};
  auto& kernel = std::get<ElementwiseKernel>(launch.kernel);
  for (int i = 0; i < std::ssize(step.operands); ++i) {
    const auto& [tensor, number] = step.operands[i];
    launch.numbers[i] = number;
    if (tensor == nullptr) continue;
    set_operand(kernel, i, *tensor);
    launch.in[i] = tensor->place;
  }
  merge_dimensions(kernel);
  allow_in_place(planner, step);
  return launch;
}

void add_alone(Planner& planner, const FusibleStep& step) {
  const step::Launch launch = launch_alone(planner, step);
  const int64_t work = (step.reduction ? step.operands[0].tensor : step.out)->count();
  planner.add_before_group(planner.boxed(launch), launch.in, std::span(&launch.out, 1), work, step.instruction);
}

void add_fused(Planner& planner, Fusion fusion) {
  Buffers& buffers = planner.buffers();
  const std::vector<Place> in = fusion.launch.in;
  const std::vector<Place> out = fusion.launch.out;
  const int last = fusion.launch.instructions.back();
  std::vector<int> offers(out.size());  // how many inputs each output may be written over
  for (size_t i = 0; i < in.size(); ++i) {
    const BufferId buffer = buffers.owner(in[i].buffer);
    const auto reads_it = [&](const Place& place) { return buffers.owner(place.buffer) == buffer; };
    const std::vector<int>& outputs = fusion.overwriters[i];
    if (outputs.empty() || planner.is_read_after(buffer, last) || std::ranges::count_if(in, reads_it) > 1) continue;
    // A loop's next value saves a copy by taking the place of its carried value.
    auto chosen = std::ranges::find(outputs, planner.next_buffer_of(buffer), [&](int at) { return out[at].buffer; });
    if (chosen == outputs.end()) chosen = std::ranges::min_element(outputs, {}, [&](int at) { return offers[at]; });
    ++offers[*chosen];
    buffers.allow_overwrite(out[*chosen].buffer, buffer);
  }
  const int64_t work = fusion.computation.elements();
  FusedKernel kernel;
  kernel.computation = std::make_shared<const FusedComputation>(std::move(fusion.computation));
  fusion.launch.kernel = std::move(kernel);
  planner.add_before_group(planner.boxed(std::move(fusion.launch)), in, out, work, last);
}

// A step on a scalar, a column or a weight that the group is about to broadcast need not end the group.
bool may_precede_group(Planner& planner, const FusibleStep& step, ValueId result) {
  const FusionGroup& group = planner.fusion_group();
  if (step.reduction || step.out->count() >= element_count(group.shape()) || group.is_read_by(step)) return false;
  if (step.out->count() == 1 || group.is_one_for_each_row(step.out->shape)) return true;
  const Graph& graph = planner.graph();
  const int last_read = planner.analysis().last_read[result];
  if (last_read >= graph.size()) return false;
  const Instruction& reader = graph.instructions[last_read];
  return std::holds_alternative<op::Elementwise>(reader.op) &&
         graph.layout(reader.results[0]).local_shape(planner.rank()) == group.shape();
}

void add_to_group(Planner& planner, FusibleStep step, ValueId result) {
  if (!planner.fusion_group().accepts(step, std::bind_front(&Planner::is_read_after, &planner))) {
    if (may_precede_group(planner, step, result)) return add_alone(planner, step);
    launch_fusion_group(planner);
  }
  planner.fusion_group().add(std::move(step));
  // Such a result is stored, and would otherwise take memory for as long as the rest of the group does.
  if (planner.analysis().last_read[result] == GraphAnalysis::kNeverRead) launch_fusion_group(planner);
}

// The last run of dimensions that `from` has yet to lose to become `to`, which it then has as 1.
Lines reduce_last_run(Shape& from, const Shape& to) {
  Lines lines;
  int d = static_cast<int>(from.size()) - 1;
  for (; d >= 0 && from[d] == to[d]; --d) lines.inner *= from[d];
  for (; d >= 0 && to[d] == 1; --d) lines.length *= std::exchange(from[d], 1);
  for (; d >= 0; --d) lines.outer *= from[d];
  return lines;
}

bool reduces_fusible_rows(const Tensor& from, const Shape& goal) {
  return from.shape != goal && from.is_row_major() && from.shape.back() <= kMaxFusedRowLength &&
         std::equal(goal.begin(), goal.end() - 1, from.shape.begin());
}

}  // namespace

void launch_fusion_group(Planner& planner) {
  FusionGroup& group = planner.fusion_group();
  if (group.empty()) return;
  for (const FusionGroup::Part& part : group.take_parts(std::bind_front(&Planner::is_read_after, &planner))) {
    if (part.steps.size() == 1) {
      add_alone(planner, part.steps[0]);
    } else {
      add_fused(planner, fuse(part));
    }
  }
}

void lower(Planner& planner, const Instruction& instruction, const op::Elementwise& map) {
  const Graph& graph = planner.graph();
  const ValueId result = instruction.results[0];
  if (graph.type(result).is_number) return lower_numbers(planner, instruction, map);
  if (only_expands(graph, instruction)) {
    return planner.bind(result, planner.tensor(instruction.operands[0]).expanded(planner.shape_of(result)));
  }
  FusibleStep step{graph.values[result].definer, &planner.new_result(result), map};
  if (step.out->count() == 0) return;
  for (const ValueId operand : instruction.operands) {
    const bool is_number = graph.type(operand).is_number;
    step.operands.push_back(
        {is_number ? nullptr : &planner.tensor(operand), is_number ? planner.number(operand) : Number()});
  }
  if (!can_fault(ElementwiseKernel{map.formula, map.arithmetic})) return add_to_group(planner, std::move(step), result);
  launch_fusion_group(planner);
  add_alone(planner, step);
}

void lower(Planner& planner, const Instruction& instruction, const op::Reduce& reduce) {
  const ValueId result = instruction.results[0];
  const Shape goal = planner.shape_of(result);
  const DType dtype = planner.graph().type(result).dtype;
  const Tensor& operand = planner.tensor(instruction.operands[0]);
  if (operand.count() == 0) {
    const Tensor& out = planner.new_result(result);
    return planner.launch(reduce_launch(reduce.op, {element_count(goal), 0, 1}, operand, out), out, 0);
  }
  if (reduces_fusible_rows(operand, goal)) {
    const int at = planner.graph().values[result].definer;
    return add_to_group(planner, {at, &planner.new_result(result), {}, reduce.op, {{&operand}}}, result);
  }
  Tensor from = operand;
  while (from.shape != goal) {
    Shape shape = from.shape;
    const Lines lines = reduce_last_run(shape, goal);
    const Tensor in = planner.row_major(from, from.dtype);
    from = planner.new_tensor(shape != goal && is_half(dtype) ? DType::kF32 : dtype, shape);
    planner.launch(reduce_launch(reduce.op, lines, in, from), from, in.count());
  }
  planner.bind(result, std::move(from));
}

}  // namespace spmdrun

// Turns nodes into steps, and gives the steps' values their places in scratch memory.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/cpu/formulas.h"
#include "ops/cpu/scratch.h"
#include "ops/cpu/tile_program.h"

namespace spmdrun::cpu {
namespace {

using Node = FusedComputation::Node;
using Step = TileProgram::Step;
using Value = TileProgram::Value;
using Extent = TileProgram::Extent;
using enum TileProgram::Extent;
using enum TileProgram::Index;

constexpr int16_t kNoValue = -1;
constexpr int kWidestElement = 8;
// The padding keeps tiles out of step with one another in the cache's sets.
constexpr int64_t kTileBytes = kTileLength * kWidestElement + 5 * kCacheLineBytes;

// Multiplying by its inverse then gives the same bits as dividing by it, and is faster.
bool is_power_of_two(double number) {
  int exponent = 0;
  return std::frexp(number, &exponent) == 0.5 && std::abs(exponent) < 100;
}

// Values are converted and broadcast only when a node asks for them, and then once for all nodes.
class StepEmitter {
 public:
  StepEmitter(const NodeGraph& graph, TileProgram& program) : graph_(graph), program_(program) {}

  void emit() {
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      const Node& node = graph_.nodes[i];
      for (auto& forms : forms_[i]) forms.fill(kNoValue);
      known_nodes_ = i + 1;
      if (node.kind == Node::kElementwise) {
        emit_map(i);
      } else if (node.kind == Node::kReduce) {
        emit_reduction(i);
      } else if (node.output >= 0) {
        store(node, value_as(i, arithmetic_type(node.dtype), extent_of(node)));
      }
    }
  }

 private:
  static Extent extent_of(const Node& node) { return node.is_per_row ? kPerRow : kWhole; }
  bool has_long_rows() const { return program_.row_length > kTileLength; }

  int16_t add_value(const Value& value) {
    program_.values[program_.value_count] = value;
    return program_.value_count++;
  }
  int16_t in_scratch(DType dtype, Extent extent) { return add_value({nullptr, -1, 0, kFixed, extent, dtype}); }
  int16_t in_tensor(const Layout& tensor, TileProgram::Index index, Extent extent) {
    return add_value({static_cast<std::byte*>(tensor.data), 0, byte_size(tensor.dtype), index, extent, tensor.dtype});
  }
  int16_t in_contiguous(const Layout& tensor, Extent extent) {
    return in_tensor(tensor, extent == kPerRow ? kRow : kElement, extent);
  }
  int16_t reserved(DType dtype, Extent extent, int64_t bytes) {
    const int16_t value = in_scratch(dtype, extent);
    program_.values[value].offset = program_.scratch_bytes;
    program_.scratch_bytes += round_up(bytes, kCacheLineBytes);
    return value;
  }

  int16_t add_step(Step::Kind kind, Extent extent, DType arithmetic, int argument, int16_t out,
                   std::array<int16_t, 3> in, ElementwiseOp formula = ElementwiseOp::kCopy) {
    program_.steps[program_.step_count++] = {kind, extent, arithmetic, formula, static_cast<uint8_t>(argument),
                                             out,  in};
    // A per-row step ends a pass over a long row. What the next pass can make again is not worth a row of memory.
    if (extent == kPerRow && has_long_rows()) {
      for (size_t i = 0; i < known_nodes_; ++i) forms_[i][kWhole].fill(kNoValue);
    }
    return out;
  }
  int16_t add_unary(Step::Kind kind, Extent extent, DType arithmetic, int16_t out, int16_t in, int argument = 0) {
    return add_step(kind, extent, arithmetic, argument, out, {in, kNoValue, kNoValue});
  }
  int16_t add_constant(Step::Kind kind, Extent extent, DType type, int argument,
                       ElementwiseOp formula = ElementwiseOp::kCopy) {
    const int16_t out = reserved(type, extent, extent == kUniform ? kUniformLength * kWidestElement : kTileBytes);
    program_.constants[program_.constant_count++] = {
        kind, extent, type, formula, static_cast<uint8_t>(argument), out, {kNoValue, kNoValue, kNoValue}};
    return out;
  }

  int16_t converted(int16_t value, DType type) {
    const Value from = program_.values[value];
    return from.dtype == type ? value
                              : add_unary(Step::kWiden, from.extent, type, in_scratch(type, from.extent), value);
  }

  int16_t load(int input, DType type, Extent extent) {
    const Layout& tensor = graph_.inputs[input];
    if (extent == kUniform) return add_constant(Step::kGather, kUniform, type, input);
    if (tensor.is_contiguous()) return converted(in_contiguous(tensor, extent), type);
    if (extent == kWhole && tensor.repeats_one_row(program_.row_length)) {
      if (program_.block_rows == 1 && tensor.strides[0] == 1 && (tensor.dtype == type || has_long_rows())) {
        return converted(in_tensor(tensor, kColumn, kWhole), type);
      }
      if (!has_long_rows()) return add_constant(Step::kGather, kWhole, type, input);
    }
    return add_unary(Step::kGather, extent, type, in_scratch(type, extent), kNoValue, input);
  }

  bool is_constant(const Node& node) const {
    return node.kind == Node::kNumber || (node.kind == Node::kLoad && graph_.inputs[node.argument].is_one_element());
  }

  int16_t value_as(size_t index, DType type, Extent extent) {
    const auto form = [&]() -> int16_t& {
      return forms_[index][extent][type == DType::kF32 ? 0 : type == DType::kF64 ? 1 : 2];
    };
    if (form() != kNoValue) return form();
    const Node& node = graph_.nodes[index];
    int16_t value = kNoValue;
    if (node.kind == Node::kNumber) {
      value = add_constant(Step::kNumber, extent, type, node.argument);
    } else if (node.is_per_row && extent != kPerRow && !(extent == kUniform && is_constant(node))) {
      const int16_t per_row = value_as(index, type, kPerRow);
      value = add_unary(Step::kRepeat, extent, type, in_scratch(type, extent), per_row);
    } else if (node.kind == Node::kLoad) {
      value = load(node.argument, type, extent);
    } else {
      value = converted(results_[index], type);
    }
    return form() = value;
  }

  void emit_map(size_t index) {
    const Node& node = graph_.nodes[index];
    const Extent extent = extent_of(node);
    const DType type = node.arithmetic;
    ElementwiseOp formula = node.formula;
    std::array<int16_t, 3> in = {kNoValue, kNoValue, kNoValue};
    int uniform = 0;
    for (int k = 0; k < operand_count(node.formula); ++k) {
      const Node& operand = graph_.nodes[node.operands[k]];
      const bool is_number = k == 1 && operand.kind == Node::kNumber && is_float(type);
      const double number = is_number ? graph_.numbers[operand.argument].real : 0;
      if (formula == ElementwiseOp::kPow && number == 2) {
        formula = ElementwiseOp::kMul;
        in[k] = in[0];
      } else if (formula == ElementwiseOp::kDiv && is_number && is_power_of_two(number)) {
        formula = ElementwiseOp::kMul;
        in[k] = add_constant(Step::kNumber, kUniform, type, operand.argument, ElementwiseOp::kDiv);
      } else {
        const bool is_uniform =
            is_constant(operand) || (operand.is_per_row && !node.is_per_row && program_.block_rows == 1);
        in[k] = value_as(node.operands[k], type, is_uniform ? kUniform : extent);
      }
      if (program_.values[in[k]].extent == kUniform) uniform |= 1 << k;
    }
    // A copy needs no step, unless later nodes would then read an input that an output may have overwritten.
    const bool makes_new_value = node.dtype != type || (node.output < 0 && program_.values[in[0]].memory == nullptr);
    const bool only_converts = formula == ElementwiseOp::kCopy && uniform == 0 && makes_new_value;
    finish(index,
           only_converts ? in[0] : add_step(Step::kMap, extent, type, uniform, result_for(node, type), in, formula));
  }

  void emit_reduction(size_t index) {
    const Node& node = graph_.nodes[index];
    const DType type = arithmetic_type(graph_.nodes[node.operands[0]].dtype);
    const int op = static_cast<int>(node.op);
    const int16_t in = value_as(node.operands[0], type, kWhole);
    if (!has_long_rows()) return finish(index, add_unary(Step::kFold, kWhole, type, result_for(node, type), in, op));
    const int16_t folds = reserved(type, kPerRow, ceil_div(program_.row_length, kTileLength) * kWidestElement);
    program_.values[folds].index = kTile;
    program_.values[folds].pitch = byte_size(type);
    add_unary(Step::kFold, kWhole, type, folds, in, op);
    finish(index, add_unary(Step::kCombine, kPerRow, type, result_for(node, type), folds, op));
  }

  // Where a node's own step writes.
  int16_t result_for(const Node& node, DType type) {
    const bool is_stored_as_is = node.output >= 0 && node.dtype == type && graph_.outputs[node.output].is_contiguous();
    return is_stored_as_is ? in_contiguous(graph_.outputs[node.output], extent_of(node))
                           : in_scratch(type, extent_of(node));
  }

  // Returns the stored value, unless the output is strided.
  int16_t store(const Node& node, int16_t value) {
    const Layout& tensor = graph_.outputs[node.output];
    const Extent extent = extent_of(node);
    const DType type = program_.values[value].dtype;
    if (tensor.is_contiguous()) return add_unary(Step::kNarrow, extent, type, in_contiguous(tensor, extent), value);
    return add_unary(Step::kScatter, extent, type, kNoValue, value, node.output);
  }

  // Rounds a node's result to its type, and stores it.
  void finish(size_t index, int16_t value) {
    const Node& node = graph_.nodes[index];
    const Extent extent = extent_of(node);
    const DType type = program_.values[value].dtype;
    // Between integers and floats, a bool is the faster way.
    const bool is_exact =
        node.dtype == type || (node.kind == Node::kElementwise && is_comparison(node.formula) && is_float(type));
    int16_t stored = kNoValue;
    if (node.output >= 0 && !(node.dtype == type && graph_.outputs[node.output].is_contiguous()))
      stored = store(node, value);
    if (is_exact) {
      results_[index] = value;
    } else if (stored != kNoValue || index + 1 == graph_.nodes.size()) {
      results_[index] = stored;
    } else if (type == DType::kF32 && is_half(node.dtype)) {
      results_[index] =
          add_unary(Step::kRound, extent, type, in_scratch(type, extent), value, static_cast<int>(node.dtype));
    } else {
      results_[index] = add_unary(Step::kNarrow, extent, type, in_scratch(node.dtype, extent), value);
    }
  }

  const NodeGraph& graph_;
  TileProgram& program_;
  // Of each node that is computed: a value that holds it exactly.
  std::array<int16_t, kMaxFusedNodes> results_;
  // Of each node: its value for each extent and each arithmetic, once a step has made that.
  std::array<std::array<std::array<int16_t, 3>, TileProgram::kExtentCount>, kMaxFusedNodes> forms_;
  size_t known_nodes_ = 0;
};

// Linear scan. The steps between two per-row steps are a pass, which takes a long row through all of them a tile at a
// time. So a value that a later pass uses needs a whole row, and a per-row value is never overwritten within a pass.
void allocate_scratch(TileProgram& program) {
  struct Life {
    int16_t last_step;
    int16_t first_pass;
    int16_t last_pass;
  };
  std::array<Life, TileProgram::kMaxSteps> lives;
  std::fill_n(lives.begin(), program.value_count, Life{-1, 0, 0});
  const bool has_long_rows = program.row_length > kTileLength;
  int16_t pass = 0;
  for (int16_t i = 0; i < program.step_count; ++i) {
    const Step& step = program.steps[i];
    if (has_long_rows && step.extent == kPerRow) ++pass;
    if (step.out != kNoValue && program.values[step.out].offset < 0) lives[step.out] = {i, pass, pass};
    for (const int16_t in : step.in) {
      if (in != kNoValue && lives[in].last_step >= 0) lives[in] = {i, lives[in].first_pass, pass};
    }
  }

  enum Pool : uint8_t { kTiles, kRows, kPerRowValues, kUniformValues, kPoolCount };
  const std::array<int64_t, kPoolCount> bytes = {
      kTileBytes, round_up(program.row_length * kWidestElement, kCacheLineBytes),
      round_up(program.block_rows * kWidestElement, kCacheLineBytes), kUniformLength * kWidestElement};
  const auto pool_of = [&](int16_t value) {
    const Extent extent = program.values[value].extent;
    if (extent != kWhole) return extent == kPerRow ? kPerRowValues : kUniformValues;
    return lives[value].first_pass == lives[value].last_pass ? kTiles : kRows;
  };
  // For each pool, a stack of the dead values whose places are free.
  std::array<int16_t, kPoolCount> top = {kNoValue, kNoValue, kNoValue, kNoValue};
  std::array<int16_t, TileProgram::kMaxSteps> below;
  const auto release = [&](int16_t value, int16_t step) {
    if (value == kNoValue || lives[value].last_step != step || pool_of(value) == kUniformValues) return;
    lives[value].last_step = -1;
    below[value] = std::exchange(top[pool_of(value)], value);
  };
  for (int16_t i = 0; i < program.step_count; ++i) {
    const Step& step = program.steps[i];
    const bool may_be_in_place = step.kind == Step::kMap || step.kind == Step::kRound;
    for (const int16_t in : step.in) {
      if (may_be_in_place) release(in, i);
    }
    if (step.out != kNoValue && program.values[step.out].offset < 0) {
      Value& value = program.values[step.out];
      const Pool pool = pool_of(step.out);
      if (top[pool] == kNoValue) {
        value.offset = std::exchange(program.scratch_bytes, program.scratch_bytes + bytes[pool]);
      } else {
        value.offset = program.values[std::exchange(top[pool], below[top[pool]])].offset;
      }
      if (pool == kRows) {
        value.index = kColumn;
        value.pitch = kWidestElement;
      }
    }
    for (const int16_t in : step.in) release(in, i);
    release(step.out, i);
  }
}

}  // namespace

void compile(const NodeGraph& graph, TileProgram& program) {
  // Without reductions, a row is the longest run along which every tensor has one stride.
  int64_t length = graph.row_length;
  if (length == 0) {
    length = graph.elements;
    for (const Layout& tensor : graph.inputs) length = std::min(length, tensor.sizes[0]);
    for (const Layout& tensor : graph.outputs) length = std::min(length, tensor.sizes[0]);
  }
  program.row_length = length;
  program.rows = graph.elements / length;
  program.block_rows = std::clamp<int64_t>(kTileLength / length, 1, program.rows);
  StepEmitter(graph, program).emit();
  allocate_scratch(program);
}

}  // namespace spmdrun::cpu

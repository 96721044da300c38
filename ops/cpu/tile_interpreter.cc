#include <algorithm>
#include <atomic>

#include "ops/cpu/formulas.h"
#include "ops/cpu/scratch.h"
#include "ops/cpu/tile_program.h"

namespace spmdrun::cpu {
namespace {

using Step = TileProgram::Step;
using enum TileProgram::Extent;
using enum TileProgram::Index;

// One thread's.
class TileInterpreter {
 public:
  TileInterpreter(const NodeGraph& graph, const TileProgram& program)
      : graph_(graph), program_(program), scratch_(thread_scratch(program.scratch_bytes)) {
    move_to(0, 0);
    run_steps(program.constants.data(), program.constants.data() + program.constant_count);
  }

  bool has_divided_by_zero() const { return has_divided_by_zero_; }

  void run_tile(int64_t row, int64_t tile) {
    move_to(row, tile);
    run_steps(program_.steps.data(), program_.steps.data() + program_.step_count);
  }

  // Each run of steps that are not per-row is one pass over its tiles.
  void run_long_row(int64_t row, int64_t tiles) {
    const Step* const end = program_.steps.data() + program_.step_count;
    for (const Step* first = program_.steps.data(); first != end;) {
      const bool is_per_row = first->extent == kPerRow;
      const Step* last =
          std::find_if(first, end, [&](const Step& step) { return (step.extent == kPerRow) != is_per_row; });
      for (int64_t tile = 0; tile < (is_per_row ? 1 : tiles); ++tile) {
        move_to(row, tile);
        run_steps(first, last);
      }
      first = last;
    }
  }

 private:
  void move_to(int64_t row, int64_t tile) {
    const int64_t column = tile * kTileLength;
    const int64_t rows = std::min(program_.block_rows, program_.rows - row);
    columns_ = std::min(kTileLength, program_.row_length - column);
    at_ = {0, row * program_.row_length + column, row, column, tile};
    counts_ = {rows * columns_, rows, kUniformLength};
  }

  template <class T = std::byte>
  T* address(int16_t index) const {
    if (index < 0) return nullptr;
    const TileProgram::Value& value = program_.values[index];
    std::byte* start = value.memory != nullptr ? value.memory : scratch_ + value.offset;
    return reinterpret_cast<T*>(start + at_[value.index] * value.pitch);
  }

  void run_steps(const Step* step, const Step* end) {
    for (; step != end; ++step) with_arithmetic(step->arithmetic, [&](auto zero) { run_step<decltype(zero)>(*step); });
  }

  template <class T>
  T number_of(const Step& step) const {
    const FusedKernel::Number& number = graph_.numbers[step.argument];
    if constexpr (std::is_integral_v<T>) {
      return number.integer;
    } else {
      return static_cast<T>(step.formula == ElementwiseOp::kDiv ? 1 / number.real : number.real);
    }
  }

  template <class T>
  [[gnu::always_inline]] void run_step(const Step& step) {
    const int64_t count = counts_[step.extent];
    const int64_t first = at_[step.extent == kPerRow ? kRow : kElement];
    std::byte* const to = address(step.out);
    const std::byte* const from = address(step.in[0]);
    const auto out = [to] { return reinterpret_cast<T*>(to); };
    const auto in = [from] { return reinterpret_cast<const T*>(from); };
    switch (step.kind) {
      case Step::kNumber:
        std::fill_n(out(), count, number_of<T>(step));
        return;
      case Step::kGather: {
        const Layout& tensor = graph_.inputs[step.argument];
        if (tensor.is_one_element()) return convert_from(tensor.dtype, tensor.data, 0, count, out());
        return gather(tensor, first, count, out());
      }
      case Step::kScatter:
        return scatter(graph_.outputs[step.argument], first, count, in());
      case Step::kWiden:
        return load_rows({program_.values[step.in[0]].dtype, from, 0}, 1, count, out(), 0);
      case Step::kNarrow:
        return store_rows(in(), 0, 1, count, {program_.values[step.out].dtype, to, 0});
      case Step::kRound:
        if constexpr (std::is_same_v<T, float>) round_to_half(static_cast<DType>(step.argument), in(), count, out());
        return;
      case Step::kRepeat:
        return repeat_in_rows(in(), counts_[kPerRow], step.extent == kUniform ? kUniformLength : columns_, out());
      case Step::kMap: {
        const T* second = address<const T>(step.in[1]);
        if (divides_by_zero(step.formula, T{0})) {
          const T* end = second + ((step.argument & 2) != 0 ? 1 : count);
          if (std::find(second, end, T{0}) != end) has_divided_by_zero_ = true;
        }
        return loop_for<T>(step.formula)(in(), second, address<const T>(step.in[2]), out(), count, step.argument);
      }
      case Step::kFold:
        return fold_for<T>(static_cast<ReduceOp>(step.argument))(in(), counts_[kPerRow], columns_, out());
      case Step::kCombine:
        *out() = combine_folds(static_cast<ReduceOp>(step.argument), in(), ceil_div(program_.row_length, kTileLength));
        return;
    }
  }

  const NodeGraph& graph_;
  const TileProgram& program_;
  std::byte* scratch_;
  std::array<int64_t, TileProgram::kIndexCount> at_{};
  std::array<int64_t, TileProgram::kExtentCount> counts_{};
  int64_t columns_ = 0;
  bool has_divided_by_zero_ = false;
};

}  // namespace

KernelFault interpret(const NodeGraph& graph, Threads& threads) {
  TileProgram program;
  compile(graph, program);
  const int64_t blocks = ceil_div(program.rows, program.block_rows);
  const int64_t tiles = ceil_div(program.row_length, kTileLength);
  const bool takes_whole_rows = graph.row_length > kTileLength;
  const int64_t item_length = takes_whole_rows ? graph.row_length : kTileLength;
  std::atomic<bool> has_divided_by_zero = false;
  const int64_t grain = grain_for(item_length * ceil_div(program.step_count, 4));
  threads.share(takes_whole_rows ? blocks : blocks * tiles, grain, [&](int64_t item, int64_t end) {
    TileInterpreter interpreter(graph, program);
    for (; item < end; ++item) {
      if (takes_whole_rows) {
        interpreter.run_long_row(item, tiles);
      } else {
        interpreter.run_tile(item / tiles * program.block_rows, item % tiles);
      }
    }
    if (interpreter.has_divided_by_zero()) has_divided_by_zero = true;
  });
  return {has_divided_by_zero ? KernelFault::kDivisionByZero : KernelFault::kNone};
}

}  // namespace spmdrun::cpu

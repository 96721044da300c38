#pragma once

#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "interpreter/compiler/buffers.h"
#include "interpreter/compiler/graph_analysis.h"
#include "interpreter/compiler/plan.h"
#include "interpreter/compiler/tensor.h"

namespace spmdrun {

// A tensor that no machine holds, and whose sizes are not safe to compute with.
struct TooLarge : std::exception {};

struct Copy {
  Tensor from;
  Tensor to;
};

// What is left to do when an exchange has finished.
struct Unpacking {
  std::vector<Copy> copies;
  std::vector<BufferId> fills;  // the buffers that they write, in rising order
};

// Builds one rank's plan: keeps track of where values lie, and of the exchanges that a step must wait for.
class Planner {
 public:
  enum Goal { kSteps, kMemoryOnly };
  // See make_plan() for `aligned_like`.
  Planner(GraphAnalysis& analysis, int rank, Goal goal, const RankPlan* aligned_like = nullptr);

  GraphAnalysis& analysis() { return analysis_; }
  const Graph& graph() const { return analysis_.graph; }
  const Mesh& mesh() const { return graph().mesh; }
  int rank() const { return rank_; }
  bool keeps_steps() const { return goal_ == kSteps; }
  Buffers& buffers() { return buffers_; }

  // The steps added from now on belong to this instruction.
  void begin(int instruction);
  uint64_t position() const { return position_; }
  bool has_part_in(int instruction) const { return is_holder_[analysis_.runners[instruction]]; }
  bool holds(ValueId value) const { return is_holder_[analysis_.value_holders[value]]; }

  const Tensor& tensor(ValueId value) const;
  Number number(ValueId value) const;
  void bind(ValueId value, Tensor tensor);
  void bind(ValueId value, Number number);
  void bind_alike(ValueId value, ValueId other);

  Shape shape_of(ValueId value) const;
  Tensor new_tensor(DType dtype, Shape shape);
  // Binds the value to a buffer of its own.
  const Tensor& new_result(ValueId value);
  Number new_number() { return {nullptr, plan_.number_slots++}; }
  void add_input(int index, const Tensor& tensor);

  // Waits for what `in` needs first. Returns the step's index.
  int add(Action action, std::span<const Place> in = {}, const Place& out = {}, int64_t work = 1);
  // The action for a large step.
  template <class Large>
  Action boxed(Large&& large) const {
    if (!keeps_steps()) return {};
    return std::make_unique<std::decay_t<Large>>(std::forward<Large>(large));
  }
  int steps() const { return static_cast<int>(plan_.steps.size()); }
  // Null when only memory is planned.
  Action* action(int step) { return keeps_steps() ? &plan_.steps[step].action : nullptr; }

  // Each does nothing if `out` is empty.
  void launch(const step::Launch& launch, const Tensor& out, int64_t work);
  void copy(const Tensor& from, const Tensor& out);
  void fill_with_zeros(const Tensor& out);
  // A copy that vanishes if `from` is not needed afterwards.
  Tensor moved(const Tensor& from);
  // The tensor itself, if it is row-major and of that type.
  Tensor row_major(const Tensor& tensor, DType dtype);
  Tensor row_major(ValueId value) { return row_major(tensor(value), tensor(value).dtype); }
  bool fills_its_buffer(const Tensor& tensor) const;

  // Copies between `tensors` and `packed`, which are all kept throughout. So a plan for memory alone can leave out
  // the copies, of which there may be one for each member of a group.
  void copy_all(const std::vector<Copy>& copies, std::vector<Place> tensors, const Place& packed);

  void make_room_for_exchange();
  void post(step::Post post, Unpacking unpacking, int64_t work);
  void finish_exchanges();

  void open_loop() { buffers_.open_loop(time_); }
  void close_loop() { buffers_.close_loop(time_); }

  RankPlan finish();

 private:
  struct InFlight {
    int slot = 0;
    int instruction = 0;
    Place send;
    Place receive;
    Unpacking unpacking;
    bool may_be_in_place = false;
  };
  using Binding = std::variant<Tensor, Number>;

  const Binding& binding(ValueId value) const;
  int64_t next_misalignment();
  void wait_for(BufferId buffer);
  void finish_exchange(size_t index);

  GraphAnalysis& analysis_;
  int rank_;
  Goal goal_;
  const RankPlan* aligned_like_;
  size_t next_buffer_there_ = 0;
  std::vector<bool> is_holder_;
  std::vector<const Binding*> bound_;
  std::deque<Binding> bindings_;
  Buffers buffers_;
  std::vector<InFlight> in_flight_;
  std::vector<int> moves_;
  int instruction_ = kNoInstruction;
  uint64_t position_ = 0;
  int64_t time_ = 0;
  RankPlan plan_;
};

}  // namespace spmdrun
